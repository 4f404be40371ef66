"""Conversion of a segment of one trajectory to an array that the core reads in place."""

from typing import Any

import numpy as np

_LARGEST_LABEL = np.iinfo(np.int64).max


def is_sliceable(value: Any) -> bool:
    """Whether it slices like an array, as memory maps, HDF5, Zarr and data frames do."""
    return isinstance(getattr(value, "shape", None), tuple) and hasattr(value, "__getitem__")


def as_frames(values: Any, index: int, width: int | None) -> np.ndarray:
    """(frames, columns) in float32 or float64. A masked entry becomes NaN."""
    array = _as_numbers(values, index, masked=np.nan)
    if array.ndim > 2:
        raise ValueError(
            f"trajectory {index} has {array.ndim} dimensions, but must be (frames, columns); for "
            "atomic coordinates, pass specfast.Files(path, top=...), which gives torsions"
        )
    if len(array) == 0:
        return np.empty((0, width or 1))
    array = array.reshape(len(array), 1) if array.ndim == 1 else array
    if array.shape[1] == 0:
        raise ValueError(f"trajectory {index} has no columns")
    if width not in (None, array.shape[1]):
        raise ValueError(
            f"trajectory {index} has {array.shape[1]} columns, but the other data have {width}"
        )
    is_single = array.dtype.kind == "f" and array.dtype.itemsize <= 4
    return np.require(array, np.float32 if is_single else np.float64, ["A", "E"])


def as_labels(values: Any, index: int, first_frame: int, length: int | None) -> np.ndarray:
    """Integers in one dimension. A masked entry becomes a gap.

    `length`, if given, says that `values` joins trajectories of that length.
    """
    array = _as_numbers(values, index, masked=-1)
    if array.size != len(array) and len(array):
        raise ValueError(
            f"trajectory {index} has the shape {array.shape}, but must hold one label per frame; "
            "for continuous data use BinlessOOM"
        )
    array = array.reshape(len(array))
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind == "i" or (kind == "u" and size < 8):
        return np.require(array, array.dtype.newbyteorder("="), ["A", "E"])
    if kind == "b":
        return array.view(np.uint8)
    with np.errstate(invalid="ignore"):
        labels = array.astype(np.int64)
    wrong = array > _LARGEST_LABEL if kind == "u" else labels != array
    if wrong.any():
        row = int(wrong.argmax())
        run, frame = divmod(row, length) if length else (0, first_frame + row)
        what = f"{array[row]}" if np.isfinite(array[row]) else "NaN or infinity"
        raise ValueError(
            f"trajectory {index + run} has {what} at frame {frame}, but labels must be whole "
            "numbers below 2**63; mark a gap with -1, or use BinlessOOM for continuous data"
        )
    return labels


def _as_numbers(values: Any, index: int, masked: float) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"trajectory {index} has rows of different lengths") from error
    if array.dtype.kind not in "biuf":
        held = type(values).__name__ if array.ndim == 0 else f"values of type {array.dtype}"
        raise TypeError(f"trajectory {index} must be an array of real numbers, not {held}")
    if array.ndim == 0:
        raise ValueError(f"trajectory {index} is a single number; each item must be a whole one")
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(masked), array)
    return array
