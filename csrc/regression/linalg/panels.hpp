// Pairwise sums over two sets of items: the inner loop of kernel matrices and of XᵀX.
//
// Items are packed in panels. A panel interleaves the coordinates of kPanelWidth items, so the
// inner loop reads memory sequentially. The layout is the same for every instruction set.
#pragma once

#include <cstdint>

#include "regression/linalg/products.hpp"
#include "runtime/term.hpp"

namespace specfast::regression {

template <class T>
constexpr Index kPanelWidth = kPanelBytes / sizeof(T);

// A view of `item_count` packed items with `depth` coordinates each.
template <class T>
struct Panels {
  T* data = nullptr;
  Index item_count = 0, depth = 0;

  static Index compute_size(Index item_count, Index depth) {
    return round_up(item_count, kPanelWidth<T>) * depth;
  }
  // Coordinate k of item i is item(i)[k * kPanelWidth<T>].
  T* item(Index i) const {
    return data + i / kPanelWidth<T> * kPanelWidth<T> * depth + i % kPanelWidth<T>;
  }
  Panels tile(Index index) const {
    return {item(index * kTileSide), std::min(kTileSide, item_count - index * kTileSide), depth};
  }
  Index tile_count() const { return ceil_div(item_count, kTileSide); }
  Panels<const T> read_only() const { return {data, item_count, depth}; }
};

// Writes the rows of (source - shift) * scale to consecutive items, starting at `first_item`.
template <class T, class From>
void pack_panels(MatrixView<const From> source, Shift shift, double scale, Panels<T> panels,
                 Index first_item = 0);

// Zeroes the unused items of the last panel.
template <class T>
void zero_padding(Panels<T> panels);

// Addresses that the caller reads next, which a product prefetches while it computes.
struct PrefetchRange {
  std::uintptr_t first = 0, end = 0;
};

// out(i, j) = Σₖ term(a[i][k], b[j][k]) for one tile, or += if `accumulate`. `out` must hold both
// item counts rounded up to whole panels. With `lower`, entries above the diagonal may be skipped.
template <class T>
void compute_pair_sums(Term term, Panels<const T> a, Panels<const T> b, T* out, Index pitch,
                       bool accumulate = false, bool lower = false, PrefetchRange prefetch = {});

// kAutomatic uses Winograd's inner product where it is faster: on AMD CPUs with AVX-512.
enum class ProductAlgorithm { kAutomatic, kStandard, kWinograd };

// Overrides the algorithm of compute_inner_products(), for tests and benchmarks.
void select_product_algorithm(ProductAlgorithm algorithm);

// The inner products of one tile, with a row pitch of kTileSide. The rounding error is relative to
// |a[i]|² + |b[j]|², which is also that of a squared distance computed from them.
template <class T>
void compute_inner_products(Panels<const T> a, Panels<const T> b, T* out);

// The squared norm of each item, including the padding.
template <class T>
void compute_squared_norms(Panels<const T> panels, T* out);

// Replaces each value of a tile with row pitch kTileSide by exp(-gamma value). If squared norms are
// given, the values are inner products and are converted to squared distances first.
template <class T>
void apply_exponential(MatrixView<T> tile, T gamma, const T* row_norms, const T* column_norms);

// Replaces each value of such a tile by (gamma value + offset) ^ degree.
template <class T>
void apply_polynomial(MatrixView<T> tile, T gamma, T offset, int degree);

}  // namespace specfast::regression
