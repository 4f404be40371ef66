"""Reads text files as trajectories: scans them, parses their rows, and splits those into runs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import chain, groupby

import numpy as np

from specfast._errors import ParameterHint, add_hint
from specfast._runtime.threads import get_thread_count
from specfast.io.chunks import FrameChunk, InputProblem, prefix_errors, select_problem
from specfast.io.options import ReadOptions
from specfast.io.run_assembly import RunAssembler, find_key_changes
from specfast.io.text.header import Format
from specfast.io.text.layout import TextTable
from specfast.io.text.parsers import ParsedRows, ParsedSegment, parse_segments
from specfast.io.text.reshaping import join_grace_sets, join_ramachandran_rows
from specfast.io.text.scanner import TextScanner, TextSegment
from specfast.io.time_axis import WINDOW_FRAMES, TimeAxisError

# Colvars and LAMMPS write the last step of one `run` command again at the start of the next.
_FORMATS_WITH_REPEATS = (Format.COLVARS, Format.LAMMPS)


class _BlankLines(Enum):
    """The meaning of blank lines between the rows of a file without time stamps."""

    SPACING = auto()
    RUN_SEPARATORS = auto()
    AMBIGUOUS = auto()


class TextReader:
    """`pinned_names` are the columns to read, if a model or an earlier file determines them."""

    def __init__(self, options: ReadOptions, pinned_names: tuple[str, ...] | None) -> None:
        self._options = options
        self._pinned_names = pinned_names
        self._scanner = TextScanner(options, pinned_names)

    def read_files(self, paths: list[str]) -> Iterator[tuple[str, FrameChunk]]:
        segments = (s for path in paths for s in prefix_errors(path, self._scanner.scan_file(path)))
        parsed = parse_segments(segments, get_thread_count(self._options.n_jobs))
        for (_, path), file_segments in groupby(parsed, lambda item: item[0][:2]):
            for chunk in prefix_errors(path, self._read_file(file_segments)):
                yield path, chunk

    def _read_file(self, parsed: Iterator[ParsedSegment]) -> Iterator[FrameChunk]:
        options, first = self._options, next(parsed)
        segments = chain([first], parsed)
        match first[0].layout.table.header.format:
            case Format.GRACE_SETS:
                return join_grace_sets(segments, options, self._pinned_names)
            case Format.RAMACHANDRAN:
                return join_ramachandran_rows(segments, options.allow_truncated)
        return _RowSplitter(first[0], options).split_runs(segments)


class _RowSplitter:
    """Splits the rows of one file at time jumps, run columns, comments and blank lines."""

    def __init__(self, first: TextSegment, options: ReadOptions) -> None:
        layout = first.layout
        self._options = options
        self._assembler = RunAssembler(
            layout.selection,
            layout.time_resolution,
            allow_repeats=layout.table.header.format in _FORMATS_WITH_REPEATS,
        )
        is_untimed = layout.selection.time is None and not layout.selection.run_keys
        self._blank_lines: _BlankLines | None = _BlankLines.SPACING
        if options.runs == "blocks":
            self._blank_lines = _BlankLines.RUN_SEPARATORS
        elif options.runs == "auto" and is_untimed:
            self._blank_lines = None
        elif options.runs == "auto" and _is_unlabeled_projection(layout.table):
            self._blank_lines = _BlankLines.AMBIGUOUS
        self._last_keys: np.ndarray | None = None
        self._last_line: int | None = None

    def split_runs(self, segments: Iterable[ParsedSegment]) -> Iterator[FrameChunk]:
        assembler = self._assembler
        # The line numbers of the latest rows, which include those that the time axis holds back.
        lines, row_count = np.empty(0, np.intp), 0
        try:
            for segment, rows in segments:
                if not len(rows.frames):
                    continue
                new_lines = rows.line_offsets + segment.first_line
                lines = np.append(lines[-WINDOW_FRAMES:], new_lines) if row_count else new_lines
                row_count += len(new_lines)
                self._report_problem(segment.layout.selection.problem)
                # Arrays in memory can still be repaired; estimators check them.
                if not (rows.is_finite or self._options.in_memory):
                    for row in np.flatnonzero(~np.isfinite(rows.frames).all(axis=1))[:1]:
                        self._report_problem(
                            InputProblem(f"line {new_lines[row]} has NaN or infinity")
                        )
                run_starts = self._find_run_starts(segment, rows, new_lines)
                yield from assembler.push_frames(rows.frames, rows.times, run_starts)
            yield from assembler.flush_frames()
        except TimeAxisError as error:
            line = lines[max(error.row - row_count, -len(lines))]
            if segment.layout.table.header.format is Format.LAMMPS:
                add_hint(error, ParameterHint("key", ..., "to the index of one run command"))
            raise ValueError(f"line {line}: {error}") from error

    def _report_problem(self, problem: InputProblem | None) -> None:
        if problem:
            self._assembler.problem = select_problem(self._assembler.problem, problem)

    def _find_run_starts(
        self, segment: TextSegment, rows: ParsedRows, lines: np.ndarray
    ) -> list[int]:
        starts = [0] if segment.starts_run else []
        if rows.keys is not None:
            starts += find_key_changes(rows.keys, self._last_keys)
            self._last_keys = rows.keys[-1]
        if self._blank_lines is not _BlankLines.SPACING:
            after_blank = _find_blank_lines(segment, lines, self._last_line)[0]
            self._last_line = lines[-1]
            if after_blank and self._blank_lines is None:
                self._blank_lines = _classify_blank_lines(segment.path, self._options)
            if after_blank and self._blank_lines is _BlankLines.AMBIGUOUS:
                line = lines[after_blank[0]] - 1
                self._report_problem(_build_blank_line_problem(line, rows.times is not None))
            if self._blank_lines is _BlankLines.RUN_SEPARATORS:
                starts += after_blank
        return sorted(set(starts))


def _find_blank_lines(
    segment: TextSegment, lines: np.ndarray, last_line: int | None
) -> tuple[list[int], list[int]]:
    """The rows that follow blank lines without a run comment, and the number of those lines."""
    first_gap = 0
    if last_line is not None and not segment.starts_run:
        # An empty comment counts as a blank line.
        first_gap = lines[0] - last_line - 1 - sum(x.strip() != "#" for x in segment.comments)
    if not first_gap and lines[-1] - lines[0] == len(lines) - 1:
        return [], []
    gaps = np.concatenate([[first_gap], np.diff(lines) - 1])
    rows = np.flatnonzero(gaps)
    return rows.tolist(), gaps[rows].tolist()


def _classify_blank_lines(path: str, options: ReadOptions) -> _BlankLines:
    """Decide from the lengths of all blocks in the file, which takes a separate pass."""
    lengths: Counter[int] = Counter()
    row_count = block_start = 0
    last_line, is_double = None, True
    scanned = TextScanner(options, None).scan_file(path)
    for segment, rows in parse_segments(scanned, 1):
        if len(lines := rows.line_offsets + segment.first_line):
            starts, gaps = _find_blank_lines(segment, lines, last_line)
            lengths.update(np.diff(starts, prepend=block_start - row_count).tolist())
            block_start = row_count + starts[-1] if starts else block_start
            row_count, last_line = row_count + len(lines), lines[-1]
            is_double = is_double and min(gaps, default=2) > 1
    block_count = lengths.total()
    if 2 * lengths[1] > block_count and 2 * block_count >= row_count - 1:
        return _BlankLines.SPACING
    is_equal = len(lengths) == 1 and row_count - block_start <= max(lengths)
    # Two blank lines separate data sets in gnuplot, whose files are whitespace-separated.
    is_gnuplot = is_double and segment.layout.table.dialect.separator is None
    if (is_equal and block_count > 1) or (is_gnuplot and min(lengths) > 1):
        return _BlankLines.RUN_SEPARATORS
    return _BlankLines.AMBIGUOUS


def _is_unlabeled_projection(table: TextTable) -> bool:
    """Whether the rows look like `gmx anaeig -proj -xvg none`, whose sets are variables."""
    if table.header.format is not Format.XVG or any(table.header.names or ()):
        return False
    return [len(cell.partition(".")[2]) for cell in table.rows[0]] == [4, 5]


def _build_blank_line_problem(line: int, has_time: bool) -> InputProblem:
    if has_time:
        return InputProblem(
            f"line {line} is blank and separates unlabeled sets, which may be runs or different "
            "eigenvectors; write the file without -xvg none to label them",
            (ParameterHint("runs", "blocks", "if they are runs"),),
        )
    return InputProblem(
        f"line {line} is blank and there is no time column, so it may separate two runs",
        (
            ParameterHint("runs", "blocks", "if blank lines separate runs"),
            ParameterHint("runs", "single", "if they do not"),
        ),
        is_equilibrium_only=True,
    )
