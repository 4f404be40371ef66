// Products of a matrix block with a few vectors. Each vector is a row of its view, and all
// arithmetic is in double precision.
#pragma once

#include "regression/tuning.hpp"
#include "runtime/threads.hpp"
#include "runtime/views.hpp"

namespace specfast::regression {

using Vectors = MatrixView<double>;
using ConstVectors = MatrixView<const double>;

template <class T>
MatrixView<const T> read_only(MatrixView<T> m) {
  return {m.data, m.rows, m.cols, m.row_stride, m.col_stride};
}

template <class T>
MatrixView<T> transposed(MatrixView<T> m) {
  return {m.data, m.cols, m.rows, m.col_stride, m.row_stride};
}

template <class T>
MatrixView<T> column_range(MatrixView<T> m, Index first, Index count) {
  return {m.data + first * m.col_stride, m.rows, count, m.row_stride, m.col_stride};
}

inline void set_to_zero(Vectors m) {
  for (Index i = 0; i < m.rows; ++i) std::fill_n(m.row(i), m.cols, 0.0);
}

// The number of threads, at most `n_threads`, that `work` multiply-adds from memory amortize.
inline int choose_thread_count(double work, int n_threads) {
  const double min_work = KeepThreads::is_active() ? kMinWorkPerPooledThread : kMinWorkPerNewThread;
  return static_cast<int>(std::clamp(work / min_work, 1.0, static_cast<double>(n_threads)));
}

// The offset subtracted from each element on load: none, values[column] or values[row].
struct Shift {
  enum Kind { kNone, kPerColumn, kPerRow };
  Kind kind = kNone;
  const double* values = nullptr;

  Shift transposed() const {
    return {kind == kNone ? kNone : (kind == kPerRow ? kPerColumn : kPerRow), values};
  }
  double at(Index row, Index column) const {
    return kind == kNone ? 0.0 : values[kind == kPerRow ? row : column];
  }
};

// Calls callback(kind) with shift.kind as a compile-time constant.
template <class Callback>
auto dispatch_shift_kind(Shift shift, const Callback& callback) {
  using Kind = Shift::Kind;
  if (shift.kind == Shift::kNone) return callback(std::integral_constant<Kind, Shift::kNone>{});
  if (shift.kind == Shift::kPerRow) return callback(std::integral_constant<Kind, Shift::kPerRow>{});
  return callback(std::integral_constant<Kind, Shift::kPerColumn>{});
}

// One stride of `values` is 1. Each load prefetches the element `prefetch_distance` further on.
template <class T>
struct Block {
  MatrixView<const T> values;
  Shift shift = {};
  Index prefetch_distance = 0;

  bool is_column_major() const {
    return values.col_stride != 1 || (values.cols == 1 && values.row_stride == 1);
  }
  Block row_range(Index first, Index count) const {
    const Index skipped = shift.kind == Shift::kPerRow ? first : 0;
    return {
        values.row_range(first, count), {shift.kind, shift.values + skipped}, prefetch_distance};
  }
  // For the first of two products with a block, so that each prefetches half of the next block.
  Block halve_prefetch_distance() const { return {values, shift, prefetch_distance / 2}; }
  Block transposed() const {
    return {regression::transposed(values), shift.transposed(), prefetch_distance};
  }
};

// out[c] += block in[c].
template <class T>
void add_products(const Block<T>& block, ConstVectors in, Vectors out);

// add_products() with a block and with its transpose, loading each element once. The block has no
// shift, and contiguous rows whose length is a multiple of 8. There is one input and one output
// vector for its rows, and one of each for its columns.
struct SymmetricOperands {
  const double *in_rows, *in_columns;
  double *out_rows, *out_columns;
};
template <class T>
void add_symmetric_products(const Block<T>& block, const SymmetricOperands& operands);

// scores += block in, and then out += blockᵀ (row_weights ∘ scores), reading each element from
// memory once. The rows are contiguous, and at min_work kMinFusedRowLength long.
constexpr Index kMinFusedRowLength = 8;
template <class T>
void add_normal_product(const Block<T>& block, const double* in, double* scores, double* out,
                        const double* row_weights = nullptr);

// to(i, j) = Σₖ taps[k] (the value at offset k tap_stride from block(i, j)), for any strides of the
// block. The rows of `to` are contiguous.
template <class T>
void copy_filtered(const Block<T>& block, Span<const double> taps, Index tap_stride, Vectors to);

// out[j] += Σᵢ block(i, j)².
template <class T>
void add_column_squares(const Block<T>& block, double* out);

double dot(const double* a, const double* b, Index size);

// to += factor from.
void add_multiple(double factor, const double* from, double* to, Index size);

}  // namespace specfast::regression
