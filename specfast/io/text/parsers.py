"""Converts rows of text to arrays.

The compiled parser reads well-formed rows without the GIL. Text that it rejects is parsed line by
line, which also accepts thousands marks and rows of empty cells, and identifies the invalid line.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from specfast._core.text import KEY_MODULUS
from specfast._errors import ParameterHint, add_hint
from specfast.io.chunks import FileError
from specfast.io.text.dialect import is_blank, strip_inline_comment
from specfast.io.text.layout import CellType, TextTable
from specfast.io.text.scanner import TextSegment

# Small files pass through each stage together, which keeps its code in the instruction cache.
BATCH_BYTES = 1 << 18
_MAX_PARALLEL_SEGMENTS = 8
# More parser threads would wait for the one thread that reads and scans.
_MAX_THREADS = 4
_NO_TIMES, _NO_KEYS = np.empty(0), np.empty(0, np.int64)


class ParsedRows(NamedTuple):
    frames: np.ndarray
    times: np.ndarray | None
    # A hash of each row's run columns, of shape (rows, 1).
    keys: np.ndarray | None
    # The index of each row's line within its segment.
    line_offsets: np.ndarray
    is_finite: bool


type ParsedSegment = tuple[TextSegment, ParsedRows]


def parse_segments(segments: Iterator[TextSegment], thread_count: int) -> Iterator[ParsedSegment]:
    """Yield each segment with its rows, parsing ahead on threads. Errors are raised in order."""
    thread_count = min(thread_count, _MAX_THREADS)
    batches = _group_into_batches(segments)
    leading = list(islice(batches, min(thread_count, 2)))
    executor = ThreadPoolExecutor(thread_count)
    # Threads would only contend for the GIL on one batch, or on batches of small files.
    is_parallel = len(leading) > 1 and len(leading[0]) <= _MAX_PARALLEL_SEGMENTS
    apply = partial(executor.map, buffersize=2 * thread_count) if is_parallel else map
    try:
        for results in apply(_parse_batch, chain(leading, batches)):
            for result in results:
                if isinstance(result, Exception):
                    raise result
                yield result
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def _group_into_batches(segments: Iterator[TextSegment]) -> Iterator[list[TextSegment | Exception]]:
    """An error of the scanner becomes the last item, so that earlier files are reported first."""
    batch: list[TextSegment | Exception] = []
    byte_count = 0
    try:
        for segment in segments:
            batch.append(segment)
            if (byte_count := byte_count + len(segment.data)) >= BATCH_BYTES:
                yield batch
                batch, byte_count = [], 0
    except (ValueError, OSError) as error:
        batch.append(error)
    if batch:
        yield batch


def _parse_batch(batch: list[TextSegment | Exception]) -> list[ParsedSegment | Exception]:
    return [item if isinstance(item, Exception) else _parse_segment(item) for item in batch]


def _parse_segment(segment: TextSegment) -> ParsedSegment | Exception:
    try:
        return segment, parse_compiled(segment) or _parse_line_by_line(segment)
    except FileError as error:
        return error


def parse_compiled(segment: TextSegment) -> ParsedRows | None:
    """Return None unless every line is blank or a well-formed row."""
    layout, count = segment.layout, segment.line_count
    selection = layout.selection
    frames = np.empty((count, len(selection.features)))
    times = _NO_TIMES if selection.time is None else np.empty(count)
    keys = np.empty((count, 1), np.int64) if selection.run_keys else _NO_KEYS
    line_offsets = np.empty(count, np.int64)
    data = layout.table.dialect.remove_vector_syntax(segment.data)
    row_count, is_finite = layout.parser.parse(data, frames, times, keys, line_offsets)
    if row_count < 0:
        return None
    if row_count < count:
        frames, line_offsets = frames[:row_count], line_offsets[:row_count]
        times, keys = times[:row_count], keys[:row_count]
    return ParsedRows(
        frames,
        None if selection.time is None else times,
        keys if selection.run_keys else None,
        line_offsets,
        is_finite,
    )


def _parse_line_by_line(segment: TextSegment) -> ParsedRows:
    table, selection = segment.layout.table, segment.layout.selection
    width, columns = len(table.cell_types), selection.numeric_indices
    filled = [i for i, cell_type in enumerate(table.cell_types) if cell_type is not CellType.EMPTY]
    min_cell_count = 1 + max(*filled, *columns, *selection.run_keys, 0)
    numbers, keys, line_offsets = [], [], []
    for offset, line in enumerate(segment.data.decode().split("\n")):
        if is_blank(line):
            continue
        cells = table.dialect.split_cells(strip_inline_comment(line))
        try:
            if len(cells) < min_cell_count or any(cells[width:]):
                raise _build_row_error(line, len(cells), width)
            numbers += [_parse_cell(cells[index], index, table) for index in columns]
        except ValueError as error:
            location = f"{segment.path}: line {segment.first_line + offset}"
            raise FileError(f"{location}: {error}") from error
        key_text = "".join("".join(cells[i].split()) + "\0" for i in sorted(selection.run_keys))
        keys.append(int.from_bytes(key_text.encode()) % KEY_MODULUS)
        line_offsets.append(offset)
    values = np.array(numbers, float).reshape(-1, len(columns))
    frames = np.ascontiguousarray(values[:, : len(selection.features)])
    return ParsedRows(
        frames,
        None if selection.time is None else values[:, -1],
        np.array(keys, np.int64)[:, None] if selection.run_keys else None,
        np.array(line_offsets, np.int64),
        bool(np.isfinite(frames).all()),
    )


def _build_row_error(line: str, cell_count: int, width: int) -> ValueError:
    error = ValueError(f"{line.strip()[:60]!r} has {cell_count} cells, not {width}")
    if "#! FIELDS" in line:
        add_hint(error, ParameterHint("allow_truncated", True, "to skip interrupted rows"))
    return error


def _parse_cell(cell: str, index: int, table: TextTable) -> float:
    try:
        return table.dialect.parse_number(cell)
    except ValueError:
        name = table.header.names and table.header.names[index]
    column = f"column {name!r}" if name else f"cell {index + 1}"
    if not cell:
        hint = ParameterHint("columns", ..., "to exclude it")
        raise add_hint(ValueError(f"{column} is empty"), hint)
    message = f"{cell[:40]!r} in {column} is not a number"
    mark, other_mark = (",", ".") if table.dialect.has_decimal_comma else (".", ",")
    if other_mark not in cell:
        raise ValueError(message)
    message += f" with the decimal mark {mark!r}, and integers must have no thousands marks"
    raise add_hint(ValueError(message), ParameterHint("decimal", other_mark))
