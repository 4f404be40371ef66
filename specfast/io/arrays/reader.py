"""Trajectories in binary files: .npy, .npz, HDF5 and WESTPA's west.h5."""

import math
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from fnmatch import fnmatchcase
from itertools import compress
from typing import Any

import numpy as np

from specfast._errors import ParameterHint
from specfast.io.arrays.hdf5 import Hdf5File, open_hdf5
from specfast.io.arrays.npy import NpyArray, read_small_array
from specfast.io.chunks import (
    CHUNK_BYTES,
    MAX_COLUMNS,
    FrameChunk,
    InputProblem,
    check_fits_in_memory,
    select_problem,
)
from specfast.io.columns import SAMPLE_ROWS, ColumnTable, select_columns, validate_column_index
from specfast.io.layout_checks import (
    LAYOUT_SAMPLE_SIZE,
    find_time_column_problem,
    find_transposition_problem,
)
from specfast.io.options import Column, ReadOptions
from specfast.io.run_assembly import RunAssembler, find_key_changes, join_trajectories
from specfast.io.schema import Schema, format_names
from specfast.io.time_axis import TimeAxisError

_EMPTY_SCHEMA = Schema()
_TIME_ARRAY_NAMES = ("time", "times", "step", "steps")


def read_npy(path: str, options: ReadOptions) -> Iterator[FrameChunk]:
    array = read_small_array(path)
    if array is None:
        with open(path, "rb", buffering=0) as stream:
            size = os.fstat(stream.fileno()).st_size
            yield from _read_array(NpyArray(stream, size, options.allow_truncated), options)
    elif array.ndim == 1 or (array.ndim == 2 and array.size and not options.labels):
        is_whole = options.columns is None and not _has_role_columns(options)
        yield from (
            [FrameChunk(array, True, _EMPTY_SCHEMA)] if is_whole else _read_array(array, options)
        )
    else:
        yield from _read_array(array, options)


def read_npz(path: str, options: ReadOptions) -> Iterator[FrameChunk]:
    @contextmanager
    def open_array(name: str) -> Iterator[NpyArray]:
        member = archive.getinfo(f"{name}.npy")
        with archive.open(member) as stream, closing(NpyArray(stream, member.file_size)) as array:
            yield array

    try:
        with zipfile.ZipFile(path) as archive:
            names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
            yield from _read_archive(names, open_array, list, options)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"the archive is corrupt or truncated ({error})") from error


def read_hdf5(path: str, options: ReadOptions) -> Iterator[FrameChunk]:
    with open_hdf5(path) as file:
        if options.key is None and file.is_westpa_data():
            yield from _read_westpa(file, options)
        else:
            yield from _read_archive(
                file.list_arrays(),
                lambda name: nullcontext(file.open_array(name)),
                file.drop_aliases,
                options,
            )


def flag_time_column(chunk: FrameChunk, options: ReadOptions) -> FrameChunk:
    """Attach a problem to `chunk` if it seems to have a time column that no option names."""
    if options.time is not True or options.columns is not None:
        return chunk
    problem = find_time_column_problem(chunk.frames)
    return chunk._replace(problem=select_problem(chunk.problem, problem))


def _read_westpa(file: Hdf5File, options: ReadOptions) -> Iterator[FrameChunk]:
    """Each completed segment is a run. Names in `columns` select pcoord and auxiliary datasets."""
    is_named = _are_array_names(options.columns)
    names = [str(name) for name in options.columns or ()] if is_named else ["pcoord"]
    for group, is_complete in file.list_westpa_iterations():
        links = [f"{group}/{name if name == 'pcoord' else f'auxdata/{name}'}" for name in names]
        for link in links:
            if not file.has_link(link):
                raise ValueError(f"the WESTPA file has no dataset {link!r}")
        arrays = [file.open_array(link)[:] for link in links]
        # An auxiliary dataset (segments, frames) has one column.
        arrays = [array[..., None] if array.ndim == 2 else array for array in arrays]
        schema = Schema(_build_column_names(names, arrays, options)) if is_named else _EMPTY_SCHEMA
        chunks = _read_joined(arrays, options, None if is_named else options.columns, schema)
        yield from compress(join_trajectories(chunks), is_complete)


def _are_array_names(columns: tuple[Column, ...] | None) -> bool:
    return columns is not None and all(isinstance(column, str) for column in columns)


