#include "regression/linalg/panels.hpp"

#include <atomic>

#define SPECFAST_SIMD_BODY "regression/linalg/panels.inc"
#include "runtime/for_each_isa.inc"

namespace specfast::regression {
namespace {

std::atomic<ProductAlgorithm> product_algorithm{ProductAlgorithm::kAutomatic};

bool should_use_winograd(Index depth) {
  const ProductAlgorithm algorithm = product_algorithm.load(std::memory_order_relaxed);
  if (algorithm != ProductAlgorithm::kAutomatic) return algorithm == ProductAlgorithm::kWinograd;
  // With 16 vector registers it needs too many loads to be faster.
  return get_active_isa() == Isa::kAvx512 && has_separate_adders() && depth >= kMinWinogradDepth;
}

}  // namespace

void select_product_algorithm(ProductAlgorithm algorithm) { product_algorithm = algorithm; }

template <class T, class From>
void pack_panels(MatrixView<const From> source, Shift shift, double scale, Panels<T> panels,
                 Index first_item) {
  SPECFAST_DISPATCH(pack_panels(source, shift, scale, panels, first_item));
}

template <class T>
void zero_padding(Panels<T> panels) {
  const Index count = round_up(panels.item_count, kPanelWidth<T>) - panels.item_count;
  for (Index k = 0; k < panels.depth && count > 0; ++k)
    std::fill_n(panels.item(panels.item_count) + k * kPanelWidth<T>, count, T{});
}

template <class T>
void compute_pair_sums(Term term, Panels<const T> a, Panels<const T> b, T* out, Index pitch,
                       bool accumulate, bool lower, PrefetchRange prefetch) {
  const auto sum = term == Term::kProduct ? SPECFAST_DISPATCH(compute_pair_sums<Term::kProduct, T>)
                   : term == Term::kSquaredDifference
                       ? SPECFAST_DISPATCH(compute_pair_sums<Term::kSquaredDifference, T>)
                       : SPECFAST_DISPATCH(compute_pair_sums<Term::kAbsoluteDifference, T>);
  sum(a, b, out, pitch, accumulate, lower, prefetch);
}

template <class T>
void compute_inner_products(Panels<const T> a, Panels<const T> b, T* out) {
  if (should_use_winograd(a.depth)) return SPECFAST_DISPATCH(compute_winograd_products(a, b, out));
  compute_pair_sums(Term::kProduct, a, b, out, kTileSide);
}

template <class T>
void compute_squared_norms(Panels<const T> panels, T* out) {
  SPECFAST_DISPATCH(compute_squared_norms(panels, out));
}

template <class T>
void apply_exponential(MatrixView<T> tile, T gamma, const T* row_norms, const T* column_norms) {
  SPECFAST_DISPATCH(apply_exponential(tile, gamma, row_norms, column_norms));
}

template <class T>
void apply_polynomial(MatrixView<T> tile, T gamma, T offset, int degree) {
  SPECFAST_DISPATCH(apply_polynomial(tile, gamma, offset, degree));
}

#define SPECFAST_INSTANTIATE(T)                                                                  \
  template void pack_panels(MatrixView<const float>, Shift, double, Panels<T>, Index);           \
  template void pack_panels(MatrixView<const double>, Shift, double, Panels<T>, Index);          \
  template void zero_padding(Panels<T>);                                                         \
  template void compute_pair_sums(Term, Panels<const T>, Panels<const T>, T*, Index, bool, bool, \
                                  PrefetchRange);                                                \
  template void compute_inner_products(Panels<const T>, Panels<const T>, T*);                    \
  template void compute_squared_norms(Panels<const T>, T*);                                      \
  template void apply_exponential(MatrixView<T>, T, const T*, const T*);                         \
  template void apply_polynomial(MatrixView<T>, T, T, int);
SPECFAST_INSTANTIATE(float)
SPECFAST_INSTANTIATE(double)

}  // namespace specfast::regression
