"""The autoregressive filter that whitens the responses."""

import numpy as np

_MAX_AUTOMATIC_ORDER = 10
# The filter discards `order` rows of each run; an automatic order discards at most this fraction.
_MAX_DISCARDED_FRACTION = 0.1
# A response that its past predicts this well has no innovations left to regress.
_MIN_INNOVATION_VARIANCE = 1e-10
_CACHED_VALUE_COUNT = 1 << 14


def fit_whitening_filter(
    responses: np.ndarray,
    bounds: np.ndarray,
    order: int | str,
    center: bool,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Autoregressive coefficients by Burg's method, pooled over the runs and the responses.

    Run i is rows `bounds[i]:bounds[i + 1]`. Unlike the Yule-Walker equations, Burg's method stays
    accurate at a unit root. An automatic order minimizes the Bayesian information criterion.
    A prediction error has the weight of its last row.
    """
    lengths = np.diff(bounds)
    is_automatic = isinstance(order, str)
    max_order = _MAX_AUTOMATIC_ORDER if isinstance(order, str) else order
    if not is_automatic and lengths.max() <= max_order + 1:
        raise ValueError(
            f"order={order} needs a run of {max_order + 2} rows, "
            f"and the longest has {lengths.max()}"
        )
    forward = responses - center * np.average(responses, 1, weights, keepdims=True)
    norms = np.sqrt(_compute_products(forward, forward, weights))
    forward /= np.where(norms > 0, norms, 1)[:, None]
    backward = forward.copy()
    coefficients = best_coefficients = np.empty(0)
    variance, criterion, min_criterion = 1.0, 0.0, 0.0
    for lag in range(1, max_order + 1):
        pair_count = np.maximum(lengths - lag, 0).sum()
        if is_automatic and pair_count < (1 - _MAX_DISCARDED_FRACTION) * bounds[-1]:
            break
        # Column i now pairs row i + lag with row i; a pair that spans two runs counts as zero.
        forward, backward = forward[:, 1:], backward[:, :-1]
        spanning = bounds[1:-1] - lag
        spanning = spanning[spanning >= 0]
        forward[:, spanning] = backward[:, spanning] = 0
        if lag > 1:
            spanning = bounds[1:-1] - 1
            spanning = spanning[spanning < forward.shape[1]]
            forward[:, spanning] = backward[:, spanning] = 0
        energy = sum(_compute_products(e, e, weights).sum() for e in (forward, backward))
        reflection = (
            2 * _compute_products(forward, backward, weights).sum() / energy if energy else 0.0
        )
        variance *= 1 - reflection**2
        if is_automatic and variance < _MIN_INNOVATION_VARIANCE:
            break
        _update_prediction_errors(forward, backward, reflection)
        coefficients = np.append(coefficients - reflection * coefficients[::-1], reflection)
        if is_automatic:
            criterion += pair_count * np.log1p(-(reflection**2)) + np.log(bounds[-1])
            if criterion < min_criterion:
                best_coefficients, min_criterion = coefficients, criterion
    return best_coefficients if is_automatic else coefficients


def _compute_products(
    first: np.ndarray, second: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """Inner products of series that end at the last row."""
    return np.vecdot(first, second if weights is None else second * weights[-second.shape[1] :])


def _update_prediction_errors(forward: np.ndarray, backward: np.ndarray, reflection: float) -> None:
    """Subtract `reflection` times each from the other, in place, in chunks that stay in cache."""
    chunk_length = max(1, _CACHED_VALUE_COUNT // len(forward))
    for start in range(0, forward.shape[1], chunk_length):
        chunk = slice(start, start + chunk_length)
        scaled_forward = reflection * forward[:, chunk]
        forward[:, chunk] -= reflection * backward[:, chunk]
        backward[:, chunk] -= scaled_forward
