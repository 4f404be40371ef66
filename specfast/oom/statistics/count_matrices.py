"""Counts of pairs of n-grams: a matrix for each block, with its sums in row and column 0."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from specfast._core import oom as core

# Up to this many n-grams, dense matrices are the faster.
MAX_DENSE_NGRAMS = 256


class SparseMatrix:
    """The array operations that the solver uses: products on either side, and a transpose."""

    # This makes `array @ matrix` call __rmatmul__.
    __array_ufunc__ = None

    def __init__(self, native: core.PairMatrix, n_threads: int) -> None:
        self.native = native
        self.n_threads = n_threads
        self.shape = (native.side + 1,) * 2

    @cached_property
    def T(self) -> SparseMatrix:
        return SparseMatrix(self.native.transpose(), self.n_threads)

    def __matmul__(self, factor: np.ndarray) -> np.ndarray:
        block = factor[:, None] if factor.ndim == 1 else factor
        return self.native.multiply(block, self.n_threads).reshape(factor.shape)

    def __rmatmul__(self, factor: np.ndarray) -> np.ndarray:
        if factor.ndim == 1:
            return self.native.multiply_left(np.ascontiguousarray(factor))
        return (self.T @ factor.T).T

    def to_scipy(self) -> sparse.csr_array:
        """Without the border."""
        counts, columns, starts = self.native.copy_compressed_rows()
        shape = (self.native.side,) * 2
        return sparse.csr_array((counts, columns.view(np.int32), starts.view(np.int32)), shape)


class SparseBlocks(tuple[SparseMatrix, ...]):
    """Substitutes for an array (blocks, n, n)."""

    def sum(self, axis: int) -> SparseMatrix:
        assert axis == 0
        return self._total

    @cached_property
    def _total(self) -> SparseMatrix:
        natives = tuple(part.native for part in self)
        return SparseMatrix(core.sum_matrices(natives), self[0].n_threads)

    def __matmul__(self, factor: np.ndarray) -> np.ndarray:
        return np.array([part @ factor for part in self])


def project_blocks(
    per_block: np.ndarray | SparseBlocks,
    blocks: Sequence[int] | np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
) -> np.ndarray:
    """leftᵀ per_block[b] right for each b of `blocks`."""
    if isinstance(per_block, SparseBlocks):
        natives = tuple(per_block[block].native for block in blocks)
        return core.project_matrices(natives, left, right, per_block[0].n_threads)
    products = np.empty((len(blocks), left.shape[1], right.shape[1]))
    for block, product in zip(blocks, products, strict=True):
        np.matmul(left.T, per_block[block] @ right, out=product)
    return products


def multiply_blocks(
    per_block: np.ndarray | SparseBlocks, blocks: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """rows[i] @ per_block[blocks[i]] for each i."""
    if isinstance(per_block, np.ndarray) and len(blocks) == len(per_block):
        return (rows[:, None] @ per_block)[:, 0]
    return np.array([row @ per_block[block] for block, row in zip(blocks, rows, strict=True)])


class TransitionCounts(NamedTuple):
    """Count matrices without a border. `by_block` holds sparse matrices, or one dense stack."""

    total: np.ndarray | sparse.csr_array
    by_block: list[np.ndarray] | list[sparse.csr_array]
    n_threads: int = 1


def add_pair_counts(
    first: np.ndarray | SparseBlocks, second: np.ndarray | SparseBlocks, blocks: np.ndarray
) -> TransitionCounts:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        stack = first[:, 1:, 1:] + second[:, 1:, 1:]
        stack = stack if len(blocks) == len(stack) else stack[blocks]
        total = stack.sum(axis=0)
        # The tails of smooth features connect every pair, also where no window does.
        stack *= total > 0.5
        return TransitionCounts(total * (total > 0.5), [stack])
    assert isinstance(first, SparseBlocks) and isinstance(second, SparseBlocks)
    by_block = [first[block].to_scipy() + second[block].to_scipy() for block in blocks]
    total = first.sum(axis=0).to_scipy() + second.sum(axis=0).to_scipy()
    return TransitionCounts(total, by_block, first[0].n_threads)


def build_block_matrices(
    indices: Sequence[np.ndarray], counts: np.ndarray, n_ngrams: int, n_threads: int
) -> np.ndarray | SparseBlocks:
    """`indices` are each count's block, past n-gram and later n-gram."""
    if n_ngrams > MAX_DENSE_NGRAMS:
        blocks, past, later = (index.astype(np.uint32, copy=False) for index in indices)
        natives = core.build_pair_matrices(blocks, past, later, counts, n_ngrams, n_threads)
        return SparseBlocks(SparseMatrix(native, n_threads) for native in natives)
    blocks, past, later = indices
    n = n_ngrams + 1
    cells = (blocks.astype(np.intp) * n + past + 1) * n + later + 1
    dense = np.bincount(cells, counts, core.JACKKNIFE_BLOCK_COUNT * n * n).reshape(
        core.JACKKNIFE_BLOCK_COUNT, n, n
    )
    dense[:, :, 0] = dense @ np.ones(n)
    dense[:, 0] = np.ones(n) @ dense
    return dense
