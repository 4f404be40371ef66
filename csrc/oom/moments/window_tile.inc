// Windows in a tile. Frames a lag apart form a chain, and a chain's frames take consecutive rows.
// So each frame's features are computed once, and whatever the lag, the window that begins in row i
// has its past there, its present in row i + order and its future in the next.

// The three vectors of features of a window.
enum class Vector { kPast, kPresent, kFuture };

// `count` windows that begin in consecutive rows. `center` is the batch's row at the first's
// center.
struct Chain {
  Index row, count, center;
};

template <class T>
class WindowTile {
 public:
  // Rows are evaluated only as far as each window's `last` vector.
  WindowTile(const oom::FeatureMap& map, const oom::Windows& windows, Vector last, Index capacity)
      : windows(windows),
        reach(shift(last)),
        capacity(capacity),
        features(map, capacity),
        tail_(reach + map.frames - 1),
        chains_(capacity) {}

  // Rows from a window's first to one of its vectors.
  Index shift(Vector which) const {
    return which == Vector::kPast ? 0 : windows.order + (which == Vector::kFuture);
  }
  const T* vector(Vector which, Index row) const { return features.row(row + shift(which)); }
  Span<const Chain> chains() const { return {chains_.data(), n_chains_}; }

  // Calls visit(row, center) for each window.
  template <class Visit>
  SPECFAST_INLINE void for_windows(Visit visit) const {
    const Index lag = windows.lag;
    for (const Chain chain : chains()) {
      for (Index i = 0; i < chain.count; ++i) visit(chain.row + i, chain.center + i * lag);
    }
  }

  // Calls consumer.consume() with the tile filled by each part of the task in turn.
  template <class Consumer>
  void sweep(const oom::WindowTask& task, Consumer& consumer) {
    const Index lag = windows.lag, n_chains = lag / task.stride;
    for (const oom::Segment& segment : task.segments) {
      for (Index chain = 0; chain < n_chains && chain < segment.count; ++chain) {
        Index first = segment.first + chain * task.stride;
        Index left = n_chains == 1 ? segment.count : ceil_div(segment.count - chain, n_chains);
        while (left > 0) {
          if (features.n_rows() + tail_ >= capacity) flush(consumer);
          const Index free_rows = capacity - features.n_rows() - tail_,
                      count = left < free_rows ? left : free_rows;
          chains_[n_chains_++] = {features.n_rows(), count,
                                  segment.piece->offset + first + windows.behind()};
          features.append(*segment.piece, first, lag, count + tail_);
          first += count * lag;
          left -= count;
        }
      }
    }
    if (n_chains_ > 0) flush(consumer);
  }

  const oom::Windows windows;
  const Index reach, capacity;
  FeatureTile<T> features;

 private:
  template <class Consumer>
  void flush(Consumer& consumer) {
    check_interrupt();
    features.evaluate();
    consumer.consume();
    features.clear();
    n_chains_ = 0;
  }

  Index tail_, n_chains_ = 0;
  Buffer<Chain> chains_;
};
