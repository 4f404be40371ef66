#include "oom/reductions/histogram.hpp"

#include <cmath>

#include "runtime/threads.hpp"

namespace specfast::oom {
namespace {

constexpr Index kBlock = 1 << 14;
constexpr Index kOutside = -1;

// Appends a digit for this axis to each of the `bins`.
void append_bin_index(const Axis& axis, MatrixView<const double> points, Index column, Index begin,
                      Index end, Index* bins) {
  const double* edges = axis.edges.data;
  const Index n = axis.edges.size - 1;
  const double low = edges[0], high = edges[n], per_unit = n / (high - low);
  for (Index i = begin; i < end; ++i) {
    double x = points(i, column);
    if (!(low <= x && x <= high) && axis.period > 0)
      x -= axis.period * std::floor((x - low) / axis.period);
    if (!(low <= x && x <= high) || bins[i] == kOutside) {
      bins[i] = kOutside;
      continue;
    }
    // The guess is right for even bins, but for rounding.
    const double guess = (x - low) * per_unit;
    Index bin = 0 <= guess && guess < n ? static_cast<Index>(guess) : n - 1;
    if (x < edges[bin] || x >= edges[bin + 1])
      bin = std::upper_bound(edges + 1, edges + n, x) - edges - 1;
    bins[i] = bins[i] * n + bin;
  }
}

}  // namespace

void add_to_histogram(MatrixView<const double> points, const double* weights,
                      const std::vector<Axis>& axes, double* counts, int n_threads) {
  const Buffer<Index> bins(points.rows);
  const auto end_of = [&](Index block) { return std::min((block + 1) * kBlock, points.rows); };
  parallel_reduce(
      ceil_div(points.rows, kBlock), n_threads,
      [&](Index block, int) {
        std::fill(bins.data() + block * kBlock, bins.data() + end_of(block), 0);
        for (std::size_t j = 0; j < axes.size(); ++j)
          append_bin_index(axes[j], points, j, block * kBlock, end_of(block), bins.data());
      },
      [&](Index block, int) {
        for (Index i = block * kBlock; i < end_of(block); ++i) {
          if (bins[i] != kOutside) counts[bins[i]] += weights[i];
        }
      });
}

}  // namespace specfast::oom
