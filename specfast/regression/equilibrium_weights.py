"""Equilibrium weights from an observable operator model, as sample weights for regression."""

from typing import Any, NamedTuple

import numpy as np

from specfast.regression.input_validation import flatten_run_weights, raise_non_finite


class ClippedWeights(NamedTuple):
    """The result of `clip_weights`. It can be passed as `sample_weight`.

    Attributes
    ----------
    weights : ndarray (frames,)
        Non-negative and summing to 1, with the runs concatenated.
    clipped_count : int
        The number of weights that were negative.
    clipped_fraction : float
        Their total magnitude over the total of the positive weights. Clipping changes the mean of
        a quantity by at most `f / (1 - f)` times its range, where f is this fraction.
    """

    weights: np.ndarray
    clipped_count: int
    clipped_fraction: float

    @property
    def effective_sample_count(self) -> float:
        """Kish's effective sample size, `(Σw)² / Σw²`."""
        return float(1 / np.square(self.weights).sum())

    def __repr__(self) -> str:
        return (
            f"<ClippedWeights: {self.clipped_count} of {len(self.weights)} were negative, "
            f"{self.clipped_fraction:.2%} of the weight>"
        )


def clip_weights(weights: Any) -> ClippedWeights:
    """Set negative equilibrium weights to zero, and report how much that removed.

    Parameters
    ----------
    weights : array (frames,) or (runs, frames), or a list with an array for each run
        As the `weights` method of `DiscreteOOM` and `BinlessOOM` returns them.
    """
    weights = np.ravel(flatten_run_weights(weights)).astype(np.float64)
    if not np.isfinite(weights).all():
        raise_non_finite(weights[:, None], "weights")
    is_negative = weights < 0
    negative_total = np.abs(weights[is_negative]).sum()
    weights[is_negative] = 0
    if not (positive_total := weights.sum()):
        raise ValueError(f"none of the {len(weights)} weights is positive")
    weights /= positive_total
    return ClippedWeights(weights, int(is_negative.sum()), float(negative_total / positive_total))
