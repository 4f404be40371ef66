// Statistically independent transition counts (F. Noé, "Statistical inefficiency of Markov model
// count matrices", 2015), in deeptime's definition.
//
// The targets of the transitions from state i within one run form a sequence. For each target j,
// the autocovariance a(d) of its indicator is pooled over those sequences and summed until it first
// ceases to be positive. With p = c_ij / c_i and L the length of the longest sequence, the
// effective count is c_ij / (1 + 2 Σ_d a(d) (1 - d / L) / p).
#pragma once

#include "markov/count_graph.hpp"

namespace specfast::markov {

// In time order, with the index of the run of each.
struct Transitions {
  Index state_count;
  Span<const State> origins, targets;
  Span<const Index> runs;
};

// For each origin state, its sum of effective counts over its sum of counts; 0 if it has none.
std::vector<double> compute_effective_fractions(const Transitions& transitions, int n_threads);

}  // namespace specfast::markov
