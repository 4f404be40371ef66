"""Dense linear algebra that several packages share."""

import numpy as np


def compute_eigenpairs(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.linalg.eig`, with real arrays if every eigenvalue is real."""
    eigenvalues, eigenvectors = np.linalg.eig(matrix)
    if eigenvalues.imag.any():
        return eigenvalues, eigenvectors
    return eigenvalues.real, eigenvectors.real


def compute_whitening(
    covariance: np.ndarray,
    relative_tolerance: float,
    absolute_tolerance: float = 0.0,
    scales: np.ndarray | None = None,
) -> np.ndarray:
    """W of shape (n, rank) with Wᵀ C W = I: principal axes over their standard deviations.

    Columns are in ascending order of variance. An axis is dropped unless its variance exceeds both
    `absolute_tolerance` and `relative_tolerance` times the largest variance. If `scales` are given,
    these are the axes and variances of the coordinates multiplied by them.
    """
    scales = np.ones(len(covariance)) if scales is None else scales
    variances, axes = np.linalg.eigh(covariance * np.outer(scales, scales))
    is_retained = variances > max(relative_tolerance * variances[-1], absolute_tolerance)
    return scales[:, None] * axes[:, is_retained] / np.sqrt(variances[is_retained])


def normalize_signs(vectors: np.ndarray) -> np.ndarray:
    """The columns of `vectors`, each with its entry of largest magnitude made positive."""
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    return vectors * np.sign(largest)
