// The workers: each computes its sums over one task, and then merges them into the output.

// clang-format off
#include "runtime/register_tile.inc"
#include "oom/features/features.inc"
#include "oom/moments/window_tile.inc"
#include "oom/moments/products.inc"
#include "oom/moments/correlator.inc"
#include "oom/moments/tile_sums.inc"
// clang-format on

// Products of features are a quarter as deep as the tile, and each sweeps over all of their sums.
template <class T>
constexpr Index kRowsForProducts = 4096 / sizeof(T);
// Otherwise a smaller tile leaves more of the cache for the values.
constexpr Index kRowsForValues = 256;

SPECFAST_INLINE void copy_row(MatrixView<const double> values, Index i, double factor, double* to) {
  const double* from = values.row(i);
  Index j = 0;
  for (; values.col_stride == 1 && j + kLanes<double> <= values.cols; j += kLanes<double>)
    store(to + j, factor * load(from + j));
  for (; j < values.cols; ++j) to[j] = factor * from[j * values.col_stride];
}

template <class T>
class MomentWorker {
 public:
  MomentWorker(const oom::FeatureMap& map, const oom::Windows& windows,
               MatrixView<const double> values, const oom::MomentSums& out)
      : tile_(map, windows,
              !out.past_present && !out.value_past_future ? Vector::kPast
              : windows.has_future                        ? Vector::kFuture
                                                          : Vector::kPresent,
              out.past_present ? kRowsForProducts<T> : kRowsForValues),
        values_(values),
        out_(out),
        by_values_(tile_, values.cols * (out.value_past_future ? 2 : 1)) {
    if (out.past_present) pairs_.emplace(tile_);
    for (Index k = 0; out.value_past_future && k < values.cols; ++k)
      value_products_.emplace_back(tile_.features.n_features(), tile_.features.pitch(),
                                   Part::kWhole);
  }

  void compute(const oom::WindowTask& task) {
    if (pairs_) pairs_->clear();
    by_values_.clear();
    for (auto& products : value_products_) products.clear();
    tile_.sweep(task, *this);
    if (pairs_) pairs_->finish();
    for (auto& products : value_products_) products.flush();
  }

  void consume() {
    if (pairs_) pairs_->add();
    const Index n_values = values_.cols, later = tile_.shift(Vector::kFuture);
    if (n_values == 0) return;
    by_values_.fill([&](const RowTable& table, Index row, Index center) SPECFAST_LAMBDA {
      copy_row(values_, center, 1, table.row(row));
      if (out_.value_past_future) copy_row(values_, center, 1, table.row(row + later) + n_values);
    });
    by_values_.add();
    for (Index k = 0; out_.value_past_future && k < n_values; ++k) {
      tile_.for_windows([&](Index row, Index center) {
        if (const T factor = values_(center, k); factor != 0) {
          value_products_[k].push(factor, tile_.vector(Vector::kPast, row),
                                  tile_.vector(Vector::kFuture, row));
        }
      });
      check_interrupt();
    }
  }

  void merge(const oom::WindowTask& task) const {
    const Index n = tile_.features.n_features() + 1,
                jackknife_block = task.jackknife_block % out_.n_blocks;
    if (pairs_) pairs_->merge(out_, jackknife_block, task.stride);
    for (Index k = 0; k < values_.cols; ++k) {
      const Index at = jackknife_block * values_.cols + k;
      if (out_.value_past) by_values_.add_to(out_.value_past + at * n, k, task.stride);
      if (!out_.value_past_future) continue;
      const Bordered out{out_.value_past_future + at * n * n, n, static_cast<double>(task.stride)};
      out.add_border(by_values_, k, values_.cols + k);
      out.add_whole(value_products_[k].sum());
    }
  }

 private:
  WindowTile<T> tile_;
  MatrixView<const double> values_;
  oom::MomentSums out_;
  std::optional<PairSums<T>> pairs_;
  LinearSums<T> by_values_;
  std::vector<ProductQueue<T>> value_products_;
};

