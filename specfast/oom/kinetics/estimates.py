"""Passage times and rates between sets, with errors, from stopped counts at two lags."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from specfast.oom.kinetics.counts import StoppedCounts, WindowKind
from specfast.oom.kinetics.stopped_system import StoppedSystem, average_returns
from specfast.oom.solver.jackknife import compute_standard_error


@dataclass(frozen=True)
class Estimate:
    """A value, then its value at half the lag, then its jackknife replicates, along axis 0."""

    variants: np.ndarray

    @classmethod
    def from_counts(
        cls, counts_by_lag: Sequence[StoppedCounts], compute: Callable[[StoppedCounts], np.ndarray]
    ) -> Estimate:
        """`compute` returns replicates."""
        results = [compute(counts) for counts in counts_by_lag]
        replicates = results[0][1 + counts_by_lag[0].nonempty_blocks]
        return cls(np.concatenate([results[0][:1], results[-1][:1], replicates]))

    @property
    def value(self) -> np.ndarray:
        return self.variants[0]

    @property
    def std(self) -> np.ndarray:
        """The jackknife error and the change from halving the lag, in quadrature."""
        with np.errstate(invalid="ignore"):
            stds = np.hypot(
                compute_standard_error(self.variants[2:]), self.variants[1] - self.value
            )
        return np.where(np.isnan(stds), np.inf, stds)


def estimate_passage_times(
    counts_by_lag: Sequence[StoppedCounts],
    target: int,
    weights: np.ndarray,
    max_trapped_fraction: float,
) -> Estimate:
    """The mean first-passage time from each set to `target`.

    It is infinite unless the data bound it at both lags, and NaN for a set without windows.
    """
    variants = Estimate.from_counts(
        counts_by_lag,
        lambda counts: _compute_passage_times(counts, target, weights, max_trapped_fraction),
    ).variants
    return Estimate(np.where(np.isinf(variants[:2]).any(axis=0), np.inf, variants))


def estimate_rates(counts_by_lag: Sequence[StoppedCounts], weights: np.ndarray) -> Estimate:
    return Estimate.from_counts(counts_by_lag, lambda counts: _compute_rates(counts, weights))


def _compute_passage_times(
    counts: StoppedCounts, target: int, weights: np.ndarray, max_trapped_fraction: float
) -> np.ndarray:
    system = StoppedSystem(counts, [target], weights)
    values, is_determined = system.solve_corrected(np.zeros(counts.set_count), 1)
    origins = counts.select_windows(WindowKind.ORIGIN, [target])
    times = np.zeros((len(weights), counts.set_count))
    for source in set(range(counts.set_count)) - {target}:
        direct = system.pairs.select_records(system.pairs.origin_sets == source)
        windows = origins.select_records(origins.origin_sets == source)
        # A set that occurs only at the start of trajectories has no past to weight it by.
        windows = windows if len(windows.counts) else direct
        times[:, source] = average_returns(windows, values, 1, weights)
        trapped_fraction = system.compute_trapped_fraction(direct.occupancies[0] > 0)
        if trapped_fraction > max_trapped_fraction or not is_determined or times[0, source] <= 0:
            times[:, source] = np.inf
    return times


def _compute_rates(counts: StoppedCounts, weights: np.ndarray) -> np.ndarray:
    """Replicates of the rate of direct transitions between each two sets, (21, sets, sets).

    Entry (i, j) is the flux from set i to set j, with no set visited between, over the probability
    that i was the last set visited. Both are means over the frames in i, followed to the next frame
    in any set, so neither a backward committor nor detailed balance is needed. A set without
    windows has NaN.
    """
    sets = range(counts.set_count)
    system = StoppedSystem(counts, sets, weights)
    waiting_times = system.solve_corrected(np.zeros(len(sets)), 1).values
    committors = [system.solve_corrected(boundary, 0).values for boundary in np.eye(len(sets))]
    leads_to = [system.find_outcomes_leading_to(target) for target in sets]
    exits = counts.select_windows(WindowKind.EXIT, sets)
    rates = np.zeros((len(weights), len(sets), len(sets)))
    for source in sets:
        windows = exits.select_records(exits.origin_sets == source)
        interval = np.maximum(average_returns(windows, waiting_times, 1, weights), 1)
        for target in set(sets) - {source}:
            # Without a path, the correction's rounding and noise must not pass for a rate.
            if len(windows.counts) and not leads_to[target][windows.outcomes].any():
                continue
            probability = average_returns(windows, committors[target], 0, weights)
            rates[:, source, target] = probability / interval
    return rates
