"""The biases and the weights of a rate, on series with known values."""

import numpy as np
from numpy.testing import assert_allclose

from specfast.oom.lag_selection.series import LagSeries, RateSeries
from specfast.oom.solver.thresholds import BIAS_NOISE_VARIANCES

LAGS = np.array([1, 2, 4, 8])


def build_series(rates, errors):
    """With two blocks, whose deviations ±error have the jackknife variance error²."""
    rates, errors = (np.broadcast_to(x, len(LAGS))[:, None] for x in (rates, errors))
    return RateSeries(rates, np.array([errors, -errors]), 0 * rates, LAGS, 1e6 / LAGS)


def normalize_weights(series):
    return series.weights[:, 0] / series.weights.sum()


def test_significant_decreases_subtract_the_noise_of_a_difference():
    deviations = np.array([[0, 0.1, 0], [0, -0.1, 0]])
    series = LagSeries(np.array([1.0, 0.0, 2.0]), deviations)
    expected = [0, np.sqrt(1 - 0.01 * BIAS_NOISE_VARIANCES), -1]
    assert_allclose(series.significant_decreases[0], expected)


def test_biases_count_decreases_and_persist_at_longer_lags():
    assert_allclose(build_series([4e-4, 1e-4, 1e-4, 2e-4], 1e-6).biases[:, 0], 0.75 / LAGS)


def test_weights_of_a_constant_rate_follow_the_independent_windows():
    expected = LAGS**-0.5 / np.sum(LAGS**-0.5)
    assert_allclose(normalize_weights(build_series(1e-6, 1e-7)), expected, rtol=1e-4)


def test_weights_avoid_lags_whose_rate_is_too_fast():
    assert (np.diff(normalize_weights(build_series([4e-4, 2e-4, 1e-4, 1e-4], 1e-5))) > 0).all()


def test_weights_avoid_lags_whose_rate_is_noisy():
    assert normalize_weights(build_series(1e-4, [1e-4, 1e-5, 1e-5, 1e-5]))[0] < 1e-3


def test_weights_avoid_lags_without_a_rate():
    weights = normalize_weights(build_series([np.nan, 1e-4, 1e-4, np.nan], [0, 1e-5, 1e-5, 0]))
    assert_allclose(weights[[0, 3]], 0, atol=1e-50)
    assert normalize_weights(build_series(np.nan, 0)).argmax() == 0
