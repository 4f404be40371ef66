"""Rescaling columns in which the motion is far finer in some ranges than in others.

A contact's switching function, or r⁻⁶, compresses a whole state into a narrow interval, which
Gaussians of one width do not resolve. Such a column is mapped so that its steps have about one size
everywhere. Two neighboring values then lie 1 / c apart, c being the number of steps that pass
between them, which does not depend on the column's scale.
"""

import numpy as np

from specfast._core.oom import WARP_KNOTS

# Added to every count of steps, which prevents the few frames at an edge from expanding it.
_EXTRA_STEPS = 8
# A column is warped if one of this many intervals, equal in steps, is so much narrower than others.
_INTERVAL_COUNT = 8
_MIN_COMPRESSION = 10
# The number of steps used to decide whether a column is warped.
_SCREENING_STEPS = 600
# This fraction of the linear scale is retained, so that sets with nothing between them stay apart.
_LINEAR_FRACTION = 0.3


def find_warps(frames: np.ndarray, later: np.ndarray, is_angle: np.ndarray) -> np.ndarray | None:
    """(columns, 2, WARP_KNOTS): ascending knots and their images, all 0 for an unwarped column.

    None if no column is warped. `later` holds the frames that follow `frames`.
    """
    warps = np.zeros((frames.shape[1], 2, WARP_KNOTS))
    starts, ends = (array[:_SCREENING_STEPS].T.copy() for array in (frames, later))
    for column in np.flatnonzero(~is_angle):
        if _is_compressed(*_compute_step_positions(starts[column], ends[column])):
            warps[column] = _compute_knots(
                *_compute_step_positions(frames[:, column], later[:, column])
            )
    return warps if warps.any() else None


def _compute_step_positions(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values in order, and their positions on the scale of the steps."""
    both = np.concatenate([np.minimum(starts, ends), np.maximum(starts, ends)])
    order = both.argsort()
    values = both[order]
    crossing_counts = np.where(order < len(starts), 1, -1).cumsum()[:-1]
    gaps = (values[1:] > values[:-1]) / (np.maximum(crossing_counts, 0) + _EXTRA_STEPS)
    return values, np.append(0, gaps.cumsum())


def _is_compressed(values: np.ndarray, positions: np.ndarray) -> bool:
    edge = len(values) // 100
    values, positions = (array[edge : len(array) - edge] for array in (values, positions))
    # A column of a few levels, such as a count, has no motion within them to uncover.
    if np.count_nonzero(positions[1:] > positions[:-1]) < 2 * WARP_KNOTS:
        return False
    ends = np.interp(
        np.linspace(positions[0], positions[-1], _INTERVAL_COUNT + 1), positions, values
    )
    return bool(np.diff(ends).min() * _MIN_COMPRESSION * _INTERVAL_COUNT < ends[-1] - ends[0])


def _compute_knots(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    span = values[-1] - values[0]
    positions = positions / positions[-1] + _LINEAR_FRACTION * (values - values[0]) / span
    even = np.linspace(0, positions[-1], WARP_KNOTS - 2)
    inner = np.interp(even, positions, values)
    # Values beyond the sample must still differ from those in it.
    return np.array([[values[0] - span, *inner, values[-1] + span], [-1, *even, even[-1] + 1]])
