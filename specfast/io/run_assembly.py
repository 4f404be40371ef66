"""Turns the selected columns of a table into chunks of trajectories."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from specfast.io.chunks import FrameChunk, concatenate_and_clear, limit_memory
from specfast.io.columns import NUMBERED_RUN, ColumnSelection, Role
from specfast.io.schema import Schema
from specfast.io.time_axis import Segment, TimeAxis, split_segments


class RunAssembler:
    """Splits the rows of one table at jumps in time and at rows that the caller marks."""

    def __init__(
        self,
        selection: ColumnSelection,
        decimal_resolution: float = 0.0,
        allow_repeats: bool = False,
    ) -> None:
        self.problem = selection.problem
        self._schema = selection.schema
        self._is_physical_time = selection.time_role in (Role.TIME, Role.STEP)
        self._axis = TimeAxis(
            decimal_resolution,
            is_exact=selection.time_role != Role.TIME,
            allow_repeats=allow_repeats,
        )
        self._is_empty = True

    def push_frames(
        self, frames: np.ndarray, times: np.ndarray | None, run_starts: Sequence[int] = ()
    ) -> list[FrameChunk]:
        """`run_starts` are ascending. A `TimeAxisError` counts rows from the first call."""
        if times is not None:
            return self._build_chunks(self._axis.push_frames(times, frames, run_starts))
        starts = list(run_starts)
        if self._is_empty and len(frames):
            starts, self._is_empty = sorted({0, *starts}), False
        return self._build_chunks(split_segments(frames, starts))

    def flush_frames(self) -> list[FrameChunk]:
        return self._build_chunks(self._axis.flush_frames())

    def _build_chunks(self, segments: list[Segment]) -> list[FrameChunk]:
        if not self._is_physical_time:
            return [FrameChunk(*item[:2], self._schema, self.problem) for item in segments]
        if self._schema.time_step != self._axis.time_step:
            self._schema = _add_time_step(self._schema, self._axis.time_step)
        return [
            FrameChunk(frames, starts, self._schema, self.problem, start_time)
            for frames, starts, start_time in segments
        ]


@lru_cache(maxsize=16)
def _add_time_step(schema: Schema, time_step: float | None) -> Schema:
    # Cached, so that the files of one job share an instance, which compares by identity.
    return replace(schema, time_step=time_step)


def find_key_changes(keys: np.ndarray, previous: np.ndarray | None) -> list[int]:
    """The rows of `keys` (rows, columns) that differ from the row before, or from `previous`."""
    rows = (np.flatnonzero((keys[1:] != keys[:-1]).any(axis=1)) + 1).tolist()
    return [0, *rows] if previous is not None and (keys[0] != previous).any() else rows


@lru_cache(maxsize=16)
def are_run_names(names: tuple[str, ...] | None) -> bool:
    """Whether `names` differ only in a run number, like run0 and run1, or x_rep1 and x_rep2."""
    if not names or len(names) < 2 or not all(map(NUMBERED_RUN.search, names)):
        return False
    return len({NUMBERED_RUN.sub("", name) for name in names}) == 1


def get_single_column_schema(schema: Schema) -> Schema:
    """The schema of the runs of a table that has one run per column."""
    return replace(schema.take_columns([0]), names=None)


def split_columns_into_runs(chunks: Iterable[FrameChunk]) -> Iterator[FrameChunk]:
    """Yield each column of each trajectory in `chunks` as a trajectory, without trailing NaN."""
    for table in join_trajectories(limit_memory(chunks)):
        schema = get_single_column_schema(table.schema)
        for column in table.frames.reshape(len(table.frames), -1).T:
            length = len(np.trim_zeros(~np.isnan(column), "b"))
            yield table._replace(frames=column[:length, None].copy(), schema=schema)


def split_rows_into_runs(chunks: Iterable[FrameChunk]) -> Iterator[FrameChunk]:
    """Yield each row of `chunks` as a trajectory with one column."""
    for chunk in chunks:
        rows = chunk.frames[..., None] if chunk.frames.ndim == 2 else [chunk.frames]
        starts = chunk.frames.ndim == 2 or chunk.starts_trajectory
        yield from (FrameChunk(row, starts, Schema(), chunk.problem) for row in rows)


def join_trajectories(chunks: Iterable[FrameChunk]) -> Iterator[FrameChunk]:
    """Yield one chunk per trajectory."""
    pending: list[FrameChunk] = []
    for chunk in chunks:
        if chunk.starts_trajectory and pending:
            yield join_chunks(pending)
        pending.append(chunk)
    if pending:
        yield join_chunks(pending)


def join_chunks(chunks: list[FrameChunk]) -> FrameChunk:
    """Join consecutive chunks of one trajectory, and clear the list."""
    if len(chunks) == 1:
        return chunks.pop()
    boxes = [chunk.boxes for chunk in chunks if chunk.boxes is not None]
    first = chunks[0]._replace(
        frames=np.empty(0),
        problem=next((chunk.problem for chunk in chunks if chunk.problem), None),
        boxes=np.concatenate(boxes) if len(boxes) == len(chunks) else None,
    )
    arrays = [chunk.frames for chunk in chunks]
    chunks.clear()
    return first._replace(frames=concatenate_and_clear(arrays))
