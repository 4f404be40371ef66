"""Fine Markov chains of two proteins, from which runs with a known equilibrium are sampled.

Runs are observed through coarse labels or noisy columns, so the observed process has the spectrum
of a protein and is not Markovian. docs/accuracy.md credits the data.
"""

import os
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh
from sklearn.cluster import KMeans

from specfast.markov import fit_reversible_model

SLOW_COORDINATE_COUNT = 4


class ProteinChain:
    """A reversible Markov chain with a sparse transition matrix."""

    def __init__(self, transitions, stationary):
        self.transitions, self.stationary = sparse.csr_array(transitions), stationary

    @cached_property
    def _spectrum(self):
        roots = sparse.diags_array(np.sqrt(self.stationary))
        similar = roots @ self.transitions @ roots.power(-1)
        start = np.sqrt(self.stationary) + 1e-3
        values, vectors = eigsh(
            similar + similar.T, SLOW_COORDINATE_COUNT + 1, which="LA", v0=start
        )
        functions = np.flip(vectors[:, :-1], axis=1) / np.sqrt(self.stationary)[:, None]
        # The smaller side of each mode is the positive one.
        return values[-2] / 2, functions * np.sign(self.stationary @ functions**3)

    @property
    def timescale(self):
        return -1 / np.log(self._spectrum[0])

    @property
    def eigenfunctions(self):
        return self._spectrum[1]

    @cached_property
    def _thresholds(self):
        """Row i's cumulative probabilities plus i, so that one search samples every run."""
        rows = np.repeat(np.arange(len(self.stationary)), np.diff(self.transitions.indptr))
        totals = np.cumsum(self.transitions.data)
        row_ends = totals[self.transitions.indptr[1:] - 1]
        row_starts = np.r_[0, row_ends[:-1]]
        return rows + (totals - row_starts[rows]) / (row_ends - row_starts)[rows]

    def simulate(self, starts, frame_count, rng):
        """The hidden states, (runs, frames)."""
        states = [np.asarray(starts)]
        for uniforms in rng.uniform(1e-9, 1 - 1e-9, (frame_count - 1, len(starts))):
            states.append(
                self.transitions.indices[self._thresholds.searchsorted(states[-1] + uniforms)]
            )
        return np.column_stack(states)

    def simulate_from(self, start_weights, run_count, frame_count, rng):
        starts = rng.choice(len(start_weights), run_count, p=start_weights / start_weights.sum())
        return self.simulate(starts, frame_count, rng)

    def simulate_adaptively(self, labels, first_state, run_count, frame_count, rng, round_count=10):
        """Each round restarts from visited states, with equal probability for each label seen."""
        visits, rounds = np.eye(1, len(labels), first_state)[0], []
        for runs in np.array_split(range(run_count), round_count):
            weights = visits / np.bincount(labels, visits).clip(min=1)[labels]
            rounds.append(self.simulate_from(weights, len(runs), frame_count, rng))
            visits += np.bincount(rounds[-1].ravel(), minlength=len(labels))
        return np.vstack(rounds)

    def build_coordinates(self, noise, rng):
        """The slow eigenfunctions, bounded and standardized, plus a fixed offset for each state."""
        bounded = np.tanh(self.eigenfunctions / 2)
        offsets = rng.normal(0, noise, bounded.shape)
        return bounded / np.sqrt(np.average(bounded**2, 0, self.stationary)) + offsets

    def build_labels(self, label_count, noise, rng):
        clustering = KMeans(label_count, n_init=1, max_iter=30, random_state=rng.integers(2**31))
        return clustering.fit_predict(
            self.build_coordinates(noise, rng), None, self.stationary**0.5
        )

    def build_columns(self, column_count, noise, rng):
        """Nonlinear mixtures of the slow coordinates, (states, columns)."""
        mixing = rng.normal(0, 0.5, (SLOW_COORDINATE_COUNT, column_count))
        return np.tanh(self.build_coordinates(noise, rng) @ mixing)


def load_archive(name):
    with np.load(Path(os.environ["SPECFAST_DATA"], "proteins", name)) as archive:
        return dict(archive)


@cache
def load_trpcage():
    """The 10,500-state model of Trp-cage, and each state's RMSD in nm."""
    arrays = load_archive("trpcage_synd.npz")
    transitions = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]))
    return ProteinChain(transitions, arrays["pi"]), arrays["rmsd"]


@cache
def load_setd8():
    """The reversible model of SETD8's 1,000 labels at lag 10, and the runs that start in each."""
    arrays, lag = load_archive("setd8_runs.npz"), 10
    labels, ends = arrays["labels1000"].astype(int), arrays["lengths"].astype(int).cumsum()
    starts = np.flatnonzero(np.arange(len(labels)) + lag < np.repeat(ends, arrays["lengths"]))
    pairs = sparse.coo_array(
        (np.ones(len(starts)), (labels[starts], labels[starts + lag])), (1000, 1000)
    )
    model = fit_reversible_model(pairs)
    start_counts = np.bincount(labels[np.r_[0, ends[:-1]]], minlength=1000)[model.states]
    return ProteinChain(
        model.build_transition_matrix(), model.stationary_distribution
    ), start_counts
