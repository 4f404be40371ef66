"""Files as sources of trajectories: `Files` streams them, and `read` loads them into memory."""

import copy
import operator
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self, get_args

import numpy as np

from specfast._parameter_validation import (
    validate_choice,
    validate_count,
    validate_flag,
    validate_positive,
)
from specfast.io.chunks import (
    CHUNK_BYTES,
    FrameChunk,
    InputProblem,
    concatenate_and_clear,
    limit_memory,
    prefix_errors,
    select_problem,
)
from specfast.io.molecular.internal_coordinates import validate_features, validate_pairs
from specfast.io.options import Column, ReadOptions, RunsOption
from specfast.io.paths import Paths, describe_duplicate_file, find_files, get_suffix
from specfast.io.reader import FileKind, Reader, get_file_kind
from specfast.io.run_assembly import join_trajectories
from specfast.io.runs import RunOrigin, Runs, SchemaAttributes, get_label_column
from specfast.io.schema import Schema
from specfast.io.text.shared_header import find_shared_header_problem


class _Head(NamedTuple):
    """What the first chunk of the first file reveals."""

    first_schema: Schema
    schema: Schema
    problem: InputProblem | None


class Files(SchemaAttributes):
    """Trajectories that remain in their files, and are read in chunks whenever they are needed.

    Estimators also accept plain paths and globs. Use this class to pass options.

    Parameters
    ----------
    paths : str, path, a list of them, or an MDAnalysis Universe or AtomGroup
        Files or globs. The matches of a glob are in natural order (run2 before run10). Each file
        holds one or more trajectories.
    columns : name, index, or a list of them, optional
        Names match in any letter case, with or without their unit, or as patterns like "phi*".
        Indices count from 0 without the time columns. In .npz and HDF5 files, names select arrays
        to join as columns. The default is every numeric column except time, counters and run names.
    top : path or mdtraj.Topology, optional
        The topology of a molecular trajectory.
    select : str or list of int, optional
        Its atoms, in MDTraj's selection language or by index. The default is all atoms.
    features : {"auto", "torsions", "sidechains", "contacts", "distances"} or a list of them
        The features of the atoms that equilibrium estimators receive.
    pairs : list of pairs, optional
        Atoms or selections whose distances are features.
    whole : bool
        Whether to reassemble molecules that are split across the periodic box.
    key : str or int, optional
        The array or pattern of arrays in a .npz or HDF5 file, the sheet of a spreadsheet, or the
        index of a `run` command in a LAMMPS log.
    time : bool, name or index
        The time column, whose jumps separate trajectories; an index counts every column. True
        finds it by name. False ignores time stamps.
    time_step : float, optional
        The time between stored frames, which overrides the one that the files state.
    time_unit : str, optional
        The unit of `time_step`, or of the files' time stamps.
    runs : {"auto", "blocks", "columns", "rows", "single"}
        How a table divides into runs, apart from jumps in time: at blank lines and numbered
        comments, one per column, one per row, or not at all.
    run_column : name or index, optional
        The column whose changes of value separate runs. The default finds it by name.
    header : bool, optional
        Whether a first row that consists of numbers is a header. The default infers it.
    decimal : {".", ","}, optional
        The decimal mark, for text in which it is ambiguous.
    stride : int
        Read every `stride`-th frame of each trajectory.
    allow_bias : bool
        Whether equilibrium estimators may use a file from a biased simulation.
    allow_truncated : bool
        Whether to read the complete frames of a file that ends within a frame.
    n_jobs : int, optional
        The number of threads that decode files. The default is every usable CPU.

    Attributes
    ----------
    paths : list of str
        The files, in order.
    """

    def __init__(
        self,
        paths: Paths | Any,
        columns: Column | Sequence[Column] | None = None,
        top: Any = None,
        select: str | Sequence[int] | None = None,
        *,
        features: str | Sequence[str] = "auto",
        pairs: Any = None,
        whole: bool = True,
        key: str | int | None = None,
        time: Column | bool = True,
        time_step: float | None = None,
        time_unit: str | None = None,
        runs: RunsOption = "auto",
        run_column: Column | None = None,
        header: bool | None = None,
        decimal: str | None = None,
        stride: int = 1,
        allow_bias: bool = False,
        allow_truncated: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        validate_choice("runs", runs, get_args(RunsOption.__value__))
        if not isinstance(key, str | int | None) or not isinstance(time_unit, str | None):
            raise TypeError("key must be a string or an index, and time_unit must be a string")
        universe = _convert_to_tuples(paths) if is_universe(paths) else None
        files = find_files(paths) if universe is None else (["the MDAnalysis trajectory"], [])
        self.paths: list[str] = files[0]
        self._duplicate_message = describe_duplicate_file(*files)
        if isinstance(top, str | os.PathLike):
            top = os.path.abspath(os.path.expanduser(top))
        if not isinstance(select, str | None):
            select = tuple(map(operator.index, _validate_columns("select", select)))  # type: ignore[arg-type]
        self.options = ReadOptions(
            columns=None if columns is None else _validate_columns("columns", columns),
            top=top,
            select=select,
            features=validate_features(features),
            pairs=validate_pairs(pairs) or None,
            whole=whole,
            key=key,
            time=time if isinstance(time, bool) else _validate_columns("time", time)[0],
            time_step=None if time_step is None else validate_positive("time_step", time_step),
            time_unit=time_unit,
            runs=runs,
            run_column=None
            if run_column is None
            else _validate_columns("run_column", run_column)[0],
            header=None if header is None else validate_flag("header", header),
            decimal=None if decimal is None else validate_choice("decimal", decimal, [".", ","]),
            stride=validate_count("stride", stride),
            allow_bias=allow_bias,
            allow_truncated=validate_flag("allow_truncated", allow_truncated),
            n_jobs=n_jobs,
            universe=universe,
        )
        self._expected = Schema()
        # In a result of `split`, what the first file of the whole list states.
        self._first_schema = Schema()

    def __repr__(self) -> str:
        others = f" and {len(self.paths) - 1} more" if len(self.paths) > 1 else ""
        return f"<specfast.Files: {self.paths[0]}{others}>"

    @property
    def schema(self) -> Schema:
        """The names, units, periods and time step of the frames that `pieces` yields."""
        return self._head.schema

    def conform(self, expected: Schema) -> Self:
        """These files, with their columns matched by name to those of the schema `expected`.

        Missing columns, or a different unit, period or time step, raise when the files are read.
        """
        result = copy.copy(self)
        result._expected = expected
        vars(result).pop("_head", None)
        return result

    def pieces(self, labels: bool = False) -> Iterator[tuple[np.ndarray, bool]]:
        """Yield `(frames, starts_trajectory)` in order, in chunks of bounded size.

        Equilibrium estimators read through this method. It therefore raises on input that would
        mislead them, and yields features for molecules. With `labels`, each chunk is 1-D.
        """
        return ((frames, starts) for _, frames, starts in self.pieces_with_paths(labels))

    def pieces_with_paths(self, labels: bool = False) -> Iterator[tuple[str, np.ndarray, bool]]:
        """As `pieces`, but yield `(path, frames, starts_trajectory)`."""
        if self._file_list_problem:
            raise self._file_list_problem.build_error()
        reader = self._create_reader(labels=labels)
        # Readers may yield a few frames at a time, and estimators are faster on many.
        pending: list[np.ndarray] = []
        pending_path, pending_starts, pending_bytes = "", True, 0
        for path, chunk in reader.read_chunks(self.paths):
            if chunk.problem:
                raise chunk.problem.add_location(path).build_error()
            if not pending_path:
                vars(self).setdefault("_head", _Head(reader.first_schema, reader.schema, None))
            frames = chunk.frames
            if labels and frames.ndim > 1:
                frames = next(prefix_errors(path, map(get_label_column, [frames])))
            if pending and chunk.starts_trajectory:
                yield pending_path, concatenate_and_clear(pending), pending_starts
            if not pending:
                pending_path, pending_starts, pending_bytes = path, chunk.starts_trajectory, 0
            pending.append(frames)
            pending_bytes += frames.nbytes
            if 2 * pending_bytes >= CHUNK_BYTES:
                yield pending_path, concatenate_and_clear(pending), pending_starts
        if pending:
            yield pending_path, concatenate_and_clear(pending), pending_starts

    def read(self) -> Runs:
        """Load all trajectories into memory; see `specfast.read`."""
        reader = self._create_reader(in_memory=True)
        problem = self._file_list_problem
        run_paths = []

        def read_chunks() -> Iterator[FrameChunk]:
            nonlocal problem
            for path, chunk in reader.read_chunks(self.paths):
                problem = select_problem(
                    problem, chunk.problem and chunk.problem.add_location(path)
                )
                run_paths.extend([path] * chunk.starts_trajectory)
                # Later times are computed from the common time step.
                has_common_step = chunk.schema.time_step == reader.schema.time_step
                yield chunk if has_common_step else chunk._replace(start_time=None)

        runs = list(join_trajectories(limit_memory(read_chunks(), self._compute_known_bytes)))
        if not runs:
            raise ValueError(f"{self.paths[0]}: there are no complete frames")
        molecule_reader = reader.molecule_reader if reader.has_molecules else None
        origins = [
            RunOrigin(
                molecule_reader.mark_positions(run.frames)
                if molecule_reader and run.frames.ndim == 3
                else run.frames,
                path,
                run.start_time,
                run.boxes,
            )
            for run, path in zip(runs, run_paths, strict=True)
        ]
        return Runs(
            [origin.run for origin in origins],
            reader.schema,
            origins=origins,
            problem=problem,
            options=self.options,
            molecule_reader=molecule_reader,
        )

    def mapped(self) -> np.ndarray | None:
        """A read-only memory map, if the source is one whole .npy file."""
        options, (path, *others) = self.options, self.paths
        is_whole = (options.columns, options.stride, options.allow_truncated) == (None, 1, False)
        is_whole &= isinstance(options.time, bool) and options.runs in ("auto", "single")
        if others or not is_whole or not path.lower().endswith(".npy"):
            return None
        if (problem := self._head.problem) and not problem.is_equilibrium_only:
            raise problem.add_location(path).build_error()
        return np.load(path, mmap_mode="r")

    def split(self) -> list[Self]:
        """One source for each file, which conforms to the first file when read on its own."""
        if self._file_list_problem:
            raise self._file_list_problem.build_error()
        parts = [copy.copy(self) for _ in self.paths]
        first_schema, schema, _ = head = self._head
        for part, path in zip(parts, self.paths, strict=True):
            part.paths, part._first_schema, part._expected = [path], first_schema, schema
            vars(part)["_head"] = head
        return parts

    def _create_reader(self, **changes: Any) -> Reader:
        # The cached schema holds the molecular feature definition, which is costly to derive.
        head = vars(self).get("_head")
        expected = head.schema if head and head.schema.feature_definition else self._expected
        return Reader(replace(self.options, **changes), expected, self._first_schema)

    def _compute_known_bytes(self) -> int:
        """Only .npy files reveal their size in memory before they are read."""
        paths = self.paths if self.options.columns is None else []
        size = sum(os.path.getsize(path) for path in paths if get_suffix(path) == ".npy")
        return size // self.options.stride

    @cached_property
    def _head(self) -> _Head:
        options = self.options
        is_molecular = options.universe is not None or self._first_kind is FileKind.MOLECULAR
        reader = self._create_reader(n_jobs=options.n_jobs if is_molecular else 1)
        # Contacts are selected from all files, and a running job may have written no frame yet.
        paths = self.paths if is_molecular or options.allow_truncated else self.paths[:1]
        with closing(reader.read_chunks(paths)) as chunks:
            for _, chunk in chunks:
                return _Head(reader.first_schema, reader.schema, chunk.problem)
        raise ValueError(f"{paths[0]}: there are no complete frames")

    @property
    def _first_kind(self) -> FileKind:
        return get_file_kind(self.paths[0])

    @cached_property
    def _file_list_problem(self) -> InputProblem | None:
        if len(self.paths) == 1:
            return None
        if self._duplicate_message:
            return InputProblem(self._duplicate_message)
        if self.options.header is not None or self._first_kind is not FileKind.TEXT:
            return None
        problem = find_shared_header_problem(self.paths)
        # If there are names, the row has been recognized as a header.
        return None if problem and self._head.first_schema.names else problem


def read(
    path: Paths | Any,
    columns: Column | Sequence[Column] | None = None,
    top: Any = None,
    select: str | Sequence[int] | None = None,
    **options: Any,
) -> Runs:
    """Read files into memory as a list of trajectories. The arguments are those of `Files`.

    Text gives float64 arrays (frames, columns) without time; binary arrays keep their dtype;
    molecular trajectories give whole molecules (frames, atoms, 3) in nm. The list also has the
    attributes `names`, `period`, `time_step`, `time_unit` and `topology`.

    Raises
    ------
    ValueError
        If a file is corrupt or ambiguous. The message names the file, and the line or frame.
    """
    return Files(path, columns, top, select, **options).read()


def is_universe(value: Any) -> bool:
    """Whether `value` is an MDAnalysis Universe or AtomGroup, or a list of them."""
    if isinstance(value, list | tuple):
        return bool(value) and all(map(is_universe, value))
    return any(base.__module__.startswith("MDAnalysis.core.") for base in type(value).__mro__)


def _convert_to_tuples(value: Any) -> Any:
    """Convert nested lists and arrays to tuples, so that the caller cannot modify them later."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return tuple(map(_convert_to_tuples, value)) if isinstance(value, list | tuple) else value


def _validate_columns(name: str, value: Any) -> tuple[Column, ...]:
    items = [value] if isinstance(value, str) or not np.iterable(value) else list(value)
    if not items:
        raise ValueError(f"{name} is empty")
    for item in items:
        if isinstance(item, bool) or not isinstance(item, str | int | np.integer):
            raise TypeError(f"{name} takes names and indices, not {item!r}")
    return tuple(str(item) if isinstance(item, str) else int(item) for item in items)
