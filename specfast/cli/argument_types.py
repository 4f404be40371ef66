"""Parsers of option values, for argparse's `type`."""

import argparse
import math
import re
from collections.abc import Callable
from typing import Any

_FEATURE_KINDS = "auto", "torsions", "sidechains", "contacts", "distances"
_TIME_STEP = re.compile(r"\s*([\d.]+(?:e[-+]?\d+)?)\s*([^\W\d]\w*)?\s*", re.IGNORECASE)


def parse_column(text: str) -> int | str:
    return int(text) if text.removeprefix("-").isdecimal() else text


def parse_columns(words: list[str] | None) -> list[int | str] | None:
    """A name may contain spaces, but commas separate names."""
    names = [part.strip() for word in words or () for part in word.split(",")]
    return [parse_column(name) for name in names if name] or None


def parse_number(text: str) -> float:
    """A number, or a multiple of pi such as -pi/2. Raises ValueError otherwise."""
    from specfast.io.text.angle_literals import parse_angle_literal

    return parse_angle_literal(text.strip().replace("−", "-").replace("π", "pi"))


def _split_time_step(text: str) -> tuple[float, str | None]:
    match = _TIME_STEP.fullmatch(text)
    return (float(match[1]), match[2]) if match else (math.nan, None)


def _build_parser(
    convert: Callable[[str], Any], is_valid: Callable[[Any], bool], expected: str
) -> Callable[[str], Any]:
    def parse_value(text: str) -> Any:
        try:
            if is_valid(value := convert(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"must be {expected}, not {text!r}")

    return parse_value


def build_count_parser(
    keyword: str | None = None, *, minimum: int = 1, maximum: float = math.inf
) -> Callable[[str], Any]:
    """A parser of integers in a range, which also accepts `keyword`."""
    limits = f"above {minimum - 1}" if maximum == math.inf else f"from {minimum} to {maximum}"
    return _build_parser(
        lambda text: keyword if text.lower() == keyword else int(text),
        lambda value: value == keyword or minimum <= value <= maximum,
        f"a whole number {limits}" + (f" or {keyword}" if keyword else ""),
    )


parse_positive = _build_parser(float, lambda value: 0 < value < math.inf, "a number above 0")
parse_fraction = _build_parser(float, lambda value: 0 < value < 1, "a fraction between 0 and 1")
parse_period = _build_parser(
    lambda text: None if text.lower() == "none" else parse_number(text),
    lambda value: value is None or 0 < value < math.inf,
    "a number above 0, such as 360 or 2pi, or none",
)
parse_features = _build_parser(
    lambda text: text.lower().replace(",", " ").split(),
    lambda kinds: bool(kinds) and set(kinds) <= set(_FEATURE_KINDS),
    f"one or more of {', '.join(_FEATURE_KINDS)}",
)
parse_time_step = _build_parser(
    _split_time_step,
    lambda value: 0 < value[0] < math.inf,
    "a number above 0 with an optional unit, such as 10ps",
)
