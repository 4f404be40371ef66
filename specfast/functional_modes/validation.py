"""The test of a functional mode on held-out frames."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from specfast._parameter_validation import is_finite_number, require_parameter
from specfast.regression.metrics import compute_pearson_r, compute_rmse


@dataclass(frozen=True)
class Validation:
    """How a model that was fitted without some frames predicts them.

    Attributes
    ----------
    held_out : ndarray of bool, shape (frames,)
        Which frames were held out.
    true, predicted : ndarray of shape (held-out frames,)
        Angles are unwrapped, so that they are continuous.
    path_rmse : ndarray of shape (components,), or None
        The held-out error with 1, 2, ... components, if the regressor has `predict_path`.
    model : FunctionalModes
        The fit to the other frames.
    weights : ndarray of shape (held-out frames,), or None
        The sample weights, which `r`, `rmse` and `path_rmse` use.
    """

    held_out: np.ndarray
    true: np.ndarray
    predicted: np.ndarray
    path_rmse: np.ndarray | None
    model: Any
    weights: np.ndarray | None = None

    @property
    def rmse(self) -> float:
        """The root-mean-square error."""
        return compute_rmse(self.true, self.predicted, self.weights)

    @property
    def r(self) -> float:
        """Pearson's correlation of predicted with true values; 0 if either is constant."""
        return compute_pearson_r(self.true, self.predicted, self.weights)

    def __repr__(self) -> str:
        return f"<Validation on {len(self.true)} frames: r = {self.r:.3f}, RMSE = {self.rmse:.3g}>"


def split_frames(
    groups: np.ndarray, weights: np.ndarray | None, fraction: float
) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the training and test frames. The last groups, or the end of the only one, test."""
    is_valid = is_finite_number(fraction, above=0) and fraction < 1
    require_parameter(is_valid, "held_out", "a fraction between 0 and 1", fraction)
    # Frames without weight do not count, so that neither side consists of them alone.
    rows = np.arange(len(groups)) if weights is None else np.flatnonzero(weights)
    weighted_groups = groups[rows]
    _, first_rows = np.unique(weighted_groups, return_index=True)
    first_rows.sort()
    labels = weighted_groups[first_rows]
    if len(labels) > 1:
        test_count = min(max(1, round(fraction * len(labels))), len(labels) - 1)
        test = np.isin(groups, labels[-test_count:])
        train = ~test
    else:
        test_count = max(2, round(fraction * len(rows)))
        # Frames just before the test frames are correlated with them, so they are not used.
        train_count = max(len(rows) - test_count - test_count // 10, 0)
        indices = np.arange(len(groups))
        train, test = indices < rows[train_count], indices >= rows[-test_count:][0]
    if train[rows].sum() < 2:
        raise ValueError(f"{len(rows)} frames are too few to hold any out")
    return train, test
