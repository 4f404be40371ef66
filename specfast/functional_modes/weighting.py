"""Samples and percentiles for which a whole weight is equivalent to repeating the frame."""

import numpy as np


def sample_indices(weights: np.ndarray, count: int) -> np.ndarray:
    """`count` frame indices at evenly spaced quantiles of the weight, so in proportion to it."""
    cumulative = np.cumsum(weights)
    return cumulative.searchsorted((np.arange(count) + 0.5) / count * cumulative[-1], side="right")


def compute_percentiles(
    values: np.ndarray, weights: np.ndarray, percentiles: tuple[float, ...]
) -> np.ndarray:
    """`numpy.percentile` of the values, each repeated in proportion to its weight."""
    order = np.argsort(values)
    order = order[weights[order] > 0]
    # The smallest weight counts as one repetition. The lower limit prevents overflow.
    repetition = max(min(weights[order].min(), 1), 1e-15 * weights.sum())
    cumulative = np.cumsum(weights[order] / repetition)
    positions = (cumulative[-1] - 1) * np.array(percentiles) / 100
    ranks = cumulative.searchsorted(np.add.outer([0.5, 1.5], np.floor(positions)))
    low, high = values[order].take(ranks, mode="clip")
    return low + positions % 1 * (high - low)
