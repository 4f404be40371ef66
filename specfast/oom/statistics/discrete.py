"""Word counts of labeled trajectories, and the moments of indicator features that follow.

A *word* is the states of a window, and an *n-gram* is `order` states a lag apart. The features of
`DiscreteOOM` are the indicators of the n-grams.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import chain, islice
from typing import Any

import numpy as np
from scipy import sparse

from specfast._core import oom as core
from specfast.oom.parameters import OOMParameters, WindowGeometry
from specfast.oom.statistics import count_tables
from specfast.oom.statistics.count_matrices import MAX_DENSE_NGRAMS, build_block_matrices
from specfast.oom.statistics.count_tables import (
    CountTable,
    DenseCountsPart,
    HashedCounts,
    ListedCounts,
    Part,
)
from specfast.oom.statistics.moments import Moments
from specfast.oom.statistics.protocol import WindowWeights
from specfast.oom.streaming.batching import BATCH_VALUES

_MAX_NGRAMS = 1 << 21


@dataclass(frozen=True)
class WordCounts:
    """The windows at one lag. A state is an index into `states`, the sorted labels."""

    lag: int
    order: int
    states: np.ndarray
    parts: tuple[Part, ...]
    # For products with sparse moments.
    n_threads: int

    def __reduce__(self) -> tuple[Any, ...]:
        part = ListedCounts(
            self.states, count_tables.collect_words(self.parts, self.states), self.pairs
        )
        return WordCounts, (self.lag, self.order, self.states, (part,), self.n_threads)

    @property
    def n_states(self) -> int:
        return len(self.states)

    @cached_property
    def words(self) -> CountTable:
        """Distinct and sorted, so that sums over them do not depend on how they were counted."""
        words, part = count_tables.collect_words(self.parts, self.states), self._dense_part
        if part is None:
            return words.merge_duplicates().sort_rows()
        return words if (np.diff(part.labels) > 0).all() else words.sort_rows()

    @property
    def pairs(self) -> tuple[CountTable, ...]:
        """The past with the present, and with the future, after the window's block."""
        return count_tables.collect_pairs(self.parts, self.states)

    @property
    def _dense_part(self) -> DenseCountsPart | None:
        """The usual case, in which the core's arrays can serve as they are."""
        part, *others = self.parts
        is_whole = not others and len(part.labels) == self.n_states
        return part if isinstance(part, DenseCountsPart) and is_whole else None

    @cached_property
    def _features(self) -> tuple[np.ndarray, Moments]:
        if self._dense_part and self.n_states**self.order <= MAX_DENSE_NGRAMS:
            ngrams, (present, future) = self._from_tables(self._dense_part)
        else:
            ngrams, (present, future) = self._from_pairs()
        return ngrams, Moments(self.lag, present, future, "indicator")

    def _from_tables(self, part: DenseCountsPart) -> tuple[np.ndarray, Any]:
        matrices, ngrams = part.tables.pairs, part.ngrams
        # Every state is a feature, but of longer n-grams only those that were seen.
        is_retained: Any = ngrams[:, 0] < len(part.labels)
        if self.order > 1:
            is_retained = matrices[0, :, 1:, 0].any(axis=0) | matrices[:, :, 0, 1:].any(axis=(0, 1))
        retained = np.flatnonzero(is_retained)
        ngrams = self.states.searchsorted(part.labels).astype(np.uint16)[ngrams[retained]]
        by_ngram = np.lexsort(ngrams.T[::-1])
        positions = np.r_[0, 1 + retained[by_ngram]]
        if len(positions) < matrices.shape[2] or not count_tables.is_identity(positions):
            matrices = matrices.take(positions, axis=2).take(positions, axis=3)
        return ngrams[by_ngram], matrices

    def _from_pairs(self) -> tuple[np.ndarray, Any]:
        order, pairs = self.order, self.pairs
        halves = [rows[:, first : first + order] for rows, _ in pairs for first in (1, 1 + order)]
        if order == 1:
            ngrams = np.arange(self.n_states, dtype=np.uint16)[:, None]
            indices = [half[:, 0] for half in halves]
        else:
            ngrams, indices = _index_ngrams(halves, self.n_states)
        return ngrams, [
            build_block_matrices((rows[:, 0], past, later), counts, len(ngrams), self.n_threads)
            for (rows, counts), past, later in zip(pairs, indices[::2], indices[1::2], strict=True)
        ]

    def check_size(self) -> None:
        """Raise for too many n-grams during the fit, rather than at the first query."""
        if min(self.n_states**self.order, 4 * sum(part.size for part in self.parts)) > _MAX_NGRAMS:
            self.ngrams  # noqa: B018

    @property
    def ngrams(self) -> np.ndarray:
        """(n_grams, order) indices of states, sorted."""
        return self._features[0]

    @property
    def moments(self) -> Moments:
        return self._features[1]

    @cached_property
    def word_ngrams(self) -> tuple[np.ndarray, np.ndarray]:
        """Each word's past and future, as indices of features."""
        order, rows = self.order, self.words.rows
        past, future = rows[:, 0], rows[:, 2]
        if order > 1:
            parts = [self.ngrams, rows[:, :order], rows[:, order + 1 :]]
            _, past, future = _index_ngrams(parts, self.n_states)[1]
        return past.astype(np.intp) + 1, future.astype(np.intp) + 1

    @property
    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """Each word's middle state, and the one after it."""
        return self.words.rows[:, self.order], self.words.rows[:, self.order + 1]

    def compute_word_weights(self, left: np.ndarray, right: np.ndarray | None) -> np.ndarray:
        """Each word's count times (left · p)(right · f')."""
        past, future = self.word_ngrams
        weights = self.words.counts * (left[0] + left[past])
        return weights if right is None else weights * (right[0] + right[future])

    @cached_property
    def _words_by_middle(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.steps[0], kind="stable")
        return order, np.searchsorted(self.steps[0][order], np.arange(self.n_states + 1))

    def apply_operator(self, left: np.ndarray, state: int) -> np.ndarray:
        """leftᵀ C13(state)"""
        (past, future), (order, ends) = self.word_ngrams, self._words_by_middle
        words = order[ends[state] : ends[state + 1]]
        weights = self.words.counts[words] * (left[0] + left[past[words]])
        return _compute_bordered_sums(future[words], weights, len(left)) / self.moments.count

    def sum_by_first_state(self, ngram_values: np.ndarray) -> np.ndarray:
        """Sum (..., n_grams) over the n-grams that begin with each state."""
        if self.order == 1:
            return ngram_values
        n_ngrams = len(self.ngrams)
        entries = np.ones(n_ngrams), (np.arange(n_ngrams), self.ngrams[:, 0])
        return ngram_values @ sparse.csr_array(entries, shape=(n_ngrams, self.n_states))


