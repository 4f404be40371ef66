"""Evaluation and validation of users' Python functions of frames."""

from collections.abc import Callable
from typing import Any

import numpy as np

from specfast._core.oom import Batch
from specfast.oom.streaming.source import locate_row

type Observable = Callable[[np.ndarray], Any]
type Shape = tuple[int, ...]


def evaluate_function(
    function: Observable, frames: np.ndarray, name: str
) -> tuple[np.ndarray, Shape]:
    """The values as (n, k) in float64, and the shape of one frame's value."""
    return _flatten_values(np.asarray(function(frames)), frames.shape, name)


def _flatten_values(values: np.ndarray, frames_shape: Shape, name: str) -> tuple[np.ndarray, Shape]:
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{name} must return real numbers, not {values.dtype}")
    if values.ndim == 0 or len(values) != frames_shape[0] or values.size == 0:
        raise ValueError(
            f"{name} must return a value or a row for each frame, but for frames of shape "
            f"{frames_shape} it returned the shape {values.shape}"
        )
    return np.require(values.reshape(len(values), -1), np.float64, "A"), values.shape[1:]


def evaluate_observable(
    function: Observable, batch: Batch, name: str, expected_shape: Shape | None = None
) -> tuple[np.ndarray, Shape]:
    """Finite values at the batch's rows, (rows, k), and the shape of one frame's value."""
    values = np.asarray(function(batch.copy_frames()))
    return validate_frame_values(values, batch, name, expected_shape)


def validate_frame_values(
    values: np.ndarray, batch: Batch, name: str, expected_shape: Shape | None
) -> tuple[np.ndarray, Shape]:
    """`evaluate_observable` for values that are already computed."""
    values, shape = _flatten_values(values, (batch.rows, batch.width), name)
    check_same_shape(name, expected_shape, shape)
    row = Batch([values], None, values.shape[1]).find_nonfinite_row(1)
    if row is not None:
        trajectory, frame = locate_row(batch, row)
        raise ValueError(f"{name} is NaN or infinite at frame {frame} of trajectory {trajectory}")
    return values, shape


def check_same_shape(name: str, expected: Shape | None, shape: Shape) -> None:
    if expected not in (None, shape):
        raise ValueError(f"{name} changed the shape of its values from {expected} to {shape}")


def as_feature_functions(features: Any) -> tuple[Observable, ...]:
    is_pair = isinstance(features, tuple | list) and len(features) == 2
    functions = tuple(features) if is_pair else (features,)
    if not all(map(callable, functions)):
        raise TypeError(
            "features must be None, a map from specfast.features, a function of windows, or a "
            f"pair of functions for the past and the future, not {type(features).__name__}"
        )
    return functions
