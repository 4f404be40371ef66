"""The drop-in beside scikit-learn's own PLSRegression."""

import inspect
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cross_decomposition
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from specfast.compat.sklearn import PLSRegression
from specfast.regression.solvers import cost_model
from tests.regression.reference import make_linear_data

Original = cross_decomposition.PLSRegression
HAS_OLD_Y = "Y" in inspect.signature(Original.fit).parameters
A, b = make_linear_data(50, 5)


def assert_same_model(actual, expected, tolerance=1e-8):
    assert vars(actual).keys() == vars(expected).keys()
    for name, expected_value in vars(expected).items():
        value = getattr(actual, name)
        assert type(value) is type(expected_value), name
        if isinstance(expected_value, np.ndarray) and expected_value.dtype.kind == "f":
            limit = tolerance * np.abs(expected_value).max()
            assert_allclose(value, expected_value, atol=limit, err_msg=name, strict=True)
        else:
            assert_array_equal(value, expected_value, name)


@pytest.mark.parametrize("solver", ["rows", "covariance"])
@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("shape", [(200, 30), (40, 150)])
@pytest.mark.parametrize("n_targets", [None, 1, 4])
def test_drop_in_matches_scikit_learn(solver, scale, shape, n_targets, monkeypatch):
    monkeypatch.setattr(cost_model, "select_linear_solver", lambda *args, **kwargs: solver)
    X, y = make_linear_data(*shape, noise=1)
    if n_targets:
        y = np.c_[y, X[:, :3] ** 2 * [1, 10, 0.1]][:, :n_targets]
    actual, expected = (cls(6, scale=scale).fit(X, y) for cls in (PLSRegression, Original))
    assert_same_model(actual, expected)
    assert_allclose(actual.predict(X + 1), expected.predict(X + 1), atol=1e-8, strict=True)
    for scores, expected_scores in zip(
        actual.transform(X + 1, y), expected.transform(X + 1, y), strict=True
    ):
        assert_allclose(scores, expected_scores, atol=1e-6, strict=True)


def test_drop_in_matches_on_real_spectra(data_dir):
    gasoline = np.load(data_dir / "spectra/gasoline.npz")
    meat = np.genfromtxt(data_dir / "spectra/tecator.csv", delimiter=",", skip_header=1)
    for X, y in ((gasoline["X"], gasoline["octane"]), (meat[:, :100], meat[:, -3:])):
        assert_same_model(PLSRegression(15).fit(X, y), Original(15).fit(X, y), 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_drop_in_accepts_data_frames_and_other_dtypes(dtype):
    X, y = pd.DataFrame(10 * A, columns=list("abcde")).astype(dtype), pd.Series(b).astype(dtype)
    actual, expected = (
        cls().set_output(transform="pandas").fit(X, y) for cls in (PLSRegression, Original)
    )
    assert_allclose(actual.coef_, expected.coef_)
    pd.testing.assert_frame_equal(actual.transform(X), expected.transform(X), atol=1e-5)
    with pytest.raises(ValueError, match="feature names should match"):
        actual.predict(X[list("edcba")])
    assert not hasattr(actual.fit(A, b), "feature_names_in_")


def record_outcome(cls, settings, X, y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            cls(**settings).fit(X, y)
        except Exception as error:
            return type(error), str(error)
    return [(warning.category, str(warning.message)) for warning in caught]


@pytest.mark.parametrize(
    ("settings", "X", "y"),
    [
        ({"n_components": 6}, A, b),
        ({"n_components": 0}, A, b),
        ({"n_components": 2.0}, A, b),
        ({"tol": -1.0}, A, b),
        ({"scale": "yes"}, A, b),
        ({}, A[:1], b[:1]),
        ({}, A, b[:9]),
        pytest.param({}, A, None, marks=pytest.mark.skipif(HAS_OLD_Y, reason="asks for y or Y")),
        ({}, A[:, 0], b),
        ({}, np.where(A > 1, np.nan, A), b),
        ({}, np.where(A > 1, np.inf, A), b),
        ({}, A, np.where(b > 3, np.nan, b)),
        ({}, A, np.ones(50)),
        ({"max_iter": 2}, A, A[:, :3] ** 2),
        ({"max_iter": 1}, A, b),
    ],
)
def test_drop_in_gives_the_same_errors_and_warnings(settings, X, y):
    expected = record_outcome(Original, settings, X, y)
    assert expected
    assert record_outcome(PLSRegression, settings, X, y) == expected


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("X", [np.c_[A, np.full(50, 0.1)], np.c_[A, A]], ids=["constant", "twice"])
def test_drop_in_stops_at_the_rank(scale, X):
    model = PLSRegression(X.shape[1], scale=scale).fit(X, b)
    assert_allclose(model.predict(X), LinearRegression().fit(A, b).predict(A), atol=1e-9)
    assert np.abs(model.coef_).max() < 10


@pytest.mark.parametrize("seed", range(10))
def test_converging_before_the_rank_leaves_no_noise_in_the_coefficients(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((3000, 30))
    y = X @ rng.standard_normal(30) + rng.standard_normal(3000)
    expected = LinearRegression().fit(X, y).coef_
    assert_allclose(
        PLSRegression(60).fit(np.c_[X, X], y).coef_[0], np.r_[expected, expected] / 2, atol=1e-8
    )
    full = PLSRegression(30).fit(X, y)
    assert_allclose(full.inverse_transform(full.transform(X)), X, atol=1e-8)


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize(("factor", "shift"), [(1e-10, 0), (1, 1e6)])
def test_drop_in_is_invariant_to_units_and_origin(scale, factor, shift):
    X = A * factor + shift
    found = PLSRegression(3, scale=scale).fit(X, b * factor + shift).predict(X)
    assert_allclose(
        (found - shift) / factor, Original(3, scale=scale).fit(A, b).predict(A), atol=1e-7
    )


def test_constant_response_warns_and_is_predicted():
    with pytest.warns(UserWarning, match="y residual is constant at iteration 0"):
        assert_array_equal(PLSRegression().fit(A, np.full(50, 0.1)).predict(A), 0.1)


def test_pickles_clones_and_runs_in_other_processes():
    model = PLSRegression(3).fit(A, b)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(A), model.predict(A))
    assert clone(model).get_params() == Original(3).get_params()
    assert_allclose(cross_val_score(model, A, b, n_jobs=2), cross_val_score(Original(3), A, b))


@parametrize_with_checks([PLSRegression(1)])
@pytest.mark.filterwarnings("ignore:y residual is constant")
def test_drop_in_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_scikit_learns_own_tests_pass_under_patch():
    script = """
import os, sys, pytest, specfast
specfast.patch()
from sklearn.cross_decomposition.tests import test_pls
assert test_pls.PLSRegression.__module__ == "specfast.compat.sklearn"
options = ["-p", "no:cacheprovider", "--noconftest", "-p", "sklearn.conftest"]
# Inside .venv they would otherwise run under this project's settings.
options += ["-k", "not deprecated_Y"]
sys.exit(pytest.main([*options, "-c", os.devnull, test_pls.__file__]))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
