"""A Chapman-Kolmogorov test of the features' means, over a time far longer than the lag.

The equilibrium is where the model expects the runs to end. If it mispredicts even how far they
get, its estimate is off by at least that much, however well the candidate lags agree.
"""

import numpy as np

from specfast.oom.solver.failures import CheckFailure, FailureCode
from specfast.oom.solver.jackknife import compute_jackknife_variance
from specfast.oom.solver.regularized import RegularizedSolution
from specfast.oom.solver.solution import Solution
from specfast.oom.solver.subspace import invert_matrix
from specfast.oom.solver.thresholds import (
    BIAS_NOISE_VARIANCES,
    FAINT_MODE_FACTOR,
    MAX_RELAXATION_ERROR,
    SIGNIFICANT_ERRORS,
)
from specfast.oom.statistics.moments import MIN_BLOCK_COUNT, Moments


def check_relaxation(solution: Solution, longer: Moments) -> tuple[Solution, bool]:
    """Predict the future of `longer`'s windows from their past.

    Returns the solution with errors that cover the residual, or with a failure if it is large, and
    whether the residual exceeds the errors.
    """
    moments = solution.moments
    blocks = np.intersect1d(moments.blocks, longer.blocks)
    is_testable = (
        len(blocks) >= MIN_BLOCK_COUNT
        # The past's own features do not describe the present.
        and moments.n_past_features is None
        and solution.equilibrium_failure is None
    )
    if not is_testable or not isinstance(solution, RegularizedSolution):
        return solution, False
    residuals = _compute_residuals(solution, longer, blocks)
    if len(solution.modes.eigenvalues) == 0:
        return _add_faint_mode_errors(solution, residuals * moments.units[1:])
    noise = BIAS_NOISE_VARIANCES * compute_jackknife_variance(residuals[1:]).sum()
    excess = residuals[0] @ residuals[0] - noise
    variance = compute_jackknife_variance(solution.feature_means[1] / moments.units[1:]).sum()
    if not min(excess, variance) > 0:
        return solution, False
    is_large = bool(excess > variance)
    fraction = float(np.abs(residuals[0]).sum() / moments.total_mass / 2)
    failure = None
    # The residual's noise omits that of the rates, so it is conclusive only if they are precise.
    is_precise = (solution.modes.timescales.log_errors[:1] < 1 / SIGNIFICANT_ERRORS).any()
    if is_large and is_precise and moments.kind != "signed" and fraction > MAX_RELAXATION_ERROR:
        failure = CheckFailure(
            FailureCode.MISPREDICTED_RELAXATION, fraction, MAX_RELAXATION_ERROR, 2 * longer.lag
        )
    weights = solution.weights.scale_errors(np.sqrt(1 + excess / variance))
    return solution.replace_estimates(weights, solution.timescales, failure), is_large


def _add_faint_mode_errors(
    solution: RegularizedSolution, residuals: np.ndarray
) -> tuple[Solution, bool]:
    """A mode too faint to be significant still shows as a residual in the leading functions."""
    basis = solution.basis
    projected = residuals @ basis.present[1:]
    noise = BIAS_NOISE_VARIANCES * compute_jackknife_variance(projected[1:])
    excess = np.sqrt(np.fmax(projected[0] ** 2 - noise, 0))
    errors = (basis.past * (FAINT_MODE_FACTOR * excess / basis.correlations)).T[excess > 0]
    weights = solution.weights.add_errors(errors)
    return solution.replace_estimates(weights, solution.timescales, None), bool(excess.any())


def _compute_residuals(
    solution: RegularizedSolution, longer: Moments, blocks: np.ndarray
) -> np.ndarray:
    """Observed less predicted means of the features in their units: first from all the data, then
    without each of `blocks`."""
    moments, modes = solution.moments, solution.modes
    means, replicates = solution.sampling_means
    stationary = np.vstack([means, replicates[np.isin(moments.blocks, blocks)]])

    def compute_means(sums: np.ndarray) -> np.ndarray:
        retained = sums.sum(axis=0) - np.vstack([np.zeros(sums.shape[1]), sums[blocks]])
        return retained[:, 1:] / retained[:, :1]

    # The regression of the features on the basis maps its means back to theirs.
    basis = modes.present_basis - np.outer(
        moments.constant, moments.present_mean @ modes.present_basis
    )
    covariances = moments.multiply_c22(basis)
    loadings = invert_matrix(basis.T @ covariances) @ covariances[1:].T
    propagator = np.linalg.matrix_power(modes.stable_transfer, 2 * longer.lag // solution.lag)
    amplitudes = (compute_means(longer.past_sums) - stationary) @ basis[1:]
    observed = compute_means(np.array([longer.constant @ part for part in longer.past_future]))
    predicted = stationary + amplitudes @ propagator @ loadings
    return (observed - predicted) / moments.units[1:]
