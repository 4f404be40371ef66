"""Splitting long trajectories and packing short ones into batches of similar size.

A batch borrows the caller's arrays where it can. A trajectory that is too long for one batch
continues in the next, which repeats `max_overlap_frames` frames so that no window is lost.
"""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from specfast._core.oom import find_borrowable_end
from specfast.io.schema import ChunkedSource
from specfast.oom.streaming.conversion import as_frames, as_labels, is_sliceable

# Values in a batch: enough to keep every thread busy, few enough to stay in the last-level cache.
BATCH_VALUES = 1 << 22
_MAX_BATCH_TRAJECTORIES = 1 << 15
# A generator may refill the array that it yielded, so an item that waits for others is copied.
_MAX_COPIED_BYTES = 1 << 22
# The approximate size of an array object, which bounds a list of empty arrays.
_ARRAY_OVERHEAD_BYTES = 256


@dataclass
class PendingBatch:
    """A batch without its stream position. `lengths`, if given, divide a single array."""

    arrays: list[np.ndarray] = field(default_factory=list)
    lengths: np.ndarray | None = None
    first_frame: int = 0
    overlap: int = 0
    mapping: mmap.mmap | None = None

    @property
    def is_continuation(self) -> bool:
        return self.first_frame + self.overlap > 0


@dataclass
class BatchBuilder:
    """`width` is set by the first frame if it is None. `index` numbers trajectories in errors."""

    is_labels: bool
    width: int | None
    index: int
    max_overlap_frames: int
    max_rows: int

    def build_batches(self, items: Any) -> Iterator[PendingBatch]:
        """`items` is a result of `classify_trajectories`."""
        if is_sliceable(items):
            yield from self._split_stack(items)
        elif isinstance(items, list):
            yield from self._pack_items(items)
        else:
            for buffered in _buffer_items(items):
                yield from self._pack_items(buffered)

    def _get_row_limit(self, width: int | None) -> int:
        rows = min(self.max_rows, BATCH_VALUES // max(width or 1, 1))
        return max(rows, 4 * self.max_overlap_frames, 1)

    def _convert_values(
        self, values: Any, first_frame: int = 0, length: int | None = None
    ) -> np.ndarray:
        if self.is_labels:
            return as_labels(values, self.index, first_frame, length)
        frames = as_frames(values, self.index, self.width)
        if len(frames):
            self.width = frames.shape[1]
        return frames

    def _split_stack(self, stack: Any) -> Iterator[PendingBatch]:
        run_count, length, *frame_shape = stack.shape
        row_limit = self._get_row_limit(frame_shape[0] if frame_shape else 1)
        step = min(row_limit // max(length, 1), _MAX_BATCH_TRAJECTORIES)
        if step == 0 or length == 0:
            for run in range(run_count):
                yield from self._pack_items([_LazyTrajectory(stack, run)])
            return
        for first in range(0, run_count, step):
            runs = np.asanyarray(stack[first : first + step])
            rows = self._convert_values(runs.reshape(len(runs) * length, *frame_shape), 0, length)
            lengths = np.full(len(runs), length)
            yield PendingBatch([rows], lengths, mapping=_find_shared_mapping(stack))
            self.index += len(runs)

    def _pack_items(self, items: list[Any]) -> Iterator[PendingBatch]:
        pending, row_count = PendingBatch(), 0
        for segment in self._iter_segments(items):
            is_complete = len(segment.arrays) > 1 or segment.mapping is not None
            if segment.is_continuation and pending.arrays:
                yield pending
                pending, row_count = PendingBatch(), 0
            if not pending.arrays:
                pending = segment
            else:
                pending.arrays += segment.arrays
                pending.mapping = segment.mapping
            row_count += len(segment.arrays[0])
            is_full = 2 * row_count >= self._get_row_limit(self.width)
            if is_complete or is_full or len(pending.arrays) >= _MAX_BATCH_TRAJECTORIES:
                yield pending
                pending, row_count = PendingBatch(), 0
        if pending.arrays:
            yield pending

    def _iter_segments(self, items: list[Any]) -> Iterator[PendingBatch]:
        start = 0
        while start < len(items):
            end = start
            if self.width is not None:
                row_limit = self._get_row_limit(self.width)
                end = find_borrowable_end(
                    items, start, self.is_labels, self.width, row_limit, _MAX_BATCH_TRAJECTORIES
                )
            if end > start:
                yield PendingBatch(items[start:end])
                self.index += end - start
            elif type(items[start]) is not np.ndarray and isinstance(items[start], ChunkedSource):
                yield from self._split_chunks(items[start].pieces(labels=self.is_labels))
            else:
                yield from self._split_array(items[start])
                self.index += 1
            start = max(end, start + 1)

    def _split_array(self, trajectory: Any) -> Iterator[PendingBatch]:
        if not is_sliceable(trajectory) or not trajectory.shape:
            trajectory = self._convert_values(trajectory)
        length, *frame_shape = trajectory.shape
        is_lazy = isinstance(trajectory, _LazyTrajectory)
        mapping = _find_shared_mapping(trajectory.stack if is_lazy else trajectory)
        step = self._get_row_limit(frame_shape[0] if frame_shape else 1)
        for first_new in range(0, max(length, 1), step):
            first = max(first_new - self.max_overlap_frames, 0)
            segment = self._convert_values(trajectory[first : first_new + step], first)
            yield PendingBatch([segment], None, first, first_new - first, mapping)

    def _split_chunks(self, chunks: Iterator[tuple[np.ndarray, bool]]) -> Iterator[PendingBatch]:
        previous, length, is_open = np.empty(0), 0, False
        for values, starts_trajectory in chunks:
            if starts_trajectory and is_open:
                yield from self._close_trajectory(length)
                length = 0
            is_open = True
            step = self._get_row_limit(values.shape[1] if values.ndim > 1 else 1)
            for first in range(0, len(values), step):
                segment = self._convert_values(values[first : first + step], length)
                overlap = min(self.max_overlap_frames, length)
                if overlap:
                    segment = np.concatenate([previous[len(previous) - overlap :], segment])
                yield PendingBatch([segment], None, length - overlap, overlap)
                previous, length = segment, length + len(segment) - overlap
        if is_open:
            yield from self._close_trajectory(length)

    def _close_trajectory(self, length: int) -> Iterator[PendingBatch]:
        if length == 0:
            yield PendingBatch([self._convert_values([])])
        self.index += 1


class _LazyTrajectory:
    """One trajectory of a stack, read only when sliced."""

    def __init__(self, stack: Any, index: int) -> None:
        self.stack = getattr(stack, "iloc", stack)
        self.shape = stack.shape[1:]
        self._index = index

    def __getitem__(self, frames: slice) -> Any:
        return self.stack[self._index, frames]


def _buffer_items(items: Iterator[Any]) -> Iterator[list[Any]]:
    buffered: list[Any] = []
    byte_count = 0
    for item in items:
        is_small = type(item) is np.ndarray and item.nbytes < _MAX_COPIED_BYTES
        buffered.append(item.copy() if is_small else item)
        byte_count += item.nbytes + _ARRAY_OVERHEAD_BYTES if is_small else 0
        if not is_small or byte_count > 2 * _MAX_COPIED_BYTES:
            yield buffered
            buffered, byte_count = [], 0
    yield buffered


def _find_shared_mapping(array: Any) -> mmap.mmap | None:
    """The file mapping behind an array, unless it is copy-on-write."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return None if array.mode == "c" else array.base
        array = array.base
    return None
