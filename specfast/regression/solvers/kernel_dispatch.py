"""Kernel regression by a low-rank factor, by tiles of K, or on a precomputed K."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from specfast._core import regression as core
from specfast._errors import ParameterHint, add_hint
from specfast._runtime.memory import compute_memory_budget
from specfast.regression.extrapolation import build_extrapolation_probes
from specfast.regression.fitted_model import LinearBasis, Solution
from specfast.regression.input_validation import estimate_column_means, require_finite
from specfast.regression.kernel_basis import KernelBasis
from specfast.regression.kernel_selection import list_gamma_candidates
from specfast.regression.kernels import Kernel, choose_precision, resolve_kernel
from specfast.regression.problem import RegressionProblem
from specfast.regression.solvers.dispatch import solve_linear
from specfast.regression.solvers.iterative import (
    choose_folds_per_pass,
    estimate_bytes_per_fold,
    estimate_kernel_error,
    solve_dual,
)
from specfast.regression.solvers.low_rank import (
    MAX_RANK,
    CholeskyFactor,
    build_exact_factor,
    build_nystrom_factor,
)
from specfast.regression.solvers.tensor_grid import (
    GridFactor,
    build_grid_factor,
    estimate_dense_work,
)

type _Factor = CholeskyFactor | GridFactor

# Below this many rows, searching for a low rank takes as long as the dense fit.
_MIN_LOW_RANK_ROWS = 2500
# A selected gamma may cost a dense fit of this many multiply-adds (about a second), or else a pivot
# factor of 4 times the widest kernel's rank. Beyond that the next wider candidate is used.
_MAX_AFFORDABLE_DENSE_WORK = 2e10
_MAX_RANK_GROWTH = 4
# A precomputed kernel may differ from its transpose by this fraction of its largest entry.
_MAX_ASYMMETRY = 1e-5


class KernelParameters(NamedTuple):
    name: str
    gamma: float | None
    degree: int
    coef0: float
    solver: str
    rank: int | None
    random_state: Any
    is_cross_validated: bool


def solve_kernel(
    X: np.ndarray, parameters: KernelParameters, problem: RegressionProblem
) -> Solution:
    name = parameters.name
    if name == "precomputed":
        return _solve_precomputed(X, problem)
    if name == "linear" and parameters.solver in ("auto", "low_rank"):
        # X is its own exact factor.
        shift = np.zeros(X.shape[1])
        if problem.center:
            shift = estimate_column_means(X, problem.weights)
        problem = replace(problem, component_count=min(problem.component_count, X.shape[1]))
        return Solution(solve_linear(X, shift, problem)[0], LinearBasis(shift), "low_rank")

    initial_kernel, gamma = resolve_kernel(
        name, parameters.gamma, parameters.degree, parameters.coef0, X, problem
    )
    candidates = [initial_kernel]
    is_gaussian_cv = name == "rbf" and parameters.is_cross_validated
    if is_gaussian_cv and parameters.gamma is None:
        candidates = list_gamma_candidates(initial_kernel, X, problem)
    kernel, factor = _choose_affordable_candidate(candidates, X, parameters, problem)
    if factor is None:
        solution = _solve_on_tiles(kernel, X, parameters.solver, problem)
    else:
        solution = Solution(
            factor.solve_problem(X, problem),
            KernelBasis(kernel, factor.pivots),
            "nystrom" if parameters.solver == "nystrom" else "low_rank",
            rank=factor.pivots.count,
        )
    if is_gaussian_cv:
        path = build_extrapolation_probes(X, problem).add_penalties(solution.path, solution.basis)
        solution = solution._replace(path=path)
    if name != "linear":
        return solution._replace(gamma=gamma * (kernel.gamma / initial_kernel.gamma))
    # The linear kernel has no gamma to undo the scaling of its points, which affects only these.
    solution.path.residual_norms[...] /= kernel.scale
    return solution


def _choose_affordable_candidate(
    candidates: list[Kernel],
    X: np.ndarray,
    parameters: KernelParameters,
    problem: RegressionProblem,
) -> tuple[Kernel, _Factor | None]:
    """The first affordable kernel and its factor, which is None for a fit on tiles of K.

    The candidates are in order of decreasing gamma, and so of decreasing rank.
    """
    *sharper_kernels, widest_kernel = candidates
    is_automatic = parameters.solver == "auto"
    is_dense_affordable = estimate_dense_work(problem) <= _MAX_AFFORDABLE_DENSE_WORK
    if parameters.solver == "nystrom" or (is_automatic and is_dense_affordable):
        return candidates[0], _find_factor(candidates[0], X, parameters, problem)
    if (widest_factor := _find_factor(widest_kernel, X, parameters, problem)) is None:
        return candidates[0], None
    for kernel in sharper_kernels:
        if grid := build_grid_factor(kernel, X, problem):
            return kernel, grid if grid.is_faster_than_dense or not is_automatic else None
        if isinstance(widest_factor, CholeskyFactor):
            max_rank = min(_MAX_RANK_GROWTH * widest_factor.pivots.count, MAX_RANK)
            if factor := build_exact_factor(kernel, X, problem.thread_count, max_rank):
                return kernel, factor
    return widest_kernel, widest_factor


def _find_factor(
    kernel: Kernel, X: np.ndarray, parameters: KernelParameters, problem: RegressionProblem
) -> _Factor | None:
    if parameters.solver == "nystrom":
        assert parameters.rank is not None
        return build_nystrom_factor(kernel, X, problem, parameters.rank, parameters.random_state)
    is_required = parameters.solver == "low_rank"
    if not is_required and (parameters.solver != "auto" or len(X) < _MIN_LOW_RANK_ROWS):
        return None
    grid = build_grid_factor(kernel, X, problem)
    if grid and (grid.is_faster_than_dense or is_required):
        return grid
    max_rank = MAX_RANK if is_required else _estimate_max_useful_rank(problem)
    factor = build_exact_factor(kernel, X, problem.thread_count, max_rank)
    if factor is None and is_required:
        raise add_hint(
            ValueError(f"solver='low_rank' found no exact factor of rank up to {MAX_RANK}"),
            ParameterHint("solver", "auto"),
            ParameterHint("solver", "nystrom", "for an approximation"),
        )
    return factor


def _estimate_max_useful_rank(problem: RegressionProblem) -> int:
    # For each row, a pivot factor costs as much as 6 rank² multiply-adds with a stored K.
    break_even_rank = math.sqrt(estimate_dense_work(problem) / (6 * problem.responses.shape[1]))
    # Pivoting stores a matrix of twice the rank on each side, and the fit four of the rank.
    budget = compute_memory_budget(64 * break_even_rank**2, problem.memory_limit)
    return min(math.isqrt(budget // 64), MAX_RANK)


def _solve_on_tiles(
    kernel: Kernel, X: np.ndarray, solver: str, problem: RegressionProblem
) -> Solution:
    row_count, tiles_per_side = len(X), -(-len(X) // core.TILE_SIDE)
    dtype = choose_precision(X)
    tile_bytes = tiles_per_side * (tiles_per_side + 1) // 2 * core.TILE_SIDE**2 * dtype.itemsize
    folds_per_pass = choose_folds_per_pass(problem, row_count, fraction=0.5)
    other_bytes = X.size * dtype.itemsize
    other_bytes += (folds_per_pass + 1) * estimate_bytes_per_fold(problem, row_count)
    # Each product makes an interleaved copy of its vectors, padded to at most twice their number.
    other_bytes += 2 * 8 * row_count * folds_per_pass * len(problem.responses)
    budget = compute_memory_budget(tile_bytes + other_bytes, problem.memory_limit)
    cache_bytes = max(0, budget - other_bytes)
    if solver == "dense" and cache_bytes < tile_bytes:
        error = ValueError(
            f"solver='dense' needs {(tile_bytes + other_bytes) / 1e9:.3g} GB, which is above the "
            "memory limit"
        )
        raise add_hint(error, ParameterHint("solver", "auto", "for the same fit within it"))
    is_dense = cache_bytes >= tile_bytes and solver != "matrix_free"

    points = kernel.pack_rows(X, dtype, problem.thread_count)
    kernel = kernel.choose_distance_formula(points)
    largest_entry = float(kernel.compute_diagonal(points.squared_norms.max(keepdims=True))[0])
    if not largest_entry < np.finfo(dtype).max:
        raise ValueError("the kernel's values overflow; lower gamma or degree")
    matrix = core.build_kernel_operator(kernel.native, *points, cache_bytes)
    kernel_error = estimate_kernel_error(largest_entry, row_count, dtype)
    path = solve_dual(matrix, kernel_error, problem, folds_per_pass)
    return Solution(path, KernelBasis(kernel, points), "dense" if is_dense else "matrix_free")


def _solve_precomputed(K: np.ndarray, problem: RegressionProblem) -> Solution:
    if K.shape[0] != K.shape[1]:
        raise ValueError(f"a precomputed kernel must be square, not of shape {K.shape}")
    if K.strides[1] != K.itemsize:
        K = K.T if K.strides[0] == K.itemsize else np.ascontiguousarray(K)
    largest_entry, difference, row, column = core.measure_asymmetry(K, problem.thread_count)
    require_finite(largest_entry + difference)
    if difference > _MAX_ASYMMETRY * largest_entry:
        raise ValueError(
            f"a precomputed kernel must be symmetric, but its entries ({row}, {column}) and "
            f"({column}, {row}) differ by {difference:.3g}"
        )
    if largest_entry > 2 * K.diagonal().max():
        raise ValueError(
            "a precomputed kernel must be positive semi-definite, but its largest entry is "
            "not on its diagonal; is it a matrix of distances?"
        )
    kernel_error = estimate_kernel_error(largest_entry, len(K), K.dtype)
    matrix = core.build_stored_operator(K)
    path = solve_dual(matrix, kernel_error, problem, choose_folds_per_pass(problem, len(K)))
    return Solution(path, LinearBasis(np.zeros(len(K))), "dense")
