// Transition counts as a graph on their largest strongly connected set.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/views.hpp"

namespace specfast::markov {

using State = std::int32_t;

// A matrix in coordinate format. Values are finite and non-negative; duplicates are summed.
struct CountEntries {
  Index state_count;
  Span<const State> rows, columns;
  Span<const double> values;
};

// Undirected edges, each stored once. The edges offsets[i] to offsets[i + 1] join state i to the
// states in `neighbors`, which are greater than i.
struct Adjacency {
  std::vector<Index> offsets;
  std::vector<State> neighbors;

  Index get_state_count() const { return offsets.size() - 1; }
};

// State i of the graph is state states[i] of the count matrix.
struct CountGraph {
  std::vector<State> states;
  Adjacency adjacency;
  std::vector<double> forward_counts, backward_counts;  // c_ij and c_ji of each edge, i < j
  std::vector<double> self_counts, exit_counts;         // c_ii, and the sum of c_ij over j ≠ i
};

// The strongly connected set with the largest sum of internal counts, sorted. Requires
// state_count >= 1.
std::vector<State> find_largest_connected_set(const CountEntries& counts);

CountGraph build_count_graph(const CountEntries& counts);

}  // namespace specfast::markov
