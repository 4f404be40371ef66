"""Detects 2-D arrays whose axes or columns do not mean what an estimator assumes."""

from typing import Any

import numpy as np

from specfast._errors import ParameterHint
from specfast.io.chunks import InputProblem
from specfast.io.columns import SAMPLE_ROWS, build_counter_problem, find_counter_columns

# The corner of an array that is examined, and the size below which it is inconclusive.
LAYOUT_SAMPLE_SIZE = 64
_MIN_AXIS_LENGTH = 4
_MIN_SAMPLE_VALUES = 200
# An array is transposed if neighbors along its time axis are almost independent, and neighbors
# along its other axis are not. The ratios are those of `_compute_roughness`.
_MIN_INDEPENDENT_ROUGHNESS = 0.7
_MAX_CORRELATED_ROUGHNESS = 0.35
_MAX_OFFSET_IN_SCALES = 5


def find_time_column_problem(array: Any) -> InputProblem | None:
    """Detect a column of time stamps in an array (frames, columns) that has other columns too."""
    if len(array.shape) != 2 or array.shape[1] < 2 or array.shape[0] < SAMPLE_ROWS // 2:
        return None
    is_counter = find_counter_columns(np.asarray(array[:SAMPLE_ROWS], float))
    if not is_counter.any() or is_counter.all():
        return None
    return build_counter_problem(index := int(is_counter.argmax()), index != 0)


def find_transposition_problem(array: Any, labels: bool) -> InputProblem | None:
    """Detect a 2-D array whose time runs along the other axis.

    Frames are expected as (frames, columns), and labels as (runs, frames).
    """
    if len(array.shape) != 2 or min(array.shape) < _MIN_AXIS_LENGTH:
        return None
    sample = np.asarray(array[:LAYOUT_SAMPLE_SIZE][:, :LAYOUT_SAMPLE_SIZE], float)
    if sample.size < _MIN_SAMPLE_VALUES:
        return None
    with np.errstate(all="ignore"):
        # Times of the same runs share a scale, unlike most correlated features.
        scales = sample.std(axis=0)
        if not labels and np.ptp(sample.mean(axis=0)) > _MAX_OFFSET_IN_SCALES * scales.mean():
            return None
        varying = scales > 0
        sample = sample.T if labels else (sample - sample.mean(0))[:, varying] / scales[varying]
        if min(sample.shape) < _MIN_AXIS_LENGTH:
            return None
        is_transposed = (
            _compute_roughness(sample, labels) > _MIN_INDEPENDENT_ROUGHNESS
            and _compute_roughness(sample.T, labels) < _MAX_CORRELATED_ROUGHNESS
        )
    if not is_transposed:
        return None
    assumed, actual = ("(runs, frames)", "columns") if labels else ("(frames, columns)", "rows")
    return InputProblem(
        f"the array is read as {assumed}, but its values are correlated "
        f"only along the other axis, as if its {actual} were runs",
        (
            ParameterHint("runs", actual, "if they are"),
            ParameterHint("runs", "rows" if labels else "single", "if they are not"),
        ),
        is_equilibrium_only=True,
    )


def _compute_roughness(sample: np.ndarray, labels: bool) -> float:
    """The mean difference of adjacent rows, relative to that of two random entries."""
    if labels:
        frequencies = np.unique(sample, return_counts=True)[1] / sample.size
        return (sample[1:] != sample[:-1]).mean() / (1 - frequencies @ frequencies)
    return np.square(sample[1:] - sample[:-1]).mean() / (2 * sample.var())
