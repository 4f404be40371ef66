"""Trajectories in memory, with their schema: the result of `read`."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from specfast._errors import ParameterHint, add_hint
from specfast.io.chunks import FrameChunk, InputProblem, SchemaConformer, select_problem
from specfast.io.layout_checks import find_transposition_problem
from specfast.io.molecular.reader import MoleculeReader
from specfast.io.options import ReadOptions
from specfast.io.run_assembly import (
    are_run_names,
    get_single_column_schema,
    split_columns_into_runs,
)
from specfast.io.schema import Schema


class SchemaAttributes:
    """The public view of a source's schema."""

    @property
    def schema(self) -> Schema:
        raise NotImplementedError

    @property
    def names(self) -> tuple[str, ...] | None:
        """The column names, or None if the columns are unnamed."""
        return self.schema.names

    @property
    def period(self) -> tuple[float | None, ...] | None:
        """Each column's period, which is None if it is not an angle; or None if no column is."""
        return self.schema.periods

    @property
    def time_step(self) -> float | None:
        """The time between frames in `time_unit`, or None if it is unknown."""
        return self.schema.time_step

    @property
    def time_unit(self) -> str | None:
        """A unit such as "ps" or "steps", or None if it is unknown."""
        return self.schema.time_unit


class RunLayout(NamedTuple):
    """How rows divide into runs, with one entry per run in each sequence."""

    lengths: Sequence[int]
    start_times: Sequence[float | None] | None = None
    schema: Schema = Schema()
    paths: Sequence[str | None] | None = None


class RunOrigin(NamedTuple):
    """What the file stated about one array of a `Runs`."""

    run: np.ndarray
    path: str | None = None
    start_time: float | None = None
    boxes: np.ndarray | None = None


class Runs(SchemaAttributes, list):
    """The result of `read`: a list of arrays with `names`, `period`, `time_step` and `time_unit`.

    For molecules, the arrays are the positions of the atoms in `topology`. Equilibrium estimators
    receive their features, which `names` and `period` describe.
    """

    def __init__(
        self,
        runs: Iterable[np.ndarray] = (),
        schema: Schema | None = None,
        *,
        origins: Iterable[RunOrigin] = (),
        problem: InputProblem | None = None,
        options: ReadOptions | None = None,
        molecule_reader: MoleculeReader | None = None,
    ) -> None:
        super().__init__(runs)
        self.problem = problem
        self.options = options or ReadOptions()
        self.molecule_reader = molecule_reader
        self._stated_schema = schema or Schema()
        self._expected = Schema()
        self._origins = list(origins)

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        if not isinstance(index, slice):
            return item
        subset = copy.copy(self)
        subset[:] = item
        subset._origins = subset.get_origins()
        return subset

    @property
    def topology(self) -> Any:
        """The `mdtraj.Topology` of the selected atoms, or None."""
        return self.molecule_reader and self.molecule_reader.topology

    @property
    def ambiguity(self) -> str | None:
        """Why every estimator rejects these arrays, if their columns or runs are ambiguous."""
        is_ambiguous = self.problem and not self.problem.is_equilibrium_only
        return str(self.problem.build_error()) if self.problem and is_ambiguous else None

    @property
    def schema(self) -> Schema:
        stated = self._stated_schema
        if self.molecule_reader is not None:
            try:
                features = self._feature_schema
            except ValueError:
                # Positions without features are still usable; `pieces` raises the cause.
                return stated
            return replace(features, time_step=stated.time_step, time_unit=stated.time_unit)
        if self and stated.column_count not in (None, (*np.shape(self[0]), 1)[1]):
            # The arrays have been replaced by others with different columns.
            return Schema(time_step=stated.time_step, time_unit=stated.time_unit)
        return stated

    @property
    def layout(self) -> RunLayout:
        origins = self.get_origins()
        return RunLayout(
            [len(run) for run in self],
            [origin.start_time for origin in origins],
            self._stated_schema if self.molecule_reader else self.schema,
            [origin.path for origin in origins],
        )

    def get_origins(self) -> list[RunOrigin]:
        """Origins are matched by identity, so that they remain valid if the list is modified."""
        origins = {id(origin.run): origin for origin in self._origins}
        return [origins.get(id(run)) or RunOrigin(run) for run in self]

    def conform(self, expected: Schema) -> Self:
        """As `Files.conform`."""
        source = copy.copy(self)
        if self.options.runs == "auto" and are_run_names(self._stated_schema.names):
            chunks = split_columns_into_runs(FrameChunk(run, True, self.schema) for run in self)
            source[:] = [chunk.frames for chunk in chunks]
            source._stated_schema = get_single_column_schema(self.schema)
        return source.conform_columns(expected)

    def conform_columns(self, expected: Schema) -> Self:
        """As `conform`, but columns named like runs remain columns."""
        result = copy.copy(self)
        result._expected = expected
        if expected.feature_definition or expected.names:
            vars(result).pop("_feature_schema", None)
        schema = result.schema
        conformer = SchemaConformer(expected, "the other data", self.options.is_positional)
        empty = conformer.conform(FrameChunk(np.empty((0, schema.column_count or 1)), True, schema))
        result.problem = select_problem(self.problem, empty.problem)
        if self.molecule_reader is None:
            result._stated_schema = empty.schema
            result._origins = [
                origin._replace(run=conformer.conform(FrameChunk(origin.run, True, schema)).frames)
                for origin in self.get_origins()
            ]
            result[:] = [origin.run for origin in result._origins]
        return result

    def pieces(self, labels: bool = False) -> Iterator[tuple[np.ndarray, bool]]:
        """As `Files.pieces`."""
        if self.problem:
            raise self.problem.build_error()
        if reader := self.molecule_reader:
            yield from self._compute_features(reader)
            return
        names = self.schema.names
        should_check = self and not names and self.options.runs == "auto"
        if should_check and (problem := find_transposition_problem(np.asarray(self[0]), labels)):
            raise problem.build_error()
        for run in map(np.asarray, self):
            if not labels or run.ndim != 2:
                yield run, True
            elif names or run.shape[1] == 1:
                yield get_label_column(run), True
            else:
                yield from ((row, True) for row in run)

    @cached_property
    def _feature_schema(self) -> Schema:
        assert self.molecule_reader is not None
        boxes = [origin.boxes for origin in self.get_origins()]
        return self.molecule_reader.get_feature_schema(list(self), boxes, self._expected)

    def _compute_features(self, reader: MoleculeReader) -> Iterator[tuple[np.ndarray, bool]]:
        schema = self._feature_schema
        conformer = SchemaConformer(self._expected, "the other data", is_positional=False)
        for origin in self.get_origins():
            run = np.asarray(origin.run)
            chunks = reader.compute_features(run, origin.boxes, schema) if run.ndim == 3 else [run]
            for index, frames in enumerate(chunks):
                yield conformer.conform(FrameChunk(frames, index == 0, schema))[:2]


def get_label_column(frames: np.ndarray) -> np.ndarray:
    if frames.shape[1] != 1:
        raise add_hint(
            ValueError(f"labels are one column, but there are {frames.shape[1]}"),
            ParameterHint("columns", ..., "to select it"),
            ParameterHint("runs", "columns", "if each column is a run"),
        )
    return frames[:, 0]
