"""The validated inputs of a fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from specfast.io.files import Files
from specfast.io.pairing import match_rows
from specfast.io.schema import Schema
from specfast.io.tables import Table, load_column, load_response_table, load_table
from specfast.regression.angles import AngleBranch, find_angle_branch
from specfast.regression.input_validation import (
    estimate_column_means,
    raise_non_finite,
    validate_groups,
    validate_matrix,
    validate_responses,
    validate_sample_weight,
)

# Sums of squares of larger values can overflow.
_MAX_RESPONSE_MAGNITUDE = 1e140
# Among fewer rows, one can exceed all the others by chance.
_MIN_ROWS_FOR_OUTLIERS = 30


@dataclass(frozen=True, eq=False)
class TrainingData:
    X: Any  # a matrix, or `RemoteRows`
    schema: Schema
    feature_names: np.ndarray | None
    responses: np.ndarray  # (responses, rows), less `response_shifts`
    response_shifts: np.ndarray
    response_schema: Schema
    is_single_response: bool
    angle_branches: tuple[tuple[int, AngleBranch], ...]
    groups: np.ndarray | None
    weights: np.ndarray | None  # of mean 1
    samples_per_weight: float


def build_training_data(
    estimator: Any, X: Any, table: Table, y: Any, groups: Any, sample_weight: Any
) -> TrainingData:
    """`table` holds the rows of `X`, as a validated matrix or as `RemoteRows`."""
    input_row_count = table.values.shape[0]
    y_table = load_response_table(y, None)
    x_rows, y_rows = match_rows(table.layout, y_table.layout)
    table, y_table = table.take_rows(x_rows), y_table.take_rows(y_rows)
    row_count = table.values.shape[0]
    y = validate_responses(y_table.values, row_count, estimator)
    groups = validate_groups(groups, input_row_count)
    if groups is None:
        groups = table.run_indices
    elif x_rows is not None:
        groups = groups[x_rows]
    weights, samples_per_weight = _normalize_weights(
        load_sample_weight(sample_weight, input_row_count, x_rows)
    )
    responses = np.array(y.reshape(row_count, -1).T, order="C")
    branches = []
    periods = _list_periods(estimator.response_period, y_table.schema, len(responses))
    for index, period in enumerate(periods):
        if period is not None:
            branch = find_angle_branch(responses[index], float(period), weights)
            responses[index] = branch.unwrap_angles(responses[index])
            branches.append((index, branch))
    shifts = np.zeros(len(responses))
    if estimator.fit_intercept:
        shifts = estimate_column_means(responses.T, weights)
    responses -= shifts[:, None]
    if not max(responses.max(), -responses.min()) <= _MAX_RESPONSE_MAGNITUDE:
        raise_non_finite(y.reshape(row_count, -1), "y")
    return TrainingData(
        X=table.values,
        schema=table.schema,
        feature_names=_get_feature_names(X, table.schema),
        responses=responses,
        response_shifts=shifts,
        # A single response needs no matching, so its name may differ in later calls.
        response_schema=y_table.schema
        if len(responses) > 1
        else replace(y_table.schema, names=None),
        is_single_response=y.ndim == 1,
        angle_branches=tuple(branches),
        groups=groups,
        weights=weights,
        samples_per_weight=samples_per_weight,
    )


def load_matrix_table(X: Any, estimator: Any) -> Table:
    table = load_table(X)
    return table._replace(values=validate_matrix(table.values, estimator))


def load_sample_weight(
    sample_weight: Any, input_row_count: int, rows: np.ndarray | None
) -> np.ndarray | None:
    """The weights of `rows`, from weights for all rows of the input."""
    if sample_weight is None:
        return None
    weights = validate_sample_weight(load_column(sample_weight), input_row_count)
    assert weights is not None
    return weights if rows is None else validate_sample_weight(weights[rows], len(rows))


def find_dominant_rows(data: TrainingData, response_indices: np.ndarray) -> list[int]:
    """Rows that account for more than half of the sum of squares of one of these responses."""
    if data.responses.shape[1] < _MIN_ROWS_FOR_OUTLIERS:
        return []
    rows = set()
    for index in response_indices:
        values = data.responses[index]
        squares = np.square(values - np.average(values, weights=data.weights))
        squares *= 1 if data.weights is None else data.weights
        if 2 * squares.max() > squares.sum():
            rows.add(int(squares.argmax()))
    return sorted(rows)


def exclude_rows(data: TrainingData, rows: list[int], center: bool) -> TrainingData:
    """The same data with zero weight on `rows`."""
    weights = np.ones(data.responses.shape[1]) if data.weights is None else data.weights.copy()
    weights[rows] = 0
    shifts = center * estimate_column_means(data.responses.T, weights)
    responses = data.responses - shifts[:, None]
    # The gap and the autoregressive filter are estimated without weights.
    responses[:, rows] = 0
    return replace(
        data, responses=responses, response_shifts=data.response_shifts + shifts, weights=weights
    )


def _get_feature_names(X: Any, schema: Schema) -> np.ndarray | None:
    """As in scikit-learn, only data frames set `feature_names_in_`."""
    if not hasattr(X, "columns") or isinstance(X, Files):
        return None
    recorder = BaseEstimator()
    validate_data(recorder, X, skip_check_array=True)
    names = getattr(recorder, "feature_names_in_", None)
    # The schema omits time and run columns.
    return np.array(schema.names, object) if names is not None and schema.names else names


def _list_periods(response_period: Any, schema: Schema, response_count: int) -> list[float | None]:
    if response_period is None:
        return list(schema.periods or ())
    if np.ndim(response_period) == 0:
        return [response_period] * response_count
    if len(response_period) != response_count:
        raise ValueError(
            f"response_period has {len(response_period)} entries for {response_count} responses"
        )
    return list(response_period)


def _normalize_weights(weights: np.ndarray | None) -> tuple[np.ndarray | None, float]:
    """Weights of mean 1, and the effective sample count over the row count.

    Whole numbers count repeated rows. Other weights have an arbitrary scale, so their sample count
    is Kish's, `(Σw)² / Σw²`.
    """
    if weights is None:
        return None, 1.0
    normalized = weights / weights.max()
    relative_mean = normalized.mean()
    normalized /= relative_mean
    if (weights == np.floor(weights)).all():
        return normalized, float(relative_mean * min(weights.max(), 2.0**53))
    return normalized, float(len(weights) / np.vecdot(normalized, normalized))
