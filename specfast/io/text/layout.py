"""Infers a table from its leading lines: the dialect, the header, the first row and cell types."""

import re
from collections import Counter
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

import numpy as np

from specfast._errors import ParameterHint, add_hint
from specfast.io.chunks import MAX_COLUMNS
from specfast.io.columns import SAMPLE_ROWS, ColumnTable, get_named_role
from specfast.io.text.dialect import (
    SPREADSHEET_ERROR,
    Dialect,
    LineError,
    detect_decimal_comma,
    detect_dialect,
    is_blank,
    is_comment,
    is_number,
    strip_inline_comment,
)
from specfast.io.text.header import Format, Header, parse_header

# The sample of a wide table ends at this size, once it has enough lines to reveal a counter.
SAMPLE_CHARACTERS = 1 << 16
MIN_SAMPLE_LINES = 7
# A monotonic first row is a header of wavelengths or similar if it has this many columns, and its
# distance from the other rows is this many times their range.
_MIN_NUMERIC_HEADER_COLUMNS = 4
_NUMERIC_HEADER_DISTANCE = 10
_ROW_START = re.compile(r'[\s",;|(]*[-+−]?[.,]?\d')
_OPEN_QUOTE = re.compile(r'(?:^|[,;|\t])"[^"]*$')
_CELL_GAP = re.compile(r"\s*+[,;|]\s*|\s+")
_MISSING_VALUES = frozenset(["", "na", "n/a", "#n/a", "null", "none", "-", "--", "?"])
_DATE_OR_TIME = re.compile(r"\d+(?:[-/.]\w+[-/.]\d|:\d| [a-z]{3,9} \d)", re.IGNORECASE)
_ONE_DECIMAL_COMMA = re.compile(r"\s*[-+−]?\d+(?:,\d+)?(?:[eE][-+]?\d+)?\s*")


class CellType(Enum):
    NUMBER = auto()
    TEXT = auto()
    EMPTY = auto()


class TextTable(NamedTuple):
    dialect: Dialect
    header: Header
    cell_types: tuple[CellType, ...]
    # The cells of the leading rows.
    rows: list[list[str]]

    def describe_columns(self) -> ColumnTable:
        header, width = self.header, len(self.cell_types)
        is_numeric = tuple(cell_type is CellType.NUMBER for cell_type in self.cell_types)
        sample = _parse_sample(self.rows, self.dialect).reshape(-1, width)
        for index in np.flatnonzero(np.logical_not(is_numeric)):
            sample[:, index] = np.unique([row[index] for row in self.rows], return_inverse=True)[1]
        texts = tuple((i, self.rows[0][i]) for i in range(width) if not is_numeric[i])
        return ColumnTable(header.names or ("",) * width, is_numeric, sample, *header[2:], texts)

    def get_decimal_resolution(self, index: int) -> float:
        """The value of the last printed digit of a column, or 0 if it has exponents."""
        cells = [row[index].replace(",", ".") for row in self.rows]
        if not cells or any("e" in cell.lower() for cell in cells):
            return 0.0
        return 10.0 ** -max(len(cell.partition(".")[2]) for cell in cells)

    def is_unambiguous_row(self, line: str) -> bool:
        """Whether `line` can only be a row of this table: not a header, nor another dialect."""
        cells = self.dialect.split_cells(line)
        if len(cells) != len(self.cell_types) or self.dialect.has_decimal_comma:
            return False
        if len(cells) > 1 and not self.header.names and "." not in line:
            return False
        return all(
            (cell_type is CellType.NUMBER) == (bool(is_number(cell)) and "," not in cell)
            for cell, cell_type in zip(cells, self.cell_types, strict=True)
        )


