"""Cross-validation folds that respect dependence in time."""

from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from specfast._core import regression as core
from specfast.regression.model_selection.row_ranges import (
    build_ranges,
    convert_mask_to_ranges,
    list_row_indices,
    sum_weights,
)

DEFAULT_FOLD_COUNT = 10
# Rows count as independent once their autocorrelation is below this.
_NEGLIGIBLE_AUTOCORRELATION = 0.1
_MAX_AUTOCORRELATION_ROWS = 1 << 17
# Holding out a group with more of the weight would train on too little to represent the full fit.
_MAX_GROUP_FRACTION = 0.8
_TIE_TOLERANCE = 1e-11


class Fold(NamedTuple):
    """Training and held-out rows, as row ranges."""

    train: np.ndarray
    test: np.ndarray


def build_full_fold(row_count: int) -> Fold:
    return Fold(build_ranges(0, row_count), build_ranges())


def build_fold_assignments(folds: list[Fold], row_count: int) -> np.ndarray:
    """For each fold and row: TRAINING, UNUSED, or the row's index among the held-out rows."""
    assignments = np.full((len(folds), row_count), core.UNUSED, np.int32)
    for assignment, fold in zip(assignments, folds, strict=True):
        assignment[list_row_indices(fold.train)] = core.TRAINING
        if len(fold.test):
            test_indices = list_row_indices(fold.test)
            assignment[test_indices] = np.arange(len(test_indices))
    return assignments


