"""The component count from held-out errors.

Throughout, `fold_errors[f, s]` is fold f's held-out sum of squares with s components.
"""

import numpy as np

# Held-out errors computed from cross-products are accurate to this fraction of y's variance.
_ERROR_RESOLUTION = 1e-13
# On pure noise, the best held-out R² is seldom above this number over the sample count.
_CHANCE_GAIN = 8.0
# An outlying fold has this many times the mean squared error of the others. A row with one cell of
# 9999 reaches thousands, and runs in different states of a molecule stay below it.
_OUTLYING_ERROR_RATIO = 10.0
# Outlying folds are ignored only if their count raises the other folds' error by this factor.
_MAX_TOLERATED_ERROR_RATIO = 1.1
# All folds but one agreeing is evidence only with at least this many folds.
_MIN_FOLDS_FOR_MAJORITY = 5
# A path is truncated if its last quarter removes this fraction of the remaining error, or accounts
# for this fraction of its whole gain, unless that is a negligible fraction of y's variance.
_TRUNCATION_ERROR_FRACTION = 0.02
_TRUNCATION_GAIN_FRACTION = 0.1
_NEGLIGIBLE_VARIANCE_FRACTION = 1e-4


def select_count_by_error(
    fold_errors: np.ndarray,
    test_weights: np.ndarray,
    samples_per_weight: float,
    penalties: np.ndarray | None = None,
) -> int:
    """The count with the least error, or 0 if chance would explain its gain over the mean.

    A fold whose error is dominated by an outlier cannot overrule the others. `penalties[s]`, in
    the units of the errors, is added to the error of s components.
    """

    def select_on_folds(folds: np.ndarray | slice) -> int:
        return _minimize_error(
            fold_errors[folds], test_weights[folds], samples_per_weight, penalties
        )

    count, fold_count = select_on_folds(slice(None)), len(fold_errors)
    if fold_count < 2:
        return count
    # The count that the median fold prefers does not depend on how large an outlier is.
    relative_errors = fold_errors / np.where(fold_errors[:, :1] > 0, fold_errors[:, :1], np.inf)
    typical_count = np.sort(relative_errors, axis=0)[(fold_count - 1) // 2].argmin()
    regular_folds = _find_regular_folds(fold_errors[:, typical_count], test_weights)
    if len(regular_folds) < fold_count:
        regular_count = select_on_folds(regular_folds)
        errors = fold_errors[regular_folds].sum(axis=0)
        if not count or errors[count] > _MAX_TOLERATED_ERROR_RATIO * errors[regular_count]:
            count = regular_count
    if not count and fold_count >= _MIN_FOLDS_FOR_MAJORITY:
        improved_folds = np.flatnonzero(fold_errors[:, typical_count] < fold_errors[:, 0])
        if len(improved_folds) == fold_count - 1:
            return select_on_folds(improved_folds)
    return count


def is_error_still_falling(errors: np.ndarray, count: int) -> bool:
    """Whether the pooled `errors` indicate a better model beyond the end of the path."""
    last_quarter_start = 3 * (len(errors) - 1) // 4
    gain = errors[last_quarter_start] - errors[count]
    threshold = min(
        _TRUNCATION_ERROR_FRACTION * errors[count],
        _TRUNCATION_GAIN_FRACTION * (errors[0] - errors[count]),
    )
    is_material = gain > max(threshold, _NEGLIGIBLE_VARIANCE_FRACTION * errors[0])
    return bool(count > last_quarter_start and is_material and errors[-1] < errors[-2])


def _minimize_error(
    fold_errors: np.ndarray,
    test_weights: np.ndarray,
    samples_per_weight: float,
    penalties: np.ndarray | None,
) -> int:
    errors = fold_errors.sum(axis=0)
    best = int(errors.argmin())
    chance_gain = min(0.5, _CHANCE_GAIN / max(test_weights.sum() * samples_per_weight, 1))
    if errors[best] >= (1 - chance_gain) * errors[0]:
        return 0
    if errors[best] <= _ERROR_RESOLUTION * errors[0]:
        return int(np.flatnonzero(errors <= _ERROR_RESOLUTION * errors[0])[-1])
    return best if penalties is None else 1 + int((errors + penalties[: len(errors)])[1:].argmin())


def _find_regular_folds(errors: np.ndarray, test_weights: np.ndarray) -> np.ndarray:
    """All folds but those, at most a third, that each outweigh the remaining folds together."""
    order = np.argsort(errors)
    errors, test_weights = errors[order], test_weights[order]
    lower_errors, lower_weights = np.cumsum(errors)[:-1], np.cumsum(test_weights)[:-1]
    ratios = np.maximum(1, _OUTLYING_ERROR_RATIO * test_weights[1:] / lower_weights)
    is_outlying = errors[1:] > ratios * lower_errors
    # The reference must be a substantial part of the data, and not a very short run.
    is_outlying &= lower_weights >= test_weights.sum() / 4
    is_outlying[: -max(1, len(order) // 3)] = False
    return order[: 1 + is_outlying.argmax()] if is_outlying.any() else order
