#include "markov/reversible.hpp"

#include <cmath>
#include <limits>

#include "markov/laplacian.hpp"
#include "markov/tuning.hpp"

namespace specfast::markov {
namespace {

struct Derivatives {
  std::vector<double> gradient, hessian_weights;
  std::vector<double> gross_flows;  // the sum of the magnitudes of each gradient element's terms
};

// `count_scale` multiplies every count.
void compute_derivatives(const CountGraph& graph, double count_scale,
                         const std::vector<double>& log_ratios, Derivatives& derivatives) {
  const auto& [offsets, neighbors] = graph.adjacency;
  auto& [gradient, weights, gross_flows] = derivatives;
  const Index state_count = log_ratios.size();
  gradient.assign(state_count, 0);
  gross_flows.assign(state_count, 0);
  weights.resize(neighbors.size());
  for (Index i = 0; i < state_count; ++i) {
    double net_flow = 0, gross_flow = 0;
    for (Index edge = offsets[i]; edge < offsets[i + 1]; ++edge) {
      const Index j = neighbors[edge];
      const double difference = log_ratios[i] - log_ratios[j];
      const double odds = std::exp(-std::abs(difference));
      const double fractions[] = {1 / (1 + odds), odds / (1 + odds)};
      const double forward = count_scale * graph.forward_counts[edge];
      const double backward = count_scale * graph.backward_counts[edge];
      const double inflow = backward * fractions[difference < 0];
      const double outflow = forward * fractions[difference >= 0];
      net_flow += inflow - outflow;
      gradient[j] -= inflow - outflow;
      gross_flow += inflow + outflow;
      gross_flows[j] += inflow + outflow;
      weights[edge] = (forward + backward) * fractions[0] * fractions[1];
    }
    gradient[i] += net_flow;
    gross_flows[i] += gross_flow;
  }
}

// Whether each element is below the shift of the Hessian or the rounding error of its log ratio.
bool is_gradient_negligible(const Derivatives& derivatives, const std::vector<double>& log_ratios) {
  for (std::size_t i = 0; i < log_ratios.size(); ++i) {
    const double resolution =
        kDiagonalShift + 2 * std::numeric_limits<double>::epsilon() * std::abs(log_ratios[i]);
    if (!(std::abs(derivatives.gradient[i]) <= resolution * derivatives.gross_flows[i]))
      return false;
  }
  return true;
}

double compute_max_edge_difference(const Adjacency& adjacency, const std::vector<double>& values) {
  double maximum = 0;
  for (Index i = 0; i < adjacency.get_state_count(); ++i)
    for (Index edge = adjacency.offsets[i]; edge < adjacency.offsets[i + 1]; ++edge)
      maximum = std::max(maximum, std::abs(values[i] - values[adjacency.neighbors[edge]]));
  return maximum;
}

}  // namespace

ReversibleFit fit_reversible_model(const CountGraph& graph, std::vector<double> log_ratios,
                                   double tolerance) {
  const Index state_count = log_ratios.size();
  // The estimate does not depend on the scale of the counts, but their products can overflow.
  const double count_scale =
      1 / std::max(*std::max_element(graph.exit_counts.begin(), graph.exit_counts.end()),
                   std::numeric_limits<double>::min());
  Laplacian hessian(graph.adjacency);
  Derivatives derivatives;
  std::vector<double> step(state_count);
  double preconditioner_drift = std::numeric_limits<double>::infinity();
  ReversibleFit fit;
  while (!fit.is_converged && fit.iteration_count < kMaxNewtonIterations) {
    compute_derivatives(graph, count_scale, log_ratios, derivatives);
    if ((fit.is_converged = is_gradient_negligible(derivatives, log_ratios))) break;
    const auto& weights = derivatives.hessian_weights;
    hessian.set_weights({weights.data(), static_cast<Index>(weights.size())});
    if (preconditioner_drift > kMaxPreconditionerDrift) {
      hessian.factorize();
      preconditioner_drift = 0;
    }
    hessian.solve({derivatives.gradient.data(), state_count, 1, 1}, kNewtonResidual,
                  {step.data(), state_count, 1, 1});

    // The third derivative of each term of f is bounded by its second derivative. Therefore this
    // step size always decreases f, and no line search is needed.
    const double change = compute_max_edge_difference(graph.adjacency, step);
    const double step_size = change <= 1 ? 1 : (1 + std::log(change)) / change;
    for (Index i = 0; i < state_count; ++i) log_ratios[i] -= step_size * step[i];
    preconditioner_drift += step_size * change;
    const auto [lowest, highest] = std::minmax_element(step.begin(), step.end());
    fit.is_converged = *highest - *lowest <= tolerance;
    ++fit.iteration_count;
  }
  fit.log_ratios = std::move(log_ratios);
  return fit;
}

}  // namespace specfast::markov
