"""Observables that were computed elsewhere, as one array for each trajectory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from specfast._core.oom import Batch
from specfast.oom.features.user_functions import Shape, validate_frame_values
from specfast.oom.streaming.trajectory_lengths import TrajectoryLengths


class FrameValues:
    """Reads the rows that belong to each batch, so memory maps and HDF5 arrays stay on disk."""

    def __init__(self, arrays: Any, lengths: TrajectoryLengths) -> None:
        if isinstance(arrays, str | bytes) or not hasattr(arrays, "__len__"):
            raise TypeError(
                "g must be a function, or a sequence with an array of values for each trajectory, "
                f"not {type(arrays).__name__}"
            )
        is_bare_array = lengths.n_trajectories == 1 and len(arrays) != 1
        self._arrays: Sequence[Any] = [arrays] if is_bare_array else arrays
        if len(self._arrays) != lengths.n_trajectories:
            raise ValueError(
                f"g has {len(self._arrays):,} entries, but needs an array of values for each of "
                f"the {lengths.n_trajectories:,} trajectories"
            )
        try:
            frame_count = sum(map(len, self._arrays))
        except TypeError:
            raise TypeError(
                "each entry of g must be an array with a value for each frame"
            ) from None
        if frame_count != lengths.n_frames:
            raise ValueError(
                f"g has values for {frame_count:,} frames, but the trajectories have "
                f"{lengths.n_frames:,}; use the same stride for both"
            )

    def read_batch(self, batch: Batch, expected_shape: Shape | None) -> tuple[np.ndarray, Shape]:
        parts: list[np.ndarray] = []
        start = batch.first_frame
        for index, length in enumerate(batch.get_lengths().tolist(), batch.ordinal):
            part = np.asarray(self._arrays[index][start : start + length])
            if len(part) != length:
                raise ValueError(
                    f"g has {len(self._arrays[index]):,} values for trajectory {index}, which has "
                    "more frames; give the arrays in the order of the trajectories"
                )
            if length and parts and part.shape[1:] != parts[0].shape[1:]:
                raise ValueError(
                    f"g has values of shape {part.shape[1:]} for trajectory {index}, but "
                    f"{parts[0].shape[1:]} for an earlier one"
                )
            parts += [part] if length else []
            start = 0
        return validate_frame_values(np.concatenate(parts), batch, "g", expected_shape)
