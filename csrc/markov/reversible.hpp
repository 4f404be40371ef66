// The reversible maximum-likelihood Markov model, by Newton's method.
//
// With y_i = log(Σ_j c_ij / π_i), the estimate minimizes the convex function
//
//   f(y) = Σ_ij c_ij log(1 + exp(y_j - y_i)),
//
// whose Hessian is the graph Laplacian with weights (c_ij + c_ji) σ(y_i - y_j) σ(y_j - y_i), where
// σ is the logistic function.
#pragma once

#include "markov/count_graph.hpp"

namespace specfast::markov {

struct ReversibleFit {
  std::vector<double> log_ratios;
  int iteration_count = 0;
  bool is_converged = false;
};

// Starts from `log_ratios`, one for each state of the graph. Stops after a step that changes no
// difference y_i - y_j by more than `tolerance`, or when the gradient is only rounding error.
ReversibleFit fit_reversible_model(const CountGraph& graph, std::vector<double> log_ratios,
                                   double tolerance);

}  // namespace specfast::markov
