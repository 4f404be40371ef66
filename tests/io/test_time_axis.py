"""Splitting by time stamps, compared with the runs from which the stamps were generated."""

import numpy as np
import pytest

from specfast.io import time_axis
from specfast.io.time_axis import TimeAxis, TimeAxisError


def split_frames(times, cuts=(), frames=None, **options):
    """Return the frame indices of each run, and the time step."""
    frames = np.arange(len(times)) if frames is None else frames
    axis, segments = TimeAxis(**options), []
    for part in np.split(np.arange(len(times)), cuts):
        segments += axis.push_frames(np.asarray(times)[part], frames[part])
    runs = []
    for segment in segments + axis.flush_frames():
        runs += [[]] * segment.starts_trajectory
        runs[-1] = runs[-1] + segment.frames.tolist()
    return runs, axis.time_step


def round_to_six_digits(times):
    return np.array([float(f"{time:g}") for time in times])


@pytest.mark.parametrize(
    ("round_times", "start", "step"),
    [
        (np.float32, 1.5e5, 0.02),
        (np.float32, 1.2e6, 0.1),
        (np.float32, 5e6, 0.1),
        (np.float32, 2**20 - 150, 0.1),
        (np.float32, 7e7, 10),
        (np.float32, 3e8, 100),
        (np.float32, 1e10, 1000),
        (round_to_six_digits, 1e6, 8),
        (round_to_six_digits, 1e6, 12.5),
        (round_to_six_digits, 1e6, 2),
        (round_to_six_digits, 1e7, 20),
        (round_to_six_digits, 1e5 - 300, 0.2),
        (round_to_six_digits, 1e6 - 100, 0.5),
    ],
)
def test_rounded_stamps_give_one_run_and_the_true_step(round_times, start, step):
    runs, time_step = split_frames(round_times(start + step * np.arange(3000)), [7, 1500])
    assert runs == [list(range(3000))]
    assert time_step == step


@pytest.mark.parametrize("step", [0.0002, 0.0004, 0.0012, 0.0025])
def test_stamps_with_few_decimals_give_one_run(step):
    times = np.round(step * np.arange(500), 3)
    assert split_frames(times, decimal_resolution=0.001) == ([list(range(500))], step)


def test_restart_is_not_mistaken_for_rounding():
    times = 1e6 + 10 * np.r_[0:50, 49:80, 81:100]
    runs, time_step = split_frames(times, decimal_resolution=1)
    assert runs == [[*range(50), *range(51, 81)], list(range(81, 100))]
    assert time_step == 10


@pytest.mark.parametrize("period", [1, 2, 5])
def test_frames_repeated_by_design_are_dropped(period):
    steps = np.concatenate([np.arange(i, i + period + 1) for i in range(0, 60, period)])
    values = np.sin(steps)
    expected = [np.sin(np.arange(61)).tolist()], 0.1
    assert split_frames(steps / 10, frames=values, decimal_resolution=0.1) == expected
    (run,), _ = split_frames(steps, allow_repeats=True)
    assert steps[run].tolist() == list(range(61))


@pytest.mark.parametrize("series_count", [2, 3, 8])
def test_interleaved_series_are_rejected(series_count):
    with pytest.raises(TimeAxisError, match="repeats"):
        split_frames(np.arange(50).repeat(series_count) / 10, decimal_resolution=0.1)


@pytest.mark.parametrize("factor", [0.5, 0.8, 1.25, 2, 10])
@pytest.mark.parametrize("length", [300, 2000])
def test_change_of_time_step_is_rejected(factor, length):
    times = np.cumsum(np.r_[np.full(length, 4.0), np.full(200, 4.0 * factor)])
    with pytest.raises(TimeAxisError) as caught:
        split_frames(times)
    assert caught.value.row == length


def test_clock_jitter_does_not_split_a_run():
    times = np.arange(2000) + np.random.default_rng(0).uniform(-0.15, 0.15, 2000)
    runs, time_step = split_frames(times)
    assert runs == [list(range(2000))]
    assert time_step == pytest.approx(1, rel=0.02)


def test_constant_stamps_mean_no_time_only_if_allowed():
    assert split_frames(np.zeros(9), allow_constant=True) == ([list(range(9))], None)
    with pytest.raises(TimeAxisError, match="does not advance"):
        split_frames(np.zeros(9))


@pytest.mark.parametrize("seed", range(40))
def test_runs_are_recovered_for_any_chunking(monkeypatch, seed):
    monkeypatch.setattr(time_axis, "WINDOW_FRAMES", 64)
    rng = np.random.default_rng(seed)
    step, offset = rng.choice([0.002, 0.1, 2.5, 100]), rng.choice([0, 1000])
    counts, expected = [], []
    for length in rng.integers(10, 90, rng.integers(1, 8)):
        event = rng.choice(["restart", "gap", "repeat"]) if counts else "restart"
        first = {"restart": 0, "gap": 3, "repeat": 0}[event] + (event != "restart" and counts[-1])
        indices = list(range(len(counts), len(counts) + length))
        if event == "repeat":
            expected[-1] += indices[1:]
        else:
            expected.append(indices)
        counts += range(first, first + length)
    times = np.float32(step * (offset + np.array(counts)))
    for cut_count in (0, 5, len(times)):
        cuts = np.sort(rng.integers(0, len(times), cut_count))
        assert split_frames(times, cuts) == (expected, step)
