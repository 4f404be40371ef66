"""Results with a value for every frame, collected from batches."""

import numpy as np
from numpy.typing import DTypeLike

from specfast._core.oom import Batch
from specfast.oom.streaming.source import append_lengths

# Address space may be limited too, and the data may be fewer than those fitted.
_MAX_RESERVED_FRAMES = 1 << 24


class FrameValues:
    """One array for all frames. A batch overwrites the rows that it repeats, if asked to."""

    def __init__(
        self, value_shape: tuple[int, ...], dtype: DTypeLike, expected_count: int = 0
    ) -> None:
        # Untouched pages cost no memory.
        self._values = np.empty((min(expected_count, _MAX_RESERVED_FRAMES), *value_shape), dtype)
        self._lengths: list[np.ndarray] = []
        self._frame_count = 0

    def add_batch(self, batch: Batch, values: np.ndarray | None, first_row: int = 0) -> None:
        """Store `values` from `first_row` on. They are None for a batch without rows."""
        append_lengths(self._lengths, batch)
        if values is None:
            return
        self._frame_count = batch.position + batch.rows
        if self._frame_count > len(self._values):
            self._resize_values(max(self._frame_count, len(self._values) * 5 // 4))
        self._values[batch.position + first_row : self._frame_count] = values[first_row:]

    def get_values(self) -> tuple[np.ndarray, np.ndarray]:
        """The values of all frames, and the trajectories' lengths."""
        if not self._lengths:
            raise ValueError("there are no trajectories; a generator can be read only once")
        self._resize_values(self._frame_count)
        return self._values, np.concatenate(self._lengths)

    def _resize_values(self, frame_count: int) -> None:
        self._values.resize((frame_count, *self._values.shape[1:]), refcheck=False)


def locate_frames(positions: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Positions among all frames as (..., 2): trajectory index, frame index."""
    ends = np.cumsum(lengths)
    trajectories = ends.searchsorted(positions, side="right")
    return np.stack([trajectories, positions - (ends - lengths)[trajectories]], axis=-1)
