"""Linear fits from moments alone, whether they were summed locally or on a cluster."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from specfast._core import regression as core
from specfast._runtime.memory import compute_memory_budget, require_memory
from specfast.regression.input_validation import require_finite
from specfast.regression.model_selection.folds import Fold
from specfast.regression.model_selection.row_ranges import count_rows, subtract_ranges
from specfast.regression.problem import ComponentPath, RegressionProblem
from specfast.regression.solvers.fold_threads import MIN_THREADED_BYTES, map_folds
from specfast.regression.solvers.krylov import (
    RoundingScales,
    count_vectors_per_fold,
    run_krylov_solver,
)
from specfast.regression.solvers.moments import Moments, MomentSource

# Folds are solved together, one per thread, while their matrices and bases fit in the cache.
_MAX_BATCH_BYTES = 1 << 25


class _FoldMoments(NamedTuple):
    total: Moments
    test: Moments
    train_terms: list[Moments]  # the training rows' moments are the first minus the others

    def compute_train_moments(self) -> Moments:
        train, *excluded = self.train_terms
        if excluded:
            train = train - excluded[0]
        for moments in excluded[1:]:
            train -= moments
        return train


def solve_on_moments(
    compute_moments: MomentSource,
    width: int,
    problem: RegressionProblem,
    moment_bytes: int | None = None,
) -> ComponentPath:
    """Iterate on each fold's XᵀWX. Held-out errors are computed from moments too.

    `moment_bytes` is the size of one set of moments, if its XᵀWX is not a dense matrix.
    """
    response_count, validation_count = len(problem.responses), len(problem.folds) - 1
    fold_errors = np.empty((validation_count, response_count, problem.component_count + 1))
    fold_paths = problem.allocate_fold_paths(width)
    matrix_bytes = moment_bytes or 8 * (width + response_count + 1) * (width + 2)
    batch_size = _choose_batch_size(problem, width, matrix_bytes, is_implicit=bool(moment_bytes))
    map_batch = partial(map_folds, fold_bytes=matrix_bytes, thread_count=problem.thread_count)
    fold_moments = _iterate_fold_moments(compute_moments, width, problem, matrix_bytes)
    for first in range(0, len(problem.folds), batch_size):
        folds = list(islice(fold_moments, batch_size))
        total, tests = folds[0].total, [fold.test for fold in folds]
        trains = map_batch(_FoldMoments.compute_train_moments, folds)
        # A fold's sums are differences from the total, and have the total's rounding errors.
        response_norms = np.tile(np.sqrt(total.yy), len(trains))
        scales = RoundingScales(0.0, total.column_squares, response_norms)
        x_means, y_means = np.zeros((len(trains), width)), np.zeros((len(trains), response_count))
        if problem.center:
            means = map_batch(lambda train: train.center_products(), trains)
            x_means, y_means = map(np.array, zip(*means, strict=True))
        starts = np.array([train.yx for train in trains])
        result = run_krylov_solver(build_moment_operator(*trains), starts, problem, scales)
        directions = result.compute_directions()
        arrays = directions, np.vecdot(directions, x_means[:, None, None]), result.steps, y_means
        if tests := tests[: validation_count - first]:
            batch, fold_arrays = slice(first, first + len(tests)), [a[: len(tests)] for a in arrays]
            fold_errors[batch] = _compute_held_out_errors(tests, problem.thread_count, *fold_arrays)
            if fold_paths is not None:
                fold_paths.store_folds(batch, *fold_arrays)
        del folds, total, trains, tests
    return result.extract_last_path(problem, arrays, fold_errors, fold_paths, x_means[-1])


def _choose_batch_size(
    problem: RegressionProblem, width: int, matrix_bytes: int, is_implicit: bool
) -> int:
    """How many folds to solve together: those that fit in the cache, or one for each thread."""
    fold_bytes = 2 * matrix_bytes + 8 * count_vectors_per_fold(problem) * width
    cached_count = compute_memory_budget(_MAX_BATCH_BYTES, problem.memory_limit) // fold_bytes
    if is_implicit:
        # Its products are Python calls, and short ones would contend for the GIL.
        cached_count = 1
    if matrix_bytes < MIN_THREADED_BYTES or len(problem.folds) == 1:
        return max(1, cached_count)
    stored_bytes = _count_stored_matrices(problem) * matrix_bytes
    # PCR's folds iterate until all have converged, so its batches must not depend on the threads.
    fold_count = len(problem.folds) if problem.method == "pcr" else problem.thread_count
    requested_bytes = stored_bytes + fold_count * fold_bytes
    spare_bytes = compute_memory_budget(requested_bytes, problem.memory_limit) - stored_bytes
    return max(1, cached_count, spare_bytes // fold_bytes)


def _count_stored_matrices(problem: RegressionProblem) -> int:
    """Each validation fold's test and gap, and the temporary matrices."""
    return 2 * (len(problem.folds) - 1) + 4


