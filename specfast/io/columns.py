"""Assigns a role to each column of a table, and selects the features. Used by every format."""

import math
import re
from collections.abc import Sequence
from enum import IntEnum
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from specfast._errors import ParameterHint
from specfast.io.chunks import InputProblem, select_problem
from specfast.io.options import Column, ReadOptions
from specfast.io.schema import (
    Schema,
    format_names,
    get_picoseconds,
    match_names,
    normalize_unit,
    split_unit,
)

# The leading rows from which roles are inferred.
SAMPLE_ROWS = 32
_MIN_COUNTER_ROWS = 5


class Role(IntEnum):
    """Why a column is not a feature. The lowest value provides the time axis."""

    TIME = 0
    STEP = 1
    COUNTER = 2
    RUN = 3
    BOOKKEEPING = 4


_ROLES_BY_STEM = {
    **dict.fromkeys(["time", "simulation time"], Role.TIME),
    **dict.fromkeys(["step", "steps", "timestep", "time step", "step nr."], Role.STEP),
    **dict.fromkeys(["frame", "frames", "unnamed: 0"], Role.COUNTER),
}
_ROLES_OF_FIRST_COLUMN = {"t": Role.TIME, "index": Role.COUNTER}
# These names may also denote data, so their values must increase evenly.
_ROLE_PATTERNS = {
    Role.STEP: re.compile(r"step"),
    Role.TIME: re.compile(r"time|^t$|^[fpnuµμm]s$"),
    Role.COUNTER: re.compile(r"frame|iter|cycle|snapshot|index|^idx$|^unnamed: "),
}
_TEMPERATURE_UNITS = ("k", "c", "°c")
# Columns of OpenMM and CP2K that describe the computer.
_BOOKKEEPING_NAMES = frozenset(
    ["progress (%)", "speed (ns/day)", "time remaining", "elapsed time (s)", "usedtime[s]"]
)
_RUN_WORD = (
    r"(?:run|rep|replica|replicate|walker|traj|trajectory|sim|simulation|seed|seg|segment|clone"
    r"|episode|trial)"
)
RUN_COLUMN = re.compile(rf"(?:{_RUN_WORD}|file)\W?(?:id|name|index|idx|no\.?|nr\.?|number|#)?")
NUMBERED_RUN = re.compile(rf"(?<![a-z]){_RUN_WORD}[\W_]{{0,3}}\d+", re.IGNORECASE)
_RUN_NAME = re.compile(rf"{NUMBERED_RUN.pattern}|\.(?:xtc|trr|dcd|nc)$", re.IGNORECASE)
_PERIODS = {"deg": 360.0, "rad": 2 * math.pi}
_BIAS_NAME = re.compile(r"(?<![a-z])(?:r|max)?bias(?![a-z])", re.IGNORECASE)
TIME_COLUMN_HINTS = (ParameterHint("time", False, "if it is data"),)


class ColumnTable(NamedTuple):
    """What a format states about the columns of a table."""

    # Empty where a column has no name.
    names: tuple[str, ...]
    is_numeric: tuple[bool, ...]
    # Up to SAMPLE_ROWS leading rows. A text cell is an integer that is equal for equal text.
    sample: np.ndarray
    # Where these are None, they are taken from the names.
    units: tuple[str | None, ...] | None = None
    periods: tuple[float | None, ...] | None = None
    # Roles that the format assigns regardless of the name, as (index, role).
    roles: tuple[tuple[int, Role], ...] = ()
    # Evidence of a biased simulation other than a column named bias.
    bias_evidence: str | None = None
    # The first cell of each text column, as (index, text).
    first_texts: tuple[tuple[int, str], ...] = ()


class ColumnSelection(NamedTuple):
    """The indices of the columns to read."""

    features: tuple[int, ...]
    time: int | None
    time_role: Role | None
    run_keys: tuple[int, ...]
    schema: Schema
    problem: InputProblem | None
    # Run columns whose value changes in every row.
    interleaved_keys: tuple[int, ...] = ()

    @property
    def numeric_indices(self) -> list[int]:
        """The features, followed by the time."""
        return [*self.features, *([] if self.time is None else [self.time])]


def get_named_role(name: str, index: int) -> Role | None:
    """The role of a column whose name and index determine it."""
    if name.lower() in _BOOKKEEPING_NAMES:
        return Role.BOOKKEEPING
    stem, unit = split_unit(name)
    if index == 0 and unit not in _TEMPERATURE_UNITS and stem in _ROLES_OF_FIRST_COLUMN:
        return _ROLES_OF_FIRST_COLUMN[stem]
    return _ROLES_BY_STEM.get(stem)


