"""A solved model applied to data: the weight of each frame."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from specfast._core import oom as core
from specfast.oom.model import Model
from specfast.oom.streaming.executors import LocalExecutor
from specfast.oom.streaming.source import append_lengths
from specfast.oom.streaming.trajectory_lengths import check_long_enough

# Untouched zeros cost nothing, but address space may be limited too.
_MAX_RESERVED_FRAMES = 1 << 27


def compute_frame_weights(
    model: Model[Any], executor: LocalExecutor, n_threads: int
) -> list[np.ndarray]:
    solution = model.require_equilibrium()
    weights = np.zeros(min(model.trajectory_lengths.n_frames, _MAX_RESERVED_FRAMES))
    lengths: list[np.ndarray] = []
    for batch in executor.iter_batches():
        position = batch.position
        if position + batch.rows > len(weights):
            weights.resize(max(position + batch.rows, len(weights) * 5 // 4), refcheck=False)
        rows = slice(position, position + batch.rows)
        model.statistics.write_weights(
            batch, solution.lag, solution.left, solution.right, weights[rows], n_threads
        )
        append_lengths(lengths, batch)
    weights.resize(executor.trajectory_lengths.n_frames, refcheck=False)
    check_total_weight(model, executor, core.normalize_weights(weights, n_threads))
    return split_by_length(weights, np.concatenate(lengths))


def split_by_length(values: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    if (lengths == lengths[0]).all():
        return list(values.reshape(len(lengths), lengths[0], *values.shape[1:]))
    return [values[start:end] for start, end in pairwise([0, *lengths.cumsum().tolist()])]


def check_total_weight(model: Model[Any], executor: LocalExecutor, total: float) -> None:
    check_long_enough(model.parameters.with_lag(model.solution.lag), executor.trajectory_lengths)
    if not total > 0:
        raise ValueError(
            f"these trajectories have a total weight of {total:.3g}; pass those that the model "
            "was fitted to"
        )


def iter_weighted_batches(
    model: Model[Any], executor: LocalExecutor, n_threads: int
) -> Iterator[tuple[core.Batch, np.ndarray]]:
    """Each batch with its frames' weights, whose mean over the windows is about 1."""
    solution, total = model.require_equilibrium(), 0.0
    for batch in executor.iter_nonempty_batches():
        weights = model.evaluate_at_windows(batch, solution.left, solution.right, n_threads)
        total += weights.sum()
        yield batch, weights
    check_total_weight(model, executor, total)


def iter_unweighted_batches(executor: LocalExecutor) -> Iterator[tuple[core.Batch, np.ndarray]]:
    """Each batch with the weight 1 for every frame that no batch before it held."""
    for batch in executor.iter_nonempty_batches():
        yield batch, (np.arange(batch.rows) >= batch.overlap).astype(float)
