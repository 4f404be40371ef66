#include "bindings/arrays.hpp"

#include <cmath>
#include <limits>

#include "markov/effective_counts.hpp"
#include "markov/laplacian.hpp"
#include "markov/posterior.hpp"
#include "markov/reversible.hpp"

namespace specfast::bindings {
namespace {

using markov::State;

template <class T>
py::array_t<T> copy_to_array(const std::vector<T>& values) {
  return py::array_t<T>(values.size(), values.data());
}

markov::CountEntries as_count_entries(Index state_count, const py::array& rows,
                                      const py::array& columns, const py::array& values) {
  const markov::CountEntries counts{state_count, as_span<const State>(rows),
                                    as_span<const State>(columns), as_span<const double>(values)};
  require(state_count >= 1 && state_count <= std::numeric_limits<State>::max(),
          "state_count must be between 1 and 2**31 - 1");
  require(counts.rows.size == counts.values.size && counts.columns.size == counts.values.size,
          "rows, columns and values must have the same size");
  bool are_indices_valid = true, are_values_valid = true;
  double total = 0;
  for (Index entry = 0; entry < counts.values.size; ++entry) {
    const auto [lower, upper] = std::minmax(counts.rows[entry], counts.columns[entry]);
    are_indices_valid &= lower >= 0 && upper < state_count;
    are_values_valid &= counts.values[entry] >= 0;
    total += counts.values[entry];
  }
  require(are_indices_valid, "a state index is out of range for state_count");
  require(are_values_valid && std::isfinite(total), "counts must be finite and non-negative");
  return counts;
}

py::array find_largest_connected_set(Index state_count, const py::array& rows,
                                     const py::array& columns, const py::array& values) {
  const auto counts = as_count_entries(state_count, rows, columns, values);
  std::vector<State> states;
  {
    py::gil_scoped_release release;
    states = markov::find_largest_connected_set(counts);
  }
  return copy_to_array(states);
}

py::tuple fit_reversible_model(Index state_count, const py::array& rows, const py::array& columns,
                               const py::array& values, const py::array& initial_log_ratios,
                               double tolerance) {
  const auto counts = as_count_entries(state_count, rows, columns, values);
  const auto initial = as_span<const double>(initial_log_ratios);
  require(initial.size == state_count && std::all_of(initial.begin(), initial.end(),
                                                     [](double y) { return std::isfinite(y); }),
          "initial_log_ratios must have one finite value for each state");
  markov::CountGraph graph;
  markov::ReversibleFit fit;
  {
    py::gil_scoped_release release;
    graph = markov::build_count_graph(counts);
    std::vector<double> log_ratios;
    for (const State state : graph.states) log_ratios.push_back(initial[state]);
    fit = markov::fit_reversible_model(graph, std::move(log_ratios), tolerance);
    for (std::size_t edge = 0; edge < graph.forward_counts.size(); ++edge)
      graph.forward_counts[edge] += graph.backward_counts[edge];
  }
  return py::make_tuple(copy_to_array(graph.states), copy_to_array(graph.adjacency.offsets),
                        copy_to_array(graph.adjacency.neighbors),
                        copy_to_array(graph.forward_counts), copy_to_array(graph.self_counts),
                        copy_to_array(graph.exit_counts), copy_to_array(fit.log_ratios),
                        fit.iteration_count, fit.is_converged);
}

markov::Adjacency copy_adjacency(const py::array& edge_offsets, const py::array& edge_neighbors) {
  const auto offsets = as_span<const Index>(edge_offsets);
  const auto neighbors = as_span<const State>(edge_neighbors);
  require(offsets.size >= 2 && offsets[0] == 0 && std::is_sorted(offsets.begin(), offsets.end()) &&
              offsets[offsets.size - 1] == neighbors.size,
          "offsets and neighbors are inconsistent");
  for (Index i = 0; i + 1 < offsets.size; ++i) {
    require(std::all_of(neighbors.data + offsets[i], neighbors.data + offsets[i + 1],
                        [&](Index j) { return j > i && j + 1 < offsets.size; }),
            "a neighbor index is out of range");
  }
  return {{offsets.begin(), offsets.end()}, {neighbors.begin(), neighbors.end()}};
}

markov::Laplacian build_laplacian(const py::array& edge_offsets, const py::array& edge_neighbors,
                                  const py::array& edge_weights, int n_threads) {
  markov::Laplacian laplacian(copy_adjacency(edge_offsets, edge_neighbors), n_threads);
  const auto weights = as_span<const double>(edge_weights);
  require(weights.size == edge_neighbors.size() &&
              std::all_of(weights.begin(), weights.end(),
                          [](double weight) { return weight >= 0 && std::isfinite(weight); }),
          "weights must have one finite, non-negative value for each edge");
  py::gil_scoped_release release;
  laplacian.set_weights(weights);
  laplacian.factorize();
  return laplacian;
}

void run_gibbs_sweeps(const py::array& edge_offsets, const py::array& edge_neighbors,
                      const py::array& gamma_variates, const py::array& state_rates,
                      const py::array& edge_flux) {
  const auto adjacency = copy_adjacency(edge_offsets, edge_neighbors);
  as_span<const double>(gamma_variates);
  const auto variates = as_matrix<const double>(gamma_variates);
  const auto rates = as_span<double>(state_rates), flux = as_span<double>(edge_flux);
  require(rates.size == adjacency.get_state_count() && flux.size == edge_neighbors.size() &&
              variates.cols == rates.size + flux.size,
          "variates, rates and flux do not match the graph");
  py::gil_scoped_release release;
  markov::run_gibbs_sweeps(adjacency, variates, rates.data, flux.data);
}

py::array compute_effective_fractions(Index state_count, const py::array& origins,
                                      const py::array& targets, const py::array& runs,
                                      int n_threads) {
  const markov::Transitions transitions{state_count, as_span<const State>(origins),
                                        as_span<const State>(targets), as_span<const Index>(runs)};
  require(origins.size() == targets.size() && origins.size() == runs.size(),
          "origins, targets and runs must have the same size");
  require(state_count >= 1 && n_threads >= 1, "state_count and n_threads must be positive");
  for (const auto states : {transitions.origins, transitions.targets}) {
    require(std::all_of(states.begin(), states.end(),
                        [&](State state) { return state >= 0 && state < state_count; }),
            "a state index is out of range for state_count");
  }
  std::vector<double> fractions;
  {
    py::gil_scoped_release release;
    fractions = markov::compute_effective_fractions(transitions, n_threads);
  }
  return copy_to_array(fractions);
}

// Returns the result of apply(vectors, results) as a new array.
template <class Apply>
py::array apply_to_columns(const markov::Laplacian& laplacian, const py::array& columns,
                           const Apply& apply) {
  const auto vectors = as_matrix<const double>(columns);
  require(vectors.rows == laplacian.get_adjacency().get_state_count(),
          "vectors must have one row for each state");
  const py::array_t<double> results({vectors.rows, vectors.cols});
  const auto view = as_matrix<double>(results);
  {
    py::gil_scoped_release release;
    apply(vectors, view);
  }
  return results;
}

}  // namespace

void register_markov(py::module_ module) {
  using markov::Laplacian;
  module.def("find_largest_connected_set", find_largest_connected_set);
  module.def("fit_reversible_model", fit_reversible_model);
  module.def("run_gibbs_sweeps", run_gibbs_sweeps);
  module.def("compute_effective_fractions", compute_effective_fractions);
  py::class_<Laplacian>(module, "Laplacian")
      .def(py::init(&build_laplacian))
      .def("multiply",
           [](const Laplacian& self, const py::array& vectors) {
             return apply_to_columns(self, vectors,
                                     [&](auto in, auto out) { self.multiply(in, out); });
           })
      .def("precondition",
           [](const Laplacian& self, const py::array& vectors) {
             return apply_to_columns(self, vectors,
                                     [&](auto in, auto out) { self.precondition(in, out); });
           })
      .def("solve", [](const Laplacian& self, const py::array& vectors, double tolerance) {
        return apply_to_columns(self, vectors,
                                [&](auto in, auto out) { self.solve(in, tolerance, out); });
      });
}

}  // namespace specfast::bindings