def find_counter_columns(sample: np.ndarray) -> np.ndarray:
    """A mask of the columns that increase in equal steps, apart from restarts and rounding."""
    if len(sample) < _MIN_COUNTER_ROWS:
        return np.zeros(sample.shape[1], bool)
    with np.errstate(all="ignore"):
        steps = np.diff(sample, axis=0)
        is_regular = abs(steps - steps[0]) < 0.01 * steps[0]
        is_restart = (sample[1:] == sample[0]) & (steps < 0)
        is_exact = (is_regular | is_restart).all(axis=0) & (is_regular.mean(axis=0) > 0.6)
        # Rounded stamps have two step sizes, and stay within their difference of a line.
        low, high = steps.min(axis=0), steps.max(axis=0)
        is_rounded = (np.minimum(steps - low, high - steps) < 1e-6 * high).all(axis=0) & (low >= 0)
        is_rounded &= np.ptp(np.cumsum(steps - steps.mean(axis=0), axis=0), axis=0) <= high - low
        is_rounded &= np.count_nonzero(steps, axis=0) >= SAMPLE_ROWS // 4
    return is_exact | is_rounded


def build_counter_problem(label: int | str, is_equilibrium_only: bool) -> InputProblem:
    return InputProblem(
        f"column {label!r} increases in equal steps like time, but is not named as time",
        (ParameterHint("time", label, "if it is time"), *TIME_COLUMN_HINTS),
        is_equilibrium_only,
    )


def select_columns(
    table: ColumnTable, options: ReadOptions, pinned_names: Sequence[str] | None = None
) -> ColumnSelection:
    """Select the columns `pinned_names` if the table has them all, and else those of `options`."""
    names = table.names
    roles = _find_stated_roles(table, options)
    # Indices in `options.columns` must not depend on values, so they count inferred roles too.
    indexable = [i for i, numeric in enumerate(table.is_numeric) if numeric and i not in roles]
    is_counter = find_counter_columns(table.sample)
    inferred = _infer_roles(table, options, roles, is_counter)
    if any(index not in inferred for index in indexable):
        roles |= inferred

    features = match_names(names, pinned_names) if pinned_names else None
    if features is None and options.columns is None:
        features = [index for index in indexable if index not in roles]
    elif features is None:
        features = [
            index
            for column in options.columns or ()
            for index in _find_columns(column, names, indexable)
        ]
    if not features:
        raise ValueError("there is no numeric column other than time")

    clocks = [i for i, role in roles.items() if role <= Role.COUNTER and table.is_numeric[i]]
    time = None if options.time is False else min(clocks, key=roles.__getitem__, default=None)
    run_keys = tuple(i for i, role in roles.items() if role == Role.RUN and i not in features)
    if options.runs == "single":
        run_keys = ()
    problem = _find_bias_problem(table, options)
    interleaved_keys: tuple[int, ...] = ()
    keys = table.sample[:, run_keys]
    if run_keys and len(keys) > 2 and (keys[1:] != keys[:-1]).any(axis=1).all():
        message = (
            f"the run column {names[run_keys[0]]!r} changes in every row, so the runs are "
            "interleaved; sort the rows by that column, or pass the table as a DataFrame"
        )
        problem = problem or InputProblem(message, (ParameterHint("runs", "single"),), True)
        time, run_keys, interleaved_keys = None, (), run_keys
    elif time is None and options.time is True and options.columns is None and len(features) > 1:
        for index in [index for index in features if is_counter[index]][:1]:
            problem = select_problem(
                problem, build_counter_problem(names[index] or index, index != features[0])
            )
    if not any(names) and options.columns is None and options.runs == "auto" and not run_keys:
        problem = problem or _find_run_index_problem(table.sample, features)
    time_role = None if time is None else roles[time]
    schema = _build_schema(table, features, roles, time)
    return ColumnSelection(
        tuple(features), time, time_role, run_keys, schema, problem, interleaved_keys
    )


def _find_run_index_problem(sample: np.ndarray, features: list[int]) -> InputProblem | None:
    """Detect an unnamed first column that is 0 or 1 throughout `sample`, beside real numbers."""
    if len(sample) < SAMPLE_ROWS or features[0] != 0 or np.array_equal(sample, sample.round()):
        return None
    if sample[0, 0] not in (0, 1) or np.ptp(sample[:, 0]):
        return None
    return InputProblem(
        "column 0 is unnamed and starts with a constant integer, like the index of a run",
        (
            ParameterHint("run_column", 0, "if it is"),
            ParameterHint("runs", "single", "if it is not"),
        ),
        is_equilibrium_only=True,
    )


def _find_stated_roles(table: ColumnTable, options: ReadOptions) -> dict[int, Role]:
    names = table.names
    named_roles = ((i, get_named_role(name, i)) for i, name in enumerate(names) if name)
    roles = {index: role for index, role in named_roles if role is not None}
    if options.time is True and len(names) > 1 and any(names) and not names[0]:
        # The index column of pandas and R.
        roles[0] = Role.COUNTER
    roles |= {i: role for i, role in table.roles if options.time is True or role > Role.COUNTER}
    if not isinstance(options.time, bool):
        roles = {index: max(role, Role.COUNTER) for index, role in roles.items()}
        roles[_find_columns(options.time, names, range(len(names)))[0]] = Role.TIME
    if options.run_column is not None:
        roles[_find_columns(options.run_column, names, range(len(names)))[0]] = Role.RUN
    return roles