def _read_archive(
    stored_names: list[str],
    open_array: Callable[[str], Any],
    drop_aliases: Callable[[list[str]], list[str]],
    options: ReadOptions,
) -> Iterator[FrameChunk]:
    """Each array holds its own trajectories, unless `columns` names arrays to join.

    Arrays are opened one at a time, because each has buffers and there may be very many.
    """
    if _are_array_names(options.columns):
        names = [_find_array_name(str(column), stored_names) for column in options.columns or ()]
        with ExitStack() as stack:
            arrays = [stack.enter_context(open_array(name)) for name in names]
            schema = Schema(_build_column_names(names, arrays, options))
            yield from _read_joined(arrays, options, None, schema)
        return

    problem = None
    if options.key is not None:
        key = str(options.key).lstrip("/")
        names = [key] if key in stored_names else [n for n in stored_names if fnmatchcase(n, key)]
        names = drop_aliases(names)
    else:
        names = [n for n in stored_names if n.rpartition("/")[2].lower() not in _TIME_ARRAY_NAMES]
        names = drop_aliases(names)
        if not _is_numbered_series(names):
            lengths = _get_numeric_lengths(names, open_array)
            names = list(lengths)
            if not _is_numbered_series(names) and _are_parallel_arrays(lengths):
                problem = InputProblem(
                    f"the arrays {format_names(names)} could be separate runs or quantities of "
                    "the same runs",
                    (
                        ParameterHint("key", "*", "or a narrower pattern for runs"),
                        ParameterHint("columns", ..., "to their names for quantities"),
                    ),
                )
    if not names:
        requested = "numeric array" if options.key is None else f"array named {options.key!r}"
        raise ValueError(f"there is no {requested} among {format_names(stored_names)}")
    for name in names:
        with open_array(name) as array:
            # numpy.savez numbers all of its arguments, such as a temperature beside the runs.
            if options.key is not None or len(names) == 1 or _is_numeric(array):
                for chunk in _read_array(array, options):
                    yield chunk._replace(problem=problem) if problem else chunk


def _is_numbered_series(names: Iterable[str]) -> bool:
    return len({re.sub(r"\d+", "", name) for name in names}) == 1


def _are_parallel_arrays(lengths: dict[str, int]) -> bool:
    """Whether all arrays have one length, or form several numbered series, as run1/x and run1/y."""
    stems = [re.sub(r"\d+", "", name) for name in lengths]
    repeated_stems = {stem for stem, count in Counter(stems).items() if count > 1}
    return len(set(lengths.values())) == 1 or len(repeated_stems) > 1


def _is_numeric(array: Any) -> bool:
    return bool(array.shape) and array.dtype.kind in "biufc"


def _get_numeric_lengths(names: list[str], open_array: Callable[[str], Any]) -> dict[str, int]:
    lengths = {}
    for name in names:
        with open_array(name) as array:
            if _is_numeric(array):
                lengths[name] = array.shape[0]
    return lengths


def _build_column_names(
    names: list[str], arrays: list[Any], options: ReadOptions
) -> tuple[str, ...] | None:
    """Each array's name, or phi.0, phi.1 and so on for an array with several columns."""
    shapes: list[tuple[int, ...]] = [array.shape or () for array in arrays]
    widths = [shape[-1] if len(shape) == max(2, len(shapes[0])) else 1 for shape in shapes]
    if options.labels or sum(widths) > MAX_COLUMNS:
        return None
    pairs = zip(names, widths, strict=True)
    return tuple(name if n == 1 else f"{name}.{i}" for name, n in pairs for i in range(n))


def _find_array_name(requested: str, names: list[str]) -> str:
    if requested in names:
        return requested
    matches = [name for name in names if name.casefold() == requested.casefold()]
    if len(matches) != 1:
        raise ValueError(f"there is no array {requested!r} among {format_names(names)}")
    return matches[0]


def _has_role_columns(options: ReadOptions) -> bool:
    return not isinstance(options.time, bool) or options.run_column is not None


def _read_array(array: Any, options: ReadOptions) -> Iterator[FrameChunk]:
    if not _has_role_columns(options):
        return _read_joined([array], options, options.columns, _EMPTY_SCHEMA)
    return _split_by_role_columns(_read_joined([array], options, None, _EMPTY_SCHEMA), options)


