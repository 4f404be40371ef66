"""Passes over a source.

A pass applies a function to batches. Its results for partitions of the data must add with `+`.
Every pass verifies that it read the same data as the first.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Self

import numpy as np

from specfast._core.oom import Batch
from specfast._runtime.progress import track_progress
from specfast.oom.streaming.source import Source
from specfast.oom.streaming.spool import BatchSpool
from specfast.oom.streaming.summary import DataSummary
from specfast.oom.streaming.trajectory_lengths import TrajectoryLengths

type Pass[Result] = Callable[[Iterable[Batch]], Result]


class LocalExecutor:
    """A context manager. A one-shot source allows several passes only if `repeats`.

    If `fitted_summary` is given, a pass over any other data raises at its end.
    """

    def __init__(
        self,
        source: Source,
        max_overlap_frames: int,
        max_rows: int,
        repeats: bool,
        fitted_summary: DataSummary | None = None,
    ) -> None:
        self.source = source
        # Set by the first complete pass.
        self.summary: DataSummary | None = None
        self._fitted_summary = fitted_summary
        self._batch_limits = max_overlap_frames, max_rows
        self._spool = BatchSpool(source, max_overlap_frames, max_rows) if repeats else None
        self._open_pass: Iterator[Batch] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._spool:
            self._spool.close()

    @property
    def trajectory_lengths(self) -> TrajectoryLengths:
        return (self.summary or DataSummary()).trajectory_lengths

    def iter_batches(self) -> Iterator[Batch]:
        """One pass, after which `summary` describes the data."""
        known = self.summary or self._fitted_summary
        total = known.trajectory_lengths.n_frames if known else None
        batches, self._open_pass = self._open_pass or self._start_pass(), None
        summary = DataSummary()
        yield from summary.record_batches(
            track_progress(batches, "Reading", total, " frames", _count_new_rows)
        )
        if known and (difference := known.describe_difference(summary)):
            raise ValueError(
                f"the data changed between two passes over them: {difference}; copy files that are "
                "still being written"
                if self.summary
                else _describe_other_data(summary, difference)
            )
        self.summary = summary

    def iter_nonempty_batches(self) -> Iterator[Batch]:
        """For users' functions, which should never receive zero frames."""
        return (batch for batch in self.iter_batches() if batch.rows)

    def run_pass[Result](self, function: Pass[Result]) -> Result:
        return function(self.iter_batches())

    def get_first_frame(self) -> np.ndarray | None:
        """Does not consume a pass. None if there is no frame."""
        batches, consumed = self._open_pass or self._start_pass(), []
        for batch in batches:
            consumed.append(batch)
            if batch.rows:
                self._open_pass = chain(consumed, batches)
                array = next(array for array in batch.arrays if len(array))
                return np.array(array[0], float).reshape(batch.width)
        self._open_pass = iter(consumed)
        return None

    def _start_pass(self) -> Iterator[Batch]:
        return iter(self._spool) if self._spool else self.source.iter_batches(*self._batch_limits)


def _count_new_rows(batch: Batch) -> int:
    return batch.rows - batch.overlap


def _describe_other_data(summary: DataSummary, difference: str) -> str:
    if not summary.trajectory_lengths.n_trajectories:
        return "there are no trajectories; a generator can be read only once"
    return (
        f"these are not the fitted trajectories: {difference}. Weights correct the sampling bias "
        "of the fitted data only; pass all of those, in any order, or fit to these"
    )
