"""Numbers, tables and users' text, formatted for a terminal."""

import math
from collections.abc import Sequence

# Powers of ten that are written out. Others are shown as in (2.5 ± 1.8)e-6.
_POSITIONAL_EXPONENTS = range(-3, 7)
_MAX_SIGNIFICANT_DIGITS = 6


def escape_control_characters(text: str) -> str:
    """`text` with line ends and terminal codes as backslash escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Left-aligned columns, indented by two spaces."""
    rows = [[escape_control_characters(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  " + "   ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows
    )


def format_estimate(value: float, std: float) -> str:
    """`value ± std`, both rounded to the second significant digit of `std`."""
    if not (0 < std < math.inf and math.isfinite(value)):
        return f"{value:.4g} ± {std:.2g}"
    exponent = _get_exponent(max(abs(value), std))
    if exponent not in _POSITIONAL_EXPONENTS:
        return f"({format_estimate(value / 10**exponent, std / 10**exponent)})e{exponent}"
    digits = min(1 - _get_exponent(std), _MAX_SIGNIFICANT_DIGITS - 1 - exponent)
    return " ± ".join(f"{round(number, digits):.{max(digits, 0)}f}" for number in (value, std))


def format_interval(lower: float, upper: float) -> str:
    """Both ends to three significant digits."""
    return " to ".join(f"{float(f'{end:.3g}'):.8g}" for end in (lower, upper))


def _get_exponent(number: float) -> int:
    return int(f"{number:.1e}".partition("e")[2])


def format_count(count: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def format_outputs(paths: Sequence[str]) -> str:
    """The last section of every summary."""
    return "Wrote\n" + format_table([[path] for path in paths]) if paths else "Wrote no files."
