"""Cuts text files into segments of rows, and interprets the headers and comments between them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from specfast._core.text import RowParser
from specfast._errors import ParameterHint, add_hint
from specfast.io.chunks import build_truncation_error
from specfast.io.columns import NUMBERED_RUN, SAMPLE_ROWS, ColumnSelection, select_columns
from specfast.io.options import ReadOptions
from specfast.io.paths import get_suffix
from specfast.io.run_assembly import are_run_names
from specfast.io.schema import format_names
from specfast.io.text.dialect import COMMENT_START, LineError, is_blank, is_comment
from specfast.io.text.grace import is_set_boundary
from specfast.io.text.header import Format
from specfast.io.text.lammps import extract_thermo_tables, is_lammps_log
from specfast.io.text.layout import (
    MIN_SAMPLE_LINES,
    SAMPLE_CHARACTERS,
    CellType,
    TextTable,
    infer_table,
)
from specfast.io.text.stream import MAX_LINE_CHARACTERS, read_text_blocks

_LEADING_COMMENTS = re.compile(rf"(?:{COMMENT_START}.*\n?|[ \t]*\n)*+")
_HEADER_ONLY = re.compile(rf"{_LEADING_COMMENTS.pattern}(?:(?:[^\d\n]|(?<=[^\W\d])\d++)++\n)?")
_NEXT_COMMENT = re.compile(rf"\n{COMMENT_START}")
# GROMACS starts each file with a date and a quotation, which differ between files.
_XVG_CREDITS = re.compile(r"(?:#.*\n)++(?=@)")
# A restarted PLUMED job appends its header to the incomplete last row of the previous job.
_INTERRUPTED_ROW = re.compile(r"^[^#\n]+(?=#! FIELDS)", re.MULTILINE)
_SUMMARY_ROW = re.compile(r'\n"?(totals?|sum|mean|average)"? *[,;|\t]', re.IGNORECASE)
_INTEGERS = re.compile(r"[-\d,;|\s]+")
_KEYWORD = re.compile(r"\s*#[\W\d]*([^\W\d]*)")


@dataclass(frozen=True, eq=False)
class Layout:
    """A table and the columns to parse. Files with identical headers share one instance."""

    table: TextTable
    selection: ColumnSelection
    time_resolution: float
    parser: RowParser


class TextSegment(NamedTuple):
    """Consecutive lines that are blank or rows of one table, each ending with a newline."""

    file_index: int
    path: str
    first_line: int
    data: bytes
    line_count: int
    layout: Layout
    # The lines between the previous segment and this one that are neither rows nor blank.
    comments: list[str]
    starts_run: bool


class TextScanner:
    """Scans one file after another. The first table's names select the columns of later ones."""

    def __init__(self, options: ReadOptions, pinned_names: tuple[str, ...] | None) -> None:
        self._options = options
        self._pinned_names = pinned_names
        self._file_index = -1
        # The previous file's text above its rows, its layout, and each of its lines that is not a
        # comment, with a character of that line that is unlikely to occur in a row.
        self._head = ""
        self._head_layout: Layout | None = None
        self._titles: list[tuple[str, str]] = []

    def scan_file(self, path: str) -> Iterator[TextSegment]:
        self._path, self._suffix = path, get_suffix(path)
        self._file_index += 1
        self._line = 1
        self._comments: list[str] = []
        self._is_empty = True
        try:
            blocks = self._read_blocks()
            head = _join_leading_blocks(blocks)
            if is_lammps_log(head):
                blocks = extract_thermo_tables(chain([head], blocks), self._options.key)
                head = _join_leading_blocks(blocks)
            if self._options.allow_truncated and _HEADER_ONLY.fullmatch(head):
                return
            for text in chain([head[self._read_head(head) :]], blocks):
                yield from self._scan_block(text)
            if self._is_empty:
                raise LineError(0, "there are no rows of numbers")
        except LineError as error:
            raise ValueError(f"line {self._line + error.offset}: {error}") from error

    def _read_blocks(self) -> Iterator[str]:
        for text in read_text_blocks(self._path, self._options):
            if "\0" in text:
                offset = text.count("\n", 0, text.index("\0"))
                raise LineError(offset, "there is a NUL character: the file is binary or corrupt")
            has_restart = self._options.allow_truncated and "#! FIELDS" in text
            yield _INTERRUPTED_ROW.sub("", text) if has_restart else text

    def _read_head(self, text: str) -> int:
        """Set the layout from the start of a file, and return the position of its first row."""
        credits = _XVG_CREDITS.match(text)
        start = credits.end() if credits else 0
        end = start + len(self._head)
        layout = self._head_layout
        # Inferring a table takes longer than parsing a small file.
        if not (
            layout
            and (self._head or self._options.header is not True)
            and text.startswith(self._head, start)
            and layout.table.is_unambiguous_row(text[end : text.find("\n", end)])
        ):
            self._line += text.count("\n", 0, start)
            lines = _get_leading_lines(text, start)
            options = self._options
            table, first = infer_table(lines, [], self._suffix, options.decimal, options.header)
            self._head = "".join(line + "\n" for line in lines[:first])
            titles = [
                x.lstrip("\ufeff") for x in lines[:first] if not (is_comment(x) or is_blank(x))
            ]
            # A header that only the option identifies may equal a later row.
            titles = [x for x in titles if not (options.header and _INTEGERS.fullmatch(x))]
            self._titles = [
                (title, max(title.replace("e", "") or title, default="")) for title in titles
            ]
            end = start + len(self._head)
            layout = self._head_layout = self._build_layout(table, self._pinned_names)
            self._pinned_names = self._pinned_names or layout.selection.schema.names
        self._line = 1 + text.count("\n", 0, end)
        self._layout = layout
        self._header_lines = self._head.splitlines()
        self._comments_by_keyword: dict[str, str] | None = None
        return end

    def _build_layout(self, table: TextTable, pinned_names: tuple[str, ...] | None) -> Layout:
        options, columns = self._options, table.describe_columns()
        if table.header.format is Format.GRACE_SETS:
            # Columns are selected once the sets have been joined.
            selection = select_columns(columns, ReadOptions())._replace(features=(1,), time=0)
        elif table.header.format is Format.RAMACHANDRAN:
            # The rows of one frame are joined by their residue labels.
            selection = select_columns(columns, replace(options, time=False))
            selection = selection._replace(run_keys=(2,))
        else:
            is_pinned = options.runs != "columns" and not are_run_names(pinned_names)
            selection = select_columns(columns, options, pinned_names if is_pinned else None)
        resolution = 0.0 if selection.time is None else table.get_decimal_resolution(selection.time)
        parser = RowParser(
            table.dialect.separator or " ",
            table.dialect.has_decimal_comma,
            len(table.cell_types),
            selection.features,
            -1 if selection.time is None else selection.time,
            selection.run_keys,
        )
        return Layout(table, selection, resolution, parser)

    def _scan_block(self, text: str) -> Iterator[TextSegment]:
        pattern = self._build_break_pattern(text)
        # The pattern starts at the newline before a line.
        text, position = ("\n" + text, 1) if pattern else (text, 0)
        while position < len(text):
            match = pattern.search(text, position - 1) if pattern else None
            end = match.start() + 1 if match else len(text)
            if end > position:
                yield from self._scan_rows(text[position:end])
            position = end
            if match:
                position = text.find("\n", end) + 1 or len(text)
                self._comments.append(text[end:position].rstrip("\n").lstrip("\ufeff"))
                self._line += 1

    def _build_break_pattern(self, text: str) -> re.Pattern[str] | None:
        """A pattern for comments and repeated headers, or None if `text` cannot contain any."""
        # A search for one character is much faster than a search for the whole line.
        if titles := [title for title, marker in self._titles if marker in text and title in text]:
            alternatives = "|".join(map(re.escape, titles))
            return re.compile(rf"\n(?:{COMMENT_START}|\ufeff?(?:{alternatives})(?=\n|\Z))")
        return _NEXT_COMMENT if "#" in text or "@" in text or "&" in text else None

    def _scan_rows(self, text: str) -> Iterator[TextSegment]:
        is_terminated = text.endswith("\n")
        data = (text if is_terminated else text + "\n").encode()
        line_count = _count_lines(data)
        if not text.isspace() and not (len(text) < 4096 and is_blank(text.replace("\n", ""))):
            comments, self._comments = self._comments, []
            starts_run = bool(comments) and self._apply_comments(comments, text)
            if self._is_empty:
                comments = self._header_lines + comments
            if self._layout.table.cell_types[0] is CellType.TEXT:
                _check_summary_rows(text, self._layout.table)
            if not is_terminated:
                _check_last_row(text, self._layout.table)
            location = self._file_index, self._path, self._line
            yield TextSegment(*location, data, line_count, self._layout, comments, starts_run)
            self._is_empty = False
        self._line += line_count

    def _apply_comments(self, comments: list[str], rows: str) -> bool:
        """Update the layout from the lines above `rows`, and return whether they start a run."""
        if self._layout.table.header.format is Format.GRACE_SETS:
            return any(map(is_set_boundary, comments))
        header_lines = {line.lstrip("\ufeff") for line in self._header_lines}
        is_separator = self._has_run_comment(comments)
        if not header_lines.issuperset(comments) and not (is_separator and len(comments) == 1):
            is_separator |= self._apply_new_header(comments, rows)
        is_separator |= any(line in header_lines for line in comments if line.strip("# "))
        if any(line.lstrip().startswith("&") for line in comments):
            return True
        # Time stamps, if present, show whether the rows continue the trajectory.
        is_untimed = self._layout.selection.time is None
        return is_separator and {"single": False, "blocks": True}.get(
            self._options.runs, is_untimed
        )

    def _has_run_comment(self, comments: list[str]) -> bool:
        """Whether a comment names a run, or starts like an earlier comment but differs from it."""
        if self._comments_by_keyword is None:
            self._comments_by_keyword = {_get_keyword(line): line for line in self._header_lines}
        # A header such as "# x1 x2" varies too.
        names = set(self._layout.table.header.names or ())
        if any(line.startswith("#!") or names.intersection(line.split()) for line in comments):
            return False
        earlier = self._comments_by_keyword
        has_run_comment = False
        for line in comments:
            if (keyword := _get_keyword(line)) and earlier.setdefault(keyword, line) != line:
                has_run_comment = True
        return has_run_comment or any(map(NUMBERED_RUN.search, comments))

    def _apply_new_header(self, comments: list[str], rows: str) -> bool:
        """If `comments` are a header, switch to its layout and return True."""
        previous = self._layout
        decimal = "," if previous.table.dialect.has_decimal_comma else "."
        table, _ = infer_table(_get_leading_lines(rows, 0), comments, self._suffix, decimal, False)
        header, previous_header = table.header, previous.table.header
        # Other comments may happen to have one word per column.
        shares_name = set(header.names or ()) & set(previous_header.names or ()) - {""}
        if header.format is Format.XVG and header.names and previous_header.names:
            # Grace keeps the labels that a later set does not state again.
            pairs = list(zip(header.names, previous_header.names, strict=False))
            is_same = all(
                not pair[0] or pair[0] == pair[1] or are_run_names(pair) for pair in pairs
            )
            if is_same and len(header.names) == len(previous_header.names):
                return bool(shares_name)
        elif not shares_name and header.format not in (Format.PLUMED, Format.LAMMPS):
            return False
        self._header_lines = comments
        if header != previous_header:
            names = previous.selection.schema.names
            self._layout = self._build_layout(table, names)
            is_timed = [layout.selection.time is not None for layout in (previous, self._layout)]
            is_same = names is not None and self._layout.selection.schema.names == names
            if header.names != previous_header.names and not (is_same and len(set(is_timed)) == 1):
                error = LineError(-1, f"the columns change to {format_names(header.names or ())}")
                raise add_hint(error, ParameterHint("columns", ..., "to those that all rows have"))
        return True


