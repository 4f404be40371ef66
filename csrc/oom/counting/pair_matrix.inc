#include "runtime/register_tile.inc"

// Writes to `product` (kWidth) a row of the matrix times `panel` (side, kWidth).
template <int kWidth>
SPECFAST_INLINE void multiply_row(const oom::CompressedRows& matrix, Index row, const double* panel,
                                  double* product) {
  constexpr int kStep = kWidth < kLanes<double> ? kWidth : kLanes<double>;
  // At most half of the registers hold sums, if need be in several rounds.
  constexpr int kVectors = kWidth / kStep < 8 ? kWidth / kStep : 8;
  using Part = typename VectorOf<double, kStep * sizeof(double)>::type;
  for (int first = 0; first < kWidth; first += kVectors * kStep) {
    Part parts[kVectors] = {};
    for (Index at = matrix.starts[row]; at < matrix.starts[row + 1]; ++at) {
      const double* values = panel + Index{matrix.columns[at]} * kWidth + first;
#pragma GCC unroll 8
      for (int i = 0; i < kVectors; ++i)
        parts[i] += matrix.counts[at] * reinterpret_cast<const Part*>(values)[i];
    }
#pragma GCC unroll 8
    for (int i = 0; i < kVectors; ++i)
      __builtin_memcpy(product + first + i * kStep, &parts[i], sizeof(Part));
  }
}

// Writes the rows [begin, end) of the product to `out`, and adds them to `sums` (kWidth).
template <int kWidth>
void multiply_rows(const oom::CompressedRows matrix, Index begin, Index end, const double* panel,
                   const MatrixView<double> out, double* __restrict sums) {
  for (Index row = begin; row < end; ++row) {
    double product[kWidth];
    multiply_row<kWidth>(matrix, row, panel, product);
    for (int j = 0; j < kWidth; ++j) sums[j] += product[j];
    double* const to = out.data + row * out.row_stride;
    if (out.cols == kWidth) {
      __builtin_memcpy(to, product, sizeof product);
    } else {
      for (Index j = 0; j < out.cols; ++j) to[j] = product[j];
    }
  }
}

// Adds what the rows [begin, end) give to leftᵀ matrix panel, in `sums` (n_left, kWidth). `left`
// is (n_left / kLeftWidth, side, kLeftWidth).
template <int kWidth>
void project_rows(const oom::CompressedRows matrix, Index begin, Index end, const double* panel,
                  const double* left, Index n_left, Index side, double* sums) {
  constexpr int kDepth = 64, kVectors = kWidth > kLanes<double> ? 2 : 1;
  for (Index row = begin; row < end;) {
    alignas(64) double products[kDepth][kWidth];
    Index positions[kDepth], depth = 0;
    for (; row < end && depth < kDepth; ++row) {
      if (matrix.starts[row] == matrix.starts[row + 1]) continue;
      multiply_row<kWidth>(matrix, row, panel, products[depth]);
      positions[depth++] = row * oom::kLeftWidth;
    }
    for (Index i = 0; i < n_left; i += kTileRows) {
      const double* values =
          left + i / oom::kLeftWidth * side * oom::kLeftWidth + i % oom::kLeftWidth;
      for (int j = 0; j < kWidth; j += kVectors * kLanes<double>) {
        register_tile<Term::kProduct, kTileRows, kVectors, double>(
            depth, [&](Index k, int r) { return values[positions[k] + r]; },
            [&](Index k, int v) { return load(&products[k][j + v * kLanes<double>]); },
            [&](int r, int v, Vec<double> sum) {
              double* to = sums + (i + r) * kWidth + j + v * kLanes<double>;
              store<double>(to, load(to) + sum);
            });
      }
    }
  }
}
