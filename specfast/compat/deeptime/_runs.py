"""Concatenated discrete trajectories, and their window counts in deeptime's formats."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from deeptime.markov import TransitionCountModel
from scipy import sparse

from specfast._core import oom as core
from specfast._runtime.threads import get_thread_count
from specfast.compat.deeptime._transitions import Transitions
from specfast.oom.parameters import OOMParameters
from specfast.oom.statistics.discrete import DiscreteStatistics, WordCounts
from specfast.oom.streaming.source import Source, append_lengths, copy_rows

# deeptime's models have dense matrices, and an entry for every integer up to the largest label.
MAX_STATES = 16_384
MAX_LABEL = 2**26 - 1
_MAX_COMPONENT_BYTES = 1 << 33
# With more unused labels, the full count matrix is stored as a sparse matrix.
_MAX_DENSE_UNUSED_LABELS = 1024
_BLOCK_SIZE = 1 << 18
# Up to this many plain integer arrays are concatenated directly, which is faster than a `Source`.
_MAX_DIRECT_RUNS = 32


def _is_label_array(run: Any) -> bool:
    return type(run) is np.ndarray and run.ndim == 1 and run.dtype.kind == "i"


@dataclass(frozen=True)
class Runs:
    """Concatenated trajectories and their lengths. Negative labels are gaps."""

    labels: np.ndarray
    lengths: np.ndarray

    @classmethod
    def from_trajectories(cls, dtrajs: Any) -> Self:
        runs = dtrajs if isinstance(dtrajs, list) else [dtrajs]
        if 0 < len(runs) <= _MAX_DIRECT_RUNS and all(map(_is_label_array, runs)):
            return cls(np.concatenate(runs), np.array([len(run) for run in runs]))
        parts, lengths = [], [np.empty(0, np.int64)]
        for batch in Source(dtrajs, labels=True).iter_batches(0):
            parts.append(copy_rows(batch))
            append_lengths(lengths, batch)
        labels = parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.int8), *parts])
        return cls(labels, np.concatenate(lengths))

    @cached_property
    def has_gaps(self) -> bool:
        return bool(self.labels.min(initial=0) < 0)

    @cached_property
    def histogram(self) -> np.ndarray:
        """The number of frames with each label, from 0 to the largest label."""
        size = int(self.labels.max(initial=0)) + 1
        if size > MAX_LABEL + 1:
            raise ValueError(
                f"the label {size - 1:,} is above {MAX_LABEL:,}, the limit for deeptime's models; "
                "number the states from 0, or use specfast.DiscreteOOM"
            )
        histogram, step = np.zeros(size, int), max(_BLOCK_SIZE, size)
        for first in range(0, len(self.labels), step):
            block = self.labels[first : first + step]
            histogram += np.bincount(block[block >= 0] if self.has_gaps else block, minlength=size)
        return histogram

    def subsample(self, step: int) -> Self:
        """Every `step`-th frame of each run, from its first."""
        lengths = -(-self.lengths // step)
        shifts = (self.lengths.cumsum() - self.lengths) - step * (lengths.cumsum() - lengths)
        frames = step * np.arange(lengths.sum()) + np.repeat(shifts, lengths)
        return replace(self, labels=self.labels[frames], lengths=lengths)

    def renumber(self, retained_labels: np.ndarray) -> Self:
        """Map `retained_labels` to 0, 1, ..., and all other labels to gaps."""
        table = np.full(len(self.histogram) + 1, -1, np.int16)
        table[retained_labels] = np.arange(len(retained_labels))
        table_indices = (
            np.maximum(self.labels, -1) if self.labels.dtype.kind == "i" else self.labels
        )
        return replace(self, labels=table[table_indices])

    def extract_transitions(self, lag: int, span: int, state_count: int) -> Transitions:
        """The first two labels of each window of frames t, t + lag, ..., t + span without a gap."""
        labels, section_lengths = self.labels, self.lengths.repeat(2)
        # Each run has a section in which windows start, and a tail in which none does.
        section_lengths[1::2] = np.minimum(self.lengths, span)
        section_lengths[::2] -= section_lengths[1::2]
        is_start = (np.arange(len(section_lengths)) % 2 == 0).repeat(section_lengths)
        mask = is_start[: max(len(labels) - span, 0)]
        if self.has_gaps:
            for offset in range(0, span + 1, lag):
                mask &= labels[offset:][: len(mask)] >= 0
        origins, targets = (labels[offset:][: len(mask)][mask] for offset in (0, lag))
        return Transitions(origins, targets, state_count, self.lengths, is_start)

    def count_windows(self, lag: int) -> Counts | None:
        """The counts of three-frame windows, or None if every window has a gap."""
        if (state_count := np.count_nonzero(self.histogram)) > MAX_STATES:
            raise ValueError(
                f"the data hold {state_count:,} states, above the limit of {MAX_STATES:,} for "
                "deeptime's dense models; use specfast.DiscreteOOM"
            )
        batch = core.Batch([self.labels], self.lengths, 1)
        statistics = DiscreteStatistics.from_batches(
            [batch], OOMParameters(lag, 1, None, True, True), get_thread_count(None)
        )
        return Counts(statistics.states, statistics.counts[lag]) if statistics.counts else None


@dataclass(frozen=True)
class Counts:
    """Windows of three frames. A state is an index into `symbols`, the observed labels."""

    symbols: np.ndarray
    words: WordCounts

    @cached_property
    def triples(self) -> tuple[np.ndarray, ...]:
        """The first, middle and last state of each distinct window, and its count."""
        rows, counts = self.words.words
        return *rows.T.astype(np.intp), counts

    @cached_property
    def pairs(self) -> np.ndarray:
        """The count matrix of the windows' first two frames."""
        first, middle, _, counts = self.triples
        n = len(self.symbols)
        return np.bincount(first * n + middle, counts, n * n).reshape(n, n)

    def compute_components(
        self, past: np.ndarray, future: np.ndarray, states: np.ndarray
    ) -> np.ndarray:
        """Ξ[:, i, :] = pastᵀ C13(states[i]) future, for two bases with a row for each state."""
        n, rank = past.shape
        if 8 * rank * rank * len(states) > _MAX_COMPONENT_BYTES:
            raise ValueError(
                f"deeptime's model of rank {rank} on {len(states):,} states would take more than "
                f"{_MAX_COMPONENT_BYTES >> 30} GiB; use fewer states, or specfast.DiscreteOOM"
            )
        first, middle, last, counts = self.triples
        cells, cell_indices = np.unique(middle * n + first, return_inverse=True)
        projected_counts = sparse.csr_array((counts, (cell_indices, last)), shape=(len(cells), n))
        bounds = np.searchsorted(cells, np.arange(n + 1) * n)
        origins, components = cells % n, np.empty((rank, len(states), rank))
        for i, state in enumerate(states):
            rows = slice(bounds[state], bounds[state + 1])
            components[:, i] = past[origins[rows]].T @ (projected_counts[rows] @ future)
        return components

    def build_twostep_matrices(self, label_count: int) -> sparse.csc_array:
        """A column for each middle label, and a row for each pair of first and last."""
        first, middle, last = (self.symbols[states] for states in self.triples[:3])
        entries = self.triples[3], (first * label_count + last, middle)
        return sparse.csc_array(entries, shape=(label_count * label_count, label_count))

    def build_count_model(
        self, states: np.ndarray, histogram: np.ndarray, lag: int, mode: str, is_sparse: bool
    ) -> TransitionCountModel:
        """deeptime's count model of all the labels, restricted to `states`."""
        label_count, symbols = len(histogram), self.symbols
        full: Any = self.pairs
        if is_sparse or label_count > len(symbols):
            origins, targets = self.pairs.nonzero()
            entries = self.pairs[origins, targets], (symbols[origins], symbols[targets])
            full = sparse.csr_array(entries, shape=(label_count, label_count))
            if not is_sparse and label_count <= len(symbols) + _MAX_DENSE_UNUSED_LABELS:
                full = full.toarray()
        active = self.pairs[np.ix_(states, states)]
        return TransitionCountModel(
            sparse.coo_array(active) if is_sparse else active,
            mode,
            lag,
            histogram[symbols[states]],
            symbols[states],
            full,
            histogram,
        )
