#include "regression/operators/kernels.hpp"

#include <cmath>
#include <cstdint>
#include <limits>

#include "runtime/threads.hpp"

namespace specfast::regression {
namespace {

template <class T, class From>
Points<T> pack_tile(MatrixView<const From> rows, const double* shift, double scale, T* data,
                    T* norms) {
  const Panels<T> panels{data, rows.rows, rows.cols};
  pack_panels(rows, Shift{Shift::kPerColumn, shift}, scale, panels);
  zero_padding(panels);
  compute_squared_norms(panels.read_only(), norms);
  return {panels.read_only(), norms};
}

template <class T>
int choose_pairwise_thread_count(Index n_rows, Panels<const T> b_values, int n_threads) {
  return choose_thread_count(
      (b_values.depth + kKernelEvaluationWork) / kPackedSpeedup * n_rows * b_values.item_count,
      n_threads);
}

template <class T>
double compute_distance(MatrixView<const T> rows, Index a, Index b, bool squared) {
  double sums[4] = {};
  const auto add = [&](Index k, double& sum) {
    const double difference = double{rows(a, k)} - rows(b, k);
    sum += squared ? difference * difference : std::abs(difference);
  };
  Index k = 0;
  for (; k + 4 <= rows.cols; k += 4) {
    for (int r = 0; r < 4; ++r) add(k + r, sums[r]);
  }
  for (; k < rows.cols; ++k) add(k, sums[0]);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

}  // namespace

template <class T, class From>
void pack_points(MatrixView<const From> rows, const double* shift, double scale, Panels<T> panels,
                 T* squared_norms, int n_threads) {
  n_threads = choose_thread_count(2.0 * rows.rows * rows.cols, n_threads);
  parallel_for(panels.tile_count(), n_threads, [&](Index index, int) {
    const auto tile = panels.tile(index);
    pack_tile(rows.row_range(index * kTileSide, tile.item_count), shift, scale, tile.data,
              squared_norms + index * kTileSide);
  });
}

template <class T>
MatrixView<const T> compute_kernel_tile(const Kernel& kernel, Points<T> a, Points<T> b, T* out) {
  const MatrixView<T> tile{out, a.panels.item_count, b.panels.item_count, kTileSide};
  if (kernel.kind == KernelKind::kGaussianByProducts) {
    compute_inner_products(a.panels, b.panels, out);
    apply_exponential<T>(tile, kernel.gamma, a.squared_norms, b.squared_norms);
  } else if (kernel.kind == KernelKind::kPolynomial) {
    compute_pair_sums(Term::kProduct, a.panels, b.panels, out, kTileSide);
    apply_polynomial<T>(tile, kernel.gamma, kernel.offset, kernel.degree);
  } else {
    const bool squared = kernel.kind == KernelKind::kGaussian;
    compute_pair_sums(squared ? Term::kSquaredDifference : Term::kAbsoluteDifference, a.panels,
                      b.panels, out, kTileSide);
    apply_exponential<T>(tile, kernel.gamma, nullptr, nullptr);
  }
  return read_only(tile);
}

template <class T>
void compute_kernel_matrix(const Kernel& kernel, Points<T> a, Points<T> b, Vectors out,
                           int n_threads) {
  n_threads = choose_pairwise_thread_count(a.panels.item_count, b.panels, n_threads);
  Buffer<T> scratch(n_threads * kTileSide * kTileSide);
  const Index column_tile_count = b.panels.tile_count();
  parallel_for(a.panels.tile_count() * column_tile_count, n_threads, [&](Index task, int worker) {
    const Index row = task / column_tile_count, column = task % column_tile_count;
    const auto tile = compute_kernel_tile(kernel, a.tile(row), b.tile(column),
                                          &scratch[worker * kTileSide * kTileSide]);
    for (Index i = 0; i < tile.rows; ++i)
      std::copy_n(tile.row(i), tile.cols, &out(row * kTileSide + i, column * kTileSide));
  });
}

template <class T, class From>
void compute_kernel_sums(const Kernel& kernel, MatrixView<const From> rows, const double* shift,
                         double scale, Points<T> centers, ConstVectors weights, bool triangular,
                         Vectors out, int n_threads) {
  if (rows.rows == 0) return;
  n_threads = choose_pairwise_thread_count(rows.rows, centers.panels, n_threads);
  // Tiles are shortened so that every thread gets about the same number of them.
  const Index target_tile_count = round_up(ceil_div(rows.rows, kTileSide), n_threads);
  const Index side = round_up(ceil_div(rows.rows, target_tile_count), kPanelWidth<T>);
  const Index n_tiles = ceil_div(rows.rows, side);
  n_threads = std::min<Index>(n_threads, n_tiles);
  const Index packed_size = Panels<T>::compute_size(side, rows.cols);
  const Index scratch_size = kTileSide * (kTileSide + 1) + packed_size;
  Buffer<T> scratch(n_threads * scratch_size);
  Buffer<double> totals(n_threads * weights.rows * kTileSide);
  parallel_for(n_tiles, n_threads, [&](Index index, int worker) {
    T* tile_data = &scratch[worker * scratch_size];
    T* norms = tile_data + kTileSide * kTileSide;
    const Index count = std::min(side, rows.rows - index * side);
    const auto points =
        pack_tile(rows.row_range(index * side, count), shift, scale, norms + kTileSide, norms);
    // Padded to whole SIMD vectors, so that a row's result does not depend on its index.
    const Vectors sums{&totals[worker * weights.rows * kTileSide], weights.rows, round_up(count, 8),
                       kTileSide};
    set_to_zero(sums);
    for (Index center_tile = 0; center_tile < centers.panels.tile_count(); ++center_tile) {
      check_interrupt();
      auto padded = points;
      padded.panels.item_count = sums.cols;
      const auto tile = compute_kernel_tile(kernel, centers.tile(center_tile), padded, tile_data);
      const Index first = center_tile * kTileSide, step = triangular ? 12 : weights.rows;
      for (Index c = triangular ? first : 0; c < weights.rows; c += step) {
        const Index n_vectors = std::min(step, weights.rows - c);
        const Index center_count =
            triangular ? std::min(tile.rows, c + n_vectors - first) : tile.rows;
        add_products(Block<T>{transposed(tile.row_range(0, center_count))},
                     column_range(weights.row_range(c, n_vectors), first, center_count),
                     sums.row_range(c, n_vectors));
      }
    }
    const Vectors to = column_range(out, index * side, count);
    for (Index c = 0; c < to.rows; ++c) std::copy_n(sums.row(c), count, to.row(c));
    for (Index i = 0; i < count; ++i) {
      for (Index c = 0; !std::isfinite(norms[i]) && c < to.rows; ++c)
        to(c, i) = std::numeric_limits<double>::quiet_NaN();
    }
  });
}

template <class T>
void compute_weighted_signs(Panels<const T> a, Panels<const T> b, ConstVectors weights, double* out,
                            int n_threads) {
  constexpr Index kWidth = kPanelWidth<T>;
  parallel_for(
      a.depth, choose_pairwise_thread_count(a.item_count, b, n_threads), [&](Index k, int) {
        std::vector<double> b_values(b.item_count), signs(b.item_count);
        for (Index j = 0; j < b.item_count; ++j) b_values[j] = b.item(j)[k * kWidth];
        out[k] = 0;
        for (Index i = 0; i < a.item_count; ++i) {
          const double value = a.item(i)[k * kWidth];
          for (Index j = 0; j < b.item_count; ++j)
            signs[j] = (value > b_values[j] ? 1.0 : 0.0) - (value < b_values[j] ? 1.0 : 0.0);
          out[k] += dot(signs.data(), weights.row(i), b.item_count);
        }
      });
}

template <class T>
double compute_median_distance(MatrixView<const T> rows, bool squared,
                               Span<const double> cumulative_weights, Index sample_count) {
  const Index n = sample_count;
  // High-dimensional distances vary less and cost more, so fewer are sampled.
  const Index n_pairs = std::min<Index>(rows.cols > 64 ? 2048 : 8192, 2048 + 2 * n);
  const auto find_row = [&](Index sample) {
    if (cumulative_weights.size == 0) return sample;
    const double *first = cumulative_weights.begin(), *last = cumulative_weights.end() - 1;
    return Index{std::upper_bound(first, last, (sample + 0.5) / n * *last) - first};
  };
  std::vector<double> distances;
  const auto add = [&](Index a, Index b) {
    const double value = compute_distance(rows, find_row(a), find_row(b), squared);
    if (value > 0) distances.push_back(value);
    if (rows.cols > 4096) check_interrupt();
  };
  if (n <= 64) {
    for (Index a = 0; a < n; ++a) {
      for (Index b = 0; b < a; ++b) add(a, b);
    }
  } else {
    // The plastic number's low-discrepancy sequence covers the square of pairs evenly.
    std::uint64_t a = 0, b = 0;
    const auto to_sample = [n](std::uint64_t at) {
      return static_cast<Index>((at >> 12) * 0x1p-52 * n);
    };
    for (Index pair = 0; pair < n_pairs; ++pair)
      add(to_sample(a += 0xc13fa9a902a6328f), to_sample(b += 0x91e10da5c79e7b1c));
  }
  if (distances.empty()) return 0;
  const auto middle = distances.begin() + distances.size() / 2;
  std::nth_element(distances.begin(), middle, distances.end());
  if (distances.size() % 2) return *middle;
  return (*middle + *std::max_element(distances.begin(), middle)) / 2;
}

#define SPECFAST_INSTANTIATE_FROM(T, From)                                                        \
  template void pack_points(MatrixView<const From>, const double*, double, Panels<T>, T*, int);   \
  template void compute_kernel_sums(const Kernel&, MatrixView<const From>, const double*, double, \
                                    Points<T>, ConstVectors, bool, Vectors, int);
#define SPECFAST_INSTANTIATE(T)                                                                 \
  SPECFAST_INSTANTIATE_FROM(T, float)                                                           \
  SPECFAST_INSTANTIATE_FROM(T, double)                                                          \
  template MatrixView<const T> compute_kernel_tile(const Kernel&, Points<T>, Points<T>, T*);    \
  template void compute_kernel_matrix(const Kernel&, Points<T>, Points<T>, Vectors, int);       \
  template void compute_weighted_signs(Panels<const T>, Panels<const T>, ConstVectors, double*, \
                                       int);                                                    \
  template double compute_median_distance(MatrixView<const T>, bool, Span<const double>, Index);
SPECFAST_INSTANTIATE(float)
SPECFAST_INSTANTIATE(double)

}  // namespace specfast::regression
