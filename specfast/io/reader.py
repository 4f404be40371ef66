"""One pass over a list of files: dispatches on the format, and conforms each file to the first."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from enum import Enum, auto
from itertools import chain, groupby, islice

from specfast._errors import ParameterHint, add_hint
from specfast._runtime.progress import report_progress
from specfast.io.arrays import reader as arrays
from specfast.io.arrays.hdf5 import open_hdf5
from specfast.io.chunks import FrameChunk, SchemaConformer, Strider, prefix_errors, select_problem
from specfast.io.dataframes import PARQUET_SUFFIXES, read_parquet
from specfast.io.layout_checks import find_transposition_problem
from specfast.io.molecular import reader as molecules
from specfast.io.molecular.formats import SUFFIXES as MOLECULAR_SUFFIXES
from specfast.io.options import ReadOptions
from specfast.io.paths import get_suffix
from specfast.io.run_assembly import are_run_names, split_columns_into_runs, split_rows_into_runs
from specfast.io.schema import Schema
from specfast.io.text.reader import TextReader
from specfast.io.text.stream import SPREADSHEET_SUFFIXES

type LocatedChunk = tuple[str, FrameChunk]

_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
_ARRAY_READERS = {
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    **dict.fromkeys(_HDF5_SUFFIXES, arrays.read_hdf5),
}


class FileKind(Enum):
    TEXT = auto()
    ARRAY = auto()
    PARQUET = auto()
    MOLECULAR = auto()


_KINDS_BY_SUFFIX = {
    **dict.fromkeys(MOLECULAR_SUFFIXES, FileKind.MOLECULAR),
    **dict.fromkeys(_ARRAY_READERS, FileKind.ARRAY),
    **dict.fromkeys(PARQUET_SUFFIXES, FileKind.PARQUET),
}
# These formats are read by seeking, which a compressed stream does not support efficiently.
_SEEKING_SUFFIXES = frozenset([*_ARRAY_READERS, *PARQUET_SUFFIXES, *SPREADSHEET_SUFFIXES])


def get_file_kind(path: str) -> FileKind:
    suffix = get_suffix(path)
    if suffix in _SEEKING_SUFFIXES and not path.lower().endswith(suffix):
        raise ValueError(f"{path}: a compressed {suffix} file must be decompressed first")
    if suffix in _HDF5_SUFFIXES and next(prefix_errors(path, map(_is_mdtraj_hdf5, [path]))):
        return FileKind.MOLECULAR
    return _KINDS_BY_SUFFIX.get(suffix, FileKind.TEXT)


def _is_mdtraj_hdf5(path: str) -> bool:
    with open_hdf5(path) as file:
        return file.is_mdtraj_trajectory()


def is_molecular(path: str) -> bool:
    return get_file_kind(path) is FileKind.MOLECULAR


class Reader:
    """Reads files once.

    `expected` is the schema of a fitted model. `first_schema` is the one that the first file of
    the whole list states, if `read_chunks` receives only a part of the list.
    """

    def __init__(self, options: ReadOptions, expected: Schema, first_schema: Schema) -> None:
        self._options = options
        self._pinned_names = (
            (options.columns is None and expected.names) or first_schema.names or None
        )
        self._text_reader = TextReader(options, self._pinned_names)
        self.molecule_reader = molecules.MoleculeReader(options, expected)
        self.has_molecules = False
        self._file_conformer = SchemaConformer(
            first_schema, "the first file", options.is_positional
        )
        self._model_conformer = SchemaConformer(expected, "the other data", options.is_positional)

    @property
    def first_schema(self) -> Schema:
        """What the files read so far state, before `stride` and `time_step` are applied."""
        return self._file_conformer.reference

    @property
    def schema(self) -> Schema:
        """The schema of the chunks read so far."""
        return self._model_conformer.reference

    def read_chunks(self, paths: list[str]) -> Generator[LocatedChunk]:
        total, unit = (len(paths), " files") if len(paths) > 1 else (None, " frames")
        last_path, stated, adjusted = None, None, Schema()
        with report_progress("reading", total, unit) as advance:
            for path, chunk in self._read_groups(paths):
                chunk = self._file_conformer.conform(chunk)
                if chunk.schema is not stated:
                    stated, adjusted = chunk.schema, self._adjust_time_step(chunk.schema)
                if adjusted is not stated:
                    start_time = None if self._options.time_step else chunk.start_time
                    chunk = chunk._replace(schema=adjusted, start_time=start_time)
                yield path, self._model_conformer.conform(chunk)
                advance(path != last_path if total else len(chunk.frames))
                last_path = path

    def _adjust_time_step(self, schema: Schema) -> Schema:
        options = self._options
        if options.stride == 1 and not options.time_step and not options.time_unit:
            return schema
        step = options.time_step or schema.time_step
        stated_unit = (
            None if options.time_step and schema.time_unit == "steps" else schema.time_unit
        )
        unit = options.time_unit or stated_unit
        return replace(schema, time_step=step and step * options.stride, time_unit=unit)

    def _read_groups(self, paths: list[str]) -> Iterator[LocatedChunk]:
        options = self._options
        is_universe = options.universe is not None
        groups = [(FileKind.MOLECULAR, paths)] if is_universe else groupby(paths, get_file_kind)
        for kind, group in groups:
            group_paths = list(group)
            if kind is FileKind.MOLECULAR:
                self.has_molecules = True
                yield from self.molecule_reader.read_files(group_paths)
                continue
            if options.top is not None or options.select is not None:
                error = ValueError(
                    f"{group_paths[0]}: a topology and an atom selection are for molecular "
                    "trajectories, and this file is a table"
                )
                raise add_hint(error, ParameterHint("columns", ..., "to select its columns"))
            if kind is FileKind.TEXT:
                chunks = self._text_reader.read_files(group_paths)
            else:
                chunks = self._read_binary_files(group_paths, kind)
            chunks = self._orient_tables(chunks)
            yield from chunks if options.stride == 1 else self._apply_stride(chunks)

    def _read_binary_files(self, paths: list[str], kind: FileKind) -> Iterator[LocatedChunk]:
        # The files of one job have one layout, and checking it takes longer than a small file.
        should_check_layout = kind is FileKind.ARRAY
        for path in paths:
            if kind is FileKind.PARQUET:
                chunks = read_parquet(path, self._options, self._pinned_names)
            else:
                chunks = _ARRAY_READERS[get_suffix(path)](path, self._options)
            chunk = None
            for chunk in prefix_errors(path, chunks):
                if should_check_layout:
                    chunk, should_check_layout = (
                        arrays.flag_time_column(chunk, self._options),
                        False,
                    )
                yield path, chunk
            if chunk is None and not self._options.allow_truncated:
                raise ValueError(f"{path}: the file contains no trajectories")

    def _orient_tables(self, chunks: Iterator[LocatedChunk]) -> Iterator[LocatedChunk]:
        """Split tables whose rows or columns are runs. The first chunk decides for all."""
        options, runs = self._options, self._options.runs
        leading = list(islice(chunks, 1))
        # Regressors take replicate columns as features, and their rows need not be correlated.
        if leading and runs == "auto" and not options.in_memory:
            path, first = leading.pop()
            if are_run_names(first.schema.names):
                runs = "columns"
            elif not first.schema.names and not options.labels:
                problem = find_transposition_problem(first.frames, labels=False)
                first = first._replace(problem=select_problem(first.problem, problem))
            leading.append((path, first))
        # Popping releases the first chunk as soon as it has been consumed.
        chunks = chain((leading.pop() for _ in range(len(leading))), chunks)
        if runs not in ("columns", "rows"):
            return chunks
        split = split_columns_into_runs if runs == "columns" else split_rows_into_runs
        return (
            (path, run)
            for path, group in groupby(chunks, lambda item: item[0])
            for run in split(chunk for _, chunk in group)
        )

    def _apply_stride(self, chunks: Iterable[LocatedChunk]) -> Iterator[LocatedChunk]:
        strider = Strider(self._options.stride)
        for path, chunk in chunks:
            frames = chunk.frames[strider.select_frames(len(chunk.frames), chunk.starts_trajectory)]
            yield path, chunk._replace(frames=frames.copy())