template <class T>
class WeightWorker {
 public:
  WeightWorker(const oom::FeatureMap& map, const oom::Windows& windows, const double* left,
               const double* right, double* weights)
      : tile_(map, windows, right ? Vector::kFuture : Vector::kPast, kRowsForValues),
        left_(tile_.features, left),
        right_(tile_.features, right),
        weights_(weights) {}

  void compute(const oom::WindowTask& task) { tile_.sweep(task, *this); }
  void merge(const oom::WindowTask&) const {}

  void consume() {
    tile_.for_windows([&](Index row, Index center) {
      weights_[center] =
          left_(tile_.vector(Vector::kPast, row)) * right_(tile_.vector(Vector::kFuture, row));
    });
  }

 private:
  WindowTile<T> tile_;
  LinearForm<T> left_, right_;
  double* weights_;
};

template <class T>
class TwoTimeSumWorker {
 public:
  TwoTimeSumWorker(const oom::FeatureMap& map, const oom::Windows& windows,
                   const oom::TwoTimeSums& out)
      : tile_(map, windows, Vector::kFuture, kRowsForValues),
        out_(out),
        left_(tile_.features, out.left),
        right_(tile_.features, out.right),
        is_symmetric_(out.g.data == out.h.data && out.g.cols == out.h.cols &&
                      out.g.row_stride == out.h.row_stride &&
                      out.g.col_stride == out.h.col_stride && out.direct_times.size == 1 &&
                      out.direct_times[0] == 0),
        future_(tile_, 1 + out.g.cols),
        past_(tile_, length(out.shifts)),
        later_values_(tile_.capacity, length(out.direct_times)),
        direct_(1 + out.g.cols, later_values_.pitch(),
                is_symmetric_ ? Part::kLower : Part::kWhole) {}

  void compute(const oom::WindowTask& task) {
    future_.clear();
    past_.clear();
    direct_.clear();
    tile_.sweep(task, *this);
  }

  void consume() {
    const Index later = tile_.shift(Vector::kFuture), n = tile_.features.n_rows() - later;
    future_.fill([&](const RowTable& table, Index row, Index center) SPECFAST_LAMBDA {
      double* a = table.row(row + later);
      a[0] = left_(tile_.vector(Vector::kPast, row));
      copy_row(out_.g, center, a[0], a + 1);
    });
    later_values_.clear(n);
    tile_.for_windows([&](Index row, Index center) SPECFAST_LAMBDA {
      write_b(out_.direct_times, row, center, later_values_.row(row));
    });
    direct_.add(n, future_.factors().from_row(later), later_values_.from_row(0));
    if (out_.shifts.size == 0) return;
    past_.fill([&](const RowTable& table, Index row, Index center)
                   SPECFAST_LAMBDA { write_b(out_.shifts, row, center, table.row(row)); });
    past_.add();
    future_.add();
  }

  void merge(const oom::WindowTask& task) const {
    const Index n = tile_.features.n_features() + 1, width = length(out_.direct_times);
    for (Index i = 0; i <= out_.g.cols; ++i) {
      future_.add_to(out_.future + i * n, i, task.stride);
      for (Index j = 0; j < width; ++j) {
        out_.direct[i * width + j] +=
            task.stride * (is_symmetric_ && j > i ? direct_.row(j)[i] : direct_.row(i)[j]);
      }
    }
    for (Index i = 0; i < length(out_.shifts); ++i) past_.add_to(out_.past + i * n, i, task.stride);
  }

 private:
  Index length(Span<const std::int64_t> times) const { return 1 + times.size * out_.h.cols; }

  SPECFAST_INLINE void write_b(Span<const std::int64_t> times, Index row, Index center,
                               double* b) const {
    const MatrixView<const double> h = out_.h;
    const double factor = *b++ = right_(tile_.vector(Vector::kFuture, row));
    if (h.cols == 1) {
      for (Index i = 0; i < times.size; ++i) b[i] = factor * *h.row(center + times[i]);
    } else {
      for (Index i = 0; i < times.size; ++i) copy_row(h, center + times[i], factor, b + i * h.cols);
    }
  }

