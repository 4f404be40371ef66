"""Validation of the constructor parameters that all regressors share."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from specfast._parameter_validation import (
    is_finite_number,
    is_integer,
    require_parameter,
    validate_flag,
)
from specfast.regression.input_validation import MAX_COMPONENTS
from specfast.regression.model_selection.stopping_rules import validate_rule_parameters


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def validate_common_parameters(estimator: Any, stopping_rules: tuple[str, ...]) -> None:
    rules = ("cv", *stopping_rules)
    is_rule = isinstance(estimator.n_components, str) and estimator.n_components in rules
    is_valid = is_rule or is_integer(estimator.n_components, 0, MAX_COMPONENTS)
    expected = f"an integer from 0 to {MAX_COMPONENTS} or one of {rules}"
    require_parameter(is_valid, "n_components", expected, estimator.n_components)
    is_valid = is_integer(estimator.max_components, 1, MAX_COMPONENTS) or is_auto(
        estimator.max_components
    )
    expected = f"'auto' or an integer from 1 to {MAX_COMPONENTS}"
    require_parameter(is_valid, "max_components", expected, estimator.max_components)
    is_valid = is_integer(estimator.cv, 2) or hasattr(estimator.cv, "split")
    is_valid = (is_valid or isinstance(estimator.cv, Iterable)) and not isinstance(
        estimator.cv, str
    )
    expected = "a fold count of at least 2, a splitter, or a list of (train, test)"
    require_parameter(is_valid, "cv", expected, estimator.cv)
    is_valid = is_integer(estimator.gap, 0) or is_auto(estimator.gap)
    require_parameter(is_valid, "gap", "'auto' or a number of rows", estimator.gap)
    validate_flag("fit_intercept", estimator.fit_intercept)
    is_valid = isinstance(estimator.jackknife, bool | np.bool_) or is_auto(estimator.jackknife)
    require_parameter(is_valid, "jackknife", "'auto', True or False", estimator.jackknife)
    periods = estimator.response_period
    periods = periods if isinstance(periods, list | tuple | np.ndarray) else [periods]
    is_valid = all(period is None or is_finite_number(period, above=0) for period in periods)
    expected = "None, a positive number, or a list with one of those for each response"
    require_parameter(is_valid, "response_period", expected, estimator.response_period)
    is_valid = estimator.memory_limit is None or is_finite_number(estimator.memory_limit, above=0)
    require_parameter(is_valid, "memory_limit", "None or a number of bytes", estimator.memory_limit)
    if estimator.n_components in stopping_rules:
        validate_rule_parameters(str(estimator.n_components), estimator.stopping_params)
