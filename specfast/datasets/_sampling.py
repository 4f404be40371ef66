"""Allocation of simulated trajectories, and their generation in bounded blocks."""

import math
from collections.abc import Iterator

import numpy as np

from specfast._runtime.memory import require_memory

Seed = int | np.random.Generator | None

# Random numbers drawn at a time: they stay in cache, and Ctrl-C is seen between blocks.
_BLOCK_DRAWS = 1 << 17


def allocate_runs(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    require_memory(math.prod(map(int, shape)) * np.dtype(dtype).itemsize, "the simulation")
    return np.empty(shape, dtype)


def iter_frame_blocks(runs: np.ndarray, draws_per_frame: int) -> Iterator[np.ndarray]:
    """Views of consecutive frames of all the runs."""
    length = max(1, _BLOCK_DRAWS // draws_per_frame)
    for first in range(0, runs.shape[1], length):
        yield runs[:, first : first + length]
