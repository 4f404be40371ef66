"""Validation of X, y, groups and weights. Arrays that need no conversion pass in microseconds."""

from typing import Any, NoReturn

import numpy as np
from sklearn.utils import check_array

from specfast._core import regression as core

# The cost of the projected problems on the Lanczos matrix grows with the square of this.
MAX_COMPONENTS = 4096
EPSILON = float(np.finfo(float).eps)
# Passed to the native core for an optional array that is absent.
NO_VALUES = np.empty(0)
_FLOAT_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))
_SEARCH_CHUNK_ELEMENTS = 1 << 20
_MEAN_SAMPLE_QUANTILES = (np.arange(32) + 0.5) / 32


class NonFiniteSum(Exception):
    """A sum over X was NaN or infinite. The estimator catches this and locates the cause."""


def require_finite(sums: np.ndarray | float) -> None:
    if not np.isfinite(sums).all():
        raise NonFiniteSum


def is_native_matrix(X: Any) -> bool:
    """Whether the native core can read X in place."""
    return (
        type(X) in (np.ndarray, np.memmap)
        and X.ndim == 2
        and X.dtype in _FLOAT_DTYPES
        and X.size > 0
        and X.flags.aligned
    )


def ensure_aligned(array: np.ndarray) -> np.ndarray:
    """Contiguous and aligned. An array received over a network may start at any address."""
    return array if array.flags.aligned and array.flags.c_contiguous else array.copy()


def estimate_column_means(X: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """A shift near each column's weighted mean, which keeps sums of products accurate."""
    if weights is None:
        return core.estimate_column_means(X)
    cumulative_weights = np.cumsum(weights)
    rows = cumulative_weights.searchsorted(_MEAN_SAMPLE_QUANTILES * cumulative_weights[-1])
    return core.estimate_column_means(X[rows])


def validate_matrix(X: Any, estimator: Any) -> np.ndarray:
    """A float32 or float64 matrix. Non-finite values are detected later, in the sums over it."""
    if is_native_matrix(X):
        return X
    _reject_masked(X, "X")
    if getattr(getattr(X, "dtype", None), "char", None) == "f":
        dtype: Any = np.float32
    else:
        dtype = [np.float64, np.float32]
    X = check_array(X, dtype=dtype, ensure_all_finite=False, estimator=estimator, input_name="X")
    return np.require(X, X.dtype.newbyteorder("="), "A")


def validate_responses(y: Any, row_count: int, estimator: Any) -> np.ndarray:
    """Finite float64 values of shape (rows,) or (rows, responses)."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None"
        )
    if not (type(y) is np.ndarray and y.dtype in _FLOAT_DTYPES and y.ndim in (1, 2) and y.size):
        _reject_masked(y, "y")
        y = check_array(
            y, dtype=np.float64, ensure_2d=False, ensure_all_finite=False, input_name="y"
        )
    if len(y) != row_count:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {row_count} rows, and {len(y)} values"
        )
    if not np.isfinite(y).all():
        raise_non_finite(y.reshape(row_count, -1), "y")
    return y if y.dtype == np.float64 and y.flags.aligned else y.astype(np.float64)


def validate_groups(groups: Any, row_count: int) -> np.ndarray | None:
    if groups is None:
        return None
    groups = np.asarray(groups)
    if groups.shape not in ((row_count,), (row_count, 1)):
        raise ValueError(
            f"groups must have a label for each of {row_count} rows, not shape {groups.shape}"
        )
    if (groups != groups).any():
        raise ValueError(f"groups has NaN at row {(groups != groups).argmax()}")
    return groups.ravel()


def validate_sample_weight(sample_weight: Any, row_count: int) -> np.ndarray | None:
    """Finite, non-negative float64 weights, not all zero. A list may hold one array per run."""
    if sample_weight is None:
        return None
    _reject_masked(sample_weight, "sample_weight")
    weights = flatten_run_weights(sample_weight)
    if weights.dtype.kind not in "biufO":
        raise ValueError(f"sample_weight must be real numbers, not of dtype {weights.dtype}")
    if weights.shape not in ((), (row_count,), (row_count, 1)):
        raise ValueError(
            f"sample_weight must have a value for each of {row_count} rows, "
            f"not shape {weights.shape}"
        )
    weights = weights.astype(np.float64, copy=False)
    weights = weights.ravel() if weights.ndim else np.full(row_count, weights)
    smallest, largest = weights.min(), weights.max()
    if not -np.inf < smallest <= largest < np.inf:
        raise_non_finite(weights[:, None], "sample_weight")
    if smallest < 0:
        raise ValueError(
            f"sample_weight has {np.count_nonzero(weights < 0)} negative values, such as "
            f"{smallest:.3g} at row {weights.argmin()}; pass equilibrium weights through "
            "specfast.clip_weights"
        )
    if largest == 0:
        raise ValueError("sample_weight is all zero; at least one weight must be non-zero")
    return weights


def flatten_run_weights(weights: Any) -> np.ndarray:
    """An array of weights, from a list with an array for each run or from `ClippedWeights`."""
    if isinstance(weights, tuple):
        weights = getattr(weights, "weights", weights)
    is_by_run = isinstance(weights, list | tuple) and len(weights) and np.ndim(weights[0])
    return np.concatenate(weights) if is_by_run else np.asarray(weights)


def raise_non_finite(values: np.ndarray, name: str = "X", first_row: int = 0) -> NoReturn:
    """Report the first NaN or infinity in `values`; if there is none, a sum overflowed."""
    chunk_rows = max(1, _SEARCH_CHUNK_ELEMENTS // values.shape[1])
    for start in range(0, len(values), chunk_rows):
        positions = np.argwhere(~np.isfinite(values[start : start + chunk_rows]))
        if len(positions):
            row, column = start + positions[0, 0], positions[0, 1]
            kind = "NaN" if np.isnan(values[row, column]) else "infinity"
            raise ValueError(f"{name} contains {kind}, at row {first_row + row}, column {column}")
    raise ValueError(f"{name} has values so large that their products overflow; rescale it")


def _reject_masked(values: Any, name: str) -> None:
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values; remove those rows")
