"""The chunks of frames that every reader yields, and operations on streams of them."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from specfast._errors import ParameterHint, add_hint
from specfast._runtime.memory import get_available_memory
from specfast.io.schema import (
    Schema,
    describe_time_step_mismatch,
    describe_unit_mismatch,
    format_names,
    match_names,
)

# Large enough to divide among threads, and small enough for the last-level cache.
CHUNK_BYTES = 1 << 23
# One read call, short enough that Ctrl-C is handled promptly on a slow disk.
READ_BYTES = 1 << 22
MAX_COLUMNS = 1 << 22
# Bytes loaded between two queries of the available memory.
MEMORY_CHECK_BYTES = 1 << 27

IGNORE_TIME_HINT = ParameterHint("time", False, "to ignore the time stamps")


class InputProblem(NamedTuple):
    """Why an estimator must reject frames that `read` returns."""

    message: str
    hints: tuple[ParameterHint, ...] = ()
    # Whether regressors may use the frames.
    is_equilibrium_only: bool = False

    def add_location(self, source_name: str) -> InputProblem:
        return self._replace(message=f"{source_name}: {self.message}")

    def build_error(self) -> ValueError:
        error = ValueError(self.message)
        return add_hint(error, *self.hints) if self.hints else error


class FrameChunk(NamedTuple):
    frames: np.ndarray
    starts_trajectory: bool
    schema: Schema
    problem: InputProblem | None = None
    # The time stamp of the first frame, if the chunk starts a trajectory.
    start_time: float | None = None
    # The periodic box of each frame, if `frames` are atomic positions.
    boxes: np.ndarray | None = None


def select_problem(first: InputProblem | None, second: InputProblem | None) -> InputProblem | None:
    """The problem that affects more estimators, or the first of two equal ones."""
    if first and second and first.is_equilibrium_only and not second.is_equilibrium_only:
        return second
    return first or second


class SchemaConformer:
    """Conforms chunks to a reference schema, whose unstated fields it fills from those chunks."""

    def __init__(self, reference: Schema, origin: str, is_positional: bool) -> None:
        self.reference = reference
        self._origin = origin
        self._is_positional = is_positional
        self._last_schema: Schema | None = None
        self._indices: list[int] | None = None
        self._problem: InputProblem | None = None

    def conform(self, chunk: FrameChunk) -> FrameChunk:
        if chunk.schema is not self._last_schema and chunk.schema != self._last_schema:
            self._compare_schema(chunk.schema)
        if self._indices is None and self._problem is None:
            return chunk
        chunk = chunk._replace(problem=select_problem(chunk.problem, self._problem))
        if self._indices is None:
            return chunk
        frames = chunk.frames.reshape(len(chunk.frames), chunk.schema.column_count or 1)
        schema = chunk.schema.take_columns(self._indices)
        return chunk._replace(frames=frames.take(self._indices, axis=1), schema=schema)

    def _compare_schema(self, schema: Schema) -> None:
        self._last_schema, self._indices, self._problem = schema, None, None
        reference, origin = self.reference, self._origin
        if schema.names and reference.names:
            indices = match_names(schema.names, reference.names)
            if indices is None and not self._is_positional:
                self._problem = InputProblem(
                    f"the columns {format_names(schema.names)} do not match the columns "
                    f"{format_names(reference.names)} of {origin}",
                    (ParameterHint("columns", ..., "to indices to match columns by position"),),
                )
                return
            if indices not in (None, list(range(len(schema.names)))):
                self._indices, schema = indices, schema.take_columns(indices or ())
        if mismatch := describe_unit_mismatch(schema, reference):
            self._problem = InputProblem(f"{mismatch} from {origin}; convert the values")
        elif mismatch := describe_time_step_mismatch(schema, reference):
            hints = ParameterHint("stride", ..., "for the finer files"), IGNORE_TIME_HINT
            message = f"{mismatch} from {origin}, so a lag in frames would have two durations"
            self._problem = InputProblem(message, hints, is_equilibrium_only=True)
        self.reference = reference.fill_from(schema)


class Strider:
    """Selects every `stride`-th frame of each trajectory across chunk boundaries."""

    def __init__(self, stride: int) -> None:
        self._stride = stride
        self._offset = 0

    def select_frames(self, frame_count: int, starts_trajectory: bool) -> slice:
        first = 0 if starts_trajectory else self._offset
        self._offset = (first - frame_count) % self._stride
        return slice(first, None, self._stride)


class FileError(ValueError):
    """An error whose message starts with the path of the file that caused it."""


def prefix_errors[Item](path: str, items: Iterable[Item]) -> Iterator[Item]:
    """Yield `items`, and prefix the message of any error that they raise with `path`."""
    try:
        yield from items
    except (ValueError, OSError) as error:
        if isinstance(error, FileError) or (isinstance(error, OSError) and error.filename):
            raise
        raise FileError(f"{path}: {error}") from error


def build_truncation_error(message: str) -> ValueError:
    hint = ParameterHint("allow_truncated", True, "to read the complete frames")
    return add_hint(ValueError(message), hint)


def concatenate_and_clear(arrays: list[np.ndarray]) -> np.ndarray:
    """Concatenate `arrays`, releasing each one once copied so that no data is held twice."""
    if len(arrays) == 1:
        return arrays.pop()
    end = sum(map(len, arrays))
    result = np.empty((end, *arrays[0].shape[1:]), np.result_type(*{a.dtype for a in arrays}))
    while arrays:
        array = arrays.pop()
        result[end - len(array) : end] = array
        end -= len(array)
    return result


def check_fits_in_memory(total_bytes: int, loaded_bytes: int = 0) -> None:
    """Raise unless `total_bytes`, of which `loaded_bytes` are already allocated, fit in memory."""
    if total_bytes <= MEMORY_CHECK_BYTES:
        return
    if total_bytes > (capacity := loaded_bytes + get_available_memory()):
        raise ValueError(
            f"{total_bytes / 1e9:.3g} GB do not fit in the {capacity / 1e9:.3g} GB of available "
            "memory; equilibrium estimators read a path or a specfast.Files in chunks"
        )


def limit_memory(
    chunks: Iterable[FrameChunk], compute_known_bytes: Callable[[], int] = int
) -> Iterator[FrameChunk]:
    """Yield `chunks` to a consumer that keeps them all, and raise before memory is exhausted."""
    loaded_bytes, checked_bytes = 0, MEMORY_CHECK_BYTES
    for chunk in chunks:
        loaded_bytes += chunk.frames.nbytes
        if loaded_bytes > checked_bytes:
            checked_bytes = loaded_bytes + MEMORY_CHECK_BYTES
            check_fits_in_memory(max(checked_bytes, compute_known_bytes()), loaded_bytes)
        yield chunk
