"""Sets of rows, stored as sorted edges: rows `edges[0]:edges[1]`, `edges[2]:edges[3]`, and so on.

Contiguous folds then take constant memory, whatever the row count.
"""

import numpy as np


def build_ranges(*edges: int) -> np.ndarray:
    return np.array(edges, np.int64)


def count_rows(ranges: np.ndarray) -> int:
    if len(ranges) <= 4:  # Contiguous folds, for which a NumPy reduction is ten times slower.
        edges = ranges.tolist()
        return sum(edges[1::2]) - sum(edges[::2])
    return int((ranges[1::2] - ranges[::2]).sum())


def sum_weights(ranges: np.ndarray, weights: np.ndarray | None) -> float:
    """The total weight of the rows, which is their count if `weights` is None."""
    if weights is None or not len(ranges):
        return count_rows(ranges)
    return float(np.add.reduceat(weights[: ranges[-1]], ranges[:-1])[::2].sum())


def subtract_ranges(ranges: np.ndarray, subset: np.ndarray) -> np.ndarray:
    if count_rows(ranges) == count_rows(subset):
        return ranges[:0]
    edges, counts = np.unique(np.concatenate([ranges, subset]), return_counts=True)
    return edges[counts % 2 == 1]


def intersect_ranges(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    edges = np.union1d(first, second)
    is_inside = np.searchsorted(first, edges, "right") & np.searchsorted(second, edges, "right") & 1
    return edges[np.diff(is_inside, prepend=0) != 0]


def slice_ranges(ranges: np.ndarray, start: int, stop: int) -> np.ndarray:
    """The rows in `start:stop`, indexed from `start`."""
    pairs = ranges.reshape(-1, 2)
    pairs = pairs[np.searchsorted(pairs[:, 1], start, "right") : np.searchsorted(pairs[:, 0], stop)]
    return np.minimum(np.maximum(pairs.ravel(), start), stop) - start


def convert_mask_to_ranges(mask: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).astype(np.int64)


def list_row_indices(ranges: np.ndarray) -> np.ndarray:
    if len(ranges) == 2:
        return np.arange(*ranges)
    lengths = ranges[1::2] - ranges[::2]
    return np.arange(lengths.sum()) + np.repeat(ranges[1::2] - np.cumsum(lengths), lengths)
