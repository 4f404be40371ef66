"""Equilibrium averages over several times (equation 23), also far beyond the runs' length."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from specfast._core import oom as core
from specfast._runtime.threads import limit_blas_threads
from specfast.oom.analysis.averages import check_total_weight
from specfast.oom.features.user_functions import Observable, evaluate_observable
from specfast.oom.model import Model
from specfast.oom.statistics.continuous import ContinuousStatistics
from specfast.oom.streaming.executors import LocalExecutor

# Gives g and h at each of a batch's rows.
_PairEvaluator = Callable[[core.Batch], tuple[np.ndarray, np.ndarray]]


def _compute_two_time_means(
    model: Model[ContinuousStatistics],
    evaluate_pair: _PairEvaluator,
    executor: LocalExecutor,
    direct_times: np.ndarray,
    shifts: np.ndarray,
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The core's three TwoTimeSums over all the data, divided by a count, and that count.

    The second and third are in the model's bases: states, and what a state is multiplied by at the
    end. The count is the paper's N, or whatever makes the mean weight 1.
    """
    solution = model.require_equilibrium()
    sums: list[np.ndarray] = []
    for batch in executor.iter_nonempty_batches():
        g, h = values = evaluate_pair(batch)
        if not sums:
            n_direct, n_past = (1 + len(offsets) * h.shape[1] for offsets in (direct_times, shifts))
            n_future, n = 1 + g.shape[1], len(solution.left)
            shapes = (n_future, n_direct), (n_future, n), (n_past, n)
            sums = [model.statistics.allocate_sums(*shape, n_blocks=1)[0] for shape in shapes]
        times = direct_times, shifts
        model.statistics.add_two_time_sums(batch, solution, values, times, sums, n_threads)
    count = sums[0][0, 0] if sums else 0
    check_total_weight(model, executor, count)
    if solution.right is not None:
        count = executor.trajectory_lengths.count_windows(model.parameters.get_span(solution.lag))
    direct, future, past = (array / count for array in sums)
    with limit_blas_threads():
        return (
            direct,
            future @ solution.operators.future_basis,
            past @ solution.operators.past_basis,
            count,
        )


def compute_correlation(
    model: Model[ContinuousStatistics],
    g: Observable,
    h: Observable,
    executor: LocalExecutor,
    times: np.ndarray,
    n_threads: int,
) -> np.ndarray:
    """E[g(t) h(t + time)ᵀ], with the shape of the times, of a value of g, and of a value of h."""
    g_shape: Any = None
    h_shape: Any = None

    def evaluate_pair(batch: core.Batch) -> tuple[np.ndarray, np.ndarray]:
        nonlocal g_shape, h_shape
        early, g_shape = evaluate_observable(g, batch, "g", g_shape)
        late, h_shape = (early, g_shape) if h is g else evaluate_observable(h, batch, "h", h_shape)
        return early, late

    bordered = compute_bordered_correlation(
        model, evaluate_pair, executor, times.ravel(), n_threads
    )
    return bordered[:, 1:, 1:].reshape(times.shape + g_shape + h_shape)[()]


def compute_bordered_correlation(
    model: Model[ContinuousStatistics],
    evaluate_pair: _PairEvaluator,
    executor: LocalExecutor,
    times: np.ndarray,
    n_threads: int,
) -> np.ndarray:
    """E[(1, g(t)) (1, h(t + time))ᵀ] for each time.

    A time of k lags and r frames takes k steps of the model, and h from r frames on.
    """
    solution = model.require_equilibrium()
    lag = solution.lag
    # A time within one window is averaged directly, which keeps the modes too fast for the model.
    is_direct = times < lag + (solution.right is None)
    direct_times, direct_slots = np.unique(times[is_direct], return_inverse=True)
    steps, shifts = np.divmod(times, lag)
    distinct_shifts = np.unique(shifts[~is_direct])
    direct, states, ends, _ = _compute_two_time_means(
        model, evaluate_pair, executor, direct_times, distinct_shifts, n_threads
    )
    n_h = (direct.shape[1] + len(ends) - 2) // (len(direct_times) + len(distinct_shifts))

    def get_column_indices(slots: np.ndarray) -> np.ndarray:
        """The indices of (1, h) at each of these times, among the columns (1, h, h, ...)."""
        return np.insert(1 + np.add.outer(slots * n_h, np.arange(n_h)), 0, 0, axis=1)

    results = np.empty((len(times), len(direct), 1 + n_h))
    results[is_direct] = direct[:, get_column_indices(direct_slots)].swapaxes(0, 1)
    stepped = np.flatnonzero(~is_direct)
    stepped = stepped[np.argsort(steps[stepped])]
    # A constant in g must not leak into the modes, as it would where weights are regularized.
    if solution.right is None and model.parameters.equilibrium:
        states[:, 1:] -= states[:, :1] * states[0, 1:]
    step, rows = 1, get_column_indices(np.searchsorted(distinct_shifts, shifts[stepped]))
    with limit_blas_threads():
        for index, selected in zip(stepped, rows, strict=True):
            states, step = solution.operators.propagate(states, steps[index] - step), steps[index]
            results[index] = states @ ends[selected].T
    return results


def compute_product(
    model: Model[ContinuousStatistics],
    functions: Sequence[Observable],
    executor: LocalExecutor,
    times: np.ndarray,
    n_threads: int,
) -> float:
    """E[g₁(t + times[0]) g₂(t + times[1]) ...] = ω Ξ[g₁] Ξ[1]ᵏ Ξ[g₂] ... σ."""
    solution = model.require_equilibrium()
    lag, n = solution.lag, len(solution.left)
    steps, shifts = np.divmod(times - times.min(), lag)
    distinct, slots = np.unique(steps, return_inverse=True)
    if (shifts[slots < len(distinct) - 1] > 0).any():
        raise ValueError(
            f"all times but the last must be multiples of the model's lag, {lag}, apart; choose "
            "such times, or fit with a lag that divides them"
        )
    # The first and the last operator meet ω and σ, so only those between need whole matrices.
    between = model.statistics.allocate_sums(max(len(distinct) - 2, 0), n, n, n_blocks=1)

    def evaluate_first_and_last(batch: core.Batch) -> tuple[np.ndarray, np.ndarray]:
        values = np.ones((batch.rows, len(distinct)), order="F")
        for index, function in enumerate(functions):
            selected, shape = evaluate_observable(function, batch, f"function {index}")
            if shape not in ((), (1,)):
                raise ValueError(f"function {index} must give one number for each frame")
            # Rows that this takes from another run have no window, so no weight.
            values[:, slots[index]] *= np.roll(selected[:, 0], -shifts[index])
        if between.size:
            model.statistics.add_values(
                batch, lag, values[:, 1:-1], n_threads, value_past_future=between
            )
        return values[:, :1], values[:, -1:]

    no_time, now = np.zeros(0, np.int64), np.zeros(1, np.int64)
    direct, states, ends, count = _compute_two_time_means(
        model, evaluate_first_and_last, executor, no_time, now, n_threads
    )
    if len(distinct) == 1:
        return float(direct[1, 0])
    *skipped, last_skipped = np.diff(distinct) - 1
    with limit_blas_threads():
        state = states[1]
        for operator, n_steps in zip(between[0], skipped, strict=True):
            state = solution.operators.propagate(state, n_steps)
            state = (
                state
                @ solution.operators.past_basis.T
                @ operator
                @ solution.operators.future_basis
                / count
            )
        return float(solution.operators.propagate(state, last_skipped) @ ends[1])