  WindowTile<T> tile_;
  oom::TwoTimeSums out_;
  LinearForm<T> left_, right_;
  bool is_symmetric_;
  LinearSums<T> future_, past_;
  RowTable later_values_;
  ProductSum<double> direct_;
};

template <class T>
class ClassSumWorker {
 public:
  ClassSumWorker(const oom::FeatureMap& map, const oom::Windows& windows,
                 const std::int32_t* classes, const oom::ClassSums& out)
      : tile_(map, windows, Vector::kFuture, kRowsForValues),
        classes_(classes),
        out_(out),
        counts_(out.n_classes),
        sums_(out.n_classes * 2 * tile_.features.pitch()) {}

  void compute(const oom::WindowTask& task) {
    __builtin_memset(counts_.data(), 0, counts_.size() * sizeof(Index));
    __builtin_memset(sums_.data(), 0, sums_.size() * sizeof(double));
    tile_.sweep(task, *this);
  }

  void consume() {
    const Index pitch = tile_.features.pitch();
    tile_.for_windows([&](Index row, Index center) {
      const Index class_index = classes_[center];
      if (class_index < 0 || class_index >= out_.n_classes) return;
      ++counts_[class_index];
      double* sum = &sums_[class_index * 2 * pitch];
      const T *past = tile_.vector(Vector::kPast, row),
              *future = tile_.vector(Vector::kFuture, row);
      for (Index j = 0; j < pitch; j += kLanes<double>) {
        store(sum + j, load(sum + j) + load_as<double>(past + j));
        store(sum + pitch + j, load(sum + pitch + j) + load_as<double>(future + j));
      }
    });
  }

  void merge(const oom::WindowTask& task) const {
    const Index n = tile_.features.n_features() + 1, pitch = tile_.features.pitch();
    for (Index class_index = 0; class_index < out_.n_classes; ++class_index) {
      const double* sum = &sums_[class_index * 2 * pitch];
      add_with_leading(out_.past + class_index * n, n, counts_[class_index], sum, task.stride);
      add_with_leading(out_.future + class_index * n, n, counts_[class_index], sum + pitch,
                       task.stride);
    }
  }

 private:
  WindowTile<T> tile_;
  const std::int32_t* classes_;
  oom::ClassSums out_;
  Buffer<Index> counts_;
  Buffer<double> sums_;
};

template <class... Arguments>
void run_moments(const Arguments&... arguments) {
  oom::run_window_tasks<MomentWorker>(arguments...);
}

template <class... Arguments>
void run_weights(const Arguments&... arguments) {
  oom::run_window_tasks<WeightWorker>(arguments...);
}

template <class... Arguments>
void run_two_time_sums(const Arguments&... arguments) {
  oom::run_window_tasks<TwoTimeSumWorker>(arguments...);
}

template <class... Arguments>
void run_class_sums(const Arguments&... arguments) {
  oom::run_window_tasks<ClassSumWorker>(arguments...);
}

inline void write_row_features(const oom::Batch& batch, const oom::FeatureMap& map, Index begin,
                               Index end, double* out) {
  constexpr Index kRows = 64;
  FeatureTile<double> tile(map, kRows);
  const Index n = tile.n_features();
  for (; begin < end; begin += kRows) {
    tile.clear();
    batch.for_rows(begin, begin + kRows < end ? begin + kRows : end,
                   [&](const oom::Piece& piece, Index first, Index count) {
                     tile.append(piece, first, 1, count);
                   });
    tile.evaluate();
    for (Index i = 0; i < tile.n_rows(); ++i)
      __builtin_memcpy(out + (begin + i) * n, tile.row(i), n * sizeof(double));
  }
}
