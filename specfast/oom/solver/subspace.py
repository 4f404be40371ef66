"""Subspace iteration for matrices that are given by their products with blocks of vectors."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

_OVERSAMPLING = 8


def find_dominant_subspace(
    multiply_gram: Callable[[np.ndarray], np.ndarray], side: int, count: int, iteration_count: int
) -> np.ndarray:
    """An orthonormal basis (side, k ≥ count) that contains about the leading eigenvectors.

    `multiply_gram` applies a positive semidefinite matrix. Where iterating would cost more than a
    dense decomposition, the basis spans the whole space.
    """
    width = count + _OVERSAMPLING
    if side <= iteration_count * width:
        return np.eye(side)
    basis = np.random.default_rng(0).standard_normal((side, width))
    for _ in range(iteration_count):
        basis = orthonormalize(multiply_gram(basis))
    return basis


def orthonormalize(block: np.ndarray) -> np.ndarray:
    """Q of a QR decomposition, by the five times faster Cholesky QR where that is stable."""
    basis = block
    with suppress(np.linalg.LinAlgError):
        # One round has an error of the rounding times growth², which a second round removes.
        for _ in range(2):
            gram = basis.T @ basis
            factor = np.linalg.inv(np.linalg.cholesky(gram)).T
            growth = np.sqrt(gram.diagonal() @ np.square(factor).sum(axis=1))
            if not growth < 1e6:
                break
            basis = basis @ factor
            if growth < 100:
                return basis
    return np.linalg.qr(block)[0]


def compute_leading_eigenvectors(gram: np.ndarray, count: int) -> np.ndarray:
    """An orthonormal basis of their span, which needs no decomposition if it is the whole space."""
    if count >= len(gram):
        return np.eye(len(gram))
    return np.linalg.eigh(gram)[1][:, ::-1][:, :count]


def invert_matrix(matrix: np.ndarray) -> np.ndarray:
    """The inverse or, only where that fails, the ten times slower pseudo-inverse."""
    with suppress(np.linalg.LinAlgError):
        result = np.linalg.inv(matrix)
        if np.abs(result).max(initial=0) < 1e12 / np.abs(matrix).max(initial=1e-100):
            return result
    return np.linalg.pinv(matrix)
