"""Problems with protein spectra. No constant may be chosen by the errors of the held-out group."""

import zlib
from functools import cached_property

import numpy as np

from benchmarks.accuracy.proteins import load_setd8, load_trpcage
from benchmarks.accuracy.systems import Problem, System, build_equal_lengths

FOLDED_RMSD = 0.3
COLUMN_NOISE = 0.5


class ObservedProtein:
    """A chain, an observation of each hidden state, and a way to start runs.

    `observation` is "labels" or "columns", of which there are `size`; or for Trp-cage "rmsd", in
    `size` bins or continuous if that is 0. `noise` blurs the slow coordinates. `start` is "uniform"
    over the hidden states, "skewed" toward one side of the slowest mode, or "adaptive".
    """

    def __init__(self, name, protein, observation, size, noise, start):
        self.protein, self.observation, self.start = protein, observation, start
        self.size, self.noise, self.seed = size, noise, zlib.crc32(name.encode())

    @property
    def chain(self):
        return (load_trpcage if self.protein == "trpcage" else load_setd8)()[0]

    @cached_property
    def values(self):
        """For each hidden state, a label, or columns of which the first defines the region."""
        rng = np.random.default_rng(self.seed)
        if self.observation == "labels":
            return self.chain.build_labels(self.size, self.noise, rng).astype(np.int32)
        if self.protein == "trpcage":
            first = load_trpcage()[1] - FOLDED_RMSD
        else:
            first = self.chain.build_coordinates(self.noise, rng)[:, 0]
        if self.observation == "columns":
            others = self.chain.build_columns(self.size - 1, self.noise, rng)
            return np.column_stack([first, others]).astype(np.float32)
        if self.size:
            return np.digitize(first + FOLDED_RMSD, np.arange(1, self.size) / self.size)
        return first[:, None].astype(np.float32)

    @cached_property
    def _is_label_in_region(self):
        """The labels on the smaller side of the slowest mode."""
        chain = self.chain
        return np.bincount(self.values, chain.stationary * chain.eigenfunctions[:, 0]) > 0

    def is_in_region(self, observations):
        if self.values.ndim == 1:
            return self._is_label_in_region[observations]
        return observations[:, 0] < 0

    def compute_population(self):
        return self.chain.stationary @ self.is_in_region(self.values)

    def sample_runs(self, lengths, rng):
        chain, shape = self.chain, (len(lengths), lengths.max())
        if self.start == "adaptive":
            hidden = chain.simulate_adaptively(self.values, chain.stationary.argmax(), *shape, rng)
        elif self.start == "uniform":
            hidden = chain.simulate_from(np.ones(len(chain.stationary)), *shape, rng)
        elif self.protein == "trpcage":
            weights = chain.stationary / np.where(load_trpcage()[1] < 0.25, 1, 100)
            hidden = chain.simulate_from(weights, *shape, rng)
        else:
            weights = load_setd8()[1] / np.where(chain.eigenfunctions[:, 0] > 0, 1, 10)
            hidden = chain.simulate_from(weights, *shape, rng)
        runs = self.values[hidden]
        if runs.ndim == 3:
            runs[..., 1:] += COLUMN_NOISE * rng.standard_normal(runs[..., 1:].shape, np.float32)
        return runs


def build_problem(group, protein, observation, size, noise, start, run_count, frame_count):
    name = "-".join([protein, *[str(size)] * (size > 0), observation, start])
    source = ObservedProtein(name, protein, observation, size, noise, start)
    system = System(
        source.sample_runs,
        source.is_in_region,
        source.compute_population,
        lambda: source.chain.timescale,
        needs_data=True,
    )
    description = f"{protein}, {observation}, {start} starts"
    lengths = build_equal_lengths(run_count, frame_count)
    return Problem(name, group, description, system, lengths, frame_count // 8)


# The protein, the observation and its size and noise, the starts, the runs and their frames.
_TABLE = {
    "protein": [
        ("trpcage", "labels", 100, 0.3, "adaptive", 4000, 200),
        ("trpcage", "labels", 100, 0.3, "skewed", 4000, 200),
        ("trpcage", "labels", 20, 0.6, "skewed", 4000, 200),
        ("trpcage", "rmsd", 25, 0, "adaptive", 4000, 200),
        ("trpcage", "rmsd", 0, 0, "skewed", 4000, 200),
        ("trpcage", "columns", 16, 0.4, "skewed", 4000, 200),
        ("setd8", "labels", 30, 0.5, "skewed", 4000, 200),
        ("setd8", "labels", 30, 0.5, "uniform", 4000, 200),
    ],
    "protein_held_out": [
        ("trpcage", "labels", 50, 0.45, "adaptive", 2500, 300),
        ("trpcage", "labels", 60, 0.4, "skewed", 6000, 120),
        ("trpcage", "labels", 150, 0.25, "uniform", 1500, 400),
        ("trpcage", "rmsd", 40, 0, "skewed", 2000, 500),
        ("trpcage", "columns", 8, 0.5, "skewed", 2000, 350),
        ("setd8", "labels", 60, 0.4, "skewed", 2000, 400),
        ("setd8", "labels", 15, 0.6, "adaptive", 5000, 150),
        ("setd8", "columns", 10, 0.4, "skewed", 3000, 250),
    ],
}
PROTEIN_PROBLEMS = [build_problem(group, *row) for group, rows in _TABLE.items() for row in rows]
