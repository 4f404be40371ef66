"""Pairs of states a lag apart, and their count matrices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from specfast._core.markov import compute_effective_fractions
from specfast._runtime.threads import get_thread_count


@dataclass(frozen=True)
class Transitions:
    """Origin and target states in time order. `is_start` marks their frames among all frames."""

    origins: np.ndarray
    targets: np.ndarray
    state_count: int
    run_lengths: np.ndarray
    is_start: np.ndarray

    @property
    def run_count(self) -> int:
        return len(self.run_lengths)

    @cached_property
    def run_indices(self) -> np.ndarray:
        return np.arange(self.run_count).repeat(self.run_lengths)[self.is_start]

    @property
    def cell_indices(self) -> np.ndarray:
        """The index of each transition in the flattened count matrix."""
        indices = np.multiply(self.origins, self.state_count, dtype=np.intp)
        indices += self.targets
        return indices

    def count_dense(self) -> np.ndarray:
        counts = np.bincount(self.cell_indices, minlength=self.state_count**2)
        return counts.reshape(self.state_count, self.state_count).astype(float)

    def count_sparse(self) -> sparse.csr_array:
        cells, counts = np.unique(self.cell_indices, return_counts=True)
        entries = counts.astype(float), np.divmod(cells, self.state_count)
        return sparse.csr_array(entries, shape=(self.state_count, self.state_count))

    def compute_effective_fractions(self, n_jobs: int | None = None) -> np.ndarray:
        """The statistically independent fraction of each row of counts, as deeptime defines it."""
        return compute_effective_fractions(
            self.state_count,
            self.origins.astype(np.int32, copy=False),
            self.targets.astype(np.int32, copy=False),
            self.run_indices,
            get_thread_count(n_jobs),
        )
