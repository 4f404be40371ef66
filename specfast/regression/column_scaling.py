"""Standardized columns for a kernel whose distances a few large columns would dominate."""

from typing import NamedTuple

import numpy as np

from specfast.regression.fitted_model import Basis

# A column this many times as wide as the typical one leaves that a thousandth of each distance.
_DOMINANT_STD_RATIO = 30.0
_MAX_SAMPLE_ROWS = 256


class ScaledBasis(NamedTuple):
    """Another basis, evaluated on `X / column_scales`."""

    basis: Basis
    column_scales: np.ndarray

    def evaluate_functions(
        self, X: np.ndarray, coefficients: np.ndarray, thread_count: int
    ) -> np.ndarray:
        scaled = scale_columns(X, self.column_scales)
        return self.basis.evaluate_functions(scaled, coefficients, thread_count)

    def compute_mean_gradients(
        self, X: np.ndarray, coefficients: np.ndarray, weights: np.ndarray | None, thread_count: int
    ) -> np.ndarray:
        scaled = scale_columns(X, self.column_scales)
        gradients = self.basis.compute_mean_gradients(scaled, coefficients, weights, thread_count)
        return gradients / self.column_scales


def scale_columns(X: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return np.divide(X, scales, dtype=X.dtype)


def find_column_scales(X: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
    """The columns' standard deviations in a sample of rows; None unless one dominates."""
    rows = np.arange(len(X)) if weights is None else np.flatnonzero(weights)
    sample = X[rows[:: -(-len(rows) // _MAX_SAMPLE_ROWS)]].astype(np.float64)
    stds = (sample - sample[0]).std(axis=0)
    varying = np.sort(stds[stds > 0])
    if not len(varying) or varying[-1] <= _DOMINANT_STD_RATIO * varying[len(varying) // 4]:
        return None
    return np.where(stds > 0, stds, varying[-1])
