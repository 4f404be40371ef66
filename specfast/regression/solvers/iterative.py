"""Solvers that make one pass over K, or over the rows of X, for each component."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from specfast._core import regression as core
from specfast._runtime.memory import compute_memory_budget, require_memory
from specfast._runtime.progress import report_progress
from specfast.regression.input_validation import NO_VALUES, require_finite
from specfast.regression.model_selection.folds import Fold, build_fold_assignments
from specfast.regression.model_selection.row_ranges import count_rows, list_row_indices
from specfast.regression.problem import ComponentPath, RegressionProblem
from specfast.regression.solvers.krylov import (
    KrylovResult,
    RoundingScales,
    count_operator_products,
    count_vectors_per_fold,
    run_krylov_solver,
)


class _BatchOperator(NamedTuple):
    operator: core.Operator
    starts: np.ndarray
    scales: RoundingScales
    column_means: np.ndarray | None  # of each fold, in the primal form


# Its arguments are the fold assignments and the centered training responses of a batch of folds.
type _OperatorFactory = Callable[[np.ndarray, np.ndarray], _BatchOperator]

# More vectors than this in one pass save no further time.
_MAX_VECTORS_PER_PASS = 96


def estimate_bytes_per_fold(problem: RegressionProblem, size: int) -> int:
    """The memory that iterating on an operator of dimension `size` takes for each fold."""
    response_count, row_count = problem.responses.shape
    held_out_count = max(count_rows(fold.test) for fold in problem.folds)
    vector_length = size + 2 * held_out_count + problem.component_count
    row_vector_count = 2 * response_count + 2
    return 8 * (count_vectors_per_fold(problem) * vector_length + row_vector_count * row_count)


def choose_folds_per_pass(problem: RegressionProblem, size: int, fraction: float = 1.0) -> int:
    """How many folds to iterate together, within `fraction` of the memory limit."""
    fold_bytes = estimate_bytes_per_fold(problem, size)
    require_memory(fold_bytes, f"a basis for {problem.component_count} components")
    max_count = min(len(problem.folds), max(1, _MAX_VECTORS_PER_PASS // len(problem.responses)))
    budget = compute_memory_budget(max_count * fold_bytes / fraction, problem.memory_limit)
    return max(1, int(fraction * budget) // fold_bytes)


def estimate_kernel_error(largest_entry: float, size: int, dtype: np.dtype) -> float:
    """The norm of a symmetric matrix of independent rounding errors."""
    return float(2 * np.finfo(dtype).eps * largest_entry * np.sqrt(size))


def solve_dual(
    matrix: core.SymmetricMatrix,
    kernel_error: float,
    problem: RegressionProblem,
    folds_per_pass: int,
) -> ComponentPath:
    """Iterate on √W K √W. `kernel_error` is the norm of the rounding error in K.

    The directions are dual coefficients: they multiply the columns of K itself.
    """
    weights = problem.weights
    roots = NO_VALUES if weights is None else np.sqrt(weights)
    scales = RoundingScales(kernel_error if weights is None else kernel_error * roots.max())

    def build_operator(assignments: np.ndarray, y: np.ndarray) -> _BatchOperator:
        operator = core.build_matrix_operator(matrix, assignments, problem.center, roots)
        return _BatchOperator(operator, y if weights is None else y * roots, scales, None)

    size = problem.responses.shape[1]
    path = _solve_fold_batches(build_operator, problem, size, folds_per_pass, is_dual=True)
    directions = path.directions
    if weights is not None:
        directions *= roots
        if path.fold_paths is not None:
            path.fold_paths.directions[...] *= roots
    # Centered coefficients sum to zero; this removes what rounding has added.
    if problem.center and weights is None:
        directions -= directions.mean(axis=2, keepdims=True)
    elif problem.center:
        directions -= directions.sum(axis=2, keepdims=True) * (weights / np.sum(weights))
    return path


def solve_on_rows(rows: core.Rows, problem: RegressionProblem) -> ComponentPath:
    """Iterate on XᵀWX without forming it."""
    weights = NO_VALUES if problem.weights is None else problem.weights

    def build_operator(assignments: np.ndarray, y: np.ndarray) -> _BatchOperator:
        row_weights, weighted_y = assignments == core.TRAINING, y
        if len(weights):
            row_weights, weighted_y = row_weights * weights, y * weights
        vectors = np.concatenate([row_weights, weighted_y.reshape(-1, y.shape[2])])
        sums = rows.multiply_transposed(vectors, True, problem.thread_count, weights)
        require_finite(sums)
        fold_count, squares = len(assignments), sums[-1]
        column_means = sums[:fold_count] / row_weights.sum(axis=1, keepdims=True) * problem.center
        starts = sums[fold_count:-1].reshape(*y.shape[:2], rows.width)
        scales = RoundingScales(0.0, squares, np.sqrt(np.vecdot(weighted_y, y)).ravel())
        if _can_look_ahead(rows, problem):
            operator = core.build_look_ahead_operator(rows, column_means[0], squares, weights)
        else:
            operator = core.build_row_operator(rows, assignments, column_means, weights)
        return _BatchOperator(operator, starts, scales, column_means)

    folds_per_pass = choose_folds_per_pass(problem, rows.width)
    return _solve_fold_batches(build_operator, problem, rows.width, folds_per_pass, is_dual=False)


def _can_look_ahead(rows: core.Rows, problem: RegressionProblem) -> bool:
    """The look-ahead operator serves one Lanczos iteration whose scores are small beside X."""
    (response_count, row_count), count = problem.responses.shape, problem.component_count
    if len(problem.folds) * response_count > 1 or problem.method == "pcr" or 8 * count > rows.width:
        return False
    byte_count = 8 * (count + 2) * (row_count + rows.width)
    byte_count += estimate_bytes_per_fold(problem, rows.width)
    return (
        rows.has_short_columns()
        and compute_memory_budget(byte_count, problem.memory_limit) == byte_count
    )


def _solve_fold_batches(
    build_operator: _OperatorFactory,
    problem: RegressionProblem,
    size: int,
    folds_per_pass: int,
    is_dual: bool,
) -> ComponentPath:
    responses, weights = problem.responses, problem.weights
    response_count, row_count = responses.shape
    batch_starts = range(0, len(problem.folds), folds_per_pass)
    pass_count = len(batch_starts) * count_operator_products(problem, is_dual)
    fold_errors = np.empty((len(problem.folds) - 1, response_count, problem.component_count + 1))
    fold_paths = problem.allocate_fold_paths(size)
    total = None if problem.method == "pcr" else pass_count
    with report_progress("Fitting", total, "pass") as advance:
        for first in batch_starts:
            folds = problem.folds[first : first + folds_per_pass]
            assignments = build_fold_assignments(folds, row_count)
            is_training = (assignments == core.TRAINING)[:, None]
            means = np.zeros((len(folds), response_count, 1))
            if problem.center:
                row_weights = is_training if weights is None else is_training * weights
                means = (row_weights * responses).sum(2, keepdims=True)
                means /= row_weights.sum(2, keepdims=True)
            operator, starts, scales, column_means = build_operator(
                assignments, is_training * (responses - means)
            )
            result = None  # Frees the previous batch's basis before the next is allocated.
            result = run_krylov_solver(operator, starts, problem, scales, advance)
            count = min(len(folds), len(fold_errors) - first)
            batch, validated = slice(first, first + count), slice(count)
            if count:
                predictions = result.compute_held_out_predictions(validated)
                fold_errors[batch] = _compute_held_out_errors(
                    predictions, folds[validated], means[validated], problem
                )
                del predictions
                if fold_paths is not None:
                    fold_paths.store_folds(batch, *_extract_paths(result, means, validated))
    assert result is not None
    arrays = _extract_paths(result, means, slice(-1, None))
    last_means = None if column_means is None else column_means[-1]
    return result.extract_last_path(problem, arrays, fold_errors, fold_paths, last_means)


def _extract_paths(result: KrylovResult, means: np.ndarray, folds: slice) -> list[np.ndarray]:
    directions, offsets = result.compute_directions(folds), result.compute_offsets(folds)
    return [directions, offsets, result.steps[folds], means[folds, :, 0]]


def _compute_held_out_errors(
    predictions: np.ndarray, folds: list[Fold], means: np.ndarray, problem: RegressionProblem
) -> np.ndarray:
    """`Σ w (y - ŷ)²` for each fold, response and component count. Overwrites `predictions`."""
    fold_count, response_count, _, row_count = predictions.shape
    targets = np.zeros((fold_count, response_count, 1, row_count))
    weights = np.zeros((fold_count, 1, row_count, 1))
    for index, fold in enumerate(folds):
        rows = list_row_indices(fold.test)
        targets[index, :, 0, : len(rows)] = problem.responses[:, rows] - means[index]
        weights[index, 0, : len(rows), 0] = 1 if problem.weights is None else problem.weights[rows]
    predictions -= targets
    errors = [np.square(residuals, out=residuals) @ weights for residuals in (targets, predictions)]
    return np.concatenate(errors, axis=2)[..., 0]
