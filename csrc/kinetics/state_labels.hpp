// Metastable states of frames, from `coordinates` (states, rows): memberships that sum to 1 but may
// be negative, and are NaN at a gap.
#pragma once

#include <cstdint>

#include "oom/stream/batch.hpp"

namespace specfast::kinetics {

// Each row's largest coordinate, or -1 at a gap, and `memberships` (rows, states): the coordinates
// without their negative parts, normalized.
void label_states(MatrixView<const double> coordinates, std::int8_t* labels, float* memberships,
                  int n_threads);

// The state whose core each row is in, or -1: that with the largest mean coordinate over the last
// `width` n-grams that are complete at the row, if that mean reaches `threshold`. An n-gram ends
// `history` rows after its own row. Rows too early in their piece are in no core.
void assign_cores(const oom::Batch& batch, MatrixView<const double> coordinates, Index history,
                  Index width, double threshold, std::int8_t* cores, int n_threads);

}  // namespace specfast::kinetics
