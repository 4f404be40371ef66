"""Responses that are angles. They are regressed on the branch that keeps them continuous."""

from typing import NamedTuple

import numpy as np


class AngleBranch(NamedTuple):
    """The two intervals, each one period long, on which an angle is represented."""

    period: float
    fit_start: float  # the regression sees values in [fit_start, fit_start + period)
    output_start: float  # predictions follow the input's convention, such as [-180, 180)

    def unwrap_angles(self, angles: np.ndarray) -> np.ndarray:
        return _shift_into_interval(angles, self.fit_start, self.period)

    def wrap_angles(self, values: np.ndarray) -> np.ndarray:
        return _shift_into_interval(values, self.output_start, self.period)

    def align_angles(self, angles: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """`angles`, shifted by whole periods to within half a period of `reference`."""
        return _shift_into_interval(angles, reference - self.period / 2, self.period)


def find_angle_branch(
    angles: np.ndarray, period: float, weights: np.ndarray | None = None
) -> AngleBranch:
    """Cut the circle in the middle of the widest arc that contains no value."""
    angles = angles if weights is None else angles[weights > 0]
    positions = np.sort(angles % period)
    gaps = np.diff(positions, append=positions[0] + period)
    cut = positions[gaps.argmax()] + gaps.max() / 2
    # Of the equivalent branches, take the one that leaves the median value unchanged.
    fit_start = float(cut + period * np.floor((np.median(angles) - cut) / period))
    # Files round their values, which can put π just outside [-π, π].
    margin = 1e-3 * period
    for start in (-period / 2, 0.0):
        if start - margin <= angles.min() and angles.max() <= start + period + margin:
            return AngleBranch(period, fit_start, start)
    return AngleBranch(period, fit_start, fit_start)


def _shift_into_interval(
    values: np.ndarray, start: float | np.ndarray, period: float
) -> np.ndarray:
    return values - period * np.floor((values - start) / period)
