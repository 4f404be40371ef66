"""Agreement between true and predicted values."""

import numpy as np


def compute_rmse(
    true: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None
) -> float:
    return float(np.sqrt(np.average((predicted - true) ** 2, weights=weights)))


def compute_pearson_r(
    true: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """0 if either is constant on the rows that have weight."""
    rows = slice(None) if weights is None else weights > 0
    if not (np.ptp(true[rows]) > 0 and np.ptp(predicted[rows]) > 0):
        return 0.0
    covariance = np.cov(true, predicted, ddof=0, aweights=weights)
    return float(np.clip(covariance[0, 1] / np.sqrt(covariance.diagonal()).prod(), -1, 1))
