"""A source of runs with a known equilibrium, and a problem: a system with a number of runs."""

import os
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

type Runs = Sequence[np.ndarray]


@dataclass(frozen=True)
class System:
    """Runs are frames (n, d) or labels (n,)."""

    # (lengths of the runs, random generator) -> runs
    sample: Callable[[np.ndarray, np.random.Generator], Runs]
    # Marks the frames or labels whose equilibrium population is estimated.
    region: Callable[[np.ndarray], np.ndarray]
    truth: Callable[[], float]
    slowest_timescale: Callable[[], float] | None = None
    period: float | None = None
    # The long real runs that the samples are cut from.
    whole_runs: Callable[[], Runs] | None = None
    needs_data: bool = False


@dataclass(frozen=True)
class Problem:
    name: str
    group: str
    description: str
    system: System
    lengths: np.ndarray
    lag: int = 1
    order: int = 1

    def draw_runs(self, repeat: int) -> Runs:
        """Runs that depend only on the problem's name and `repeat`."""
        rng = np.random.default_rng([zlib.crc32(self.name.encode()), repeat])
        return self.system.sample(self.lengths, rng)

    @property
    def is_available(self) -> bool:
        return not self.system.needs_data or "SPECFAST_DATA" in os.environ


def build_equal_lengths(run_count, frame_count):
    return np.full(run_count, frame_count)


def build_unequal_lengths(run_count, shortest, longest):
    """Lengths spread evenly on a logarithmic scale, in random order."""
    lengths = np.geomspace(shortest, longest, run_count).astype(int)
    return np.random.default_rng(0).permutation(lengths)
