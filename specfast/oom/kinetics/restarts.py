"""The frames from which new trajectories would most reduce the variance of the equilibrium.

For a Markov model on cells, the variance of a population f is Σᵢ πᵢ² vᵢ / nᵢ. Here nᵢ counts the
independent windows that start in cell i, and vᵢ is the variance of one such window's influence:
of the step in g, the solution of the Poisson equation (I - P) g = f - π·f.
"""

import numpy as np

from specfast.oom.kinetics import thresholds
from specfast.oom.kinetics.cells import Encoder, get_past_weights
from specfast.oom.kinetics.counts import NO_SET, WindowKind, build_counters
from specfast.oom.kinetics.outputs import locate_frames
from specfast.oom.kinetics.slow_modes import compute_slow_modes
from specfast.oom.kinetics.transitions import ExecutorFactory
from specfast.oom.streaming.executors import LocalExecutor
from specfast.oom.streaming.source import append_lengths

# Each step of the greedy allocation is quadratic in the cells, so many restarts share a step.
_MAX_ALLOCATION_STEPS = 200


def select_restart_frames(
    encoder: Encoder, frame_count: int, open_executor: ExecutorFactory
) -> np.ndarray:
    """One pass allocates the restarts to cells, and another draws frames of those cells."""
    model, mode_count = encoder.model, thresholds.RESTART_MODE_COUNT
    (counts,) = build_counters(
        model, encoder.history, encoder.cell_count, 0, [WindowKind.PAIR], with_half_lag=False
    )
    coefficients = compute_slow_modes(model, mode_count).coefficients[:, :mode_count]
    sums = encoder.allocate_sums()
    with open_executor(counts.span) as executor:
        for batch in executor.iter_nonempty_batches():
            cells = encoder.encode_batch(batch, sums=sums)[0]
            counts.add_batch(batch, cells, np.full(batch.rows, NO_SET, np.int8), encoder.n_threads)
        capacities, modes = encoder.compute_cell_means(sums, coefficients)
        if frame_count > capacities.sum():
            raise ValueError(
                f"n_frames is {frame_count:,}, but there are only {capacities.sum():,.0f} frames "
                "to choose from"
            )
        occupied = np.flatnonzero(capacities)
        pairs = counts.select_windows(WindowKind.PAIR, ()).matrix[occupied][:, occupied].toarray()
        chain = _CellChain(pairs * counts.stride / counts.lag)
        run_length = executor.trajectory_lengths.typical_length / counts.lag
        allocation = chain.allocate_restarts(
            modes[occupied], capacities[occupied].astype(np.int64), run_length, frame_count
        )
        weights = np.full(encoder.cell_count, thresholds.MIN_WEIGHT)
        weights[occupied] = chain.weights
        return _draw_frames(encoder, executor, occupied[allocation], weights, counts.lag)


class _CellChain:
    """A Markov model of independent windows between cells, made irreducible by a weak prior."""

    def __init__(self, counts: np.ndarray) -> None:
        size = len(counts)
        # One prior window returns to where the cell was entered from, so that none is a dead end.
        entries = counts.T + np.finfo(float).eps * np.eye(size)
        counts = counts + entries / entries.sum(axis=1, keepdims=True)
        counts += thresholds.PRIOR_JUMP_COUNT / size**2
        self._window_counts = counts.sum(axis=1)
        self._transitions = counts / self._window_counts[:, None]
        self._fundamental = np.linalg.inv(np.eye(size) - self._transitions + 1 / size)
        self._stationary = self._fundamental.mean(axis=0)

    @property
    def weights(self) -> np.ndarray:
        weights = self._stationary * self._window_counts.sum() / self._window_counts
        return weights.clip(min=thresholds.MIN_WEIGHT)

    def allocate_restarts(
        self, modes: np.ndarray, capacities: np.ndarray, run_length: float, total: int
    ) -> np.ndarray:
        """The cell of each of `total` restarts, in the order of their benefit.

        `modes` holds each cell's slow coordinates, `capacities` its number of frames, and
        `run_length` the length of a new trajectory in lags.
        """
        numerators = self._stationary**2 * self._compute_influence_variances(modes)
        # The windows that a new trajectory from each cell is expected to start in each other.
        survival = 1 - 1 / max(run_length, 1)
        visits = np.linalg.inv(np.eye(len(modes)) - survival * self._transitions)
        window_counts, remaining = self._window_counts.copy(), capacities.copy()
        step_size = -(-total // _MAX_ALLOCATION_STEPS)
        cells: list[int] = []
        step = 0
        while len(cells) < total:
            step += 1
            if step % thresholds.EXPLORATION_PERIOD:
                costs = (1 / (window_counts + step_size * visits)) @ numerators
            else:
                costs = window_counts
            cell = int(np.where(remaining > 0, costs, np.inf).argmin())
            count = min(step_size, remaining[cell], total - len(cells))
            cells += [cell] * count
            remaining[cell] -= count
            window_counts += count * visits[cell]
        return np.array(cells)

    def _compute_influence_variances(self, modes: np.ndarray) -> np.ndarray:
        transitions, spreads = self._transitions, np.ptp(modes, axis=0)
        influences = self._fundamental @ (modes / np.where(spreads > 0, spreads, 1))
        variances = (transitions @ influences**2 - (transitions @ influences) ** 2).sum(axis=1)
        # The equilibrium rests on the second lag of each window. A cell from which no transition
        # was seen yet would have no variance, so each is averaged with the equilibrium mean.
        variances = transitions @ variances.clip(min=0)
        return (variances + self._stationary @ variances) / 2


def _draw_frames(
    encoder: Encoder, executor: LocalExecutor, cells: np.ndarray, weights: np.ndarray, lag: int
) -> np.ndarray:
    """A distinct frame of each of `cells`, drawn with the weight of its cell one lag earlier.

    That is equilibrium within the cell, in the coordinates that the cells hide too. A cell's sample
    is its frames with the smallest keys, which are exponential variates over the weights.
    """
    quotas = np.bincount(cells, minlength=encoder.cell_count)
    key_limits = np.append(np.where(quotas > 0, np.inf, 0), 0)
    # The seed changes as data are added, so that each round of sampling draws other frames.
    random = np.random.default_rng(executor.trajectory_lengths.n_frames)
    sample = np.empty(0, [("cell", np.int16), ("key", float), ("position", np.int64)])
    lengths: list[np.ndarray] = []
    for batch in executor.iter_batches():
        append_lengths(lengths, batch)
        if not batch.rows:
            continue
        batch_cells = encoder.encode_batch(batch)[0]
        rows = np.flatnonzero(encoder.select_new_rows(batch))
        past_weights = get_past_weights(batch, batch_cells, weights, rows, lag + encoder.history)
        keys = random.standard_exponential(len(rows)) / past_weights
        is_candidate = keys < key_limits[batch_cells[rows]]
        rows, keys = rows[is_candidate], keys[is_candidate]
        candidates = np.rec.fromarrays(
            [batch_cells[rows], keys, batch.position + rows], sample.dtype
        )
        sample = np.concatenate([sample, candidates])
        sample = sample[np.lexsort((sample["key"], sample["cell"]))]
        ranks = np.arange(len(sample)) - sample["cell"].searchsorted(sample["cell"])
        spare = quotas[sample["cell"]] - 1 - ranks
        key_limits[sample["cell"][spare == 0]] = sample["key"][spare == 0]
        sample = sample[spare >= 0]
    positions = np.empty(len(cells), np.int64)
    positions[cells.argsort(kind="stable")] = sample["position"]
    return locate_frames(positions, np.concatenate(lengths))
