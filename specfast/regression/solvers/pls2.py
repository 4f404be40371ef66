"""PLS with components that all responses share (PLS2), from products with XᵀX alone."""

from typing import NamedTuple

import numpy as np

from specfast._core import regression as core
from specfast.regression.input_validation import NO_VALUES, require_finite
from specfast.regression.model_selection.folds import build_full_fold
from specfast.regression.problem import RegressionProblem
from specfast.regression.solvers import cost_model
from specfast.regression.solvers.covariance import build_moment_operator
from specfast.regression.solvers.moments import compute_moments


class JointFit(NamedTuple):
    """In the units of the scaled data. Matrices have a row for each component."""

    x_mean: np.ndarray
    x_std: np.ndarray
    y_mean: np.ndarray
    y_std: np.ndarray
    weights: np.ndarray
    rotations: np.ndarray
    loadings: np.ndarray
    y_loadings: np.ndarray
    x_scores: np.ndarray
    y_scores: np.ndarray
    iteration_counts: list[int]
    is_y_exhausted: bool


def fit_joint_components(
    X: np.ndarray,
    Y: np.ndarray,
    component_count: int,
    scale: bool,
    max_iter: int,
    tol: float,
    thread_count: int,
) -> JointFit:
    """NIPALS on centered X and Y, with each column divided by its standard deviation if `scale`."""
    row_count = len(X)
    x_shift, y_shift = core.estimate_column_means(X), core.estimate_column_means(Y)
    responses = np.subtract(Y.T, y_shift[:, None], order="C")
    shifted_y_means = responses.sum(axis=1) / row_count
    responses -= shifted_y_means[:, None]
    y_squares = np.vecdot(responses, responses)
    y_std = _compute_column_scales(y_squares, row_count, scale)
    responses /= y_std[:, None]

    operator, shifted_means, x_squares, cross_products = _build_normal_equations(
        X, x_shift, responses, component_count, thread_count
    )
    x_mean = x_shift + shifted_means
    x_std = _compute_column_scales(x_squares - row_count * shifted_means**2, row_count, scale)
    weights, rotations, loadings, y_loadings, iteration_counts, is_y_exhausted = (
        operator.fit_joint_pls(
            1 / x_std,
            x_squares / x_std**2,
            cross_products / x_std,
            y_squares / y_std**2,
            component_count,
            min(max_iter, 1 << 62),
            tol,
            thread_count,
        )
    )
    x_scores = core.Rows(X, x_mean, NO_VALUES).multiply(rotations / x_std, thread_count)

    # A component's y scores project the deflated Y onto its y loadings.
    squared_norms = np.vecdot(y_loadings, y_loadings)
    projections = y_loadings / np.where(squared_norms > 0, squared_norms, 1)[:, None]
    y_scores = core.compute_deflated_scores(
        responses, x_scores, y_loadings, projections, thread_count
    )
    return JointFit(
        x_mean,
        x_std,
        y_shift + shifted_y_means,
        y_std,
        weights,
        rotations,
        loadings,
        y_loadings,
        x_scores,
        y_scores,
        iteration_counts,
        is_y_exhausted,
    )


def _build_normal_equations(
    X: np.ndarray, shift: np.ndarray, responses: np.ndarray, component_count: int, thread_count: int
) -> tuple[core.Operator, np.ndarray, np.ndarray, np.ndarray]:
    """The centered XᵀX as an operator, the columns' means and sums of squares, and YᵀX."""
    row_count, rows = len(X), core.Rows(X, shift, NO_VALUES)
    fold = build_full_fold(row_count)
    problem = RegressionProblem("pls", component_count, True, responses[:1], [fold], thread_count)
    if cost_model.select_linear_solver(X, problem, allow_gram=False) == "covariance":
        moments = compute_moments(rows, responses, None, fold.train, thread_count)
        squares = moments.xx.diagonal().copy()
        require_finite(squares)
        means, _ = moments.center_products()
        return build_moment_operator(moments), means, squares, moments.yx
    vectors = np.concatenate([responses, np.full((1, row_count), 1 / row_count)])
    sums = rows.multiply_transposed(vectors, True, thread_count)
    require_finite(sums)
    assignments = np.full((1, row_count), core.TRAINING, np.int32)
    operator = core.build_row_operator(rows, assignments, sums[-2:-1], NO_VALUES)
    return operator, sums[-2], sums[-1], sums[:-2]


def _compute_column_scales(squares: np.ndarray, row_count: int, scale: bool) -> np.ndarray:
    if not scale:
        return np.ones(len(squares))
    return np.sqrt(np.where(squares > 0, squares / (row_count - 1), 1.0))
