"""K = L Lᵀ by pivoted Cholesky, which makes kernel regression linear regression on the rows of L.

A row of L is a triangular matrix times the kernel's values at the pivot rows. L is therefore never
stored: its cross-products are summed one chunk at a time.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from specfast._core import regression as core
from specfast._lapack import compute_pivoted_cholesky, invert_lower_triangle
from specfast._runtime.interrupts import multiply_matrices, run_interruptibly
from specfast._runtime.progress import report_progress
from specfast.regression.input_validation import EPSILON, NO_VALUES, require_finite
from specfast.regression.kernels import Kernel, Points
from specfast.regression.model_selection.row_ranges import slice_ranges
from specfast.regression.problem import ComponentPath, RegressionProblem
from specfast.regression.solvers.covariance import solve_on_moments
from specfast.regression.solvers.moments import Moments, compute_moments

MAX_RANK = 4096
# Pivoting stops at this fraction of the largest k(x, x).
PIVOT_TOLERANCE = 8 * EPSILON
# A row's `|L(x)|²` may differ from k(x, x) by the larger of these fractions. The rounding error of
# that difference grows with the rank, and more pivots do not reduce it.
_MIN_RESIDUAL_TOLERANCE = 256 * EPSILON
_RESIDUAL_TOLERANCE_PER_PIVOT = 4 * EPSILON
_INITIAL_SAMPLE_SIZE = 192
_MAX_REFINEMENT_ROUNDS = 30
_CHUNK_ENTRIES = 1 << 20
INVERSE_GOLDEN_RATIO = 0.6180339887498949


class CholeskyFactor(NamedTuple):
    """The row of L for a point x is `inverse @ k(pivots, x)`."""

    kernel: Kernel
    pivot_indices: np.ndarray
    pivots: Points
    inverse: np.ndarray

    def compute_features(self, X: np.ndarray, thread_count: int) -> np.ndarray:
        """The columns of Lᵀ for these rows."""
        return self.kernel.compute_sums(X, self.pivots, self.inverse, thread_count, True)

    def iterate_chunks(
        self, X: np.ndarray, thread_count: int
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each chunk's rows and its columns of Lᵀ."""
        tile_count = max(8, _CHUNK_ENTRIES // (self.pivots.count * core.TILE_SIDE))
        chunk_size = tile_count * core.TILE_SIDE
        with report_progress("Factorizing", len(X), "row") as advance:
            for start in range(0, len(X), chunk_size):
                chunk = slice(start, min(start + chunk_size, len(X)))
                yield chunk, self.compute_features(X[chunk], thread_count)
                advance(chunk.stop - start)

    def solve_problem(self, X: np.ndarray, problem: RegressionProblem) -> ComponentPath:
        """The directions of the result multiply `k(pivots, x)`."""
        rank, thread_count = self.pivots.count, problem.thread_count
        problem = replace(problem, component_count=min(problem.component_count, rank))
        shift = np.zeros(rank)
        if problem.center:
            sample = X[_sample_indices(len(X), 64)]
            shift = core.estimate_column_means(self.compute_features(sample, 1).T)

        def compute_factor_moments(row_sets: list[np.ndarray]) -> list[Moments]:
            totals = [Moments.create_zeros(rank, len(problem.responses)) for _ in row_sets]
            for chunk, features in self.iterate_chunks(X, thread_count):
                rows = core.Rows(features.T, shift, NO_VALUES)
                responses = problem.responses[:, chunk]
                weights = None if problem.weights is None else problem.weights[chunk]
                for total, row_set in zip(totals, row_sets, strict=True):
                    if len(ranges := slice_ranges(row_set, chunk.start, chunk.stop)):
                        total += compute_moments(rows, responses, weights, ranges, thread_count)
            return totals

        path = solve_on_moments(compute_factor_moments, rank, problem)
        return path.change_basis(lambda values: multiply_matrices(values, self.inverse), shift)


def build_exact_factor(
    kernel: Kernel, X: np.ndarray, thread_count: int, max_rank: int
) -> CholeskyFactor | None:
    """A factor that reproduces K's diagonal to rounding; None if its rank exceeds `max_rank`.

    Pivots come from a sample, to which each round adds rows with large residuals.
    """
    row_count, sample_size = len(X), _INITIAL_SAMPLE_SIZE
    # All rows need about twice the rank of a sample. At MAX_RANK there is no cheaper alternative.
    max_sample_rank = max_rank if max_rank == MAX_RANK else max_rank / 2
    while True:
        factor = _factorize_rows(kernel, X, _sample_indices(row_count, sample_size), thread_count)
        if factor.pivots.count > max_sample_rank:
            return None
        if factor.pivots.count < 0.75 * sample_size or sample_size >= min(row_count, MAX_RANK):
            break
        sample_size = min(2 * sample_size, MAX_RANK)

    def add_candidates(indices: np.ndarray) -> CholeskyFactor:
        return _factorize_rows(kernel, X, np.union1d(factor.pivot_indices, indices), thread_count)

    factor = add_candidates(_find_outlying_rows(kernel, X, sample_size, thread_count))
    stride = max(1, row_count // (64 * sample_size))
    for _ in range(_MAX_REFINEMENT_ROUNDS):
        if factor.pivots.count > max_rank:
            break
        residuals = _compute_diagonal_residuals(factor, X[::stride], thread_count)
        if not residuals.any():
            if stride == 1:
                return factor
            stride = 1
            continue
        failed = np.flatnonzero(residuals)
        failed = failed[np.argsort(-residuals[failed], kind="stable")]
        count = min(max(_INITIAL_SAMPLE_SIZE, factor.pivots.count), MAX_RANK // 2) // 2
        # The largest residuals cluster, so half of the new candidates are sampled from all.
        selected = np.union1d(failed[:count], failed[_sample_indices(len(failed), count)])
        factor = add_candidates(stride * selected)
        stride = max(1, stride // 2)
    return None


def build_nystrom_factor(
    kernel: Kernel, X: np.ndarray, problem: RegressionProblem, rank: int, seed: Any
) -> CholeskyFactor:
    """The approximation from `rank` random rows, drawn in proportion to their weights."""
    weights = problem.weights
    count = min(rank, len(X) if weights is None else int(np.count_nonzero(weights)))
    probabilities = None if weights is None else weights / weights.sum()
    indices = np.random.default_rng(seed).choice(len(X), count, replace=False, p=probabilities)
    return _factorize_rows(kernel, X, np.sort(indices), problem.thread_count)


def _sample_indices(size: int, count: int) -> np.ndarray:
    """Up to `count` distinct indices below `size`, from an aperiodic low-discrepancy sequence."""
    if count >= size:
        return np.arange(size)
    return np.unique((np.arange(count) * INVERSE_GOLDEN_RATIO % 1 * size).astype(np.int64))


def _compute_squared_norms(kernel: Kernel, X: np.ndarray, thread_count: int) -> np.ndarray:
    return kernel.pack_rows(X, np.float64, thread_count).squared_norms[: len(X)]


def _find_outlying_rows(kernel: Kernel, X: np.ndarray, count: int, thread_count: int) -> np.ndarray:
    """Rows at geometrically spaced ranks of distance from the mean, which a sample would miss."""
    chunk_size = max(1, _CHUNK_ENTRIES // X.shape[1])
    chunks = (X[start : start + chunk_size] for start in range(0, len(X), chunk_size))
    keys = -np.concatenate([_compute_squared_norms(kernel, rows, thread_count) for rows in chunks])
    tail_size = max(1, len(X) // 16)
    tail = np.argpartition(keys, tail_size - 1)[:tail_size]
    tail = tail[np.argsort(keys[tail])]
    return tail[np.geomspace(1, tail_size, min(4 * count, MAX_RANK // 2)).astype(int) - 1]


def _factorize_rows(
    kernel: Kernel, X: np.ndarray, indices: np.ndarray, thread_count: int
) -> CholeskyFactor:
    sample = kernel.pack_rows(X[indices], np.float64, thread_count)
    matrix = kernel.compute_matrix(sample, sample, thread_count)
    max_entry = matrix.diagonal().max()
    require_finite(max_entry)

    def factorize_matrix() -> tuple[np.ndarray, np.ndarray]:
        if max_entry <= 0:
            return indices[:1], np.zeros((1, 1))
        order, factor = compute_pivoted_cholesky(matrix, PIVOT_TOLERANCE * max_entry)
        return indices[order[: factor.shape[1]]], invert_lower_triangle(factor)

    pivot_indices, inverse = run_interruptibly(factorize_matrix, len(matrix))
    pivots = kernel.pack_rows(X[pivot_indices], np.float64, thread_count)
    return CholeskyFactor(kernel, pivot_indices, pivots, inverse)


def _compute_diagonal_residuals(
    factor: CholeskyFactor, X: np.ndarray, thread_count: int
) -> np.ndarray:
    """The relative difference of `|L(x)|²` from k(x, x) for each row, or 0 within tolerance."""
    kernel = factor.kernel
    max_entry = kernel.compute_diagonal(factor.pivots.squared_norms).max()
    tolerance = max(_MIN_RESIDUAL_TOLERANCE, _RESIDUAL_TOLERANCE_PER_PIVOT * factor.pivots.count)
    residuals = np.empty(len(X), np.float32)
    for chunk, features in factor.iterate_chunks(X, thread_count):
        diagonal: Any = 1.0
        if kernel.name == "poly":
            diagonal = kernel.compute_diagonal(
                _compute_squared_norms(kernel, X[chunk], thread_count)
            )
        columns = core.Rows(features, np.zeros(features.shape[1]), NO_VALUES)
        no_vectors = np.empty((0, len(features)))
        (squares,) = columns.multiply_transposed(no_vectors, True, thread_count, NO_VALUES)
        require_finite(squares)
        errors = np.abs(diagonal - squares) / (max_entry or 1.0)
        residuals[chunk] = np.minimum(errors, 1e30) * (errors > tolerance)
    return residuals
