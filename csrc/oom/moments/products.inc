// Sums of outer products.

// The vectors on one side of a sum of products. Their entries lie in contiguous groups of kGroup.
template <class T, int kGroup>
struct Operand {
  const T* data;
  Index vector_step, group_step;

  SPECFAST_INLINE const T* at(Index vector, Index entry) const {
    return data + vector * vector_step + entry / kGroup * group_step + entry % kGroup;
  }
  SPECFAST_INLINE Operand from(Index entry) const {
    return {at(0, entry), vector_step, group_step};
  }
};

// Storage for `depth` vectors, laid out so that a register tile reads consecutive memory.
template <class T>
class Panels {
 public:
  // An odd depth keeps the panels in different cache sets.
  Panels(Index depth, Index pitch) : depth_(depth | 1), values_(depth_ * pitch) {}

  T* at(Index vector, Index entry) const { return &values_[entry * depth_ + vector * kLanes<T>]; }
  Operand<T, kLanes<T>> operand() const { return {values_.data(), kLanes<T>, depth_ * kLanes<T>}; }

 private:
  Index depth_;
  Buffer<T> values_;
};

// kLower holds the diagonal, what lies below it, and some undefined padding.
enum class Part { kWhole, kLower };

// A part of Σ a bᵀ. Each call multiplies and sums in T, and adds the result in float64.
template <class T>
class ProductSum {
 public:
  // b has `pitch` entries, a whole number of vectors.
  ProductSum(Index n_rows, Index pitch, Part part)
      : n_rows_(n_rows), pitch_(pitch), part_(part), sums_(n_rows * pitch) {}

  double* row(Index i) const { return sums_.data() + i * pitch_; }

  Index row_length(Index i) const {
    const Index to_diagonal = round_up(round_up(i + 1, kTileRows), kLanes<T>);
    return part_ == Part::kLower && to_diagonal < pitch_ ? to_diagonal : pitch_;
  }

  void clear() {
    for (Index i = 0; i < n_rows_; ++i) __builtin_memset(row(i), 0, row_length(i) * sizeof(double));
  }

  void add(const ProductSum& other) {
    for (Index i = 0; i < n_rows_; ++i) {
      for (Index j = 0, length = row_length(i); j < length; j += kLanes<double>)
        store(row(i) + j, load(row(i) + j) + load(other.row(i) + j));
    }
  }

  template <class Left, class Right>
  void add(Index count, Left a, Right b) {
    for (Index column = 0; count > 0 && column < pitch_;) {
      const Index left = (pitch_ - column) / kLanes<T>;
      // A last panel of one vector would leave the multipliers idle, unless it is a short one.
      const Index vectors = left == 4 && part_ == Part::kWhole ? 2 : 3;
      const Index end = column + vectors * kLanes<T>;
      add_rows<kTileRows>(count, a, b.from(column),
                          part_ == Part::kLower ? column / kTileRows * kTileRows : 0, column, end);
      column = end;
    }
  }

 private:
  template <int kRows, class Left, class Right>
  void add_rows(Index count, Left a, Right b, Index first, Index column, Index end) {
    for (; first + kRows <= n_rows_; first += kRows) {
      const Index length = row_length(first), width = (length < end ? length : end) - column;
      if (width == 3 * kLanes<T>) add_tile<kRows, 3>(count, a.from(first), b, row(first) + column);
      if (width == 2 * kLanes<T>) add_tile<kRows, 2>(count, a.from(first), b, row(first) + column);
      if (width == kLanes<T>) add_tile<kRows, 1>(count, a.from(first), b, row(first) + column);
    }
    if constexpr (kRows > 1) add_rows<kRows - 1>(count, a, b, first, column, end);
  }

  template <int kRows, int kVectors, class Left, class Right>
  __attribute__((noinline)) void add_tile(Index count, Left a, Right b, double* out) const {
    const Index pitch = pitch_;
    constexpr int kLine = 64 / sizeof(double);
    // The sums of many features do not stay in the cache from one call to the next.
    for (int r = 0; r < kRows; ++r) {
      for (int j = 0; j < kVectors * kLanes<T>; j += kLine) __builtin_prefetch(out + r * pitch + j);
    }
    register_tile<Term::kProduct, kRows, kVectors, T>(
        count, [&](Index k, int r) SPECFAST_LAMBDA { return *a.at(k, r); },
        [&](Index k, int v) SPECFAST_LAMBDA { return load_as<T>(b.at(k, v * kLanes<T>)); },
        [&](int r, int v, Vec<T> sum) SPECFAST_LAMBDA {
          T lanes[kLanes<T>];
          store(lanes, sum);
          double* to = out + r * pitch + v * kLanes<T>;
#pragma GCC unroll 2
          for (int j = 0; j < kLanes<T>; j += kLanes<double>)
            store(to + j, load(to + j) + load_as<double>(lanes + j));
        });
  }

  Index n_rows_, pitch_;
  Part part_;
  Buffer<double> sums_;
};

// Σ factor a bᵀ over vectors that come one at a time.
template <class T>
class ProductQueue {
 public:
  ProductQueue(Index n_rows, Index pitch, Part part)
      : pitch_(pitch), left_(kDepth, pitch), right_(kDepth, pitch), sum_(n_rows, pitch, part) {}

  void clear() { sum_.clear(); }

  void push(T factor, const T* a, const T* b) {
    for (Index j = 0; j < pitch_; j += kLanes<T>) {
      store(left_.at(count_, j), factor * load(a + j));
      store(right_.at(count_, j), load(b + j));
    }
    if (++count_ == kDepth) flush();
  }

  void add(const ProductSum<T>& other) { sum_.add(other); }

  void flush() {
    sum_.add(count_, left_.operand(), right_.operand());
    count_ = 0;
  }

  // Of what has been flushed.
  const ProductSum<T>& sum() const { return sum_; }

 private:
  static constexpr Index kDepth = 64;
  Index pitch_, count_ = 0;
  Panels<T> left_, right_;
  ProductSum<T> sum_;
};
