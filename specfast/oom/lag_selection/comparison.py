"""The candidate lags side by side, weighted by the mean squared error of their slowest rate.

The correction of a population is a drift over a rate. Where the rate is too fast or lost in noise,
the estimate stays near the raw average and looks precise, so its own variance would mislead.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from specfast._core.oom import JACKKNIFE_BLOCK_COUNT
from specfast.oom.lag_selection.series import LagSeries, RateSeries
from specfast.oom.solver.failures import FailureCode
from specfast.oom.solver.regularized import RegularizedSolution
from specfast.oom.solver.solution import Solution, find_least_certain_set
from specfast.oom.solver.thresholds import MAX_LAG_OVER_TIMESCALE, MAX_RATE_TREND, MIN_VALID_WEIGHT

# Maps (lag, means of the features (..., n - 1)) to quantities that do not depend on the lag.
type MeanConverter = Callable[[int, np.ndarray], np.ndarray]


class LagComparison:
    """`convert` is None where the means of the features are different quantities at each lag."""

    def __init__(self, candidates: Sequence[Solution], convert: MeanConverter | None) -> None:
        self.candidates, self.convert = candidates, convert
        self._blocks = np.unique(np.concatenate([s.moments.blocks for s in candidates]))
        self._has_timescales = np.array([s.timescale_failure is None for s in candidates])
        means, deviations = zip(*map(self._compute_means, candidates), strict=True)
        # (lags, features) and (blocks, lags, features)
        self.means, self.deviations = np.array(means), np.stack(deviations, axis=1)
        # ±1/2 for the features inside and outside the least certain set.
        self.signs = find_least_certain_set(np.concatenate(deviations))
        self.population = LagSeries(self.means @ self.signs, self.deviations @ self.signs)
        indices = [solution.modes.dominant_index for solution in candidates]
        self.rate = self.build_rate_series(np.array([[-1 if i is None else i] for i in indices]))

    def build_rate_series(self, mode_indices: np.ndarray) -> RateSeries:
        """`mode_indices` (lags, k) select from each candidate's modes; -1 selects none."""
        rates, resolutions = np.full((2, *mode_indices.shape), np.nan)
        deviations = np.zeros((len(self._blocks), *mode_indices.shape))
        for row, solution in enumerate(self.candidates):
            modes, lag, is_present = solution.modes, solution.lag, mode_indices[row] >= 0
            indices = mode_indices[row, is_present]
            moduli = np.abs(modes.eigenvalues[indices]).clip(min=1e-9)
            rates[row, is_present] = -np.log(moduli.clip(max=1)) / lag
            resolutions[row, is_present] = modes.round_trip_rates[indices] / moduli / lag
            changes = (1 - np.abs(modes.replicates[:, indices]) / moduli) / lag
            deviations[:, row, is_present] = self._align_blocks(solution, changes)
        lags, counts = np.transpose([(s.lag, s.moments.n_independent) for s in self.candidates])
        rates[1:][rates[1:] * lags[1:, None] > MAX_LAG_OVER_TIMESCALE] = np.nan
        return RateSeries(rates, deviations, resolutions, lags, counts)

    @cached_property
    def lag_weights(self) -> np.ndarray:
        """Each lag's weight in the average of the populations; they sum to 1."""
        weights = self.rate.weights[:, 0]
        is_valid = np.array([s.equilibrium_failure is None for s in self.candidates])
        support = weights * is_valid
        # Only a lag that measures their exchange contradicts one that finds disconnected sets.
        failure = self.candidates[-1].equilibrium_failure
        if failure and failure.code is FailureCode.DISCONNECTED_SETS:
            support *= self._has_timescales
        # A lag that passes or fails the checks by chance does not decide the outcome.
        weights = weights * (is_valid == (support.sum() >= MIN_VALID_WEIGHT * weights.sum()))
        return weights / weights.sum()

    @cached_property
    def selected_index(self) -> int:
        """The lower quartile of the weights: a short lag uses more frames and shows more modes."""
        weights = self.lag_weights * self._has_timescales
        # Where most of the weight supports the timescales, the selected lag must support them too.
        weights = weights if weights.sum() > 1 / 2 else self.lag_weights
        return int(np.argmax(weights.cumsum() >= weights.sum() / 4))

    @property
    def rate_trend(self) -> float:
        """The fraction by which halving every lag would raise the average rate, from 0 to 1."""
        weights, rates = self.lag_weights, self.rate.values[:, 0]
        increase = np.nansum(weights[1:] * -np.diff(rates))
        return float(np.clip(increase / (np.nansum(weights * rates) or np.inf), 0, 1))

    @property
    def is_drifting(self) -> bool:
        """Whether a rate that depends on the lag still falls, or a population still changes."""
        weights, population = self.lag_weights, self.population
        population_bias = weights @ np.abs(population.significant_decreases).max(axis=1)
        return bool(
            (self.rate.biases.any() and self.rate_trend > MAX_RATE_TREND)
            or population_bias**2 > population.variances[self.selected_index] / 4
        )

    def _compute_means(self, solution: Solution) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(solution, RegularizedSolution):
            means, replicates = solution.sampling_means
        else:
            means, replicates = solution.feature_means
        deviations = self._align_blocks(solution, replicates - means)
        if self.convert is None:
            return 0 * means, deviations / solution.moments.units[1:]
        return self.convert(solution.lag, means), self.convert(solution.lag, deviations)

    def _align_blocks(self, solution: Solution, deviations: np.ndarray) -> np.ndarray:
        """With a zero row for each block that only other lags fill."""
        aligned = np.zeros((JACKKNIFE_BLOCK_COUNT, *deviations.shape[1:]))
        aligned[solution.moments.blocks] = np.nan_to_num(deviations, posinf=0, neginf=0)
        return aligned[self._blocks]

    def select_blocks(self, solution: Solution, deviations: np.ndarray) -> np.ndarray:
        """The inverse of `_align_blocks`."""
        return deviations[np.isin(self._blocks, solution.moments.blocks)]
