import numpy as np
import pytest
from numpy.testing import assert_allclose

from specfast.datasets import BumpRegression

LAGS = np.arange(12)


@pytest.mark.parametrize(
    ("dependence", "expected"),
    [
        ("independent", LAGS == 0),
        ("autoregressive", 0.9**LAGS),
        ("long_range", (1 + LAGS) ** -0.25),
    ],
)
def test_x_has_the_stated_covariance(dependence, expected):
    system, rng = BumpRegression(dependence), np.random.default_rng(0)
    series = np.array([system.simulate(12, random_state=rng)[0][:, 0] for _ in range(4000)])
    assert_allclose(series[:, 0] @ series / len(series) / 4, expected, atol=0.07)


def test_noise_and_squared_error_match_a_large_sample():
    system = BumpRegression(noise=0.5)
    X, y = system.simulate(200_000)
    assert np.std(y - system.function(X)) == pytest.approx(0.5, rel=0.01)
    errors = system.squared_error(lambda X: [0 * X[:, 0], system.function(X) + 0.1])
    assert_allclose(errors, [np.mean(system.function(X) ** 2), 0.01], rtol=0.01)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="long_range"):
        BumpRegression("long")
    with pytest.raises(ValueError, match="one column"):
        BumpRegression().function(np.zeros((4, 2)))
