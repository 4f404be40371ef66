"""Pairs the rows of X and y run by run, and by their time stamps where both have them."""

import math
import os
import re
from collections.abc import Sequence

import numpy as np

from specfast._errors import add_hint
from specfast.io.chunks import IGNORE_TIME_HINT
from specfast.io.runs import RunLayout
from specfast.io.schema import TIME_STEP_TOLERANCE, get_unit_ratio

# The relative error of a stamp printed with six digits.
_STAMP_PRECISION = 1e-5
# A smaller overlap of the shorter series suggests different simulations or wrong stamps.
_MIN_OVERLAP_FRACTION = 0.5

type RowPair = tuple[np.ndarray, np.ndarray]


def match_rows(x: RunLayout, y: RunLayout) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The ascending indices of the paired rows of X and of y, or None where all rows are paired.

    A layout without lengths is an array that is paired row by row, so the caller checks its length.
    """
    if not len(x.lengths) or not len(y.lengths):
        return None, None
    _check_file_order(x.paths or (), y.paths or ())
    x_times, y_times = _compute_comparable_times(x, y)
    if len(x.lengths) == len(y.lengths):
        pairs = [_match_run(x, y, run, x_times, y_times) for run in range(len(x.lengths))]
        x_offsets, y_offsets = np.cumsum([0, *x.lengths]), np.cumsum([0, *y.lengths])
        x_rows = np.concatenate([rows + x_offsets[i] for i, (rows, _) in enumerate(pairs)])
        y_rows = np.concatenate([rows + y_offsets[i] for i, (_, rows) in enumerate(pairs)])
    elif x_times and y_times and _is_chronological(x_times) and _is_chronological(y_times):
        # One simulation, of which one side is stored in several parts.
        x_rows, y_rows = _join_times(np.concatenate(x_times), np.concatenate(y_times), "")
    else:
        x_ends, y_ends = (set(np.cumsum(layout.lengths).tolist()) for layout in (x, y))
        if max(x_ends) != max(y_ends) or not (x_ends <= y_ends or y_ends <= x_ends):
            raise ValueError(
                f"X has {len(x.lengths)} runs with {max(x_ends)} rows, but y has {len(y.lengths)} "
                f"runs with {max(y_ends)} rows, and their boundaries do not match"
            )
        return None, None
    return _omit_identity(x_rows, sum(x.lengths)), _omit_identity(y_rows, sum(y.lengths))


def _omit_identity(rows: np.ndarray, row_count: int) -> np.ndarray | None:
    return None if np.array_equal(rows, np.arange(row_count)) else rows


def _is_chronological(times: list[np.ndarray]) -> bool:
    return bool((np.diff(np.concatenate(times)) >= -_get_tolerance(*times)).all())


def _get_tolerance(*times: np.ndarray) -> float:
    return min((0.25 * (run[1] - run[0]) for run in times if len(run) > 1), default=0.0)


def _compute_comparable_times(
    x: RunLayout, y: RunLayout
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The time of every row in the unit of X, or empty lists if the times cannot be compared."""
    ratio = get_unit_ratio(y.schema, x.schema)
    x_times, y_times = _compute_times(x, 1.0), _compute_times(y, ratio or 1.0)
    if not x_times or not y_times:
        return [], []
    if ratio is None or x.schema.time_unit is None:
        # Unstated units are taken as equal only if the steps or the total durations are equal.
        durations = [
            (layout.schema.time_step or 0) * np.array([1, sum(layout.lengths)]) for layout in (x, y)
        ]
        if not np.isclose(*durations, rtol=TIME_STEP_TOLERANCE, atol=0).any():
            return [], []
    return x_times, y_times


def _compute_times(layout: RunLayout, unit_ratio: float) -> list[np.ndarray]:
    step, starts = layout.schema.time_step, layout.start_times
    if not step or not starts or None in starts:
        return []
    pairs = zip(starts, layout.lengths, strict=True)
    return [unit_ratio * ((start or 0) + step * np.arange(length)) for start, length in pairs]


def _match_run(
    x: RunLayout, y: RunLayout, run: int, x_times: list[np.ndarray], y_times: list[np.ndarray]
) -> RowPair:
    x_length, y_length = x.lengths[run], y.lengths[run]
    paths = " and ".join(path for item in (x, y) if item.paths and (path := item.paths[run]))
    location = f"run {run} ({paths}): " if paths else f"run {run}: "
    rows = np.arange(x_length)
    if not x_times or not x_length or not y_length:
        if x_length != y_length:
            raise ValueError(f"{location}X has {x_length} rows, but y has {y_length}")
        return rows, rows
    x_run, y_run = x_times[run], y_times[run]
    if x_length == y_length:
        x_duration, y_duration = np.ptp(x_run), np.ptp(y_run)
        if not math.isclose(x_duration, y_duration, rel_tol=TIME_STEP_TOLERANCE):
            raise _build_time_error(location, x_run, y_run)
        tolerance = max(_get_tolerance(x_run), _STAMP_PRECISION * abs(x_run[0]))
        if abs(x_run[0] - y_run[0]) <= tolerance:
            return rows, rows
    return _join_times(x_run, y_run, location)


def _join_times(x_times: np.ndarray, y_times: np.ndarray, location: str) -> RowPair:
    tolerance = _get_tolerance(x_times, y_times)
    nearest = np.minimum(np.searchsorted(y_times, x_times - tolerance), len(y_times) - 1)
    x_rows = np.flatnonzero(abs(y_times[nearest] - x_times) <= tolerance)
    if len(x_rows) < _MIN_OVERLAP_FRACTION * min(len(x_times), len(y_times)):
        raise _build_time_error(location, x_times, y_times)
    return x_rows, nearest[x_rows]


def _build_time_error(location: str, x_times: np.ndarray, y_times: np.ndarray) -> ValueError:
    x_range, y_range = (
        f"{len(times)} rows at times {times[0]:g} to {times[-1]:g}" for times in (x_times, y_times)
    )
    return add_hint(ValueError(f"{location}X has {x_range}, but y has {y_range}"), IGNORE_TIME_HINT)


def _check_file_order(x_paths: Sequence[str | None], y_paths: Sequence[str | None]) -> None:
    """Raise if both lists have the same file numbers in a different order."""
    x_files, y_files = (list(dict.fromkeys(filter(None, paths))) for paths in (x_paths, y_paths))
    x_numbers, y_numbers = _parse_file_numbers(x_files), _parse_file_numbers(y_files)
    if x_numbers != y_numbers and sorted(x_numbers) == sorted(y_numbers):
        index = next(i for i, numbers in enumerate(x_numbers) if numbers != y_numbers[i])
        raise ValueError(
            f"{x_files[index]} would be paired with {y_files[index]}; give both lists in the same "
            "order, for example as two quoted globs"
        )


def _parse_file_numbers(paths: list[str]) -> list[list[int]]:
    """The numbers in each path, from the first character at which the paths differ."""
    prefix = os.path.commonprefix(paths).rstrip("0123456789")  # noqa: RUF071  (by character)
    return [list(map(int, re.findall(r"\d+", path[len(prefix) :]))) for path in paths]
