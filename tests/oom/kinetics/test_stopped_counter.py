"""The native counts against their definition."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from specfast._core.kinetics import StoppedCounter
from specfast._core.oom import Batch
from specfast.oom.kinetics.counts import WindowKind
from specfast.oom.streaming.source import Source, copy_rows

CELL_COUNT = 3
ALL_KINDS = 63


def count_by_definition(runs, lag, history, stride):
    """{(kind, start cell, origin set + 1, outcome, visited mask): (count, duration)}"""
    counts, durations, step = Counter(), Counter(), lag + history

    def add_window(kind, cell, sets, start, last, last_cell):
        visited = 0
        for frame in range(start + (kind == WindowKind.EXIT), last + 1):
            if sets[frame] >= 0 and not visited >> sets[frame] & 1:
                if frame > start:
                    key = kind, cell, sets[start] + 1, CELL_COUNT + sets[frame], visited
                    counts[key] += 1
                    durations[key] += frame - start
                    if kind == WindowKind.EXIT:
                        return
                visited |= 1 << sets[frame]
        counts[kind, cell, sets[start] + 1, last_cell, visited] += 1
        durations[kind, cell, sets[start] + 1, last_cell, visited] += last - start

    for ordinal, (cells, sets) in enumerate(runs):
        cells = [-1] * history + cells
        for last in range(stride, len(sets)):
            origin, past = last - step, last - step - lag
            is_sampled, has_past = (last + ordinal) % stride == 0, past >= 0 and cells[past] >= 0
            windows = [
                (
                    WindowKind.PAIR,
                    origin,
                    origin,
                    last,
                    is_sampled and origin >= 0 and cells[origin] >= 0,
                ),
                (
                    WindowKind.LINK,
                    last - stride,
                    last - stride,
                    last,
                    is_sampled and cells[last - stride] >= 0,
                ),
                (WindowKind.EXIT, past, origin, last, has_past and sets[origin] >= 0),
            ]
            if has_past and is_sampled:
                windows += [
                    (WindowKind.ORIGIN, past, origin, last, sets[origin] >= 0),
                    (WindowKind.PRESENT, past, past, last - lag, cells[last - lag] >= 0),
                    (WindowKind.FUTURE, past, past, last, cells[last - lag] >= 0),
                ]
            for kind, cell_frame, start, end, is_counted in windows:
                if is_counted and cells[last] >= 0:
                    add_window(kind, cells[cell_frame], sets, start, end, cells[end])
    return {key: (count, durations[key]) for key, count in counts.items()}


@given(
    lengths=st.lists(st.integers(0, 150), min_size=1, max_size=4),
    set_count=st.sampled_from([0, 1, 2, 20, 32]),
    lag=st.integers(1, 5),
    history=st.integers(0, 3),
    stride=st.integers(1, 3),
    n_threads=st.integers(1, 3),
)
def test_counter_matches_definition(lengths, set_count, lag, history, stride, n_threads):
    random, stride = np.random.default_rng(lengths), min(stride, lag)
    runs = []
    for length in lengths:
        cells = random.integers(CELL_COUNT, size=length) - 5 * (random.random(length) < 0.05)
        sets = random.integers(-set_count - 1, set_count, length).repeat(2)[:length]
        runs.append((cells.clip(min=-1).tolist(), sets.clip(min=-1).tolist()))
    packed = [64 * (np.array(cells, int) + 1) + np.array(sets, int) + 1 for cells, sets in runs]

    counter = StoppedCounter(CELL_COUNT, set_count, lag, history, stride, ALL_KINDS, 0)
    for batch in Source(packed, labels=True).iter_batches(2 * (lag + history), max_rows=1):
        cells, sets = np.divmod(copy_rows(batch).astype(int), 64)
        counter.add_batch(
            batch, (cells - 1).astype(np.int16), (sets - 1).astype(np.int8), n_threads
        )
    totals = {}
    for row, count, duration in zip(*(a.tolist() for a in counter.collect_records()), strict=True):
        key = *row[:4], row[4] | row[5] << 16
        previous = totals.get(key, (0, 0))
        totals[key] = previous[0] + count, previous[1] + duration
    assert totals == count_by_definition(runs, lag, history, stride)


@pytest.mark.parametrize(("cell", "set_index", "size"), [(3, 0, 9), (0, 2, 9), (0, 0, 8)])
def test_counter_rejects_invalid_arrays(cell, set_index, size):
    counter = StoppedCounter(CELL_COUNT, 2, 1, 0, 1, ALL_KINDS, 0)
    batch = Batch([np.zeros(9, np.int32)], None, 1)
    with pytest.raises(ValueError, match=r"range|size"):
        counter.add_batch(
            batch, np.full(size, cell, np.int16), np.full(size, set_index, np.int8), 1
        )
