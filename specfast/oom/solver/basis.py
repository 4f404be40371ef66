"""The slow functions in which the weights and the modes are solved.

Canonical functions find slow processes that single frames show only faintly, but their ridge
distorts them on rarely visited states, which at a short lag makes a slow rate far too fast. Markov
eigenfunctions have the opposite properties. A CCA without a ridge in the span of both (a
Rayleigh-Ritz step) selects the best combinations.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from specfast._linalg import compute_whitening
from specfast.oom.solver.anchor import UniformAnchor
from specfast.oom.solver.cca import (
    MIN_CORRELATION,
    CanonicalFunctions,
    check_rank,
    scale_noise_floor,
)
from specfast.oom.solver.subspace import compute_leading_eigenvectors
from specfast.oom.solver.thresholds import MAX_EIGENFUNCTION_COUNT, MIN_BASIS_SIZE, MIN_ROUND_TRIPS
from specfast.oom.statistics.moments import Moments

# A combination of normalized functions with less variance than this is a linear dependence.
_MIN_VARIANCE = 1e-7


@dataclass(frozen=True)
class SlowBasis:
    """Functions V of the present, and products D = u P of the base weights with functions P.

    Under the base weights u, both P and V are centered and white, and mean(D Vᵀ) is the diagonal
    matrix of `correlations`. The first `mode_count` pairs exceed the sampling noise.
    """

    moments: Moments
    base_weights: np.ndarray
    past: np.ndarray
    present: np.ndarray
    correlations: np.ndarray
    mode_count: int
    # The slowest eigenvalue that the Markov model resolves, or 0. By the variational principle, it
    # is a lower bound on that of a reversible system.
    markov_eigenvalue: float

    @cached_property
    def block_sums(self) -> tuple[np.ndarray, np.ndarray]:
        """Each block's part of mean((u, D) V(f)ᵀ) and of mean((u, D) V(f')ᵀ)."""
        moments, bordered = self.moments, np.column_stack([self.base_weights, self.past])
        return (
            moments.project_by_block(moments.past_present, bordered, self.present),
            moments.project_by_block(moments.past_future, bordered, self.present),
        )


def build_slow_basis(
    anchor: UniformAnchor, canonical: CanonicalFunctions, max_size: int, is_size_given: bool
) -> SlowBasis:
    """With `is_size_given`, exactly `max_size` pairs of functions, all of which count as modes."""
    moments, weights = anchor.moments, anchor.weights
    available_count = int(np.count_nonzero(canonical.correlations > MIN_CORRELATION))
    mode_count = min(canonical.significant_count, max_size)
    if is_size_given:
        check_rank(1 + max_size, 1 + available_count)
        mode_count = max_size
    count = min(max(mode_count, MIN_BASIS_SIZE), available_count)
    eigenvalues, eigenfunctions = anchor.compute_eigenpairs(min(count, MAX_EIGENFUNCTION_COUNT))
    past = np.hstack([eigenfunctions, canonical.past[:, :count]])
    present = np.hstack([eigenfunctions, canonical.present[:, :count]])
    present[0] -= weights @ moments.c12_sum @ present / moments.count
    past[0] -= moments.past_mean @ anchor.multiply_weights(past)
    past_whitening, present_whitening = map(_whiten, anchor.compute_covariances(past, present))
    past, present = anchor.multiply_weights(past @ past_whitening), present @ present_whitening

    c12, c13 = (past.T @ (total @ present) for total in (moments.c12_sum, moments.c13_sum))
    if not is_size_given:
        # Unequal weights reduce the effective number of windows.
        inflation = np.sqrt(moments.count / moments.compute_effective_size(weights))
        correlations = np.linalg.svdvals(c12) / moments.count
        ratio = inflation * canonical.noise_floor / np.sqrt(1 - canonical.noise_floor**2)
        significant_count = np.count_nonzero(correlations > scale_noise_floor(ratio))
        mode_count = min(max(mode_count, int(significant_count)), max_size)
    count = min(max(mode_count, MIN_BASIS_SIZE), max_size, *c12.shape)
    left = compute_leading_eigenvectors(c12 @ c12.T + c13 @ c13.T, count)
    right = compute_leading_eigenvectors(c12.T @ c12 + c13.T @ c13, count)
    left_rotation, correlations, right_rotation = np.linalg.svd(
        left.T @ c12 @ right / moments.count
    )
    round_trip_rates = (moments.compute_kurtosis(eigenfunctions) + 3) / moments.n_independent
    is_retained = correlations > MIN_CORRELATION
    return SlowBasis(
        moments,
        weights,
        past @ (left @ left_rotation[:, is_retained]),
        present @ (right @ right_rotation[is_retained].T),
        correlations[is_retained],
        min(mode_count, int(is_retained.sum())),
        float(eigenvalues[1 - eigenvalues > MIN_ROUND_TRIPS * round_trip_rates].max(initial=0)),
    )


def _whiten(covariance: np.ndarray) -> np.ndarray:
    if covariance.size == 0:
        return covariance
    # The functions are of order 1, so a much smaller one is constant up to rounding.
    scales = np.maximum(covariance.diagonal(), _MIN_VARIANCE) ** -0.5
    return scales[:, None] * compute_whitening(
        covariance * np.outer(scales, scales), 0, _MIN_VARIANCE
    )
