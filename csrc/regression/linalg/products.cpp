#include "regression/linalg/products.hpp"

#include <cstdlib>

#define SPECFAST_SIMD_BODY "regression/linalg/products.inc"
#include "runtime/for_each_isa.inc"

namespace specfast::regression {

template <class T>
void add_products(const Block<T>& block, ConstVectors in, Vectors out) {
  const bool is_column_major = block.is_column_major();
  const Block<T> rows = is_column_major ? block.transposed() : block;
  const bool is_banded = std::abs(rows.values.row_stride) > kMinBandedRowStride &&
                         rows.values.cols > kMinBandedRowLength;
  const Index band_rows = !is_banded ? rows.values.rows : (in.rows <= 2 ? 8 : 16);
  for (Index first = 0; first < rows.values.rows; first += band_rows) {
    const Index count = std::min(band_rows, rows.values.rows - first);
    SPECFAST_DISPATCH(add_products(rows.row_range(first, count), is_column_major,
                                   is_column_major ? column_range(in, first, count) : in,
                                   is_column_major ? out : column_range(out, first, count)));
  }
}

template <class T>
void add_column_squares(const Block<T>& block, double* out) {
  const bool is_column_major = block.is_column_major();
  const Block<T> rows = is_column_major ? block.transposed() : block;
  dispatch_shift_kind(rows.shift, [&](auto kind) {
    SPECFAST_DISPATCH(add_squares<kind>(rows, is_column_major, out));
  });
}

template <class T>
void add_symmetric_products(const Block<T>& block, const SymmetricOperands& operands) {
  SPECFAST_DISPATCH(add_symmetric_products(block, operands));
}

template <class T>
void add_normal_product(const Block<T>& block, const double* in, double* scores, double* out,
                        const double* row_weights) {
  dispatch_shift_kind(block.shift, [&](auto kind) {
    SPECFAST_DISPATCH(add_normal_product<kind>(block, in, scores, out, row_weights));
  });
}

template <class T>
void copy_filtered(const Block<T>& block, Span<const double> taps, Index tap_stride, Vectors to) {
  dispatch_shift_kind(block.shift, [&](auto kind) {
    SPECFAST_DISPATCH(copy_filtered<kind>(block, taps, tap_stride, to));
  });
}

template void copy_filtered(const Block<float>&, Span<const double>, Index, Vectors);
template void copy_filtered(const Block<double>&, Span<const double>, Index, Vectors);
template void add_normal_product(const Block<float>&, const double*, double*, double*,
                                 const double*);
template void add_normal_product(const Block<double>&, const double*, double*, double*,
                                 const double*);
template void add_symmetric_products(const Block<float>&, const SymmetricOperands&);
template void add_symmetric_products(const Block<double>&, const SymmetricOperands&);
template void add_column_squares(const Block<float>&, double*);
template void add_column_squares(const Block<double>&, double*);
template void add_products(const Block<float>&, ConstVectors, Vectors);
template void add_products(const Block<double>&, ConstVectors, Vectors);

double dot(const double* a, const double* b, Index size) {
  return SPECFAST_DISPATCH(dot(a, b, size));
}

void add_multiple(double factor, const double* from, double* to, Index size) {
  SPECFAST_DISPATCH(add_multiple(factor, from, to, size));
}

}  // namespace specfast::regression