def _split_by_role_columns(
    chunks: Iterable[FrameChunk], options: ReadOptions
) -> Iterator[FrameChunk]:
    """Apply the options `time` and `run_column` to the unnamed columns of one array."""
    assembler, last_keys = None, None
    try:
        for chunk in chunks:
            if not len(values := chunk.frames):
                continue
            values = values.reshape(len(values), -1)
            if assembler is None:
                width, sample = values.shape[1], values[:SAMPLE_ROWS].astype(float)
                selection = select_columns(
                    ColumnTable(("",) * width, (True,) * width, sample), options
                )
                assembler = RunAssembler(selection)
            keys = values[:, selection.run_keys]
            starts = sorted({*find_key_changes(keys, last_keys), *[0] * chunk.starts_trajectory})
            times = None if selection.time is None else values[:, selection.time]
            yield from assembler.push_frames(values.take(selection.features, axis=1), times, starts)
            last_keys = keys[-1]
        yield from assembler.flush_frames() if assembler else ()
    except TimeAxisError as error:
        raise ValueError(f"frame {error.row}: {error}") from error


def _read_joined(
    arrays: list[Any], options: ReadOptions, columns: tuple[Column, ...] | None, schema: Schema
) -> Iterator[FrameChunk]:
    """The trajectories in `arrays`, which are joined as columns."""
    shape = arrays[0].shape
    for array in arrays:
        if array.dtype.kind not in "biuf":
            raise ValueError(f"the array has the dtype {array.dtype}, not real numbers")
        if not 1 <= len(array.shape or ()) <= 3:
            raise ValueError(f"an array of shape {array.shape} is not one or several trajectories")
    are_rows_runs = options.labels and len(shape) == 2 and shape[1] > 1 and columns is None
    are_rows_runs &= options.runs != "columns" and not _has_role_columns(options)
    # The axes that count runs and frames; a further one counts columns.
    axis_count = 2 if len(shape) == 3 or are_rows_runs else 1
    if any(
        a.shape[:axis_count] != shape[:axis_count] or len(a.shape) > axis_count + 1 for a in arrays
    ):
        raise ValueError(f"arrays of shapes {[a.shape for a in arrays]} cannot be joined")
    width = sum(math.prod(array.shape[axis_count:]) for array in arrays)
    if not 0 < width <= MAX_COLUMNS:
        raise ValueError(f"a frame has {width} columns, but must have from 1 to {MAX_COLUMNS}")
    indices = columns and [validate_column_index(column, width) for column in columns]
    problem = None
    if are_rows_runs and options.runs == "auto" and shape[0]:
        rows = range(min(shape[0], LAYOUT_SAMPLE_SIZE))
        corner = np.array([arrays[0][row, :LAYOUT_SAMPLE_SIZE] for row in rows])
        problem = find_transposition_problem(corner, labels=True)

    def read_slice(index: Any, leading_axis_count: int) -> np.ndarray:
        parts = [array[index] for array in arrays]
        if len(parts) > 1 or indices:
            parts = [part if part.ndim > leading_axis_count else part[..., None] for part in parts]
        frames = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)
        if indices:
            frames = frames.take(indices, axis=-1)
        return frames if frames.dtype.isnative else frames.astype(frames.dtype.newbyteorder("="))

    length = shape[axis_count - 1]
    frame_bytes = width * arrays[0].dtype.itemsize
    chunk_length = max(1, CHUNK_BYTES // frame_bytes)
    if options.in_memory:
        selected_bytes = frame_bytes * len(indices) // width if indices else frame_bytes
        check_fits_in_memory(math.prod(shape[:axis_count]) * selected_bytes // options.stride)
        if len(arrays) == 1 and not indices and options.stride == 1:
            chunk_length = max(chunk_length, length)

    if axis_count == 1:
        for start in range(0, max(length, 1), chunk_length):
            yield FrameChunk(read_slice(slice(start, start + chunk_length), 1), start == 0, schema)
    elif length == 0:
        raise ValueError(f"the array of shape {shape} has no frames")
    elif length <= chunk_length:
        runs_per_chunk = chunk_length // length
        for first in range(0, shape[0], runs_per_chunk):
            for frames in read_slice(slice(first, first + runs_per_chunk), 2):
                yield FrameChunk(frames, True, schema, problem)
    else:
        for run in range(shape[0]):
            for start in range(0, length, chunk_length):
                frames = read_slice((run, slice(start, start + chunk_length)), 1)
                yield FrameChunk(frames, start == 0, schema, problem)
