"""Validation of scalar parameters. Each `validate_*` returns the value as a built-in type.

Every failure is a `ValueError` of the form "name must be ..., not value". `sklearn.utils.
check_scalar` is not used: it accepts True as an integer and NaN as a positive number, and importing
it would add a second to the readers and simulators.
"""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def is_integer(value: Any, minimum: float = -math.inf, maximum: float = math.inf) -> bool:
    is_integral = isinstance(value, Integral) and not isinstance(value, bool)
    return is_integral and minimum <= int(value) <= maximum


def is_finite_number(value: Any, above: float = -math.inf) -> bool:
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    return is_real and above < float(value) < math.inf


def require_parameter(is_valid: bool, name: str, expected: str, value: Any) -> None:
    if not is_valid:
        raise ValueError(f"{name} must be {expected}, not {value!r}")


def validate_count(name: str, value: Any, limit: float = math.inf, *, minimum: int = 1) -> int:
    expected = "a positive integer" if minimum == 1 else f"an integer of at least {minimum}"
    require_parameter(is_integer(value, minimum), name, expected, value)
    if value > limit:
        raise ValueError(f"{name} is {value}, above the limit of {limit:,}")
    return int(value)


def validate_count_or_auto(name: str, value: Any, limit: float = math.inf) -> int | None:
    """Returns None for "auto"."""
    if isinstance(value, str) and value == "auto":
        return None
    require_parameter(is_integer(value, 1), name, "'auto' or a positive integer", value)
    return validate_count(name, value, limit)


def validate_positive(name: str, value: Any, *, allow_zero: bool = False) -> float:
    is_valid = is_finite_number(value) and (value > 0 or (allow_zero and value == 0))
    expected = "a non-negative number" if allow_zero else "a positive number"
    require_parameter(is_valid, name, expected, value)
    return float(value)


def validate_flag(name: str, value: Any) -> bool:
    require_parameter(isinstance(value, bool | np.bool_), name, "True or False", value)
    return bool(value)


def validate_choice(name: str, value: Any, choices: Collection[str]) -> str:
    is_valid = isinstance(value, str) and value in choices
    require_parameter(is_valid, name, "one of " + ", ".join(map(repr, choices)), value)
    return str(value)


def validate_function(name: str, value: Any, argument: str = "frames") -> None:
    if not callable(value):
        raise TypeError(f"{name} must be a function of {argument}, not {type(value).__name__}")