def _get_keyword(comment: str) -> str:
    """The first word of a `#` comment, without digits."""
    match = _KEYWORD.match(comment)
    return match[1] if match else ""


def _join_leading_blocks(blocks: Iterator[str]) -> str:
    """Consume and join the blocks up to the end of the sample of rows."""
    head, rows_start = "", 0
    for block in blocks:
        head += block
        if rows_start == len(head) - len(block) and (match := _LEADING_COMMENTS.match(block)):
            rows_start += match.end()
        row_characters = len(head) - rows_start
        if row_characters > MAX_LINE_CHARACTERS or (
            row_characters > SAMPLE_CHARACTERS and head.count("\n", rows_start) >= MIN_SAMPLE_LINES
        ):
            break
    return head


def _get_leading_lines(text: str, start: int) -> list[str]:
    """The comments at `start`, and enough lines after them to infer the table."""
    comments = _LEADING_COMMENTS.match(text, start)
    end = comments.end() if comments else start
    for _ in range(3 * SAMPLE_ROWS):
        end = text.find("\n", end) + 1 or len(text)
    return text[start:end].split("\n")


def _count_lines(data: bytes) -> int:
    # NumPy is five times as fast on a large block, but has a fixed cost.
    if len(data) < 8192:
        return data.count(b"\n")
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def _check_summary_rows(text: str, table: TextTable) -> None:
    """Raise at a row of totals or means, which the label in a text column would hide."""
    match = _SUMMARY_ROW.search("\n" + text)
    if match and match[1] != table.rows[0][0]:
        message = f"the row labeled {match[1]!r} is a summary rather than a frame; remove it"
        raise LineError(text.count("\n", 0, match.start()), message)


