// PLS with components that all responses share, as NIPALS finds them. Deflating XᵀY in place of X
// and Y takes one product with XᵀX for each component.
#pragma once

#include <vector>

#include "regression/operators/operators.hpp"

namespace specfast::regression {

// The columns of X, centered by the operator, are multiplied by `scales`.
struct JointProblem {
  Operator& op;
  const double* scales;
  const double* column_squares;  // of the scaled X, which set the level of rounding
  Vectors cross_products;        // YᵀX, (responses, columns); overwritten
  const double* response_squares;
  Index max_iterations;
  double tolerance;
};

// One row for each component, initially zero.
struct JointComponents {
  Vectors weights, rotations, loadings, response_loadings;
};

struct JointOutcome {
  std::vector<Index> iterations;  // of the power method, for each component found
  bool responses_exhausted = false;
};

// Stops early at the rank of X, or when the residual of Y is zero.
JointOutcome fit_joint_pls(const JointProblem& problem, const JointComponents& out, int n_threads);

// out[k] = projections[k] · (responses - Σ over j < k of response_loadings[j] scores[j]).
void compute_deflated_scores(ConstVectors responses, ConstVectors scores,
                             ConstVectors response_loadings, ConstVectors projections, Vectors out,
                             int n_threads);

}  // namespace specfast::regression
