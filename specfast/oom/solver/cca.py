"""Regularized canonical correlation analysis (CCA) of the past against the present and future.

Both sides are centered and whitened. The functions are fitted to C12 and C13 together: fitted to
C12 alone, they would follow its noise and so make every rate too fast.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import linalg

from specfast.oom.solver.jackknife import compute_jackknife_variance
from specfast.oom.solver.subspace import (
    compute_leading_eigenvectors,
    find_dominant_subspace,
    orthonormalize,
)
from specfast.oom.solver.thresholds import CCA_RIDGE_WINDOWS, NOISE_FLOOR_FACTOR
from specfast.oom.statistics.moments import MIN_BLOCK_COUNT, Moments

# Smaller correlations are rounding errors.
MIN_CORRELATION = 1e-8
_ITERATION_COUNT = 4
# Pairs below the noise floor, on which the noise is measured.
_PROBE_COUNT = 3


class Whitener:
    """Maps coordinates in which one side has unit covariance to coefficients of its features."""

    def __init__(self, moments: Moments, side: Literal["past", "present"]) -> None:
        is_past = side == "past"
        self._mean = moments.past_mean if is_past else moments.present_mean
        features = moments.past_features if is_past else moments.future_features
        square = moments.c11_sum if is_past else moments.present_present
        self.size = len(features)
        self._rows = slice(features[0], features[-1] + 1)
        masses, ridge = self._mean[features], CCA_RIDGE_WINDOWS / moments.n_independent
        self._factor: Any
        if square is None:
            self._factor = (masses + ridge) ** -0.5
            self.dimension = max(float(masses / (masses + ridge) @ (1 - masses)), 0.0)
            return
        square = square[self._rows, self._rows] / moments.count
        covariance = square - np.outer(masses, masses)
        # The lower bounds keep rounding in the sums from making the matrix indefinite.
        if moments.kind == "local":
            ridges = np.maximum(ridge * (masses.sum() ** 2 or 1), 1e-6 * square.diagonal())
        else:
            is_varying = covariance.diagonal() > 1e-15 * square.diagonal()
            variances = np.where(is_varying, covariance.diagonal(), 1 + square.diagonal())
            # As for an indicator, whose variance is about the fraction of frames that it covers.
            fractions = masses**2 / (square.diagonal() + ~is_varying)
            ridges = ridge * variances
            ridges /= np.maximum(fractions, 1e-12) if moments.kind == "positive" else len(features)
            ridges = np.maximum(ridges, 1e-12 * square.diagonal())
        lower = linalg.cholesky(covariance + np.diag(ridges), lower=True, check_finite=False)
        self._factor = linalg.lapack.dtrtri(lower, lower=1)[0].T
        self.dimension = max(float(len(features) - (ridges @ self._factor**2).sum()), 0.0)

    def compute_coefficients(self, coordinates: np.ndarray) -> np.ndarray:
        """(size, m) to the coefficients (n, m) of centered functions."""
        result = np.zeros((len(self._mean), coordinates.shape[1]))
        result[self._rows] = _multiply_factor(self._factor, coordinates)
        result[0] = -self._mean @ result
        return result

    def compute_coordinates(self, sums: np.ndarray) -> np.ndarray:
        """The transpose of `compute_coefficients`."""
        centered = np.multiply.outer(-self._mean[self._rows], sums[0])
        centered += sums[self._rows]
        return _multiply_factor(self._factor.T, centered)


def _multiply_factor(factor: np.ndarray, block: np.ndarray) -> np.ndarray:
    return factor[:, None] * block if factor.ndim == 1 else factor @ block


@dataclass(frozen=True)
class CanonicalFunctions:
    """Pairs of centered functions, (n, pairs), in descending order of their correlation in C12."""

    past: np.ndarray
    present: np.ndarray
    correlations: np.ndarray
    # The correlation that sampling noise alone can produce.
    noise_floor: float
    past_whitener: Whitener

    @property
    def significant_count(self) -> int:
        return int(np.count_nonzero(self.correlations > self.noise_floor))


def compute_canonical_functions(moments: Moments, count: int) -> CanonicalFunctions:
    """At least the `count` leading pairs, if the features have that many."""
    past, present = Whitener(moments, "past"), Whitener(moments, "present")
    sums, count = (moments.c12_sum, moments.c13_sum), count + _PROBE_COUNT

    def multiply(block: np.ndarray) -> list[np.ndarray]:
        coefficients = present.compute_coefficients(block / moments.count)
        return [past.compute_coordinates(total @ coefficients) for total in sums]

    def multiply_gram(block: np.ndarray) -> np.ndarray:
        first, second = (
            total.T @ past.compute_coefficients(image)
            for total, image in zip(sums, multiply(block), strict=True)
        )
        return present.compute_coordinates(first + second)

    subspace = find_dominant_subspace(multiply_gram, present.size, count, _ITERATION_COUNT)
    images = multiply(subspace)
    rotation = compute_leading_eigenvectors(sum(image.T @ image for image in images), count)
    c12_image, c13_image = (image @ rotation for image in images)
    left = _compute_column_space(np.hstack([c12_image, c13_image]), count)
    left_rotation, correlations, right_rotation = np.linalg.svd(
        left.T @ c12_image, full_matrices=False
    )
    past_functions = past.compute_coefficients(left @ left_rotation)
    present_functions = present.compute_coefficients(subspace @ (rotation @ right_rotation.T))

    factor = NOISE_FLOOR_FACTOR * (past.dimension**0.5 + present.dimension**0.5)
    noise = moments.n_independent**-0.5
    probes = np.flatnonzero(correlations <= factor * noise)[:_PROBE_COUNT]
    if moments.lag > 1 and len(probes) and len(moments.blocks) >= MIN_BLOCK_COUNT:
        measured = _measure_noise(moments, past_functions[:, probes], present_functions[:, probes])
        noise = float(np.clip(measured, moments.count**-0.5, noise))
    noise_floor = max(scale_noise_floor(factor * noise), MIN_CORRELATION)
    return CanonicalFunctions(past_functions, present_functions, correlations, noise_floor, past)


def scale_noise_floor(ratio: float) -> float:
    """The correlation r at which r / √(1 - r²) equals `ratio`: a strong one has less noise."""
    return float(ratio / np.sqrt(1 + ratio**2))


def _compute_column_space(matrix: np.ndarray, count: int) -> np.ndarray:
    """The `count` leading left singular vectors, from the smaller Gram matrix."""
    if len(matrix) <= matrix.shape[1]:
        return compute_leading_eigenvectors(matrix @ matrix.T, count)
    return orthonormalize(matrix @ compute_leading_eigenvectors(matrix.T @ matrix, count))


def _measure_noise(moments: Moments, past: np.ndarray, present: np.ndarray) -> float:
    """The standard error of a correlation between functions that carry no signal.

    Overlapping windows are often nearly independent in these fast directions.
    """
    parts = moments.project_by_block(moments.past_present, past, present)
    variances = compute_jackknife_variance(moments.compute_replicates(parts))
    sizes = np.outer(
        np.vecdot(past, moments.multiply_c11(past), axis=0),
        np.vecdot(present, moments.multiply_c22(present), axis=0),
    )
    return float(np.sqrt(variances.sum() / max(sizes.sum(), 1e-300)))


def check_rank(rank: int, max_rank: int) -> None:
    if rank > max_rank:
        raise ValueError(
            f"rank is {rank}, but these features and data give at most {max_rank}; lower the "
            "rank, or raise the order"
        )
