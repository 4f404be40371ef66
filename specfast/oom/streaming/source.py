"""Trajectories as a stream of batches, each of which knows its position in the stream."""

import mmap
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from specfast._core.oom import Batch
from specfast.io.files import Files
from specfast.io.schema import Schema
from specfast.oom.streaming.batching import BATCH_VALUES, BatchBuilder
from specfast.oom.streaming.conversion import is_sliceable
from specfast.oom.streaming.inputs import TrajectoryInput, classify_trajectories


class StreamPosition(NamedTuple):
    """The numbers of trajectories and of frames that precede a point in the stream."""

    trajectory_count: int = 0
    frame_count: int = 0


class Source:
    """Trajectories in any accepted form, as labels or as frames of `width` columns."""

    def __init__(
        self,
        trajs: TrajectoryInput,
        *,
        labels: bool,
        width: int | None = None,
        schema: Schema | None = None,
        n_threads: int = 1,
    ) -> None:
        self.labels = labels
        self.width = 1 if labels else width
        self.schema = schema or Schema()
        self.start = StreamPosition()
        self.n_threads = n_threads
        self.items = classify_trajectories(trajs, labels)
        first = self.items[0] if isinstance(self.items, list) and self.items else None
        self._paths = first.paths if isinstance(first, Files) else []

    @property
    def is_in_memory(self) -> bool:
        """Whether the trajectories are arrays, which cost nothing to read again."""
        return is_sliceable(self.items) or (isinstance(self.items, list) and not self._paths)

    @property
    def is_files(self) -> bool:
        return bool(self._paths) and all(isinstance(item, Files) for item in self.items)

    @property
    def is_npy_files(self) -> bool:
        return bool(self._paths) and all(path.endswith(".npy") for path in self._paths)

    def iter_batches(
        self, max_overlap_frames: int, max_rows: int = BATCH_VALUES
    ) -> Iterator[Batch]:
        ordinal, position = self.start
        builder = BatchBuilder(self.labels, self.width, 0, max_overlap_frames, max_rows)
        for pending in builder.build_batches(self.items):
            self.width = builder.width
            # An empty trajectory may precede the first one that determines the width.
            width = self.width or 1
            if pending.lengths is None and 0 in map(len, pending.arrays[:1]):
                pending.arrays = [a if len(a) else a.reshape(0, width) for a in pending.arrays]
            batch = Batch(
                pending.arrays,
                pending.lengths,
                width,
                ordinal - pending.is_continuation,
                pending.first_frame,
                pending.overlap,
                position - pending.overlap,
            )
            if not self.labels:
                self._check_finite(batch)
            yield batch
            if pending.mapping is not None:
                # Pages that were read would otherwise count as this process's memory.
                pending.mapping.madvise(mmap.MADV_DONTNEED)
            segment_count = len(pending.arrays if pending.lengths is None else pending.lengths)
            ordinal += segment_count - pending.is_continuation
            position += batch.rows - pending.overlap

    def _check_finite(self, batch: Batch) -> None:
        row = batch.find_nonfinite_row(self.n_threads)
        if row is not None:
            ordinal, frame = locate_row(batch, row)
            index = ordinal - self.start.trajectory_count
            raise ValueError(f"trajectory {index} has NaN or infinity at frame {frame}")


def copy_rows(batch: Batch) -> np.ndarray:
    """The batch's frames (rows, width), or its labels (rows,)."""
    if batch.arrays[0].dtype.kind == "f":
        return batch.copy_frames()
    return np.concatenate(batch.arrays, axis=None)


def append_lengths(lengths: list[np.ndarray], batch: Batch) -> None:
    """After each batch in turn, the arrays in `lengths` give every trajectory's length once."""
    lengths.append(batch.get_lengths())
    if batch.first_frame + batch.overlap:
        lengths[-1][0] += batch.first_frame
        lengths[-2] = lengths[-2][:-1]


def locate_row(batch: Batch, row: int) -> tuple[int, int]:
    """The trajectory's ordinal in the stream, and the frame's index in that trajectory."""
    ends = np.cumsum(batch.get_lengths())
    segment = int(np.searchsorted(ends, row, side="right"))
    frame = row - int(ends[segment - 1]) if segment else batch.first_frame + row
    return batch.ordinal + segment, frame
