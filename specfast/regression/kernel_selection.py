"""Selection of the Gaussian kernel's gamma by a pilot cross-validation on a sample of the rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from specfast._core import regression as core
from specfast.regression.extrapolation import build_extrapolation_probes
from specfast.regression.fitting import select_by_cross_validation
from specfast.regression.kernel_basis import KernelBasis
from specfast.regression.kernels import Kernel, choose_precision, count_samples
from specfast.regression.model_selection.cross_validation import select_count_by_error
from specfast.regression.model_selection.folds import Fold, build_full_fold
from specfast.regression.model_selection.row_ranges import convert_mask_to_ranges
from specfast.regression.problem import ComponentPath, RegressionProblem
from specfast.regression.solvers.iterative import (
    choose_folds_per_pass,
    estimate_kernel_error,
    solve_dual,
)
from specfast.regression.solvers.low_rank import INVERSE_GOLDEN_RATIO
from specfast.regression.solvers.tensor_grid import build_grid_factor

# Each candidate is 4 times the last, so that its K is the last one's fourth power.
_GAMMA_MULTIPLIERS = (1, 4, 16)
# Three candidates on 3 folds of half the rows cost about a third of the fit that follows.
_PILOT_FOLD_COUNT = 3
_MIN_PILOT_ROWS = 400
# The pilot's K then takes 32 MB.
_MAX_PILOT_ROWS = 2000


def list_gamma_candidates(
    kernel: Kernel, X: np.ndarray, problem: RegressionProblem
) -> list[Kernel]:
    """The best kernel in a pilot cross-validation, followed by the wider ones down to `kernel`."""
    indices, pilot = _build_pilot_problem(problem)
    if len(pilot.folds) < 3:
        return [kernel]
    candidates = [kernel._replace(gamma=kernel.gamma * factor) for factor in _GAMMA_MULTIPLIERS]
    # The relative standard error of a mean squared error is about sqrt(2 / samples).
    margin = 1 + 2 / np.sqrt(len(indices) * pilot.samples_per_weight)
    columns: list[np.ndarray] = []
    sample = X[indices]
    probes = build_extrapolation_probes(sample, pilot)
    for index, (path, basis) in enumerate(_iterate_pilot_paths(candidates, sample, pilot)):
        null_errors, errors = _sum_response_errors(probes.add_penalties(path, basis))
        # A sharper kernel must be better by the margin, and a clearly worse one ends the search.
        if columns and errors.sum() > margin * columns[0].sum():
            break
        columns.insert(0, errors * margin**index)
    # The candidates are compared like the counts of a path, which starts with the constant model
    # and selects the last of several exact fits. So the widest kernel comes last.
    position = select_count_by_error(
        np.column_stack([null_errors, *columns]), pilot.test_weights, pilot.samples_per_weight
    )
    return candidates[: len(columns)][-position::-1]


def _sum_response_errors(path: ComponentPath) -> tuple[np.ndarray, np.ndarray]:
    """Each fold's error of the constant and of the selected models, with y scaled to variance 1."""
    assert path.penalties is not None
    counts, _ = select_by_cross_validation(path)
    errors = path.fold_errors + path.penalties / len(path.fold_errors)
    null_errors = errors[..., 0]
    scales = 1 / np.where(null_errors.any(axis=0), null_errors.sum(axis=0), np.inf)
    return null_errors @ scales, errors[:, np.arange(len(counts)), counts] @ scales


def _iterate_pilot_paths(
    candidates: list[Kernel], X: np.ndarray, problem: RegressionProblem
) -> Iterator[tuple[ComponentPath, KernelBasis]]:
    """The candidates that have no grid factor share one computation of the distances."""
    matrix, dtype = None, choose_precision(X)
    for kernel, multiplier in zip(candidates, _GAMMA_MULTIPLIERS, strict=True):
        if matrix is not None:
            # Flushing first avoids subnormal results, whose arithmetic is many times slower.
            matrix *= matrix > 1e-30
            np.square(np.square(matrix, out=matrix), out=matrix)
        elif (
            len(X) > _MIN_PILOT_ROWS
            and (factor := build_grid_factor(kernel, X, problem))
            and factor.is_faster_than_dense
        ):
            yield factor.solve_problem(X, problem), KernelBasis(kernel, factor.pivots)
            continue
        else:
            points = kernel.pack_rows(X, dtype, problem.thread_count)
            name = kernel.choose_distance_formula(points).name
            matrix = kernel._replace(name=name).compute_matrix(points, points, problem.thread_count)
        error = multiplier * estimate_kernel_error(1.0, len(X), dtype)
        operator = core.build_stored_operator(matrix)
        path = solve_dual(operator, error, problem, choose_folds_per_pass(problem, len(X)))
        yield path, KernelBasis(kernel._replace(name=name), points)


def _build_pilot_problem(problem: RegressionProblem) -> tuple[np.ndarray, RegressionProblem]:
    """The indices of a sample of the rows, and the problem on them with fewer, merged folds."""
    indices, weights, sample_count = _sample_rows(problem)
    folds = []
    for group in np.array_split(np.arange(len(problem.folds) - 1), _PILOT_FOLD_COUNT):
        if not len(group):
            continue
        masks = np.array(
            [
                [np.searchsorted(rows, indices, "right") % 2 == 1 for rows in problem.folds[i]]
                for i in group
            ]
        )
        is_training, is_held_out = masks[:, 0].all(axis=0), masks[:, 1].any(axis=0)
        if 2 * is_training.sum() < masks[0, 0].sum():  # Repeated splits have few rows in common.
            is_training, is_held_out = masks[0]
        if is_training.any() and is_held_out.any():
            folds.append(Fold(*map(convert_mask_to_ranges, (is_training, is_held_out))))
    return indices, replace(
        problem,
        component_count=min(problem.component_count, len(indices)),
        responses=np.ascontiguousarray(problem.responses[:, indices]),
        folds=[*folds, build_full_fold(len(indices))],
        weights=None if weights is None else weights / weights.mean(),
        samples_per_weight=sample_count / len(indices),
        groups=None,
        jackknife=False,
    )


def _sample_rows(problem: RegressionProblem) -> tuple[np.ndarray, np.ndarray | None, float]:
    """Indices, weights and effective count of a sample that treats whole weights as repetitions."""
    weights, row_count = problem.weights, problem.responses.shape[1]
    total = count_samples(problem)
    count = min(max(total // 2, _MIN_PILOT_ROWS), _MAX_PILOT_ROWS)
    if total <= count:
        indices = np.arange(row_count) if weights is None else np.flatnonzero(weights)
        sample_count = row_count * problem.samples_per_weight
        return indices, None if weights is None else weights[indices], sample_count
    # One sample from each of `count` equal strata, at an offset that follows no period of the data.
    strata = np.arange(count)
    samples = np.unique(
        ((strata + strata * INVERSE_GOLDEN_RATIO % 1) * (total / count)).astype(np.int64)
    )
    if weights is None:
        return samples, None, len(samples)
    cumulative = np.cumsum(weights)
    rows = np.searchsorted(cumulative[:-1], (samples + 0.5) / total * cumulative[-1], "right")
    indices, repetitions = np.unique(rows, return_counts=True)
    return indices, repetitions.astype(float), len(samples)
