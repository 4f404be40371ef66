"""Dense and sparse count matrices in the coordinate format of the C++ core."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from specfast._core import markov as native

type CountMatrix = np.ndarray | sparse.sparray


class CountEntries(NamedTuple):
    """A square matrix in coordinate format; duplicate entries are summed."""

    state_count: int
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


def extract_entries(counts: CountMatrix) -> CountEntries:
    """The stored entries of a sparse matrix, or the nonzero entries of a dense one."""
    if counts.ndim != 2 or counts.shape[0] != counts.shape[1] or counts.shape[0] == 0:
        raise ValueError(f"counts must be a non-empty square matrix, got shape {counts.shape}")
    if isinstance(counts, np.ndarray):
        rows, columns = np.nonzero(counts)
        values = np.asarray(counts)[rows, columns]
    else:
        coordinate_matrix = counts.tocoo()
        (rows, columns), values = coordinate_matrix.coords, coordinate_matrix.data
    return CountEntries(
        counts.shape[0],
        np.ascontiguousarray(rows, np.int32),
        np.ascontiguousarray(columns, np.int32),
        np.ascontiguousarray(values, np.float64),
    )


def find_largest_connected_set(counts: CountMatrix) -> np.ndarray:
    """The sorted states of the strongly connected set with the largest sum of internal counts."""
    return native.find_largest_connected_set(*extract_entries(counts))
