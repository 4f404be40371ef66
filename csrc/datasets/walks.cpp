#include "datasets/walks.hpp"

#include <algorithm>
#include <array>

namespace specfast::datasets {
namespace {

template <int D>
using Point = std::array<double, D>;

// Multilinear interpolation between the corners of the grid cell that holds x.
template <int D>
Point<D> interpolate_drift(const DriftTable& table, double cells_per_unit, const Point<D>& x) {
  std::array<Index, D> cell;
  Point<D> fraction;
  for (int axis = 0; axis < D; ++axis) {
    const double position = (x[axis] - table.low) * cells_per_unit;
    // In this order the two bounds also turn NaN into a valid cell.
    cell[axis] = static_cast<Index>(std::min<double>(table.points - 2, std::max(0.0, position)));
    fraction[axis] = position - cell[axis];
  }
  Point<D> drift{};
  for (int corner = 0; corner < (1 << D); ++corner) {
    Index node = 0;
    double weight = 1;
    for (int axis = 0; axis < D; ++axis) {
      const bool upper = (corner >> axis) & 1;
      node = node * table.points + cell[axis] + upper;
      weight *= upper ? fraction[axis] : 1 - fraction[axis];
    }
    for (int axis = 0; axis < D; ++axis) drift[axis] += weight * table.values[node * D + axis];
  }
  return drift;
}

template <int D>
void advance_diffusion(const DriftTable& table, MatrixView<double> positions, const double* kicks,
                       Index steps_per_frame, MatrixView<double> frames) {
  const double cells_per_unit = (table.points - 1) / (table.high - table.low);
  for (Index frame = 0; frame < frames.cols / D; ++frame) {
    for (Index run = 0; run < positions.rows; ++run) {
      for (int axis = 0; axis < D; ++axis) frames(run, frame * D + axis) = positions(run, axis);
    }
    for (Index step = 0; step < steps_per_frame; ++step) {
      for (Index run = 0; run < positions.rows; ++run) {
        Point<D> x;
        for (int axis = 0; axis < D; ++axis) x[axis] = positions(run, axis);
        const Point<D> drift = interpolate_drift<D>(table, cells_per_unit, x);
        for (int axis = 0; axis < D; ++axis) {
          const double moved = x[axis] + drift[axis] + *kicks++;
          const double above_low = std::max(moved, 2 * table.low - moved);
          positions(run, axis) = std::min(above_low, 2 * table.high - above_low);
        }
      }
    }
  }
}

// Leaving the last entry out of the search keeps rounding from choosing a column past the end.
std::int32_t draw_category(MatrixView<const double> cumulative, Index row, double uniform) {
  const double* first = cumulative.row(row);
  return static_cast<std::int32_t>(std::upper_bound(first, first + cumulative.cols - 1, uniform) -
                                   first);
}

}  // namespace

void simulate_diffusion(const DriftTable& drift, MatrixView<double> positions, const double* kicks,
                        Index steps_per_frame, MatrixView<double> frames) {
  const auto advance = positions.cols == 1 ? advance_diffusion<1> : advance_diffusion<2>;
  advance(drift, positions, kicks, steps_per_frame, frames);
}

void simulate_hidden_chain(MatrixView<const double> transitions, MatrixView<const double> emissions,
                           Span<std::int32_t> states, const double* uniforms,
                           MatrixView<std::int32_t> labels) {
  for (Index frame = 0; frame < labels.cols; ++frame) {
    for (Index run = 0; run < labels.rows; ++run) {
      labels(run, frame) = draw_category(emissions, states[run], *uniforms++);
      states[run] = draw_category(transitions, states[run], *uniforms++);
    }
  }
}

}  // namespace specfast::datasets