def _check_last_row(text: str, table: TextTable) -> None:
    """Raise if the last line, which has no newline, lacks cells or digits."""
    line = text[text.rfind("\n") + 1 :]
    if is_blank(line):
        return
    last = table.dialect.split_cells(line)
    earlier = [row for row in table.rows if row != last]
    width = len(table.cell_types)
    if table.cell_types[-1] is CellType.EMPTY or len(last) > width:
        return
    if len(last) < width:
        reason = f"the last row has {len(last)} cells, not {width},"
    elif table.cell_types[-1] is CellType.TEXT or line[-1].isspace():
        return
    elif (not last[-1][-1:].isalnum() and not last[-1][-2:-1].isdigit()) or last[-1].endswith("e"):
        reason = f"the last number, {last[-1]!r}, is incomplete"
    else:
        *decimals, last_decimals = (
            row[-1].replace(",", ".").rpartition(".")[2] if re.search("[.,]", row[-1]) else ""
            for row in (*earlier, last)
        )
        # Spreadsheets and %g drop trailing zeros; a fixed format keeps them.
        is_fixed = any(digits.endswith("0") and len(digits) > 1 for digits in decimals)
        is_fixed |= table.header.format is not Format.GENERIC
        if len(decimals) < 2 or not is_fixed or len(last_decimals) >= min(map(len, decimals)):
            return
        reason = f"the last number, {last[-1]!r}, has fewer digits than those above"
    error = build_truncation_error(f"{reason} and has no newline, so the file is truncated")
    raise LineError(text.count("\n"), str(error)) from error
