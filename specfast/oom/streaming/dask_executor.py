"""Passes on a Dask cluster, with the result of a local pass up to rounding."""

import weakref
from collections import deque
from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate, batched
from operator import add
from typing import Any, Self

import numpy as np

from specfast._runtime.distributed import map_in_order, place_on_workers
from specfast.oom.streaming.executors import LocalExecutor, Pass
from specfast.oom.streaming.source import Source, StreamPosition
from specfast.oom.streaming.spool import PackedBatch
from specfast.oom.streaming.summary import DataSummary

# Each task returns a full set of moments, so it reads many files. The count does not depend on the
# cluster, and therefore neither does rounding.
_PARTITION_COUNT = 48


class DaskExecutor(LocalExecutor):
    """Workers decode files themselves, once. Data in this process are sent batch by batch."""

    def __init__(
        self, source: Source, max_overlap_frames: int, max_rows: int, repeats: bool, client: Any
    ) -> None:
        super().__init__(source, max_overlap_frames, max_rows, repeats)
        self._client = client
        # Futures of `_Partition`, and for each its start, summary and first frame.
        self._partitions: list[Any] = []
        self._layouts: list[tuple[StreamPosition, DataSummary]] = []
        self._first_frame: np.ndarray | None = None

    def close(self) -> None:
        super().close()
        self._partitions.clear()

    def run_pass[Result](self, function: Pass[Result]) -> Result:
        if self.source.is_files:
            self._scan_files()
            task = partial(_run_partition, function)
            results = map_in_order(self._client, task, self._layouts, self._partitions)
        else:
            packed = map(PackedBatch.from_batch, self.iter_batches())
            results = map_in_order(self._client, partial(_run_packed, function), packed)
        # The empty pass provides a result even without data.
        return reduce(add, results, function([]))

    def get_first_frame(self) -> np.ndarray | None:
        if not self.source.is_files:
            return super().get_first_frame()
        self._scan_files()
        return self._first_frame

    def _scan_files(self) -> None:
        """A window's jackknife block depends on its stream position, so count frames first."""
        if self._partitions:
            return
        source = self.source
        files = [single for item in source.items for single in item.split()]
        partitions = [
            _Partition(list(members), source.labels, source.width, self._batch_limits)
            for members in batched(files, -(-len(files) // _PARTITION_COUNT), strict=False)
        ]
        self._partitions = place_on_workers(self._client, _Partition.scan_files, partitions)
        scans = list(
            map_in_order(self._client, _get_scan, [None] * len(partitions), self._partitions)
        )
        summaries = [summary for summary, _ in scans]
        *preceding, self.summary = accumulate(summaries, initial=DataSummary())
        self._layouts = [
            (StreamPosition(*np.add(source.start, before.trajectory_lengths.end).tolist()), summary)
            for before, summary in zip(preceding, summaries, strict=True)
        ]
        self._first_frame = next((frame for _, frame in scans if frame is not None), None)


class _Partition:
    """Consecutive files, whose decoded frames stay on the worker that scanned them.

    If that worker dies or retires, the files are decoded again.
    """

    def __init__(
        self, files: list[Any], labels: bool, width: int | None, batch_limits: tuple[int, int]
    ) -> None:
        self._arguments = files, labels, width, batch_limits
        self._executor: LocalExecutor | None = None
        self.first_frame: np.ndarray | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Partition, self._arguments

    @property
    def executor(self) -> LocalExecutor:
        if self._executor is None:
            files, labels, width, batch_limits = self._arguments
            source = Source(files, labels=labels, width=width)
            self._executor = LocalExecutor(source, *batch_limits, repeats=True)
            weakref.finalize(self, self._executor.close)
        return self._executor

    def scan_files(self) -> Self:
        if self.executor.summary is None:
            self.first_frame = self.locate_errors(self.executor.get_first_frame)
            self.locate_errors(lambda: deque(self.executor.iter_batches(), maxlen=0))
        return self

    def locate_errors[Result](self, compute: Callable[[], Result]) -> Result:
        try:
            return compute()
        except ValueError as error:
            # Trajectories are numbered from the partition's first file.
            error.add_note(f"in the files from {self._arguments[0][0].paths[0]} on")
            raise


def _get_scan(_: None, partition: _Partition) -> tuple[DataSummary, np.ndarray | None]:
    summary = partition.scan_files().executor.summary
    assert summary is not None
    return summary, partition.first_frame


def _run_partition[Result](
    function: Pass[Result], layout: tuple[StreamPosition, DataSummary], partition: _Partition
) -> Result:
    executor = partition.executor
    executor.source.start, executor.summary = layout
    return partition.locate_errors(lambda: executor.run_pass(function))


def _run_packed[Result](function: Pass[Result], packed: PackedBatch) -> Result:
    return function([packed.to_batch()])
