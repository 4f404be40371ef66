"""Classification of the `trajs` argument."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from specfast.io.files import Files
from specfast.io.paths import is_paths
from specfast.io.schema import ChunkedSource
from specfast.oom.streaming.conversion import is_sliceable

# An array, a list or generator of arrays, paths, `Files`, or the result of `read`. Arrays are
# accepted by duck typing (memory maps, HDF5, Zarr, data frames), so no narrower type exists.
type TrajectoryInput = Any


def classify_trajectories(
    trajs: TrajectoryInput, is_labels: bool
) -> list[Any] | Iterator[Any] | Any:
    """A list or an iterator of trajectories, or an array whose first axis indexes them."""
    if is_paths(trajs):
        return [Files(trajs)]
    if isinstance(trajs, ChunkedSource):
        return [trajs]
    if is_sliceable(trajs):
        shape = trajs.shape
        if not 1 <= len(shape) <= 3:
            raise ValueError(f"trajectories cannot be an array of {len(shape)} dimensions")
        if getattr(trajs, "dtype", None) == np.dtype(object) and len(shape) == 1:
            return classify_trajectories(list(trajs), is_labels)
        is_stack = len(shape) == 3 or (is_labels and len(shape) == 2 and shape[1] != 1)
        return trajs if is_stack else [trajs]
    if isinstance(trajs, Mapping | bytes | set) or not isinstance(trajs, Iterable):
        raise TypeError(
            "trajectories must be an array, a list or generator of arrays, or paths, "
            f"not {type(trajs).__name__}"
        )
    if isinstance(trajs, list | tuple | range):
        items = trajs if type(trajs) is list else list(trajs)
        if items and isinstance(items[0], int | float | np.number | np.bool_):
            return [items]
        if not is_labels and items and isinstance(items[0], list | tuple):
            _reject_nested_rows(items)
        return items
    iterator = iter(trajs)
    for first in iterator:
        restored = chain([first], iterator)
        return classify_trajectories(list(restored), is_labels) if is_paths(first) else restored
    return []


def _reject_nested_rows(items: list[Any]) -> None:
    width = len(items[0])
    if 0 < width < len(items) and np.ndim(items[0]) == 1 and all(len(i) == width for i in items):
        raise ValueError(
            f"{len(items)} lists of {width} numbers could be frames or trajectories: pass "
            "numpy.array(...) of them for one trajectory, or a list of arrays for many"
        )
