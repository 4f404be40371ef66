#include "markov/count_graph.hpp"

#include "markov/buckets.hpp"

namespace specfast::markov {
namespace {

// Tarjan's algorithm with an explicit stack. Each component is labeled by its root state.
std::vector<State> label_strong_components(const CountEntries& counts) {
  const Index state_count = counts.state_count;
  const Buckets rows = sort_into_buckets(counts.values.size, state_count, [&](Index entry) {
    return counts.values[entry] > 0 ? counts.rows[entry] : -1;
  });
  std::vector<State> labels(state_count, -1), preorder(state_count, -1), lowlink(state_count);
  std::vector<State> path, unassigned;
  std::vector<Index> cursors = rows.offsets;
  State visit_count = 0;
  const auto visit_state = [&](State state) {
    preorder[state] = lowlink[state] = visit_count++;
    path.push_back(state);
    unassigned.push_back(state);
  };
  for (State root = 0; root < state_count; ++root) {
    if (preorder[root] < 0) visit_state(root);
    while (!path.empty()) {
      const State state = path.back();
      if (cursors[state] < rows.offsets[state + 1]) {
        const State successor = counts.columns[rows.entries[cursors[state]++]];
        if (preorder[successor] < 0) {
          visit_state(successor);
        } else if (labels[successor] < 0) {
          lowlink[state] = std::min(lowlink[state], preorder[successor]);
        }
        continue;
      }
      path.pop_back();
      if (lowlink[state] < preorder[state]) {
        lowlink[path.back()] = std::min(lowlink[path.back()], lowlink[state]);
        continue;
      }
      for (; labels[state] < 0; unassigned.pop_back()) labels[unassigned.back()] = state;
    }
  }
  return labels;
}

}  // namespace

std::vector<State> find_largest_connected_set(const CountEntries& counts) {
  const std::vector<State> labels = label_strong_components(counts);
  std::vector<double> totals(counts.state_count);
  for (Index entry = 0; entry < counts.values.size; ++entry) {
    const State label = labels[counts.rows[entry]];
    if (label == labels[counts.columns[entry]]) totals[label] += counts.values[entry];
  }
  const State largest = labels[std::max_element(totals.begin(), totals.end()) - totals.begin()];
  std::vector<State> states;
  for (State state = 0; state < counts.state_count; ++state)
    if (labels[state] == largest) states.push_back(state);
  return states;
}

CountGraph build_count_graph(const CountEntries& counts) {
  CountGraph graph;
  graph.states = find_largest_connected_set(counts);
  const Index state_count = graph.states.size();
  std::vector<State> indices(counts.state_count, -1);
  for (State i = 0; i < state_count; ++i) indices[graph.states[i]] = i;
  const Buckets buckets = sort_into_buckets(counts.values.size, state_count, [&](Index entry) {
    if (counts.values[entry] == 0) return -1;
    return std::min(indices[counts.rows[entry]], indices[counts.columns[entry]]);
  });

  auto& [offsets, neighbors] = graph.adjacency;
  graph.self_counts.resize(state_count);
  graph.exit_counts.resize(state_count);
  std::vector<Index> latest_edges(state_count, -1);
  offsets.push_back(0);
  for (State i = 0; i < state_count; ++i) {
    for (const Index entry : buckets.get_entries(i)) {
      const State row = indices[counts.rows[entry]], column = indices[counts.columns[entry]];
      const double count = counts.values[entry];
      if (row == column) {
        graph.self_counts[i] += count;
        continue;
      }
      graph.exit_counts[row] += count;
      const State j = std::max(row, column);
      if (latest_edges[j] < offsets[i]) {
        latest_edges[j] = neighbors.size();
        neighbors.push_back(j);
        graph.forward_counts.push_back(0);
        graph.backward_counts.push_back(0);
      }
      (row == i ? graph.forward_counts : graph.backward_counts)[latest_edges[j]] += count;
    }
    offsets.push_back(neighbors.size());
  }
  return graph;
}

}  // namespace specfast::markov