@dataclass(frozen=True)
class DiscreteStatistics:
    """The state of a discrete fit: the sorted labels, and counts at each lag."""

    states: np.ndarray
    counts: dict[int, WordCounts]

    max_rows = BATCH_VALUES

    @classmethod
    def from_batches(
        cls, batches: Iterable[core.Batch], parameters: OOMParameters, n_threads: int
    ) -> DiscreteStatistics:
        counter = core.WordCounter(
            [parameters.get_windows(lag) for lag in parameters.lags], n_threads
        )
        for batch in batches:
            counter.add(batch)
        labels, order = counter.labels(), parameters.order
        states, counts = np.sort(labels), {}
        for lag, (hashed, dense) in zip(parameters.lags, counter.take(), strict=True):
            parts: list[Part] = [
                DenseCountsPart(labels[: tables.n_states], tables)
                for tables in dense
                if tables.pairs[0, :, 0, 0].any()
            ]
            if len(hashed[1]):
                parts.append(HashedCounts(labels, *hashed))
            if parts:
                counts[lag] = WordCounts(lag, order, states, tuple(parts), n_threads)
        return cls(states, counts)

    def __post_init__(self) -> None:
        for counts in islice(self.counts.values(), 1):
            counts.check_size()

    def __add__(self, other: DiscreteStatistics) -> DiscreteStatistics:
        states = np.union1d(self.states, other.states)
        if len(states) > core.MAX_STATES:
            raise ValueError(f"the data hold more than {core.MAX_STATES:,} labels, the limit")
        counts: dict[int, WordCounts] = {}
        for lag, values in chain(self.counts.items(), other.counts.items()):
            parts = values.parts
            if lag in counts:
                parts = reduce(
                    partial(count_tables.add_part, states=states), parts, counts[lag].parts
                )
            counts[lag] = WordCounts(lag, values.order, states, parts, values.n_threads)
        return DiscreteStatistics(states, dict(sorted(counts.items())))

    @property
    def lags(self) -> list[int]:
        return list(self.counts)

    def get_moments(self, lag: int) -> Moments:
        return self.counts[lag].moments

    def convert_feature_means(self, lag: int, means: np.ndarray) -> np.ndarray:
        return self.counts[lag].sum_by_first_state(means)

    def compute_populations(self, solution: WindowWeights) -> tuple[np.ndarray, np.ndarray]:
        """The states' populations, which may be negative, and their replicates."""
        counts = self.counts[solution.lag]
        means, replicates = map(counts.sum_by_first_state, solution.feature_means)
        if solution.right is not None:
            weights = counts.compute_word_weights(solution.left, solution.right)
            exact = np.bincount(counts.steps[0], weights, counts.n_states) / weights.sum()
            return exact, replicates + exact - means
        return means, replicates

    def sum_by_class(
        self, batch: core.Batch, lag: int, classes: np.ndarray, n_classes: int, n_threads: int
    ) -> np.ndarray:
        """Σ p and Σ f' over each class of the batch's windows, (2, n_classes, n)."""
        constant = self.get_moments(lag).constant
        n, totals = len(constant), np.empty((2, n_classes, len(constant)))
        # With its own index as each n-gram's coefficient, a "weight" says which n-gram is there.
        indices = np.arange(n, dtype=float)
        for total, forms in zip(totals, ((indices, None), (constant, indices)), strict=True):
            values = np.zeros(batch.rows)
            self.write_weights(batch, lag, *forms, values, n_threads)
            keys = values.astype(np.intp) + np.multiply(classes, n, dtype=np.intp)
            total[:] = np.bincount(keys, minlength=total.size).reshape(total.shape)
        totals[..., 0] = totals[..., 1:].sum(axis=-1)
        return totals

    def write_weights(
        self,
        batch: core.Batch,
        lag: int,
        left: np.ndarray,
        right: np.ndarray | None,
        weights: np.ndarray,
        n_threads: int,
    ) -> None:
        counts = self.counts[lag]
        windows = WindowGeometry(lag, counts.order)
        core.write_word_weights(
            batch, self.states, counts.ngrams, windows, left, right, weights, n_threads
        )


def _compute_bordered_sums(features: np.ndarray, weights: np.ndarray, n: int) -> np.ndarray:
    """Sums of weights by feature, after their total. Feature 0 stands for no window."""
    sums = np.bincount(features, weights, n).astype(float, copy=False)
    sums[0] = sums[1:].sum()
    return sums


def _index_ngrams(lists: list[np.ndarray], n_states: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """The sorted distinct rows of all the lists, and for each list its rows' indices among them."""
    indexed = core.index_words(lists, n_states, _MAX_NGRAMS)
    if indexed is None:
        raise ValueError(
            f"at order {lists[0].shape[1]} the data hold too many distinct sequences of states, "
            f"above the limit of {_MAX_NGRAMS:,}; lower the order or use fewer states"
        )
    return indexed
