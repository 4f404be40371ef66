"""The passage time, rate and committor between a source and a target, from one pass."""

from collections.abc import Callable, Collection
from typing import Any, NoReturn

import numpy as np

from specfast._errors import InsufficientData
from specfast.oom.analysis.averages import split_by_length
from specfast.oom.kinetics import estimates
from specfast.oom.kinetics.cells import GAP, Encoder, compute_cell_weights, shift_to_ngram_ends
from specfast.oom.kinetics.counts import StoppedCounts, WindowKind, build_counters, select_lag
from specfast.oom.kinetics.equilibrium import get_max_trapped_fraction
from specfast.oom.kinetics.estimates import Estimate
from specfast.oom.kinetics.outputs import FrameValues
from specfast.oom.kinetics.sets import SOURCE, TARGET, SetAssignment
from specfast.oom.kinetics.stopped_system import SYSTEM_KINDS, StoppedSystem
from specfast.oom.streaming.executors import LocalExecutor

# Opens the trajectories with batches that overlap by the given number of frames.
type ExecutorFactory = Callable[[int], LocalExecutor]

_BOTH_SETS = SOURCE, TARGET


class TransitionAnalysis:
    def __init__(
        self, encoder: Encoder, source: Any, target: Any, open_executor: ExecutorFactory
    ) -> None:
        self._encoder = encoder
        self._assignment = SetAssignment(encoder.model, source, target)
        self._open_executor = open_executor
        self._max_trapped_fraction = get_max_trapped_fraction(encoder.model)

    def estimate_passage_time(self) -> Estimate:
        counts, weights = self._count_windows((*SYSTEM_KINDS, WindowKind.ORIGIN), [TARGET])
        times = estimates.estimate_passage_times(
            counts, TARGET, weights, self._max_trapped_fraction
        )
        estimate = Estimate(times.variants[:, SOURCE])
        if np.isnan(estimate.value):
            self._raise_source_unsampled()
        if np.isinf(estimate.value):
            self._raise_target_unreached()
        return estimate

    def estimate_rate(self) -> Estimate:
        counts, weights = self._count_windows((*SYSTEM_KINDS, WindowKind.EXIT), _BOTH_SETS)
        estimate = Estimate(estimates.estimate_rates(counts, weights).variants[:, SOURCE, TARGET])
        if np.isnan(estimate.value):
            self._raise_source_unsampled()
        if estimate.value <= 0:
            self._raise_target_unreached()
        return estimate

    def estimate_committor(self) -> list[np.ndarray]:
        output = FrameValues((), float, self._encoder.model.trajectory_lengths.n_frames)
        (counts,), weights = self._count_windows(SYSTEM_KINDS, _BOTH_SETS, output)
        system = StoppedSystem(counts, _BOTH_SETS, weights)
        boundary = np.eye(2)[TARGET]
        returns = system.pairs.sum_returns(system.solve_corrected(boundary, 0).values, 0)[0]
        occupancies = np.where(system.is_connected, system.pairs.occupancies[0], np.nan)
        table = np.r_[(returns / occupancies).clip(0, 1), boundary, np.nan]
        is_unconnected = np.r_[np.isnan(occupancies), False, False, False]
        # An unconnected cell is one that no window started in, unless much weight is trapped there.
        trapped_fraction = system.compute_trapped_fraction(system.is_connected)
        is_interpolated = trapped_fraction <= self._max_trapped_fraction
        committors = split_by_length(*output.get_values())
        for values in committors:
            _replace_outcomes(values, table, is_unconnected & is_interpolated)
        return committors

    def _count_windows(
        self,
        kinds: Collection[WindowKind],
        stopping_sets: Collection[int],
        output: FrameValues | None = None,
    ) -> tuple[list[StoppedCounts], np.ndarray]:
        """The counts at each lag, and replicates of the cells' weights.

        Each cell is split in two by the source, which the features may not resolve. `output`
        receives each frame's outcome: its cell, or the cell count plus its set.
        """
        encoder = self._encoder
        cell_count, history = 2 * encoder.cell_count, encoder.history
        counts = build_counters(
            encoder.model,
            history,
            cell_count,
            2,
            kinds,
            stopping_sets,
            with_half_lag=output is None,
        )
        sums = encoder.allocate_sums()
        with self._open_executor(counts[0].span) as executor:
            for batch in executor.iter_batches():
                outcomes = None
                if batch.rows:
                    sets = self._assignment.assign_batch(batch)
                    cells = encoder.encode_batch(batch, sums=sums)[0]
                    is_split = np.roll(sets == SOURCE, -history) & (cells != GAP)
                    cells += is_split * np.int16(encoder.cell_count)
                    for each in counts:
                        each.add_batch(batch, cells, sets, encoder.n_threads)
                    if output is not None:
                        ending_cells = shift_to_ngram_ends(batch, cells, history)
                        outcomes = np.where(sets < 0, ending_cells, np.int16(cell_count) + sets)
                if output is not None:
                    output.add_batch(batch, outcomes, batch.overlap)
        self._check_sets_visited()
        return counts, np.tile(compute_cell_weights(encoder, sums), 2)

    def _check_sets_visited(self) -> None:
        source_count, target_count = self._assignment.frame_counts
        if not source_count:
            raise InsufficientData("source is empty: no frame of the trajectories is in it")
        if not target_count:
            raise InsufficientData(
                "target is empty: no trajectory reaches it. Enlarge it, or add trajectories"
            )

    def _raise_source_unsampled(self) -> NoReturn:
        lag = select_lag(self._encoder.model, self._encoder.history)
        raise InsufficientData(
            f"source is visited too rarely: none of its {self._assignment.frame_counts[SOURCE]:,} "
            f"frames has lag={lag} frames of its trajectory before and after it. Enlarge "
            "it, or add trajectories"
        )

    def _raise_target_unreached(self) -> NoReturn:
        raise InsufficientData(
            "target is not reached from source: the trajectories hold too few transitions from "
            f"the set around source to the {self._assignment.frame_counts[TARGET]:,} frames of "
            "target. Add trajectories; select_restart_frames says where to start them"
        )


def _replace_outcomes(values: np.ndarray, table: np.ndarray, is_filled: np.ndarray) -> None:
    """Look up one trajectory's outcomes in place; interpolate in time where `is_filled`."""
    outcomes = values.astype(np.int16)
    table.take(outcomes, out=values, mode="wrap")
    is_missing = is_filled.take(outcomes)
    if is_missing.any() and (is_known := ~np.isnan(values)).any():
        missing, known = np.flatnonzero(is_missing), np.flatnonzero(is_known)
        values[missing] = np.interp(missing, known, values[known])
