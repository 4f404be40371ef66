"""Splits the frames of one file into trajectories by their time stamps.

The time step is estimated once, from a fixed number of leading stamps. Each later frame is then
classified by its interval from the previous frame alone, so the result is independent of chunking:

    within the stamps' resolution of the time step   continues the trajectory
    zero                                             a repeated frame, which is dropped
    negative, or far from the time step              starts a trajectory
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from specfast._errors import add_hint
from specfast.io.chunks import IGNORE_TIME_HINT
from specfast.io.schema import TIME_STEP_TOLERANCE

# The time step is estimated from this many frames, or from fewer if they exceed this size.
WINDOW_FRAMES = 1024
_WINDOW_BYTES = 1 << 25
_MIN_WINDOW_FRAMES = 16
# An interval within this fraction of the time step is clock jitter: no frame is missing.
_MAX_JITTER = 0.45
# This many consecutive intervals outside TIME_STEP_TOLERANCE are a new time step, not jitter.
_MAX_JITTER_FRAMES = 64
# This many repeats or gaps within twice as many frames are irregular sampling, not restarts.
_MAX_IRREGULAR_STEPS = 4
# Deviations from the median interval that are at least this frequent may be rounding.
_MIN_ROUNDED_FRACTION = 1 / 8
# Intervals that agree to this relative tolerance differ only by double-precision rounding.
_EXACT_TOLERANCE = 1e-7
# C's %g, which GROMACS uses for times.
_PRINTED_DIGITS = 6
_NO_ROWS = np.empty(0, np.intp)


class TimeAxisError(ValueError):
    """The stamps are not an evenly spaced axis. `row` counts from the first frame of the file."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(f"{reason}, but lags require evenly spaced frames")
        self.row, self.reason = row, reason
        add_hint(self, IGNORE_TIME_HINT)

    def __reduce__(self) -> tuple[type, tuple[int, str]]:
        return type(self), (self.row, self.reason)


class Segment(NamedTuple):
    frames: np.ndarray
    starts_trajectory: bool
    start_time: float | None


