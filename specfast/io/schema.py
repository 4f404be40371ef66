"""The description of a data set that is stored with a fit and checked by every later call."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from specfast._parameter_validation import is_finite_number

# Time steps that differ by more than this fraction are different output intervals.
TIME_STEP_TOLERANCE = 0.1
# Programs print periods with as few as four digits.
_PERIOD_TOLERANCE = 1e-3
_MAX_LISTED_NAMES = 12
_UNIT = re.compile(r"(?:[(\[（]([^()\[\]（）]*)[)\]）]|[/_ ]\s*([fpnuµμm]?s|deg|degrees|rad))$")
_UNIT_SPELLINGS = {
    "us": ("µs", "μs"),
    "s": ("sec", "seconds"),
    "deg": ("degree", "degrees", "°"),
    "rad": ("radian", "radians"),
    "å": ("a", "ang", "angstrom", "angstroms", "ångström"),
    "kj/mol": ("kj/mole", "kj mol-1"),
    "kcal/mol": ("kcal/mole", "kcal mol-1"),
}
_CANONICAL_UNITS = {alias: unit for unit, aliases in _UNIT_SPELLINGS.items() for alias in aliases}
_PICOSECONDS = {"fs": 1e-3, "ps": 1.0, "ns": 1e3, "us": 1e6, "ms": 1e9, "s": 1e12}


@dataclass(frozen=True)
class Schema:
    """What a source states about its frames. None means that it does not state the value.

    `names`, `units` and `periods` have one entry per column. `feature_definition` is JSON text
    from which the molecular reader rebuilds the same features for other files.
    """

    names: tuple[str, ...] | None = None
    units: tuple[str | None, ...] | None = None
    periods: tuple[float | None, ...] | None = None
    time_step: float | None = None
    time_unit: str | None = None
    feature_definition: str | None = None

    def encode(self) -> dict[str, Any]:
        return {
            "names": self.names and list(self.names),
            "units": self.units and list(self.units),
            "periods": self.periods and list(self.periods),
            "time_step": self.time_step,
            "time_unit": self.time_unit,
            "feature_definition": self.feature_definition,
        }

    @classmethod
    def decode(cls, state: dict[str, Any] | None) -> Schema:
        """The inverse of `encode`. Models saved without a schema pass None."""
        if state is None:
            return cls()
        columns = [state["names"], state["units"], state["periods"]]
        names, units, periods = (tuple(values) if values else None for values in columns)
        texts = [*(units or ()), state["time_unit"], state["feature_definition"]]
        numbers = [*(periods or ()), state["time_step"]]
        if not (
            all(isinstance(name, str) for name in names or ())
            and all(isinstance(text, str | None) for text in texts)
            and all(number is None or is_finite_number(number, above=0) for number in numbers)
            and len({len(values) for values in columns if values}) <= 1
        ):
            raise ValueError("invalid saved schema: a field has the wrong type or length")
        return cls(names, units, periods, state["time_step"], state["time_unit"], texts[-1] or None)

    @property
    def column_count(self) -> int | None:
        return len(self.names or self.units or self.periods or ()) or None

    def fill_from(self, other: Schema) -> Schema:
        """This schema, with the fields that it does not state taken from `other`."""
        timed = self if self.time_step else other
        if self.column_count not in (None, other.column_count):
            other = Schema()
        return Schema(
            self.names or other.names,
            self.units or other.units,
            self.periods or other.periods,
            timed.time_step,
            timed.time_unit,
            self.feature_definition or other.feature_definition,
        )

    def take_columns(self, indices: Sequence[int]) -> Schema:
        names, units, periods = (
            values and tuple(values[index] for index in indices)
            for values in (self.names, self.units, self.periods)
        )
        return replace(self, names=names, units=units, periods=periods)  # type: ignore[arg-type]


@runtime_checkable
class ChunkedSource(Protocol):
    """Trajectories with a schema, which can be iterated repeatedly in chunks."""

    @property
    def schema(self) -> Schema:
        """Describes the frames that `pieces` yields."""

    def pieces(self, labels: bool = False) -> Iterator[tuple[np.ndarray, bool]]:
        """Yield `(frames, starts_trajectory)` in order."""

    def conform(self, expected: Schema) -> Self:
        """The same data with the columns of `expected`. A mismatch raises when it is read."""


@lru_cache(maxsize=1 << 14)
def split_unit(name: str) -> tuple[str, str | None]:
    """Return the case-folded stem and the unit: 'Time (ps)' gives ('time', 'ps')."""
    name = name.lower().strip()
    unit = _UNIT.search(name[-40:])
    stem = name[: -len(unit[0])] if unit else name
    return " ".join(stem.replace("_", " ").split()), unit and (unit[1] or unit[2])


def normalize_unit(unit: str | None) -> str | None:
    return unit and _CANONICAL_UNITS.get(unit.lower(), unit.lower())


def get_picoseconds(unit: str | None) -> float | None:
    """The length of `unit` in ps, or None if it is not a unit of time."""
    return _PICOSECONDS.get(normalize_unit(unit) or "")


def get_unit_ratio(schema: Schema, expected: Schema) -> float | None:
    """The factor that converts times of `schema` to the unit of `expected`, if they compare."""
    length, expected_length = get_picoseconds(schema.time_unit), get_picoseconds(expected.time_unit)
    if length and expected_length:
        return length / expected_length
    return 1.0 if schema.time_unit == expected.time_unit else None


def _get_name_key(name: str) -> str | float:
    """Names match without case and unit; numeric names, such as wavenumbers, match by value."""
    try:
        return float(name)
    except ValueError:
        return split_unit(name)[0]


def match_names(names: Sequence[str], expected: Sequence[str]) -> list[int] | None:
    """The index in `names` of each expected name, or None if one is missing or ambiguous."""
    for get_key in (str, str.casefold, _get_name_key):
        keys, expected_keys = list(map(get_key, names)), list(map(get_key, expected))
        if keys == expected_keys:
            return list(range(len(keys)))
        counts = Counter(keys)
        if all(counts[key] == 1 for key in expected_keys):
            indices = {key: index for index, key in enumerate(keys)}
            return [indices[key] for key in expected_keys]
    return None


def format_names(names: Sequence[str]) -> str:
    suffix = f" and {len(names) - _MAX_LISTED_NAMES} more" if len(names) > _MAX_LISTED_NAMES else ""
    return f"{list(names[:_MAX_LISTED_NAMES])}{suffix}"


def describe_unit_mismatch(schema: Schema, expected: Schema) -> str | None:
    """Name the first column whose unit or period differs. Columns must be in the same order."""
    if schema.column_count != expected.column_count:
        return None
    labels = schema.names or range(schema.column_count or 0)
    for label, unit, other in zip(labels, schema.units or (), expected.units or (), strict=False):
        if unit and other and normalize_unit(unit) != normalize_unit(other):
            return f"column {label!r} has the unit {unit!r}, but {other!r} is expected"
    for label, period, expected_period in zip(
        labels, schema.periods or (), expected.periods or (), strict=False
    ):
        if not math.isclose(period or 0, expected_period or 0, rel_tol=_PERIOD_TOLERANCE):
            return f"column {label!r} has the period {period}, but {expected_period} is expected"
    return None


def describe_time_step_mismatch(schema: Schema, expected: Schema) -> str | None:
    unit_ratio = get_unit_ratio(schema, expected)
    if not (schema.time_step and expected.time_step and unit_ratio):
        return None
    if abs(unit_ratio * schema.time_step / expected.time_step - 1) <= TIME_STEP_TOLERANCE:
        return None
    actual_step, expected_step = (
        f"{item.time_step:g} {item.time_unit or ''}".strip() for item in (schema, expected)
    )
    return f"the time step is {actual_step}, but {expected_step} is expected"
