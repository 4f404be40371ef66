"""Representations of word counts between the core and the solver.

A *part* holds the counts at one lag from some of the data, and has its own state numbering.
Parts are converted and merged lazily, since most of them are never read.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from specfast._core import oom as core

# Parts of a similar size are merged once they are this many, or hold this many rows.
_MERGED_PARTS = 16
_MERGED_ROWS = 1 << 21


class CountTable(NamedTuple):
    """Rows of indices, each with a count. A row may appear more than once."""

    rows: np.ndarray
    counts: np.ndarray

    def renumber_states(self, new_index: np.ndarray, first_column: int) -> CountTable:
        if is_identity(new_index):
            return self
        rows = new_index.astype(np.uint16).take(self.rows, mode="clip")
        rows[:, :first_column] = self.rows[:, :first_column]
        return CountTable(rows, self.counts)

    def merge_duplicates(self) -> CountTable:
        return CountTable(*core.merge_equal_rows(*map(np.ascontiguousarray, self)))

    def sort_rows(self) -> CountTable:
        rows, positions = core.sort_words(self.rows)
        counts = np.empty_like(self.counts)
        counts[positions] = self.counts
        return CountTable(rows, counts)


@dataclass(frozen=True)
class ListedCounts:
    """`pairs` are the past with the present, and with the future, after the window's block."""

    labels: np.ndarray
    words: CountTable
    pairs: tuple[CountTable, ...]

    @property
    def size(self) -> int:
        return max(len(self.words.counts), len(self.pairs[1].counts))


@dataclass(frozen=True)
class HashedCounts:
    """What the core's hash tables held: each row is a block and a word."""

    labels: np.ndarray
    rows: np.ndarray
    counts: np.ndarray

    @property
    def size(self) -> int:
        return len(self.counts)

    @property
    def words(self) -> CountTable:
        return CountTable(self.rows[:, 1:], self.counts)

    @property
    def pairs(self) -> tuple[CountTable, ...]:
        middle = self.rows.shape[1] // 2
        without_middle = self.rows[:, :-1].copy()
        without_middle[:, middle:] = self.rows[:, middle + 1 :]
        return CountTable(self.rows[:, :-1], self.counts), CountTable(without_middle, self.counts)


@dataclass(frozen=True)
class DenseCountsPart:
    """The core's tables, which may have capacity for more states than there are `labels`."""

    labels: np.ndarray
    tables: core.DenseCounts

    @property
    def size(self) -> int:
        return self.tables.pairs.size

    @property
    def ngrams(self) -> np.ndarray:
        """Every n-gram within the tables' capacity, (n, order)."""
        shape = (self.tables.n_states,) * self.tables.order
        return np.indices(shape, np.uint16).reshape(len(shape), -1).T

    @property
    def words(self) -> CountTable:
        return CountTable(*self.tables.words())

    @property
    def pairs(self) -> tuple[CountTable, ...]:
        ngrams, tables = self.ngrams, []
        for dense in self.tables.pairs[:, :, 1:, 1:]:
            is_seen = dense > 0
            blocks, past, later = is_seen.nonzero()
            rows = [blocks.astype(np.uint16), ngrams.take(past, axis=0), ngrams.take(later, axis=0)]
            tables.append(CountTable(np.column_stack(rows), dense[is_seen]))
        return tuple(tables)


Part = ListedCounts | HashedCounts | DenseCountsPart


def is_identity(index: np.ndarray) -> bool:
    return bool((index == np.arange(len(index))).all())


def collect_words(parts: Sequence[Part], states: np.ndarray) -> CountTable:
    """With each state as its index in `states`, which are sorted."""
    return _concatenate_tables(
        part.words.renumber_states(states.searchsorted(part.labels), 0) for part in parts
    )


def collect_pairs(parts: Sequence[Part], states: np.ndarray) -> tuple[CountTable, ...]:
    """With states indexed as in `collect_words`."""
    renumbered = (
        [table.renumber_states(states.searchsorted(part.labels), 1) for table in part.pairs]
        for part in parts
    )
    return tuple(map(_concatenate_tables, zip(*renumbered, strict=True)))


def add_part(parts: tuple[Part, ...], new: Part, states: np.ndarray) -> tuple[Part, ...]:
    for index, part in enumerate(parts):
        if (
            isinstance(new, DenseCountsPart)
            and isinstance(part, DenseCountsPart)
            and part.tables.n_states == new.tables.n_states
            and np.array_equal(part.labels, new.labels)
        ):
            return (
                *parts[:index],
                DenseCountsPart(part.labels, part.tables + new.tables),
                *parts[index + 1 :],
            )
    return _compact_parts((*parts, new), states)


def _compact_parts(parts: tuple[Part, ...], states: np.ndarray) -> tuple[Part, ...]:
    """The same counts in few parts. A large part is merged only once as much has followed it."""
    sizes = [part.size for part in parts]
    total = sum(sizes)
    for first, size in enumerate(sizes[:-1]):
        if 2 * size <= total and (len(parts) - first >= _MERGED_PARTS or total >= _MERGED_ROWS):
            pairs = tuple(
                table.merge_duplicates() for table in collect_pairs(parts[first:], states)
            )
            words = collect_words(parts[first:], states).merge_duplicates()
            return *parts[:first], ListedCounts(states, words, pairs)
        total -= size
    return parts


def _concatenate_tables(tables: Iterable[CountTable]) -> CountTable:
    first, *rest = tables
    return CountTable(*map(np.concatenate, zip(first, *rest, strict=True))) if rest else first