def build_moment_operator(*fold_moments: Moments) -> core.Operator:
    return core.build_per_fold_operator(tuple(moments.build_matrix() for moments in fold_moments))


def _compute_held_out_errors(
    tests: Sequence[Moments],
    thread_count: int,
    directions: np.ndarray,
    offsets: np.ndarray,
    steps: np.ndarray,
    y_means: np.ndarray,
) -> np.ndarray:
    """`Σ w (y - ŷ)²` over the rows of each fold's test, for each response and component count."""
    vectors = directions.reshape(len(tests), -1, directions.shape[-1])
    images = [
        test.multiply_vectors(v, thread_count) for test, v in zip(tests, vectors, strict=True)
    ]
    yx, yy, x_sums, y_sums, weights = (
        np.array(values) for values in zip(*(test.arrays[1:] for test in tests), strict=True)
    )
    # Inner products of the centered scores t with each other, and with the centered y.
    raw_sums = np.vecdot(directions, x_sums[:, None, None])
    score_sums = raw_sums - weights[..., None] * offsets
    score_products = np.reshape(images, directions.shape) @ directions.mT
    score_products -= score_sums[..., None] * offsets[..., None, :]
    score_products -= offsets[..., None] * raw_sums[..., None, :]
    y_products = np.vecdot(directions, yx[:, :, None]) - offsets * y_sums[..., None]
    y_products -= y_means[..., None] * score_sums
    # Component s changes the error by step (step t·t + 2 Σ over j < s of step_j t·t_j - 2 t·y).
    earlier_products = np.vecdot(np.tril(score_products, -1), steps[..., None, :])
    squares = score_products.diagonal(axis1=-2, axis2=-1)
    changes = steps * (steps * squares + 2 * (earlier_products - y_products))
    initial_errors = yy - y_means * (2 * y_sums - weights * y_means)
    errors = np.concatenate([initial_errors[..., None], changes], axis=-1).cumsum(axis=-1)
    return np.maximum(errors, 0)


def _iterate_fold_moments(
    compute_moments: MomentSource, width: int, problem: RegressionProblem, matrix_bytes: int
) -> Iterator[_FoldMoments]:
    *folds, full_fold = problem.folds
    require_memory(4 * matrix_bytes, f"a matrix of cross-products of {width} columns")
    budget = compute_memory_budget(
        _count_stored_matrices(problem) * matrix_bytes, problem.memory_limit
    )
    batch_size = max(1, (budget // matrix_bytes - 4) // 2)
    total = None
    if not folds or len(folds) > batch_size or not _is_partition(folds, full_fold.train):
        (total,) = compute_moments([full_fold.train])
    for first in range(0, len(folds), batch_size):
        batch = folds[first : first + batch_size]
        # Sum either the training rows or the gap, whichever has fewer rows.
        gaps = [subtract_ranges(full_fold.train, np.concatenate(fold)) for fold in batch]
        is_direct = [count_rows(f.train) < count_rows(g) for f, g in zip(batch, gaps, strict=True)]
        extras = [f.train if d else g for f, d, g in zip(batch, is_direct, gaps, strict=True)]
        sums = compute_moments([fold.test for fold in batch] + [e for e in extras if len(e)])
        tests, extra_moments = sums[: len(batch)], iter(sums[len(batch) :])
        if total is None:
            total = tests[0].copy()
            for test in tests[1:]:
                total += test
        require_finite(total.column_squares)
        for test, is_summed_directly, extra in zip(tests, is_direct, extras, strict=True):
            terms = [next(extra_moments)] if len(extra) else []
            yield _FoldMoments(total, test, terms if is_summed_directly else [total, test, *terms])
        del sums, tests, extra_moments, terms
    assert total is not None
    require_finite(total.column_squares)
    yield _FoldMoments(total, total, [total])  # The full fold's `test` is not used.


def _is_partition(folds: list[Fold], ranges: np.ndarray) -> bool:
    tests = np.concatenate([fold.test for fold in folds])
    starts, stops = np.sort(tests[::2]), np.sort(tests[1::2])
    return count_rows(tests) == count_rows(ranges) and bool((starts[1:] >= stops[:-1]).all())
