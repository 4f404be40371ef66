"""The equilibrium mean of an observable, with the checks that concern this observable alone.

The model cannot see a slow coordinate that its features miss, but an observable can: under correct
weights its mean does not drift. Conversely, an observable has a known mean if it is the same in all
sets whose populations are unknown.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import stdtr, stdtrit

from specfast._core.oom import JACKKNIFE_BLOCK_COUNT, Batch
from specfast._errors import InsufficientData
from specfast._runtime.threads import limit_blas_threads
from specfast.oom.analysis.averages import check_total_weight
from specfast.oom.features.user_functions import Shape
from specfast.oom.model import Model
from specfast.oom.solver.failures import CheckFailure, FailureCode
from specfast.oom.solver.jackknife import (
    assign_blocks,
    compute_jackknife_variance,
    compute_standard_error,
)
from specfast.oom.solver.regularized import RegularizedSolution
from specfast.oom.solver.solution import Solution
from specfast.oom.solver.thresholds import MAX_OBSERVABLE_ERROR, SIGNIFICANT_ERRORS
from specfast.oom.statistics.continuous import (
    ContinuousStatistics,
    append_increments,
    compute_power_sums,
)
from specfast.oom.statistics.discrete import DiscreteStatistics
from specfast.oom.statistics.moments import MIN_BLOCK_COUNT
from specfast.oom.streaming.executors import LocalExecutor

# Gives a batch's values (rows, k) and the shape of one, which must equal the shape passed, if any.
type ValueReader = Callable[[Batch, Shape | None], tuple[np.ndarray, Shape]]
type Estimate = tuple[np.ndarray, np.ndarray]


class _Drift(NamedTuple):
    """The weighted mean of g(t + lag) - g(t), (k,), and its standard error."""

    values: np.ndarray
    errors: np.ndarray

    @classmethod
    def from_replicates(cls, values: np.ndarray, fixed: np.ndarray, refitted: np.ndarray) -> _Drift:
        """Refitting the weights cancels the noise in the slow modes, but the shrinkage and the
        pooling of lags leave some of it. So the noise under fixed weights counts too."""
        variances = compute_jackknife_variance(fixed) + compute_jackknife_variance(refitted)
        return cls(values, np.sqrt(variances))


@dataclass(frozen=True)
class _ObservableSummary:
    """Models saved in format versions 1 and 2 have no `variances` and no `drift`."""

    means: np.ndarray
    errors: np.ndarray
    # Over the frames as they were sampled.
    variances: np.ndarray | None
    drift: _Drift | None
    # From the coefficients (n, sets) of weights to the means under them, (sets, k).
    compute_means: Callable[[np.ndarray], np.ndarray]


def require_valid_weights(model: Model[Any]) -> Solution:
    """The solution, unless no observable can be estimated from it."""
    solution = model.solution
    failure, moments = solution.equilibrium_failure, solution.moments
    marks_regions = moments.kind != "signed" and moments.n_past_features is None
    if failure is not None and not (failure.is_limited_to_slow_modes and marks_regions):
        solution.require_equilibrium()
    return solution


def estimate_from_frames(
    model: Model[Any], read_values: ValueReader, executor: LocalExecutor, n_threads: int
) -> Estimate:
    """The mean of an observable with a value for each frame, and its standard error."""
    solution, statistics = require_valid_weights(model), model.statistics
    sums, power_sums, origin, shape = np.zeros(0), np.zeros(()), np.zeros(0), None
    for batch in executor.iter_nonempty_batches():
        values, shape = read_values(batch, shape)
        if sums.size == 0:
            # Measuring from one of the values keeps the digits of an observable far from 0.
            origin = values[0].copy()
            sums = ContinuousStatistics.allocate_sums(2 * len(origin) + 1, len(solution.left))
        columns = np.ones((batch.rows, 2 * len(origin) + 1))
        np.subtract(values, origin, out=columns[:, : len(origin)])
        power_sums = power_sums + compute_power_sums(columns[batch.overlap :, : len(origin)])
        append_increments(columns[:, :-1], solution.lag)
        if solution.right is not None:
            constant = solution.moments.constant
            columns *= model.evaluate_at_windows(batch, constant, solution.right, n_threads)[
                :, None
            ]
        if isinstance(statistics, ContinuousStatistics):
            statistics.add_values(batch, solution.lag, columns, n_threads, value_past=sums)
        else:
            sums += _sum_by_ngram(model, batch, columns, n_threads)
    check_total_weight(model, executor, sums[:, -1].sum(axis=0) @ solution.left if sums.size else 0)
    if isinstance(statistics, DiscreteStatistics):
        sums = _match_fitted_blocks(solution, sums)
    value_sums, increment_sums, occupancies = np.split(sums, [len(origin), -1], axis=1)
    means, errors = _estimate_from_sums(model, value_sums, occupancies, increment_sums, power_sums)
    return (means + origin).reshape(shape)[()], errors.reshape(shape)[()]


def estimate_registered(model: Model[ContinuousStatistics], name: str) -> Estimate:
    """The same for an observable that was summed during the fit."""
    sums, increment_sums, power_sums, shape = model.statistics.get_observable_sums(
        model.solution.lag, name
    )
    solution = require_valid_weights(model)
    occupancies = solution.moments.past_sums[:, None]
    if solution.right is not None:
        sums, occupancies = (
            sums @ solution.right,
            (solution.moments.past_future @ solution.right)[:, None],
        )
    means, errors = _estimate_from_sums(model, sums, occupancies, increment_sums, power_sums)
    return means.reshape(shape)[()], errors.reshape(shape)[()]


@limit_blas_threads()
def estimate_from_states(model: Model[DiscreteStatistics], values: np.ndarray) -> Estimate:
    """The same for an observable with a value for each state, (states, k)."""
    solution, statistics = require_valid_weights(model), model.statistics
    moments = solution.moments

    def average(feature_sums: np.ndarray) -> np.ndarray:
        return statistics.convert_feature_means(solution.lag, feature_sums[..., 1:]) @ values

    def compute_means(weights: np.ndarray) -> np.ndarray:
        sums = weights.T @ moments.c12_sum
        return average(sums / sums[:, :1])

    populations, replicates = statistics.compute_populations(solution)
    fractions = statistics.convert_feature_means(solution.lag, moments.present_mean[1:])
    parts = average(moments.compute_drifts_by_block(solution.left))
    refitted = average(moments.compute_drift_replicates(solution.replicates))
    summary = _ObservableSummary(
        populations @ values,
        compute_standard_error(replicates @ values),
        fractions @ np.square(values - fractions @ values),
        _Drift.from_replicates(parts.sum(axis=0), moments.compute_replicates(parts), refitted),
        compute_means,
    )
    return summary.means, _compute_total_errors(model, summary)


def _sum_by_ngram(
    model: Model[DiscreteStatistics], batch: Batch, values: np.ndarray, n_threads: int
) -> np.ndarray:
    """Σ g p, (blocks, k, n), in blocks that take turns along the stream."""
    n, solution = len(model.solution.left), model.solution
    # With its index as each n-gram's coefficient, a window's weight identifies its past.
    ngrams = model.evaluate_at_windows(batch, np.arange(n, dtype=float), None, n_threads)
    rows = np.flatnonzero(ngrams)
    frame_count = model.trajectory_lengths.n_frames
    blocks = assign_blocks(batch.position, batch.rows, frame_count, solution.lag)[rows]
    keys = blocks * n + ngrams[rows].astype(np.intp)
    shape = JACKKNIFE_BLOCK_COUNT * n, batch.rows
    sums = sparse.coo_array((np.ones(len(rows)), (keys, rows)), shape) @ values
    sums = sums.reshape(JACKKNIFE_BLOCK_COUNT, n, -1).swapaxes(1, 2)
    sums[..., 0] = sums.sum(axis=-1)
    return sums


def _match_fitted_blocks(solution: Solution, sums: np.ndarray) -> np.ndarray:
    """Give each block of `_sum_by_ngram` the occupancies of the fit's block with its index.

    The replicates of the weights belong to the fit's blocks. The scatter of the values around the
    mean for each n-gram is nearly independent of them, so any division into blocks measures it.
    """
    fitted, total = solution.moments.past_sums[:, 1:], sums[..., 1:].sum(axis=0)
    fitted_fractions = fitted / np.maximum(fitted.sum(axis=0), 1)
    fractions = sums[:, -1, 1:] / np.where(total[-1], total[-1], 1)
    sums[..., 1:] += ((fitted_fractions - fractions) * fitted.any(axis=0))[:, None] * total
    sums[..., 0] = sums[..., 1:].sum(axis=-1)
    return sums


@limit_blas_threads()
def _estimate_from_sums(
    model: Model[Any],
    sums: np.ndarray,
    occupancies: np.ndarray,
    increment_sums: np.ndarray | None,
    power_sums: np.ndarray | None,
) -> Estimate:
    solution, variances, drift = model.solution, None, None
    means, errors = solution.compute_mean(np.concatenate([sums, occupancies], axis=1))
    if increment_sums is not None and power_sums is not None:
        variances = np.maximum(
            power_sums[2] / power_sums[0] - (power_sums[1] / power_sums[0]) ** 2, 0
        )
        bordered = np.concatenate([increment_sums, occupancies], axis=1)
        drifts, refitted = solution.compute_mean_replicates(bordered)
        parts = bordered[occupancies[:, 0, 0] != 0] @ solution.left
        retained = parts.sum(axis=0) - parts
        with np.errstate(invalid="ignore", divide="ignore"):
            drift = _Drift.from_replicates(drifts, retained[:, :-1] / retained[:, -1:], refitted)

    def compute_means(weights: np.ndarray) -> np.ndarray:
        return (sums.sum(axis=0) @ weights / (occupancies.sum(axis=0) @ weights)).T

    summary = _ObservableSummary(means, errors, variances, drift, compute_means)
    return means, _compute_total_errors(model, summary)


def _compute_total_errors(model: Model[Any], summary: _ObservableSummary) -> np.ndarray:
    """The errors with the terms for unresolved sets and for drift. Raises if either is large."""
    solution, errors = model.solution, summary.errors
    if not isinstance(solution, RegularizedSolution) or not solution.is_equilibrium:
        return errors
    if summary.variances is None or summary.drift is None:
        solution.require_equilibrium()
        return errors
    rounding = 1e-9 * np.abs(summary.means)
    limits = MAX_OBSERVABLE_ERROR * np.sqrt(summary.variances) + rounding
    if solution.equilibrium_failure is not None:
        errors = np.hypot(errors, _compute_set_contrasts(solution, summary, summary.variances))
        if not (errors <= limits).all():
            solution.require_equilibrium()
    block_count = len(solution.moments.blocks)
    if block_count < MIN_BLOCK_COUNT:
        return errors

    # The Bonferroni correction keeps false alarms as rare for many columns as for one.
    tail = stdtr(block_count - 1, -SIGNIFICANT_ERRORS) / len(errors)
    threshold, (drifts, drift_errors) = -stdtrit(block_count - 1, tail), summary.drift
    excess = np.sqrt(np.fmax(np.square(drifts) - np.square(threshold * drift_errors), 0))
    # The rate of the missing coordinate is unknown. Its drift is assumed to last for another run.
    biases = excess * model.trajectory_lengths.typical_length / solution.lag
    if (biases > limits).any():
        index = np.argmax(biases > limits)
        score = abs(drifts[index]) / max(drift_errors[index], 1e-9 * abs(drifts[index]))
        failure = CheckFailure(FailureCode.DRIFTING_OBSERVABLE, score, threshold, solution.lag)
        raise InsufficientData(str(failure))
    return np.hypot(errors, biases)


def _compute_set_contrasts(
    solution: RegularizedSolution, summary: _ObservableSummary, variances: np.ndarray
) -> np.ndarray:
    """How far the mean would move if one unresolved set, or the largest set, had all the weight."""
    moments, is_member = solution.moments, solution.modes.unresolved_sets > 0
    is_member = np.vstack([is_member, ~is_member.any(axis=0)])
    indicators = np.vstack([np.zeros(len(is_member)), is_member.T])
    window_counts = moments.past_mean @ indicators / moments.total_mass * moments.n_independent
    with np.errstate(invalid="ignore", divide="ignore"):
        set_means = summary.compute_means(solution.anchor.multiply_weights(indicators))
        # The mean of a small set differs by chance.
        squares = np.square(set_means - summary.means) - 4 * variances / window_counts[:, None]
    return np.sqrt(np.fmax(squares, 0).max(axis=0))