def infer_table(
    lines: list[str], comments: list[str], suffix: str, decimal: str | None, has_header: bool | None
) -> tuple[TextTable, int]:
    """Return the table in `lines`, which follow `comments`, and the index of its first row."""
    sample = _select_sample(lines)
    if not sample:
        raise LineError(0, "there are no rows of numbers")
    likely_rows = [lines[i] for i in sample if _ROW_START.match(lines[i])]
    dialect = detect_dialect(
        likely_rows[len(likely_rows) // 2] if likely_rows else lines[sample[-1]], decimal
    )
    rows = [dialect.split_cells(strip_inline_comment(lines[i])) for i in sample]
    first, typical = _find_first_row(rows)
    if first is None:
        raise LineError(sample[-1], f"there are no numbers up to {lines[sample[-1]][:60]!r}")
    for index in sample[: first + 1]:
        if lines[index].count('"') % 2 and _OPEN_QUOTE.search(lines[index]):
            raise LineError(index, "a quoted cell continues on the next line; remove its newline")
    width = len(rows[typical])

    def parse_header_above(index: int, row: str, width: int, dialect: Dialect) -> Header:
        above = comments + [line for line in lines[: sample[index]] if not is_blank(line)]
        return parse_header(above, row, width, dialect, suffix)

    header = parse_header_above(first, lines[sample[typical]], width, dialect)
    if header.names is None and has_header is not False and first + 1 < len(rows):
        comma_dialect = dialect._replace(has_decimal_comma="." not in lines[sample[typical]])
        if has_header or _is_numeric_header(rows[first], rows[first + 1 :], comma_dialect):
            first, typical = first + 1, max(typical, first + 1)
            header = parse_header_above(first, lines[sample[typical]], width, dialect)
    if dialect.separator and header.names is None:
        if decimal is None and all(_ONE_DECIMAL_COMMA.fullmatch(lines[i]) for i in sample[first:]):
            if parse_header_above(first, "0", 1, Dialect()).names:
                return infer_table(lines, comments, suffix, ",", has_header)
            raise add_hint(
                LineError(sample[typical], f"{lines[sample[typical]]!r} is one number or two"),
                ParameterHint("decimal", ",", "for one"),
                ParameterHint("decimal", ".", "for two"),
            )
        if first and (name_count := sum(map(bool, rows[first - 1]))) > 1:
            raise LineError(
                sample[first], f"there are {width} cells under {name_count} column names"
            )
    rows = rows[first:]
    has_comma = decimal == "," if decimal else detect_decimal_comma(rows, dialect.separator)
    if has_comma is None:
        marks, mark = ("points", ".") if dialect.separator == ";" else ("commas", ",")
        message = (
            f"the {marks} in {lines[sample[first]].strip()[:60]!r} and later rows could mark "
            "decimals or thousands, and integers must have no thousands marks"
        )
        raise add_hint(
            LineError(sample[first], message), ParameterHint("decimal", mark, "for decimals")
        )

    has_fields = header.format in (Format.PLUMED, Format.LAMMPS) and header.names
    names = header.names or ("",) * width
    rows = [row for row in rows if len(row) == len(names)]
    if has_fields:
        cell_types = (CellType.NUMBER,) * len(names)
    else:
        cell_types = tuple(map(_infer_cell_type, zip(*rows, strict=True), names, strict=False))
    if not cell_types:
        raise LineError(sample[first], f"no row has the {width} cells of the header")
    dialect = dialect._replace(has_decimal_comma=has_comma)
    return TextTable(dialect, header, cell_types, rows), sample[first]


def _select_sample(lines: list[str]) -> list[int]:
    """The indices of the leading lines of one table that are neither blank nor comments."""
    sample: list[int] = []
    character_count = 0
    for index, line in enumerate(lines):
        if is_comment(line):
            # A single line that starts with a digit may be a title, such as a date.
            ends_table = len(sample) > 1 or line.lstrip().startswith(("&", "#!"))
            if sample and ends_table and _ROW_START.match(lines[sample[-1]]):
                break
        elif not is_blank(line):
            gaps = _CELL_GAP.finditer(line.strip())
            if len(line) >= MAX_COLUMNS and any(islice(gaps, MAX_COLUMNS - 1, None)):
                raise LineError(index, f"the column count exceeds the limit of {MAX_COLUMNS}")
            sample.append(index)
            character_count += len(line)
            is_large = character_count > SAMPLE_CHARACTERS and len(sample) >= MIN_SAMPLE_LINES
            if is_large or len(sample) == SAMPLE_ROWS:
                break
    return sample


def _find_first_row(rows: list[list[str]]) -> tuple[int | None, int]:
    """The index of the first data row, and that of a row with the most frequent cell types."""
    patterns = [tuple(is_number(cell) is not None for cell in row) for row in rows]
    counts = Counter(pattern for pattern in patterns if any(pattern))
    if not counts:
        return None, 0
    common = max(counts, key=lambda pattern: (counts[pattern], sum(pattern) / len(pattern)))
    first = typical = patterns.index(common)
    # An invalid row above the typical one must be reported, not skipped as a title.
    while first > 0 and _is_invalid_row(rows[:first], patterns[first - 1], common):
        first -= 1
    return first, typical


def _is_invalid_row(
    rows: list[list[str]], pattern: tuple[bool, ...], common: tuple[bool, ...]
) -> bool:
    """Whether the last of `rows`, whose numeric cells `pattern` marks, is meant as a data row."""
    *above, row = rows
    if pattern[0] and 2 * sum(pattern) >= len(pattern):
        return True
    if len(row) == len(common):
        numeric_cells = [cell for cell, is_numeric in zip(row, common, strict=True) if is_numeric]
        is_missing = all(
            cell.lower() in _MISSING_VALUES - {"-"} or SPREADSHEET_ERROR.match(cell)
            for cell in numeric_cells
        )
        if any(pattern) or is_missing:
            return True
    # A word has been inserted into a row that has all of its numbers.
    if 1 < sum(pattern) == len(common) and all("." in cell for cell in row[-2:]):
        return True
    has_decimal = re.search(r"\d[.,．]\d", " ".join(row)) is not None
    return len(common) == 1 and bool(above) and len(above[-1]) == 1 and has_decimal


def _is_numeric_header(row: list[str], below: list[list[str]], dialect: Dialect) -> bool:
    """Whether `row` names the columns with numbers: pandas' default labels, or wavelengths."""
    if get_named_role(row[0], 0) is not None:
        return True
    labels = row if row[0] else row[1:]
    if len(row) > 1 and labels == [str(index) for index in range(len(labels))]:
        return all(re.search(r"[.,]", cell) for cell in below[0]) if row[0] else below[0][0] != ""
    values = _parse_sample([row, *(cells for cells in below if len(cells) == len(row))], dialect)
    values = values[:, np.isfinite(values).all(axis=0)]
    if len(values) < 3 or values.shape[1] < _MIN_NUMERIC_HEADER_COLUMNS:
        return False
    with np.errstate(all="ignore"):
        # A response or an identifier may be among the columns, but has no numeric name.
        is_monotonic = abs(np.sign(np.diff(values[0])).sum()) == values.shape[1] - 1
        is_distant = abs(values[0] - values[1]) > _NUMERIC_HEADER_DISTANCE * np.ptp(values[1:], 0)
        # Evenly spaced labels above spectra of any scale, such as raw detector counts.
        is_axis = np.ptp(np.diff(values[0])) <= 0.05 * abs(np.diff(values[0])).mean()
        is_spectrum = values.shape[1] >= SAMPLE_ROWS and np.ptp(np.sign(np.diff(values[1]))) == 2
    return bool(is_monotonic and (is_distant.mean() > 0.9 or (is_axis and is_spectrum)))


def _parse_sample(rows: list[list[str]], dialect: Dialect) -> np.ndarray:
    """The values of `rows`, with NaN for cells that are not numbers."""

    def parse_cell(cell: str) -> float:
        try:
            return dialect.parse_number(cell)
        except ValueError:
            return np.nan

    return np.array([list(map(parse_cell, row)) for row in rows])


def _infer_cell_type(cells: tuple[str, ...], name: str) -> CellType:
    if any(map(is_number, cells)):
        return CellType.NUMBER
    words = [cell for cell in cells if cell.lower() not in _MISSING_VALUES]
    if not words:
        return CellType.NUMBER if name else CellType.EMPTY
    # Cells such as 3kg or $3 are invalid numbers, which must be reported rather than skipped.
    is_invalid = all(re.match(r"\W{0,2}\d", w) and not _DATE_OR_TIME.match(w) for w in words)
    return CellType.NUMBER if is_invalid else CellType.TEXT