def _infer_roles(
    table: ColumnTable, options: ReadOptions, stated: dict[int, Role], is_counter: np.ndarray
) -> dict[int, Role]:
    """The roles that a name suggests and the values confirm."""
    roles = {
        index: Role.RUN
        for index, text in table.first_texts
        if index not in stated and options.run_column is None and _RUN_NAME.search(text)
    }
    for index, name in enumerate(table.names):
        if not name or index in stated:
            continue
        stem, unit = split_unit(name)
        if RUN_COLUMN.fullmatch(stem):
            values = table.sample[:, index]
            if np.array_equal(values, values.round()):
                roles[index] = Role.RUN if options.run_column is None else Role.BOOKKEEPING
        elif is_counter[index] and table.is_numeric[index] and unit not in _TEMPERATURE_UNITS:
            matches = [role for role, pattern in _ROLE_PATTERNS.items() if pattern.search(stem)]
            if get_picoseconds(unit) or matches:
                role = Role.TIME if get_picoseconds(unit) else matches[0]
                roles[index] = role if options.time is True else Role.BOOKKEEPING
    return roles


def _find_bias_problem(table: ColumnTable, options: ReadOptions) -> InputProblem | None:
    if options.allow_bias:
        return None
    name = next(filter(_BIAS_NAME.search, table.names), None)
    if not (evidence := f"the column {name!r}" if name else table.bias_evidence):
        return None
    return InputProblem(
        f"{evidence} shows that the simulation was biased, so the estimate would not be the "
        "equilibrium of the unbiased system",
        (ParameterHint("allow_bias", True, "to use the frames regardless"),),
        is_equilibrium_only=True,
    )


def get_angle_period(unit: str | None) -> float | None:
    return _PERIODS.get(normalize_unit(unit) or "")


def _infer_period(table: ColumnTable, index: int) -> float | None:
    name = table.names[index]
    period = get_angle_period(split_unit(name)[1])
    # A suffix without brackets may be a word, as in gyr_rad, so the values must be angles.
    if period and not name.endswith((")", "]")) and (abs(table.sample[:, index]) > period).any():
        return None
    return period


def _build_schema(
    table: ColumnTable, features: list[int], roles: dict[int, Role], time: int | None
) -> Schema:
    names = tuple(table.names[index] for index in features)
    units = tuple(
        table.units[index] if table.units else split_unit(table.names[index])[1]
        for index in features
    )
    periods = tuple(
        None if i in roles else table.periods[i] if table.periods else _infer_period(table, i)
        for i in features
    )
    time_unit = None
    if time is not None and roles[time] != Role.COUNTER:
        stem, unit = split_unit(table.names[time])
        time_unit = "steps" if roles[time] == Role.STEP else stem if get_picoseconds(stem) else unit
    return Schema(
        names if all(names) else None,
        units if any(units) else None,
        periods if any(periods) else None,
        time_unit=time_unit,
    )


def _find_columns(column: Column, names: Sequence[str], indexable: Sequence[int]) -> list[int]:
    if isinstance(column, str) and any(names):
        return find_named_columns(column, names)
    return [indexable[validate_column_index(column, len(indexable))]]


def validate_column_index(column: Column, column_count: int) -> int:
    """Return `column` as a non-negative index."""
    if isinstance(column, str):
        raise ValueError(f"the columns have no names, so select {column!r} by its index")
    if not -column_count <= column < column_count:
        raise ValueError(
            f"there is no column {column}: there are {column_count}, counted from 0 without time"
        )
    return column % column_count


def find_named_columns(requested: str, names: Sequence[str]) -> list[int]:
    """The indices that a name matches: exactly, in any case, without its unit, or as a pattern."""
    folded = requested.strip().casefold()
    stem, unit = split_unit(folded)
    for is_match in (
        lambda name: name == requested,
        lambda name: name.casefold() == folded,
        lambda name: split_unit(name) == (stem, unit),
        lambda name: unit is None and split_unit(name)[0] == stem,
    ):
        indices = [index for index, name in enumerate(names) if name and is_match(name)]
        if len(indices) > 1:
            raise ValueError(f"{len(indices)} columns are named {requested!r}; select one by index")
        if indices:
            return indices
    # The name of a vector selects its components.
    for pattern in (folded, f"{folded}.[xyz]", f"{folded}.[0-9]*"):
        if indices := [i for i, n in enumerate(names) if n and fnmatchcase(n.casefold(), pattern)]:
            return indices
    available = format_names([name for name in names if name])
    raise ValueError(f"there is no column {requested!r} among {available}")
