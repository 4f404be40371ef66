"""The syntax of a table's lines: separator, decimal mark, comments and blank rows."""

import csv
import re
from itertools import zip_longest
from typing import NamedTuple

# A comma, point or space is a thousands mark only where a decimal part proves it.
_GROUPED_DECIMAL = r"[1-9]\d{0,2}(?:(?:[,' \xa0\u202f]\d{3})+\.|(?:[.' \xa0\u202f]\d{3})+,)\d+"
_GROUPED_INTEGER = r"[1-9]\d{0,2}(?:['\xa0\u202f]\d{3})+"
_NUMBER = re.compile(
    rf"[-+−]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+−]?\d+)?|nan|inf|infinity|{_GROUPED_DECIMAL}"
    rf"|{_GROUPED_INTEGER})",
    re.IGNORECASE,
)
_GROUPED_WITH_POINT = re.compile(
    rf"[-+]?(?:[1-9]\d{{0,2}}(?:[,' \xa0\u202f]\d{{3}})+\.\d+|{_GROUPED_INTEGER})"
)
_VECTOR = re.compile(r"(?:^|\s)\(\s*[-+.\de]+\s*,")
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_WORD = re.compile(r'"[^"]*"|\S+')
# Swapped rather than replaced, so that a stray point among decimal commas is an error.
_SWAP_MARKS = str.maketrans(",.", ".,")
_REMOVE_VECTOR_SYNTAX = bytes.maketrans(b"(,)", b"   ")
_BLANK_CHARACTERS = ' \t,;|"\xa0\x1a'

LINE_PREFIX_CHARACTERS = '\ufeff \t"'
# A spreadsheet's #N/A or #REF! is a missing value, whose row must not be skipped as a comment.
SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NAME\?|[A-Z/0]{3,5}!)")
COMMENT_START = rf"[{LINE_PREFIX_CHARACTERS}]*+(?!{SPREADSHEET_ERROR.pattern})[#@&]"

is_number = _NUMBER.fullmatch
is_comment = re.compile(COMMENT_START).match


class LineError(ValueError):
    """An error in the line that is `offset` lines after the start of the text being read."""

    def __init__(self, offset: int, message: str) -> None:
        super().__init__(message)
        self.offset = offset


class Dialect(NamedTuple):
    # None means any sequence of whitespace.
    separator: str | None = None
    has_decimal_comma: bool = False
    # Whether cells like ( x , y , z ) occur, which have one column per component.
    has_vectors: bool = False

    def split_cells(self, line: str) -> list[str]:
        if self.has_vectors:
            line = line.translate(_REMOVE_VECTOR_SYNTAX)
        if self.separator is None:
            words = [w.strip('"') for w in _WORD.findall(line)] if '"' in line else line.split()
            return words or [""]
        if '"' not in line:
            return [cell.strip() for cell in line.split(self.separator)]
        try:
            cells = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        except csv.Error:
            return [line]
        return [cell.strip() for cell in cells]

    def parse_number(self, cell: str) -> float:
        cell = cell.replace("−", "-")
        if self.has_decimal_comma:
            cell = cell.translate(_SWAP_MARKS)
        try:
            return float(cell)
        except ValueError:
            if not _GROUPED_WITH_POINT.fullmatch(cell):
                raise
        return float(re.sub(r"[^-.\d]", "", cell))

    def remove_vector_syntax(self, data: bytes) -> bytes:
        return data.translate(_REMOVE_VECTOR_SYNTAX) if self.has_vectors else data


def is_blank(line: str) -> bool:
    # Two quotes alone are an empty cell of a one-column table.
    return not line.strip(_BLANK_CHARACTERS) and line != '""'


def strip_inline_comment(line: str) -> str:
    return line.partition(" #")[0]


def detect_dialect(row: str, decimal: str | None) -> Dialect:
    """The separator of a typical row. `detect_decimal_comma` determines the decimal mark."""
    if "(" in row and _VECTOR.search(row):
        return Dialect(has_vectors=True)
    row = strip_inline_comment(row)
    unquoted = re.sub(r'"[^"]*"', "0", row) if '"' in row else row
    for separator in ";|":
        if separator in unquoted:
            return Dialect(separator)
    words = unquoted.split()
    if "," in unquoted:
        is_numeric = "." not in unquoted and all(map(is_number, words))
        has_decimal_commas = is_numeric and (len(words) > 1 or decimal == ",")
        is_tab_separated = "\t" in unquoted and not any(word.endswith(",") for word in words)
        if not (has_decimal_commas or is_tab_separated):
            return Dialect(",")
    if "\t" in unquoted:
        # Tabs that only align numbers are whitespace; others may delimit empty or text cells.
        cells = [cell.split() for cell in unquoted.split("\t")]
        is_padding = all(map(is_number, words)) and (all(cells) or any(len(c) > 1 for c in cells))
        return Dialect(None if is_padding else "\t")
    return Dialect()


def detect_decimal_comma(rows: list[list[str]], separator: str | None) -> bool | None:
    """Whether the cells have decimal commas, or None if every mark could be a thousands mark."""
    cells = [cell for row in rows for cell in row]
    with_comma = [c for c in cells if "," in c and c.rfind(",") > c.rfind(".") and is_number(c)]
    if with_comma:
        is_ambiguous = separator != ";" and all(map(_MAYBE_THOUSANDS.fullmatch, with_comma))
        return None if is_ambiguous else True
    if separator != ";":
        return False
    # Semicolons accompany decimal commas, which may first occur after these rows.
    with_point = {cell for cell in cells if "." in cell and is_number(cell)}
    if with_point and all(map(_MAYBE_THOUSANDS.fullmatch, with_point)):
        columns = zip_longest(*rows, fillvalue="")
        is_mixed = any(set(c) & with_point and any(map(str.isdecimal, c)) for c in columns)
        return None if is_mixed else False
    return not with_point
