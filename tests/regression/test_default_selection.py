"""Inputs on which the default choice of the model must stay correct."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression

import specfast as sf
from tests.regression.reference import make_smooth_data

COEFFICIENTS = np.array([3, -1, 0.5, 0, 2])


def make_isotropic_data(row_count, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((row_count, 5))
    return X, X @ COEFFICIENTS + noise * rng.standard_normal(row_count)


@pytest.mark.parametrize("cls", [sf.PLS, sf.CG, sf.PCR, sf.CorrectedPLS])
@pytest.mark.parametrize("value", [300, 9999, 1e7])
@pytest.mark.parametrize("noise", [0.3, 6])
@pytest.mark.parametrize("group_count", [1, 2, 3])
def test_outlier_in_x_gives_the_least_squares_accuracy(cls, value, noise, group_count):
    X, y = make_isotropic_data(6000, noise)
    X[17, 1] = value
    model = cls().fit(X, y, groups=np.arange(6000) * group_count // 6000)
    test_data = make_isotropic_data(5000, noise, seed=1)
    assert model.score(*test_data) > 0.9 * LinearRegression().fit(X, y).score(*test_data)


@pytest.mark.parametrize("cls", [sf.PLS, sf.KernelPLS])
def test_dominant_outlier_in_y_is_excluded_and_reported(cls):
    X, y = make_isotropic_data(500)
    y[17] = 99999
    with pytest.warns(UserWarning, match="y at row 17"):
        model = cls().fit(X, y)
    assert model.score(*make_isotropic_data(1000, seed=1)) > 0.95


@pytest.mark.parametrize("cls", [sf.PLS, sf.CorrectedPLS, sf.KernelPLS])
@pytest.mark.parametrize("lengths", [(500, 1), (2, 500), (500, 3, 4), (300, 300, 1)], ids=str)
def test_very_short_runs_do_not_degrade_the_model(cls, lengths):
    groups = np.repeat(np.arange(len(lengths)), lengths)
    model = cls().fit(*make_isotropic_data(len(groups)), groups=groups)
    assert model.score(*make_isotropic_data(1000, seed=1)) > 0.95


def make_ill_conditioned_data():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 120))
    return X * np.geomspace(1, 1e-3, 120), X.sum(axis=1) + rng.standard_normal(3000)


@pytest.mark.parametrize("cls", [sf.PLS, sf.CG, sf.PCR])
def test_default_path_is_extended_while_it_improves(cls):
    X, y = make_ill_conditioned_data()
    model = cls().fit(X[:2000], y[:2000])
    assert model.n_components_ > 40
    assert len(model.cv_rmse_) == 1 + len(model.predict_path(X[:3]))
    assert model.score(X[2000:], y[2000:]) > 0.98


def test_explicit_limit_warns_if_the_fit_is_still_improving():
    with pytest.warns(ConvergenceWarning, match="still falling at max_components=20") as caught:
        assert sf.PLS(max_components=20).fit(*make_ill_conditioned_data()).n_components_ == 20
    assert caught[0].filename == __file__


@pytest.mark.parametrize("cls", [sf.KernelPLS, sf.KernelCG, sf.KernelPCR])
def test_large_irrelevant_column_does_not_hide_the_others(cls, tmp_path):
    X, y = make_smooth_data(900, 3)
    X[:, 1] *= 1e4
    model = cls().fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.8
    step = np.array([1e-6, 0, 0])
    slope = np.mean(model.predict(X + step) - model.predict(X - step)) / 2e-6
    assert_allclose(model.mean_gradient(X)[0], slope, atol=1e-4)
    model.save(tmp_path / "model.sf")
    assert_array_equal(sf.load(tmp_path / "model.sf").predict(X), model.predict(X))


@pytest.mark.parametrize("n_components", ["cv", 2])
@pytest.mark.parametrize("autocorrelation", [0.9, 0.99])
@pytest.mark.parametrize("run_count", [1, 2])
def test_corrected_pls_matches_pls_when_x_has_white_noise(n_components, autocorrelation, run_count):
    rng = np.random.default_rng(0)
    signal = lfilter([1], [1, -autocorrelation], rng.standard_normal((12_000, 4)), axis=0)
    X, y = signal / signal.std() + 0.5 * rng.standard_normal(signal.shape), signal.sum(axis=1)
    groups = np.arange(6000) * run_count // 6000
    plain, corrected = (
        cls(n_components).fit(X[:6000], y[:6000], groups).score(X[6000:], y[6000:])
        for cls in (sf.PLS, sf.CorrectedPLS)
    )
    assert corrected > plain - 0.01 > 0.6


def test_corrected_pls_keeps_its_filter_for_unrelated_random_walks():
    for seed in range(20):
        walks = np.random.default_rng(seed).standard_normal((1000, 6)).cumsum(axis=0)
        assert len(sf.CorrectedPLS().fit(walks[:, 1:], walks[:, 0]).ar_coef_) > 0


@pytest.mark.parametrize("cls", [sf.PLS, sf.KernelPLS])
@pytest.mark.parametrize(("period", "start", "center"), [(360, -180, 175), (2 * np.pi, 0, 0.1)])
def test_angle_response_is_regressed_across_its_cut(cls, period, start, center, tmp_path):
    X, y = make_isotropic_data(400)
    angles = (center + period / 60 * y - start) % period + start
    model = cls(response_period=period).fit(X, angles)
    assert_allclose(model.mean_gradient(X) * 60 / period, COEFFICIENTS, atol=0.1)
    assert model.score(X, angles) > 0.98
    model.save(tmp_path / "model.sf")
    predictions = sf.load(tmp_path / "model.sf").predict(X)
    assert start <= predictions.min() < predictions.max() < start + period
    assert np.median(np.abs(predictions - angles)) < period / 100


@pytest.mark.parametrize("cls", [sf.PLS, sf.PCR])
def test_many_responses_equal_separate_fits(linear_solver, cls):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 6))
    Y = X @ rng.standard_normal((6, 150)) + rng.standard_normal((100, 150))
    model = cls(gap=0).fit(X, Y)
    for index in (0, 70, 149):
        single = cls(gap=0).fit(X, Y[:, index])
        assert_allclose(model.cv_rmse_[:, index], single.cv_rmse_, rtol=1e-9)
        assert_allclose(model.coef_[index], single.coef_, atol=1e-9)
        assert_allclose(model.coef_std_[index], single.coef_std_, atol=1e-9)
