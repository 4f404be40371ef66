#include "markov/posterior.hpp"

#include "markov/tuning.hpp"
#include "runtime/threads.hpp"

namespace specfast::markov {

void run_gibbs_sweeps(const Adjacency& adjacency, MatrixView<const double> variates, double* rates,
                      double* flux) {
  const auto& [offsets, neighbors] = adjacency;
  const Index state_count = adjacency.get_state_count();
  for (Index sweep = 0; sweep < variates.rows; ++sweep) {
    check_interrupt();
    const double *state_variates = variates.row(sweep),
                 *edge_variates = state_variates + state_count;
    // Until state i is reached, rates[i] accumulates its flux from the preceding states.
    std::fill_n(rates, state_count, 0.0);
    for (Index i = 0; i < state_count; ++i) {
      double row_flux = rates[i];
      for (Index edge = offsets[i]; edge < offsets[i + 1]; ++edge) {
        row_flux += flux[edge];
        rates[neighbors[edge]] += flux[edge];
      }
      rates[i] = std::max(state_variates[i], kMinVariate) / std::max(row_flux, kMinVariate);
    }
    const double max_rate = *std::max_element(rates, rates + state_count);
    for (Index i = 0; i < state_count; ++i) rates[i] = std::max(rates[i] / max_rate, kMinVariate);
    for (Index i = 0; i < state_count; ++i) {
      for (Index edge = offsets[i]; edge < offsets[i + 1]; ++edge)
        flux[edge] =
            std::max(edge_variates[edge], kMinVariate) / (rates[i] + rates[neighbors[edge]]);
    }
  }
}

}  // namespace specfast::markov
