// Weighted histograms in any number of dimensions.
#pragma once

#include <vector>

#include "runtime/views.hpp"

namespace specfast::oom {

// Bins hold their lower edge, and the last its upper one too. With a period above 0, a value
// outside the edges is first moved by whole periods.
struct Axis {
  Span<const double> edges;  // increasing, at least two
  double period;
};

// Adds each point's weight to its bin in `counts`, which is C-contiguous with a dimension for each
// axis. `points` is (n, axes). Points outside the edges are left out.
void add_to_histogram(MatrixView<const double> points, const double* weights,
                      const std::vector<Axis>& axes, double* counts, int n_threads);

}  // namespace specfast::oom
