"""An estimate at each candidate lag, and the weights with which to average a relaxation rate.

The lags share their data, so differences between them have little noise and reveal a small bias.
Arrays have the lags on their first axis, after the jackknife blocks, and may have further axes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from specfast.oom.solver.jackknife import compute_jackknife_variance
from specfast.oom.solver.thresholds import BIAS_DECAY, BIAS_NOISE_VARIANCES


@dataclass(frozen=True)
class LagSeries:
    """`values` are NaN where a lag has no estimate. `deviations` are those of the replicates."""

    values: np.ndarray
    deviations: np.ndarray

    @cached_property
    def variances(self) -> np.ndarray:
        return compute_jackknife_variance(self.deviations)

    @cached_property
    def significant_decreases(self) -> np.ndarray:
        """The decrease from each lag to each longer one, shrunk by its noise, (lags, lags, ...)."""
        shorter, longer = np.triu_indices(len(self.values), 1)
        decreases = self.values[shorter] - self.values[longer]
        variances = compute_jackknife_variance(
            self.deviations[:, shorter] - self.deviations[:, longer]
        )
        excess = np.fmax(decreases**2 - BIAS_NOISE_VARIANCES * variances, 0)
        result = np.zeros((len(self.values), *self.values.shape))
        result[shorter, longer] = np.copysign(np.sqrt(excess), decreases)
        return result


@dataclass(frozen=True)
class RateSeries(LagSeries):
    """Non-negative decay rates per frame, (lags, modes)."""

    # What one more transition in each direction would add to each rate.
    resolutions: np.ndarray
    lags: np.ndarray
    independent_window_counts: np.ndarray

    @cached_property
    def variances(self) -> np.ndarray:
        """No jackknife variance can be below the Poisson noise of the transitions."""
        poisson = self.resolutions * np.maximum(self.values, self.resolutions) / 2
        return np.maximum(compute_jackknife_variance(self.deviations), poisson).clip(1e-30, 1)

    @cached_property
    def biases(self) -> np.ndarray:
        """The fraction of each rate that longer lags remove. Non-Markovianity only adds to it."""
        biases = self.significant_decreases.max(axis=1) / np.fmax(self.values, 1e-300)
        # A bias does not vanish merely because longer lags are too noisy to show it.
        for index in range(1, len(biases)):
            biases[index] = np.maximum(biases[index], BIAS_DECAY * biases[index - 1])
        return biases

    @cached_property
    def weights(self) -> np.ndarray:
        """Of each lag, up to a factor for each mode; positive, but negligible without a rate."""
        relative_variances = np.fmin(self.variances / np.fmax(self.values**2, 1e-30), 1)
        min_errors = (relative_variances + self.biases**2).min(axis=0)
        # The next lag retains part of the bias, so the decrease shows only the rest.
        errors = 1 + np.square(self.biases / (1 - BIAS_DECAY)) / min_errors
        # Observation noise makes short lags imprecise. Beyond the most precise lag, the window
        # count and the eigenvalue predict the loss of precision with less noise than the jackknife.
        errors *= np.fmin.accumulate(np.nan_to_num(self.variances, nan=1))
        eigenvalues = np.exp(-self.values * self.lags[:, None])
        # The lags share their data, so inverse errors would give poor ones too much weight.
        weights = np.square(eigenvalues**2 * errors.min(axis=0) / errors)
        weights *= np.sqrt(self.independent_window_counts)[:, None]
        return np.fmax(weights, 1e-100 / self.lags[:, None] ** 2)
