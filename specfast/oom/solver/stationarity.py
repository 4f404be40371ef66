"""Equation 16 of Wu and Noé as a ridge regression around the base weights.

A window's weight is w = u + c · D. At equilibrium nothing drifts: mean(w (V(f') - V(f))) = 0. That
is c K = d, for the drift d under u and the rate matrix K. With a prior variance s² for c and the
covariance N of the residual, c = d (KᵀK + N / s²)⁻¹ Kᵀ. Without signal, c = 0: the Markov model.
"""

from dataclasses import dataclass, replace

import numpy as np

from specfast.oom.solver.anchor import UniformAnchor
from specfast.oom.solver.basis import SlowBasis
from specfast.oom.solver.thresholds import PRIOR_VARIANCE


@dataclass(frozen=True)
class WeightEstimate:
    """Coefficients of the weights, (n,), and their errors."""

    coefficients: np.ndarray
    # Without each jackknife block, (blocks, n).
    replicates: np.ndarray
    # Independent errors that no block shows, (k, n), largest first.
    systematic_errors: np.ndarray

    @classmethod
    def from_anchor(cls, anchor: UniformAnchor) -> WeightEstimate:
        weights = anchor.weights
        return cls(weights, anchor.compute_replicates(weights), np.empty((0, len(weights))))

    def scale_errors(self, factor: float) -> WeightEstimate:
        replicates = self.coefficients + factor * (self.replicates - self.coefficients)
        return WeightEstimate(self.coefficients, replicates, factor * self.systematic_errors)

    def add_errors(self, errors: np.ndarray) -> WeightEstimate:
        return replace(self, systematic_errors=np.vstack([errors, self.systematic_errors]))


def solve_stationarity(anchor: UniformAnchor, basis: SlowBasis) -> WeightEstimate:
    moments, directions = basis.moments, basis.past
    if directions.shape[1] == 0:
        return WeightEstimate.from_anchor(anchor)
    present_sums, future_sums = basis.block_sums
    increments = future_sums - present_sums
    drift, rates = increments[:, 0].sum(axis=0), -increments[:, 1:].sum(axis=0)

    deviations = moments.compute_replicates(increments[:, 0]) - drift
    # The jackknife cannot see a transition that did not occur, so one is added to the noise of
    # each singular function of K. For a set of frequency s, the kurtosis is about 1 / s.
    past_axes, _, present_axes = np.linalg.svd(rates)
    kurtosis = moments.compute_kurtosis(basis.present @ present_axes.T).clip(min=1)
    unobserved_rates = kurtosis[:, None] / moments.n_independent * present_axes
    ridge = deviations.T @ deviations / PRIOR_VARIANCE + unobserved_rates.T @ unobserved_rates
    squares, axes = np.linalg.eigh(rates.T @ rates + ridge)
    inverse_root = axes / np.sqrt(np.maximum(squares, 1e-15 * squares[-1] + 1e-300)) @ axes.T
    gain = inverse_root @ inverse_root @ rates.T
    correction = drift @ gain
    weights = anchor.weights + directions @ correction

    residual = drift - correction @ rates
    replicates = anchor.compute_replicates(weights)
    residuals = moments.compute_drift_replicates(replicates) @ basis.present
    replicates += (residuals - residual) @ gain @ directions.T

    # Two errors of the shrinkage. No rate is negative, so the residual drift over the regularized
    # rate estimates the correction that was withheld. The prior also remains in every direction
    # that the data do not constrain; for a rare set, it allows a change by about its own weight.
    withheld = residual @ inverse_root
    priors = np.sqrt(PRIOR_VARIANCE / kurtosis)[:, None] * past_axes.T
    errors = np.vstack([withheld, (priors - priors @ rates @ gain)[::-1]])
    return WeightEstimate(weights, replicates, errors @ directions.T)
