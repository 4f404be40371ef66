"""Repeated passes over a source that can, or should, be read only once."""

from collections.abc import Iterator
from itertools import batched
from typing import NamedTuple

import numpy as np

from specfast._core.oom import Batch
from specfast.io.spool import MAX_IN_MEMORY_BYTES, ArraySpool
from specfast.oom.streaming.source import Source, StreamPosition, copy_rows


class PackedBatch(NamedTuple):
    """A batch that owns its rows, and so can be stored or sent to a worker."""

    values: np.ndarray
    lengths: np.ndarray
    # The batch's width, then its stream position.
    header: np.ndarray

    @classmethod
    def from_batch(cls, batch: Batch) -> PackedBatch:
        header = np.array([batch.width, *batch.stream_position])
        return cls(copy_rows(batch), batch.get_lengths(), header)

    def to_batch(self) -> Batch:
        return Batch([self.values], self.lengths, *self.header.tolist())

    def shift_position(self, start: StreamPosition, sign: int) -> PackedBatch:
        offsets = np.array([0, start.trajectory_count, 0, 0, start.frame_count])
        return self._replace(header=self.header + sign * offsets)


class BatchSpool:
    """Iterates over a source's batches any number of times, until it is closed.

    Arrays are read again, and so are large .npy files, which a copy would not speed up. Anything
    else is recorded in the first pass. The source's `start` may change between passes.
    """

    def __init__(self, source: Source, max_overlap_frames: int, max_rows: int) -> None:
        self._source = source
        self._batch_limits = max_overlap_frames, max_rows
        self._is_recorded = False
        self._should_record = not source.is_in_memory
        self._arrays = ArraySpool()

    def close(self) -> None:
        self._arrays.close()

    def __iter__(self) -> Iterator[Batch]:
        if self._is_recorded:
            return (
                PackedBatch(*arrays).shift_position(self._source.start, 1).to_batch()
                for arrays in batched(self._arrays, len(PackedBatch._fields), strict=True)
            )
        batches = self._source.iter_batches(*self._batch_limits)
        return self._record_batches(batches) if self._should_record else batches

    def _record_batches(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        self._should_record = False
        for batch in batches:
            yield batch
            byte_count = self._arrays.byte_count + 8 * batch.rows * batch.width
            if byte_count > MAX_IN_MEMORY_BYTES and self._source.is_npy_files:
                self._arrays.close()
                yield from batches
                return
            for array in PackedBatch.from_batch(batch).shift_position(self._source.start, -1):
                self._arrays.append(array)
        self._is_recorded = True