def build_folds(
    cv: Any,
    gap: int | str,
    X: Any,
    responses: np.ndarray,
    groups: np.ndarray | None,
    weights: np.ndarray | None = None,
) -> list[Fold]:
    """The folds that `cv` specifies. There are none if only one row has weight."""
    row_count = responses.shape[1]
    if not isinstance(cv, Integral):
        y = responses[0] if len(responses) == 1 else responses.T
        splits = cv.split(X, y, *_get_group_arguments(cv, groups)) if hasattr(cv, "split") else cv
        folds = [_convert_split(train, test, row_count) for train, test in splits]
        if not folds:
            raise ValueError("cv gave no folds; a generator of folds can be used only once")
        if not (folds := drop_empty_folds(folds, weights)):
            raise ValueError("sample_weight is zero on the training or test rows of every fold")
        return folds
    if groups is not None and (folds := _build_group_folds(int(cv), groups, weights)):
        return folds
    weighted_row_count = row_count if weights is None else int(np.count_nonzero(weights))
    if weighted_row_count == 1 and cv == DEFAULT_FOLD_COUNT:
        return []
    fold_count = _resolve_fold_count(int(cv), weighted_row_count, "rows")
    if gap == "auto":
        gap = estimate_correlation_time(responses, weighted_row_count // max(2 * fold_count, 8))
    return drop_empty_folds(_build_block_folds(fold_count, int(gap), row_count, weights), weights)


def drop_empty_folds(folds: list[Fold], weights: np.ndarray | None) -> list[Fold]:
    return [fold for fold in folds if all(sum_weights(rows, weights) for rows in fold)]


def estimate_correlation_time(responses: np.ndarray, max_lag: int) -> int:
    """The first of the lags 0, 1, 2, 4, ... beyond which no response is autocorrelated."""
    row_count = responses.shape[1]
    threshold = max(_NEGLIGIBLE_AUTOCORRELATION, 2 / np.sqrt(row_count))
    gap = 0
    while gap < max_lag:
        lag, stride = gap + 1, 1 + row_count // _MAX_AUTOCORRELATION_ROWS
        early, late = responses[:, :-lag:stride], responses[:, lag::stride]
        early, late = (part - part.mean(axis=1, keepdims=True) for part in (early, late))
        norm_product = np.sqrt(np.vecdot(early, early)) * np.sqrt(np.vecdot(late, late))
        if (np.abs(np.vecdot(early, late)) <= threshold * norm_product).all():
            break
        gap = max(1, 2 * gap)
    return min(gap, max_lag)


def _get_group_arguments(cv: Any, groups: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """scikit-learn's splitters warn of groups that they do not use."""
    if groups is None:
        return ()
    if hasattr(cv, "get_metadata_routing") and not cv.get_metadata_routing().consumes(
        "split", ["groups"]
    ):
        return ()
    return (groups,)


def _resolve_fold_count(requested: int, available: int, unit: str) -> int:
    if requested > available and requested != DEFAULT_FOLD_COUNT:
        raise ValueError(f"cv={requested} requests more folds than there are {unit} ({available})")
    return min(requested, available)


def _partition_evenly(cumulative_weights: np.ndarray, part_count: int) -> list[int]:
    """Bounds of `part_count` non-empty ranges of items that have about equal weight."""
    bounds = [0]
    for remaining_count in range(part_count, 0, -1):
        start = bounds[-1]
        assigned = cumulative_weights[start - 1] if start else 0
        target = assigned + (cumulative_weights[-1] - assigned) / remaining_count
        candidates = cumulative_weights[start : len(cumulative_weights) - remaining_count + 1]
        below = max(0, int(np.searchsorted(candidates, target)) - 1)
        # Rounding in the weights must not break a tie.
        distances = np.abs(candidates[below : below + 2] - target * (1 - _TIE_TOLERANCE))
        bounds.append(start + 1 + below + int(distances.argmin()))
    return [*bounds[:-1], len(cumulative_weights)]


def _build_block_folds(
    fold_count: int, gap: int, row_count: int, weights: np.ndarray | None
) -> list[Fold]:
    if weights is None:
        size, remainder = divmod(row_count, fold_count)
        bounds = [index * size + min(index, remainder) for index in range(fold_count + 1)]
    else:
        indices = np.flatnonzero(weights)
        starts = _partition_evenly(np.cumsum(weights[indices]), fold_count)[1:-1]
        bounds = [0, *indices[starts].tolist(), row_count]
    folds = []
    for start, stop in pairwise(bounds):
        before = (0, start - gap) if start > gap else ()
        after = (stop + gap, row_count) if stop + gap < row_count else ()
        # Unequal weights can make one block cover nearly all rows; the other folds remain usable.
        if not before and not after and weights is None:
            raise ValueError(f"gap={gap} leaves none of the {row_count} rows to train on")
        folds.append(Fold(build_ranges(*before, *after), build_ranges(start, stop)))
    return folds


def _build_group_folds(
    requested_count: int, groups: np.ndarray, weights: np.ndarray | None
) -> list[Fold]:
    """Whole groups, in order, in folds of about equal weight; none if one group dominates."""
    starts = np.flatnonzero(np.r_[True, groups[1:] != groups[:-1]])
    bounds = np.append(starts, len(groups))
    _, first_runs, labels = np.unique(groups[starts], return_index=True, return_inverse=True)
    group_of_run = np.argsort(np.argsort(first_runs))[labels]
    run_weights = np.diff(bounds) if weights is None else np.add.reduceat(weights, starts)
    group_weights = np.bincount(group_of_run, run_weights)
    if group_weights.max() > _MAX_GROUP_FRACTION * group_weights.sum():
        return []
    weighted_groups = np.flatnonzero(group_weights)
    fold_count = _resolve_fold_count(requested_count, len(weighted_groups), "groups")
    first_groups = _partition_evenly(np.cumsum(group_weights[weighted_groups]), fold_count)[1:-1]
    fold_of_run = np.searchsorted(weighted_groups[first_groups], group_of_run, "right")
    return [
        Fold(bounds[convert_mask_to_ranges(~is_test)], bounds[convert_mask_to_ranges(is_test)])
        for is_test in (fold_of_run == index for index in range(fold_count))
    ]


def _convert_split(train: Any, test: Any, row_count: int) -> Fold:
    masks = np.zeros((2, row_count), bool)
    for mask, rows in zip(masks, map(np.asarray, (train, test)), strict=True):
        if not rows.size or (rows.dtype == bool and not rows.any()):
            raise ValueError("cv gave a fold with no training rows or no test rows")
        try:
            mask[rows] = True
        except IndexError as error:
            raise ValueError(f"cv gave an index outside the {row_count} rows: {error}") from None
        if rows.dtype != bool and np.count_nonzero(mask) != rows.size:
            raise ValueError("cv gave a fold that lists a row twice")
    if (masks[0] & masks[1]).any():
        raise ValueError("cv gave a fold whose training and test rows overlap")
    return Fold(convert_mask_to_ranges(masks[0]), convert_mask_to_ranges(masks[1]))
