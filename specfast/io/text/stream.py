"""Decodes a file into blocks of whole lines."""

import codecs
import csv
import io
import math
from collections.abc import Iterator

from specfast._errors import ParameterHint, add_hint, import_extra
from specfast.io.chunks import build_truncation_error
from specfast.io.columns import SAMPLE_ROWS
from specfast.io.options import ReadOptions
from specfast.io.paths import get_suffix, open_decompressed
from specfast.io.text.dialect import is_number

SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# A block stays in the L2 cache while it is decoded and scanned.
BLOCK_BYTES = 1 << 19
MAX_LINE_CHARACTERS = 1 << 26
# In order of preference, because a table has too few letters for a statistical choice.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text_blocks(path: str, options: ReadOptions) -> Iterator[str]:
    """Yield text that ends with a newline, except for a last line that has none in the file."""
    if get_suffix(path) in SPREADSHEET_SUFFIXES:
        yield _read_spreadsheet(path, options.key)
        return
    decoder, partial_line = None, ""
    for data in _read_bytes(path, options.allow_truncated):
        decoder = decoder or _create_decoder(data)
        text = partial_line + decoder.decode(data, final=not data)
        end = text.rfind("\n") + 1
        if end:
            yield text[:end]
        partial_line = text[end:]
        if len(partial_line) > MAX_LINE_CHARACTERS:
            raise ValueError(f"a line exceeds the limit of {MAX_LINE_CHARACTERS} characters")
    if partial_line and not options.allow_truncated:
        yield partial_line


def _read_bytes(path: str, allow_truncated: bool) -> Iterator[bytes]:
    """Yield blocks of at least BLOCK_BYTES, then the remainder, then an empty block."""
    data = b""
    try:
        with open_decompressed(path) as file:
            # Unlike `read`, `read1` returns the data that precede the end of a truncated stream.
            while block := file.read1(BLOCK_BYTES):
                if len(data := data + block) >= BLOCK_BYTES:
                    yield data
                    data = b""
    except EOFError as error:
        if not allow_truncated:
            raise build_truncation_error("the compressed file is truncated") from error
    except OSError, ImportError, MemoryError:
        raise
    except Exception as error:
        # Each decompressor has its own exception type, and its module is imported on demand.
        raise ValueError(f"the compressed file is corrupt ({error})") from error
    yield from (data, b"") if data else (b"",)


def _create_decoder(head: bytes) -> io.IncrementalNewlineDecoder:
    encoding = "utf_8"
    if not head.isascii():
        from charset_normalizer import from_bytes

        # Whole lines hold whole characters; a UTF-16 newline has a second byte.
        end = head.rfind(b"\n") + 1 or len(head)
        lines = head[: end + head.startswith(b"\0", end)]
        matches = from_bytes(lines, cp_isolation=_ENCODINGS, threshold=math.inf)
        encoding = min((m.encoding for m in matches), key=_ENCODINGS.index, default=encoding)
        # A byte-order mark would make the first number look like a title.
        encoding = "utf_8_sig" if encoding == "utf_8" else encoding
    return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), True)


def _read_spreadsheet(path: str, key: str | int | None) -> str:
    """One sheet as delimited text, so that titles and units are handled as in text files."""
    calamine = import_extra("python_calamine", "spreadsheets")
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for index, name in enumerate(names)
                if key in (None, name, index, str(index))
            }
    except calamine.CalamineError as error:
        raise ValueError(f"the spreadsheet cannot be read ({error})") from error
    tables = list(sheets.values())
    if len(tables) > 1:
        tables = [rows for rows in tables if sum(map(_has_number, rows[-SAMPLE_ROWS:])) > 1]
    if len(tables) != 1:
        message = f"{len(tables)} of the sheets {names} match and contain numbers"
        raise add_hint(ValueError(message), ParameterHint("key", ..., "to the name of one"))
    text = io.StringIO()
    cells = ([_format_cell(cell) for cell in row] for row in tables[0])
    csv.writer(text, delimiter="|", lineterminator="\n").writerows(cells)
    return text.getvalue()


def _has_number(row: list[object]) -> bool:
    return any(is_number(str(cell)) for cell in row)


def _format_cell(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else " ".join(str(cell).split())
