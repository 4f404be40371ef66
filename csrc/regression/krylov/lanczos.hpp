// The Lanczos iteration, and the PLS and CG solutions that follow from it.
//
// In the primal form the operator is XᵀX and the start Xᵀy; in the dual form they are K and y.
// Either way a solution is a sum of components, step × direction, whose first s terms are the fit
// with s components. A direction's values on the training rows have norm 1.
#pragma once

#include <functional>
#include <vector>

#include "regression/operators/operators.hpp"

namespace specfast::regression {

// The operator in the basis of one start vector: A v[j] = off_diagonal[j] v[j-1] +
// diagonal[j] v[j] + off_diagonal[j+1] v[j+1]. off_diagonal[0] is the norm of the start.
struct Tridiagonal {
  std::vector<double> diagonal, off_diagonal;

  Index steps() const { return diagonal.size(); }
};

// overlaps = vectors basisᵀ, and then vectors -= overlaps basis.
void subtract_projection(ConstVectors basis, Vectors vectors, Vectors overlaps);

// Lanczos with full reorthogonalization, for every start in the same passes over the operator.
// With m = basis.rows / starts.rows, it makes m - 1 products. Start c gets rows c m, c m + 1, ...
// of `basis`, which are zero once its space is exhausted, and the same rows of `held_out`.
std::vector<Tridiagonal> run_lanczos(Operator& op, ConstVectors starts, Vectors basis,
                                     Vectors held_out, int n_threads,
                                     const std::function<void()>& on_step);

struct Method {
  bool is_dual;
  bool is_conjugate_gradient;
};

// The scales of the operator's rounding errors, which determine where a path ends.
struct RoundingScales {
  // Dual: the norm of the error in K.
  double kernel_error;
  // Primal: each column's sum of squares, and the response's norm.
  const double* column_squares;
  double response_norm;
};

struct Path {
  Vectors directions;  // (components, basis vectors): each direction in the basis
  Vectors images;      // (components, basis vectors): the operator times each direction
  double* steps;       // (components)
  double* residuals;   // (components + 1): |Xᵀr|, or sqrt(rᵀKr), from zero components on
};

// Returns how many components are above rounding; the others are zero. The dual form needs one
// product more than components for CG, and for the last residual of PLS.
Index solve_path(const Tridiagonal& t, ConstVectors basis, Method method, RoundingScales scales,
                 Path path);

}  // namespace specfast::regression
