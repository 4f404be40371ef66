"""The dependence of a fit on its lag."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from specfast.oom.model import Model
from specfast.oom.solver.solution import Solution


@dataclass(frozen=True)
class LagScan:
    """Implied timescales and the equilibrium at each lag that was compared.

    Attributes
    ----------
    lags : array (n_lags,)
    timescales, timescales_std : array (n_lags, n_modes)
        In frames, slowest first; NaN where a lag resolves fewer modes.
    timescales_lower, timescales_upper : array (n_lags, n_modes)
        The 95% confidence interval of each timescale. It is asymmetric and positive.
    equilibrium, equilibrium_std : array (n_lags, n_features)
        The states' populations, or the features' means; NaN where a lag fails the checks.
    chosen : int
        The model's lag. Its row holds the model's estimates, which pool the neighboring lags.
    """

    lags: np.ndarray
    timescales: np.ndarray
    timescales_std: np.ndarray
    equilibrium: np.ndarray
    equilibrium_std: np.ndarray
    chosen: int
    timescales_lower: np.ndarray
    timescales_upper: np.ndarray

    @classmethod
    def from_model(
        cls,
        model: Model[Any],
        compute_equilibrium: Callable[[Solution], tuple[np.ndarray, np.ndarray]],
    ) -> LagScan:
        selected = model.solution
        solutions = [selected if s.lag == selected.lag else s for s in model.candidates]
        mode_count = max(len(solution.timescales.values) for solution in solutions)
        times = np.full((4, len(solutions), mode_count), np.nan)
        means = np.stack([compute_equilibrium(solution) for solution in solutions], axis=1)
        for index, solution in enumerate(solutions):
            if solution.timescale_failure is None:
                estimate = solution.timescales
                rows = estimate.values, estimate.standard_errors, *estimate.intervals
                times[:, index, : len(estimate.values)] = rows
            if solution.equilibrium_failure is not None:
                means[:, index] = np.nan
        lags = np.array([solution.lag for solution in solutions])
        return cls(lags, times[0], times[1], means[0], means[1], selected.lag, times[2], times[3])

    def __str__(self) -> str:
        lines = ["    lag  implied timescales in frames [95% interval]"]
        for index, lag in enumerate(self.lags):
            columns = self.timescales, self.timescales_lower, self.timescales_upper
            cells = [
                f"{time:.4g} [{lower:.3g}, {upper:.3g}]"
                for time, lower, upper in zip(*(array[index, :3] for array in columns), strict=True)
                if not np.isnan(time)
            ]
            lines.append(f"{'*' * int(lag == self.chosen):1}{lag:6}  {', '.join(cells) or 'none'}")
        return "\n".join(lines)