class TimeAxis:
    """Receives the frames of one file through `push_frames`, followed by one `flush_frames`.

    Parameters
    ----------
    decimal_resolution
        The value of the last printed digit of the stamps, or 0 for binary stamps.
    is_exact
        Whether the stamps are step or frame numbers, which are never rounded.
    allow_repeats
        Whether the writer repeats frames by design, so that any number of repeats is dropped.
    allow_constant
        Whether constant stamps mean that the file has no time, rather than an error.
    """

    def __init__(
        self,
        decimal_resolution: float = 0.0,
        *,
        is_exact: bool = False,
        allow_repeats: bool = False,
        allow_constant: bool = False,
    ) -> None:
        self.time_step: float | None = None
        self._decimal_resolution = decimal_resolution
        self._is_exact = is_exact
        self._allow_repeats = allow_repeats
        self._allow_constant = allow_constant
        # The arguments of `push_frames`, until the time step has been estimated.
        self._pending: list[tuple[np.ndarray, np.ndarray, Sequence[int]]] | None = []
        self._pushed_count = self._split_count = 0
        self._last_time = np.nan
        self._last_frame: np.ndarray | None = None
        self._irregular_rows = self._jitter_rows = _NO_ROWS

    def push_frames(
        self, times: np.ndarray, frames: np.ndarray, run_starts: Sequence[int] = ()
    ) -> list[Segment]:
        """Return the segments that are complete. Rows in `run_starts` start a trajectory."""
        if not len(times):
            return []
        times = np.asarray(times, float)
        self._pushed_count += len(times)
        if self._pending is None:
            self._check_finite(times)
            return self._split_frames(times, frames, run_starts)
        self._pending.append((times, frames, run_starts))
        return self.flush_frames() if self._pushed_count >= _get_window_length(frames) else []

    def flush_frames(self) -> list[Segment]:
        """Return the segments that were held back for the estimate of the time step."""
        pending, self._pending = self._pending, None
        if not pending:
            return []
        times, frames, run_starts = pending[0]
        if len(pending) > 1:
            offsets = np.cumsum([0, *(len(item[0]) for item in pending)]).tolist()
            times, frames = (np.concatenate([item[i] for item in pending]) for i in (0, 1))
            run_starts = [offsets[i] + row for i, item in enumerate(pending) for row in item[2]]
        with np.errstate(all="ignore"):
            # The usual case, in few NumPy calls because there may be very many short files.
            intervals = times[1:] - times[:-1]
            shortest = float(intervals.min()) if len(intervals) and not run_starts else 0.0
            if shortest > 0 and shortest > (1 - _EXACT_TOLERANCE) * intervals.max():
                self.time_step = float(f"{shortest:.6g}")
                self._split_count, self._last_time = len(times), times[-1]
                self._last_frame = frames[-1:].copy()
                return [Segment(frames, True, float(times[0]))]
            self._check_finite(times)
            length = _get_window_length(frames)
            self.time_step = self._estimate_time_step(times[:length], frames[:length], run_starts)
        return self._split_frames(times, frames, run_starts)

    def _check_finite(self, times: np.ndarray) -> None:
        if not (is_finite := np.isfinite(times)).all():
            row = self._split_count + int(is_finite.argmin())
            raise TimeAxisError(row, "the time is not a finite number")

    def _estimate_time_step(
        self, times: np.ndarray, frames: np.ndarray, run_starts: Sequence[int]
    ) -> float | None:
        intervals = times[1:] - times[:-1]
        intervals[[row - 1 for row in run_starts if 0 < row < len(times)]] = np.nan
        is_forward = (intervals > 0) & (intervals < np.inf)
        if not is_forward.any():
            within_runs = np.flatnonzero(~np.isnan(intervals))
            is_constant = not intervals[within_runs].any()
            if len(within_runs) > 1 and not (is_constant and self._allow_constant):
                raise TimeAxisError(int(within_runs[0]) + 1, "the time does not advance")
            return None
        median = np.quantile(intervals[is_forward], 0.5, method="lower")
        resolution = self._compute_resolution(times[:-1], times[1:])
        deviations = abs(intervals - median)
        is_regular = deviations <= TIME_STEP_TOLERANCE * median
        is_candidate = is_regular | ((intervals >= 0) & (deviations <= 1.01 * resolution))
        if np.array_equal(_are_frames_equal(frames[:-1], frames[1:]), intervals == 0):
            is_candidate &= intervals > 0
        if self._is_rounded(intervals, is_candidate, is_regular, resolution[is_candidate].max()):
            is_regular = is_candidate
        return _round_mean_interval(intervals, is_regular)

    def _is_rounded(
        self,
        intervals: np.ndarray,
        is_candidate: np.ndarray,
        is_regular: np.ndarray,
        resolution: float,
    ) -> bool:
        """Whether rounding, rather than restarts and gaps, explains the candidate intervals."""
        candidates = intervals[is_candidate]
        # Rounding errors do not accumulate: every stamp stays near one evenly spaced grid.
        if np.ptp(np.cumsum(candidates - candidates.mean())) > 1.5 * resolution:
            return False
        group_sizes = np.diff(np.flatnonzero(candidates), prepend=-1)
        # A constant number of rows per stamp is interleaved series or repeats by design.
        is_grouped = len(set(group_sizes[1:])) == 1 and group_sizes[-1] in {2, group_sizes[0]} - {1}
        if is_grouped and resolution == self._decimal_resolution:
            return False
        rounded_count = len(candidates) - np.count_nonzero(is_regular)
        if rounded_count >= max(_MAX_IRREGULAR_STEPS, _MIN_ROUNDED_FRACTION * len(candidates)):
            return True
        # Users choose round time steps: 1000 ps stored as multiples of 1024, not 1024 ps.
        rounded_digits, exact_digits = (
            len(f"{_round_mean_interval(intervals, mask):e}".partition("e")[0].rstrip("0"))
            for mask in (is_candidate, is_regular)
        )
        return rounded_digits < exact_digits and resolution > self._decimal_resolution

    def _compute_resolution(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        """The coarsest grid that both stamps lie on: fixed decimals, float32 or %g."""
        if self._is_exact:
            return np.zeros(len(later))
        stamps = np.array([earlier, later])
        single = stamps.astype(np.float32)
        is_single = abs(single - stamps) <= self._decimal_resolution / 2 + 1e-7 * np.spacing(single)
        resolution = np.where(is_single.all(axis=0), np.spacing(abs(single).max(axis=0)), 0.0)
        last_digit = 10 ** (np.floor(np.log10(abs(stamps))) + 1 - _PRINTED_DIGITS)
        multiples = stamps / last_digit
        is_printed = (abs(multiples - multiples.round()) < 1e-6).all(axis=0)
        resolution = np.fmax(resolution, np.where(is_printed, last_digit.max(axis=0), 0.0))
        return np.fmax(resolution, self._decimal_resolution)

    def _split_frames(
        self, times: np.ndarray, frames: np.ndarray, run_starts: Sequence[int]
    ) -> list[Segment]:
        starts = [0] if self._split_count == 0 else []
        starts += run_starts
        repeats = _NO_ROWS
        if step := self.time_step:
            with np.errstate(all="ignore"):
                intervals = np.empty(len(times))
                np.subtract(times[1:], times[:-1], out=intervals[1:])
                intervals[0] = times[0] - self._last_time
                intervals[starts] = step
                if max(intervals.max() - step, step - intervals.min()) > TIME_STEP_TOLERANCE * step:
                    jumps, repeats = self._classify_intervals(times, frames, intervals, step)
                    starts += jumps.tolist()
        self._split_count += len(times)
        self._last_time, self._last_frame = times[-1], frames[-1:].copy()
        starts = sorted(set(starts))
        start_times = times[starts].tolist() if step or len(times) == 1 else None
        if len(repeats):
            frames = np.delete(frames, repeats, axis=0)
            starts = (starts - np.searchsorted(repeats, starts)).tolist()
        return split_segments(frames, starts, start_times)

    def _classify_intervals(
        self, times: np.ndarray, frames: np.ndarray, intervals: np.ndarray, step: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows that start a trajectory, and the rows that repeat their predecessor."""
        rows = np.flatnonzero(abs(intervals - step) > TIME_STEP_TOLERANCE * step)
        earlier = np.where(rows > 0, times[rows - 1], self._last_time)
        resolution = self._compute_resolution(earlier, times[rows])
        # Rounded intervals are the two multiples of the resolution that enclose the step.
        limit = resolution - 0.01 * np.minimum(resolution, step)
        rows = rows[(intervals[rows] < 0) | (abs(intervals[rows] - step) >= limit)]
        is_jitter = abs(intervals[rows] - step) <= _MAX_JITTER * step
        jitter, rows = rows[is_jitter], rows[~is_jitter]
        repeats, jumps = rows[intervals[rows] == 0], rows[intervals[rows] != 0]

        irregular = jumps[intervals[jumps] > 0]
        if len(repeats) and not self._allow_repeats:
            previous = frames[repeats - 1]
            if repeats[0] == 0 and self._last_frame is not None:
                previous[:1] = self._last_frame
            differing = repeats[~_are_frames_equal(previous, frames[repeats])]
            irregular = np.union1d(irregular, differing)
        self._irregular_rows = _check_density(
            np.concatenate([self._irregular_rows, irregular + self._split_count]),
            _MAX_IRREGULAR_STEPS,
            2 * _MAX_IRREGULAR_STEPS,
            f"the time repeats or deviates from the time step {step:g} in most frames",
        )
        self._jitter_rows = _check_density(
            np.concatenate([self._jitter_rows, jitter + self._split_count]),
            _MAX_JITTER_FRAMES,
            _MAX_JITTER_FRAMES,
            f"the time step changes from {step:g}",
        )
        return jumps, repeats


def split_segments(
    frames: np.ndarray, starts: list[int], start_times: list[float] | None = None
) -> list[Segment]:
    """Split `frames` before each of the ascending rows `starts`."""
    bounds = [*starts, len(frames)]
    segments = [Segment(frames[: bounds[0]], False, None)] if bounds[0] else []
    for index, start in enumerate(starts):
        start_time = start_times[index] if start_times else None
        segments.append(Segment(frames[start : bounds[index + 1]], True, start_time))
    return segments


def _get_window_length(frames: np.ndarray) -> int:
    frame_bytes = max(1, frames.nbytes // len(frames))
    return min(WINDOW_FRAMES, max(_MIN_WINDOW_FRAMES, _WINDOW_BYTES // frame_bytes))


def _are_frames_equal(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Per frame, whether half of the values agree; a repeated step recomputes forces."""
    is_close = np.isclose(first, second, 1e-6, 0.0) if first.dtype.kind == "f" else first == second
    return is_close.mean(axis=tuple(range(1, first.ndim))) >= 0.5


def _round_mean_interval(intervals: np.ndarray, mask: np.ndarray) -> float:
    """The shortest decimal number within the rounding error of the mean of `intervals[mask]`."""
    selected = intervals[mask]
    mean = float(selected.mean())
    # The sum of consecutive intervals has the rounding error of a single interval.
    sequence_count = np.count_nonzero(np.diff(mask, prepend=False) & mask)
    error = min(np.ptp(selected) * sequence_count / len(selected), TIME_STEP_TOLERANCE * mean / 2)
    candidates = [float(f"{mean:.{digits}g}") for digits in range(1, 7)]
    return next((value for value in candidates if abs(value - mean) <= error), candidates[-1])


def _check_density(rows: np.ndarray, count: int, span: int, reason: str) -> np.ndarray:
    """Raise if `count` of `rows` lie within `span` rows. Return those that a later call needs."""
    dense = np.flatnonzero(rows[count - 1 :] - rows[: 1 - count] < span)
    if len(dense):
        raise TimeAxisError(int(rows[dense[0]]), reason)
    return rows[1 - count :]
