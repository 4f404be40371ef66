"""The two modes of a fitted regressor, and each residue's importance with its standard error."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from specfast._core import regression as core
from specfast._runtime.threads import limit_blas_threads
from specfast.functional_modes.superposition import remove_rigid_motion
from specfast.functional_modes.weighting import sample_indices
from specfast.regression.base import KrylovRegressor
from specfast.regression.input_validation import NO_VALUES, estimate_column_means

# Frames over which a kernel fit's gradient, and the folds' deviations, are averaged.
_SAMPLE_FRAME_COUNT = 2000
# Contiguous blocks for the jackknife of the covariances.
_BLOCK_COUNT = 10


class Modes(NamedTuple):
    """`mean` and both modes are (atoms, 3)."""

    mean: np.ndarray
    mode: np.ndarray
    ensemble_mode: np.ndarray
    residue_importance_std: np.ndarray


def find_residue_starts(atoms: np.ndarray | None, atom_count: int) -> np.ndarray:
    """The index of each residue's first atom. Without an atom table, each atom is a residue."""
    if atoms is None:
        return np.arange(atom_count)
    return np.flatnonzero(np.r_[True, (atoms[1:, :4] != atoms[:-1, :4]).any(axis=1)])


def compute_importance(
    mode: np.ndarray, ensemble_mode: np.ndarray, residue_starts: np.ndarray
) -> np.ndarray:
    """|Cov(ŷ_r, ŷ)| for each residue's term ŷ_r of the fit, normalized to sum to 1.

    The modes are (..., 3 atoms), and the result is (..., residues).
    """
    contributions = np.abs(np.add.reduceat(mode * ensemble_mode, 3 * residue_starts, axis=-1))
    totals = contributions.sum(axis=-1, keepdims=True)
    return contributions / np.where(totals > 0, totals, 1)


def compute_modes(
    regressor: Any,
    X: np.ndarray,
    fitted: np.ndarray,
    weights: np.ndarray,
    *,
    reference: np.ndarray,
    atom_weights: np.ndarray,
    residue_starts: np.ndarray,
    thread_count: int,
) -> Modes:
    """`X` holds the superposed frames as rows, and `fitted` the regressor's predictions on it."""
    mean, slopes = _regress_on_fitted(X, fitted, weights, thread_count)
    if np.count_nonzero(weights) > _SAMPLE_FRAME_COUNT:
        rows, counts = np.unique(sample_indices(weights, _SAMPLE_FRAME_COUNT), return_counts=True)
    else:
        rows = np.flatnonzero(weights)
        counts = weights[rows]
    sample, sample_weights = X[rows], counts / counts.sum()
    gradient = _compute_mean_gradient(regressor, sample, sample_weights)
    # Only rounding error varies along a rigid motion, so a fit can give it any coefficient.
    mode = remove_rigid_motion(gradient, reference, atom_weights)[0]

    # The importance has two independent errors: that of the covariances, and that of the fit.
    importances = compute_importance(mode, slopes, residue_starts)
    variance = (len(slopes) - 2) * importances[1:].var(axis=0)
    model = regressor._model if isinstance(regressor, KrylovRegressor) else None
    if model is None or model.jackknife is None or len(slopes) < 3:
        variance[:] = np.nan
    else:
        # Row 0 is the full fit, and the others are the cross-validation folds' fits.
        deviations = model.jackknife.coefficient_deviations[:, 0]
        coefficients = np.vstack([model.coefficients, model.coefficients + deviations])
        with limit_blas_threads():
            values = model.evaluate_functions(sample, coefficients, thread_count)
            centered = (values - (values @ sample_weights)[:, None]) * sample_weights
            covariances = centered @ (sample - mean)
            gradients = model.basis.compute_mean_gradients(
                sample, coefficients, sample_weights, thread_count
            )
        gradients = remove_rigid_motion(gradients, reference, atom_weights)
        importances = compute_importance(gradients, covariances, residue_starts)
        variance += model.jackknife.compute_variance(importances[1:] - importances[0])
    mean, mode, slope = (vector.reshape(-1, 3) for vector in (mean, mode, slopes[0]))
    return Modes(mean, mode, slope, np.sqrt(variance))


def _regress_on_fitted(
    X: np.ndarray, fitted: np.ndarray, weights: np.ndarray, thread_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean of X, and its slopes Cov(X, ŷ) / Var(ŷ).

    Row 0 of the slopes uses all frames. Each later row omits one contiguous block.
    """
    shift = estimate_column_means(X, weights)
    weights = weights / weights.sum()
    centered = fitted - np.average(fitted, weights=weights)
    scale = np.abs(centered).max() if np.ptp(fitted[weights > 0]) > 0 else np.inf
    factors = weights * (centered / scale) ** np.arange(3)[:, None]
    boundaries = np.unique([0, *sample_indices(weights, 2 * _BLOCK_COUNT)[2::2], len(X)])
    moments, products = [], []
    for start, end in pairwise(boundaries):
        block_factors = np.ascontiguousarray(factors[:, start:end])
        rows = core.Rows(X[start:end], shift, NO_VALUES)
        products.append(rows.multiply_transposed(block_factors[:2], False, thread_count))
        moments.append(block_factors.sum(axis=1, keepdims=True))
    (weight, y_sum, y_square_sum), (x_sum, xy_sum) = (
        (np.sum(sums, axis=0) - np.array([0 * sums[0], *sums])).swapaxes(0, 1)
        for sums in (moments, products)
    )
    variances = scale * np.fmax(weight * y_square_sum - y_sum**2, np.finfo(float).tiny)
    return shift + x_sum[0], (weight * xy_sum - x_sum * y_sum) / variances


def _compute_mean_gradient(regressor: Any, X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(1, features)."""
    if isinstance(regressor, KrylovRegressor):
        return regressor.mean_gradient(X, weights)[None]
    if hasattr(regressor, "coef_"):
        return np.reshape(regressor.coef_, (1, -1)).astype(float)
    if hasattr(regressor, "mean_gradient"):
        return np.reshape(regressor.mean_gradient(X[sample_indices(weights, len(X))]), (1, -1))
    raise TypeError(
        f"a {type(regressor).__name__} has neither coef_ nor mean_gradient, so it defines no mode; "
        "use one of specfast's regressors"
    )
