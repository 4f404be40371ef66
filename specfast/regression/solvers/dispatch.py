"""Linear regression on the rows of X, by the solver that the cost model selects."""

from dataclasses import replace

import numpy as np

from specfast._core import regression as core
from specfast.regression.input_validation import NO_VALUES, estimate_column_means, require_finite
from specfast.regression.problem import ComponentPath, RegressionProblem, sum_components
from specfast.regression.solvers import cost_model
from specfast.regression.solvers.covariance import solve_on_moments
from specfast.regression.solvers.iterative import (
    choose_folds_per_pass,
    estimate_kernel_error,
    solve_dual,
    solve_on_rows,
)
from specfast.regression.solvers.moments import Moments, compute_moments

# A path on X Xᵀ that ends early is accepted if its largest relative residual is below this.
_EXACT_FIT_TOLERANCE = 1e-10
# Up to this size, the folds' coefficients are stored however small X is.
_SMALL_JACKKNIFE_BYTES = 1 << 23


def compute_shift(X: np.ndarray, problem: RegressionProblem) -> np.ndarray:
    return estimate_column_means(X, problem.weights) if problem.center else np.zeros(X.shape[1])


def solve_linear(
    X: np.ndarray,
    shift: np.ndarray,
    problem: RegressionProblem,
    filter_coefficients: np.ndarray = NO_VALUES,
) -> tuple[ComponentPath, str]:
    """Regress on the rows of `X - shift`, filtered in time. Also returns the solver's name."""
    rows = core.Rows(X, shift, filter_coefficients)
    name = cost_model.select_linear_solver(X, problem, allow_gram=not len(filter_coefficients))
    if name == "covariance":

        def compute_local_moments(row_sets: list[np.ndarray]) -> list[Moments]:
            return [
                compute_moments(
                    rows, problem.responses, problem.weights, ranges, problem.thread_count
                )
                for ranges in row_sets
            ]

        return solve_on_moments(compute_local_moments, rows.width, problem), name
    if name == "gram" and (path := _solve_on_gram_matrix(rows, _limit_jackknife(X, problem))):
        return path, name
    return solve_on_rows(rows, problem), "rows"


def _limit_jackknife(X: np.ndarray, problem: RegressionProblem) -> RegressionProblem:
    """With few rows, the folds' coefficients can approach the size of X itself."""
    byte_count = 8 * (len(problem.folds) - 1) * len(problem.responses) * X.shape[1]
    is_large = byte_count > max(_SMALL_JACKKNIFE_BYTES, X.nbytes / 10)
    return (
        replace(problem, jackknife=False) if is_large and problem.jackknife == "auto" else problem
    )


def _solve_on_gram_matrix(rows: core.Rows, problem: RegressionProblem) -> ComponentPath | None:
    """None if rounding in X Xᵀ ended the path before y was fitted: the rows resolve more."""
    gram = rows.compute_gram_matrix(problem.thread_count)
    require_finite(gram.diagonal())
    row_count, responses = len(gram), problem.responses
    weights = np.ones(row_count) if problem.weights is None else problem.weights
    kernel_error = estimate_kernel_error(gram.diagonal()[weights > 0].max(), row_count, gram.dtype)
    matrix = core.build_stored_operator(gram)
    path = solve_dual(matrix, kernel_error, problem, choose_folds_per_pass(problem, row_count))
    if (has_ended := path.resolved_counts < problem.component_count).any():
        coefficients, intercepts = sum_components(path, path.resolved_counts)
        residuals = (responses - coefficients @ gram - intercepts[:, None]) * (weights > 0)
        tolerances = _EXACT_FIT_TOLERANCE * np.abs(responses * (weights > 0)).max(axis=1)
        if (np.abs(residuals).max(axis=1) > tolerances)[has_ended].any():
            return None

    def multiply_by_rows(vectors: np.ndarray) -> np.ndarray:
        flat_vectors = vectors.reshape(-1, row_count)
        products = rows.multiply_transposed(flat_vectors, False, problem.thread_count)
        return products.reshape(*vectors.shape[:-1], rows.width)

    scores = (path.directions @ gram - path.offsets[..., None]).reshape(-1, row_count)
    sums = multiply_by_rows(np.vstack([scores, np.full(row_count, 1 / weights.sum())]) * weights)
    path = path.change_basis(multiply_by_rows)
    return replace(
        path,
        direction_images=sums[:-1].reshape(path.directions.shape),
        column_means=sums[-1] * problem.center,
    )
