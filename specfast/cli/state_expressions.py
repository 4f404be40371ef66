"""The expressions of `--state`, such as 'helix: -120 < psi < 50, phi < 0'."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from specfast.cli.argument_types import parse_column, parse_number
from specfast.cli.dataset import Columns
from specfast.cli.errors import UsageError

_COMPARISON = re.compile(r"(<=|>=|<|>)")
_EQUATION = re.compile(r"^([^<>=]+)==?([^<>=]+)$")
_CONJUNCTION = re.compile(r",|&+|\band\b", re.IGNORECASE)

# Maps frames (n, columns), or labels (n,), to booleans (n,).
type Indicator = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Bound:
    """A lower bound on `column` if `sign` is 1, and an upper bound if it is -1."""

    column: str
    sign: int
    value: float
    is_inclusive: bool


def parse_states(expressions: list[str]) -> dict[str, list[Bound]]:
    states = dict(map(parse_state, expressions))
    if len(states) < len(expressions):
        raise UsageError("two --state options have the same name")
    return states


def parse_state(expression: str) -> tuple[str, list[Bound]]:
    """The state's name, which defaults to the expression, and its bounds."""
    name, colon, conditions = expression.partition(":")
    if not colon or _COMPARISON.search(name):
        name = conditions = expression
    bounds = []
    for condition in _CONJUNCTION.split(conditions):
        condition = _EQUATION.sub(r"\2 <= \1 <= \2", condition)
        tokens = [token.strip() for token in _COMPARISON.split(condition)]
        terms, operators = tokens[::2], tokens[1::2]
        # A column index is a number too, so of two numbers the first is the column.
        starts_with_limit = len(terms) == 3 or (_is_number(terms[0]) and not _is_number(terms[-1]))
        column = terms.pop(int(starts_with_limit))
        if len(terms) not in (1, 2) or not column or not all(map(_is_number, terms)):
            raise UsageError(
                f"--state {expression!r} is invalid at {condition.strip()!r}; write it like "
                "'helix: -120 < psi < 50, phi < 0'"
            )
        for index, (limit, operator) in enumerate(zip(terms, operators, strict=True)):
            is_lower = operator.startswith("<") == (starts_with_limit and index == 0)
            bounds.append(
                Bound(column, 1 if is_lower else -1, parse_number(limit), "=" in operator)
            )
    return name.strip(), bounds


def _is_number(text: str) -> bool:
    try:
        return not np.isnan(parse_number(text))
    except ValueError:
        return False


def build_indicator(name: str, bounds: list[Bound], columns: Columns) -> Indicator:
    """A function that tests whether frames satisfy all `bounds`.

    The range of an angle runs upwards from its lower bound to its upper one, modulo the period.
    """
    bounds_by_index: dict[int, list[Bound]] = {}
    for bound in sorted(bounds, key=lambda bound: -bound.sign):
        bounds_by_index.setdefault(columns.find_index(parse_column(bound.column)), []).append(bound)

    conditions = []
    for index, column_bounds in bounds_by_index.items():
        period, limits = columns.periods[index], [bound.value for bound in column_bounds]
        is_range = [bound.sign for bound in column_bounds] == [1, -1]
        if is_range and limits[0] > limits[1] and not period:
            raise ValueError(f"--state {name!r} is empty: its lower bound is above its upper one")
        if period and abs(limit := max(limits, key=abs)) > 2 * period:
            raise ValueError(
                f"--state {name!r} has the bound {limit:g}, but {columns.names[index]} has the "
                f"period {period:.4g}; give bounds in the files' units"
            )
        conditions.append((index, column_bounds, period if is_range else None))

    def is_inside(frames: np.ndarray) -> np.ndarray:
        inside = np.ones(len(frames), bool)
        for index, column_bounds, period in conditions:
            values = frames if frames.ndim == 1 else frames[:, index]
            limits = [bound.value for bound in column_bounds]
            if period:
                width = limits[1] - limits[0]
                values = (values - limits[0]) % period
                limits = [0, width if width >= 0 else width % period]
            for bound, limit in zip(column_bounds, limits, strict=True):
                margin = bound.sign * (values - limit)
                inside &= margin >= 0 if bound.is_inclusive else margin > 0
        return inside

    return is_inside
