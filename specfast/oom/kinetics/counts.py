"""Counts of windows that stop at their first frame in a set, and the choice of their lag.

An array of *replicates* has 21 rows: the value on all the data, then without each jackknife block.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from specfast._core import kinetics as core
from specfast._core.oom import JACKKNIFE_BLOCK_COUNT, Batch
from specfast.oom.kinetics import thresholds
from specfast.oom.kinetics.equilibrium import get_resolved_modes, has_equilibrium
from specfast.oom.model import Model
from specfast.oom.parameters import CANDIDATE_LAGS

NO_SET = -1
_RECORD_FIELDS = "blocks", "starts", "origin_sets", "outcomes", "counts", "durations"


class WindowKind(IntEnum):
    """As in csrc/kinetics/stopped_counter.hpp."""

    PAIR = 0
    PRESENT = 1
    FUTURE = 2
    ORIGIN = 3
    EXIT = 4
    LINK = 5


def select_lag(model: Model[Any], history: int) -> int:
    """Stopping makes a long lag free of discretization error, so it may exceed the model's."""
    # Without an equilibrium, the slowest relaxation may be slower than any that is resolved.
    timescale = get_resolved_modes(model)[1].max(initial=0) if has_equilibrium(model) else np.inf
    relaxation_limit = max(
        thresholds.MAX_LAG_FRACTION_OF_TIMESCALE * timescale, model.solution.lag, thresholds.MIN_LAG
    )
    length_limit = thresholds.MAX_LAG_FRACTION_OF_LENGTH * model.trajectory_lengths.typical_length
    return max(int(min(relaxation_limit, length_limit - history, CANDIDATE_LAGS[-1])), 1)


def build_counters(
    model: Model[Any],
    history: int,
    cell_count: int,
    set_count: int,
    kinds: Collection[WindowKind],
    stopping_sets: Collection[int] = (),
    with_half_lag: bool = True,
) -> list[StoppedCounts]:
    """Counters at the lag of the estimates and at half of it, which measures their bias."""
    lag = select_lag(model, history)
    max_stride = model.trajectory_lengths.n_frames // thresholds.MIN_WINDOW_COUNT
    stride = max(min(lag // thresholds.MIN_WINDOWS_PER_LAG, max_stride), 1)
    lags = (lag, lag // 2) if with_half_lag and lag > 1 else (lag,)
    return [
        StoppedCounts(cell_count, set_count, each, history, stride, kinds, stopping_sets)
        for each in lags
    ]


@dataclass(frozen=True)
class Windows:
    """Counted windows of one kind, under one choice of stopping sets.

    An outcome is the cell at the end of a window, or `cell_count` plus the set that stopped it.
    """

    blocks: np.ndarray
    starts: np.ndarray
    origin_sets: np.ndarray
    outcomes: np.ndarray
    counts: np.ndarray
    durations: np.ndarray
    cell_count: int
    set_count: int

    def select_records(self, mask: np.ndarray) -> Windows:
        indices = np.flatnonzero(mask)
        return replace(self, **{name: getattr(self, name).take(indices) for name in _RECORD_FIELDS})

    def __add__(self, other: Windows) -> Windows:
        parts = {name: (getattr(self, name), getattr(other, name)) for name in _RECORD_FIELDS}
        return replace(self, **{name: np.concatenate(pair) for name, pair in parts.items()})

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """The counts from each start cell to each outcome."""
        shape = self.cell_count, self.cell_count + self.set_count
        return sparse.csr_array((self.counts, (self.starts, self.outcomes)), shape=shape)

    @cached_property
    def occupancies(self) -> np.ndarray:
        """Replicates of the number of windows that start in each cell."""
        return self._sum_replicates(self.counts)

    def sum_returns(self, values: np.ndarray, time_reward: float) -> np.ndarray:
        """Replicates of Σ (time_reward × duration + value at the outcome), by start cell.

        `values` holds replicates of a value for each outcome.
        """
        returns = self.counts * values[1 + self.blocks, self.outcomes]
        sums = (self.matrix @ values.T).T
        sums[1:] -= self._sum_by_block(returns)
        return sums + time_reward * self._duration_sums if time_reward else sums

    @cached_property
    def _duration_sums(self) -> np.ndarray:
        return self._sum_replicates(self.durations)

    def _sum_by_block(self, values: np.ndarray) -> np.ndarray:
        size = JACKKNIFE_BLOCK_COUNT * self.cell_count
        sums = np.bincount(self.blocks * self.cell_count + self.starts, values, size)
        return sums.reshape(JACKKNIFE_BLOCK_COUNT, -1)

    def _sum_replicates(self, values: np.ndarray) -> np.ndarray:
        sums = self._sum_by_block(values).astype(float, copy=False)
        return sums.sum(axis=0) - np.pad(sums, ((1, 0), (0, 0)))


class StoppedCounts:
    """Accumulates the windows of one lag, for the given `stopping_sets` or else for all choices."""

    def __init__(
        self,
        cell_count: int,
        set_count: int,
        lag: int,
        history: int,
        stride: int,
        kinds: Collection[WindowKind],
        stopping_sets: Collection[int],
    ) -> None:
        self.cell_count = cell_count
        self.set_count = set_count
        self.lag = lag
        self.span = 2 * (lag + history)
        self.stride = stride
        masks = _build_mask(kinds), _build_mask(stopping_sets)
        self._counter = core.StoppedCounter(cell_count, set_count, lag, history, stride, *masks)

    def add_batch(self, batch: Batch, cells: np.ndarray, sets: np.ndarray, n_threads: int) -> None:
        self._counter.add_batch(batch, cells, sets, n_threads)

    def select_windows(self, kind: WindowKind, stopping_sets: Collection[int]) -> Windows:
        """The windows of `kind` that start outside `stopping_sets` and stop on entering one."""
        windows, visited = self._records[kind]
        is_outcome = np.arange(self.cell_count + self.set_count) < self.cell_count
        is_outcome[[self.cell_count + index for index in stopping_sets]] = True
        mask = np.uint32(_build_mask(stopping_sets))
        return windows.select_records((visited & mask == 0) & is_outcome[windows.outcomes])

    @cached_property
    def _records(self) -> list[tuple[Windows, np.ndarray]]:
        """For each kind, all records and the bit mask of the sets visited before each outcome."""
        table, counts, durations = self._counter.collect_records()
        del self._counter
        records = []
        for kind in WindowKind:
            rows = np.flatnonzero(table[:, 0] == kind)
            _, starts, origins, outcomes, low, high, blocks = table[rows].T.astype(np.int32, "C")
            arrays = blocks, starts, origins - 1, outcomes, counts[rows], durations[rows]
            visited = low.view(np.uint32) | high.view(np.uint32) << 16
            records.append((Windows(*arrays, self.cell_count, self.set_count), visited))
        return records

    @cached_property
    def nonempty_blocks(self) -> np.ndarray:
        blocks = np.concatenate([windows.blocks for windows, _ in self._records])
        return np.flatnonzero(np.bincount(blocks))


def _build_mask(indices: Collection[int]) -> int:
    return sum(1 << index for index in indices)
