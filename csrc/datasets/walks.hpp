// The sequential loops of the built-in simulators. Python supplies the random numbers and the
// forces, so that each system is defined in one place and seeds mean what they do in NumPy.
#pragma once

#include <cstdint>

#include "runtime/views.hpp"

namespace specfast::datasets {

// The drift of one Euler step, on a regular grid of `points` per axis over the box [low, high]^d.
struct DriftTable {
  const double* values;  // (points, d) or (points, points, d)
  Index points;
  double low, high;
};

// Advances every row of `positions` (runs, d) by Euler steps that reflect at the box, d being 1 or
// 2. `kicks` is (frames, steps, runs, d); `frames` (runs, frames * d) receives the position at the
// start of each frame.
void simulate_diffusion(const DriftTable& drift, MatrixView<double> positions, const double* kicks,
                        Index steps_per_frame, MatrixView<double> frames);

// Advances the hidden `states` (runs), and fills `labels` (runs, frames) with what they emit. The
// rows of `transitions` and `emissions` are contiguous cumulative probabilities; `uniforms` is
// (frames, runs, 2).
void simulate_hidden_chain(MatrixView<const double> transitions, MatrixView<const double> emissions,
                           Span<std::int32_t> states, const double* uniforms,
                           MatrixView<std::int32_t> labels);

}  // namespace specfast::datasets
