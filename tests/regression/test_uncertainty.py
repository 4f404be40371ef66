"""Standard errors against refitted folds, and their coverage on dependent data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import lfilter
from sklearn.base import clone

import specfast as sf
from tests.regression.reference import make_linear_data, make_smooth_data

T_INFLATION = stats.t.ppf(0.975, 4) / stats.norm.ppf(0.975)


def assert_std_matches_refits(model, X, y):
    model.set_params(cv=5, gap=0).fit(X, y)
    fixed = clone(model).set_params(n_components=model.n_components_)
    blocks = np.arange(len(X)).reshape(5, -1)
    refits = [clone(fixed).fit(np.delete(X, b, axis=0), np.delete(y, b)) for b in blocks]
    predictions = np.array([refit.predict(X) for refit in refits])
    held_out = np.concatenate([row[block] for row, block in zip(predictions, blocks, strict=True)])
    variance = 0.8 * T_INFLATION**2 * np.square(predictions - model.predict(X)).sum(axis=0)
    expected = np.sqrt(variance + np.mean((held_out - y) ** 2))
    assert_allclose(model.predict(X, return_std=True)[1], expected, rtol=1e-7)
    return refits


@pytest.mark.parametrize("cls", [sf.PLS, sf.CG, sf.PCR])
@pytest.mark.parametrize("options", [{}, {"n_components": 3, "jackknife": True}], ids=str)
def test_linear_std_is_the_block_jackknife(linear_solver, cls, options):
    model = cls(**options)
    refits = assert_std_matches_refits(model, *make_linear_data(100, 9, noise=0.5))
    squares = np.square([refit.coef_ - model.coef_ for refit in refits]).sum(axis=0)
    assert_allclose(model.coef_std_, T_INFLATION * np.sqrt(0.8 * squares), rtol=1e-7)


@pytest.mark.parametrize("cls", [sf.KernelPLS, sf.KernelPCR])
@pytest.mark.parametrize("solver", ["dense", "low_rank"])
def test_kernel_std_is_the_block_jackknife(cls, solver):
    assert_std_matches_refits(
        cls(max_components=8, gamma=0.5, solver=solver), *make_smooth_data(150, 2)
    )


def test_std_without_folds_names_the_option():
    X, y = make_linear_data(50, 4)
    model = sf.PLS(2).fit(X, y)
    with pytest.raises(AttributeError, match="jackknife=True"):
        _ = model.coef_std_
    with pytest.raises(ValueError, match="jackknife=True"):
        model.predict(X, return_std=True)


@pytest.mark.parametrize(("cls", "autocorrelation"), [(sf.PLS, 0.95), (sf.CorrectedPLS, 1.0)])
def test_coefficient_intervals_cover_under_dependence(cls, autocorrelation):
    coefficients, z_scores = np.array([1.0, -2.0, 0.5, 0.0]), []
    for seed in range(40):
        innovations = np.random.default_rng(seed).standard_normal((3000, 5))
        series = lfilter([1], [1, -autocorrelation], innovations, axis=0)
        model = cls().fit(series[:, :4], series[:, :4] @ coefficients + series[:, 4])
        z_scores.append((model.coef_ - coefficients) / model.coef_std_)
    assert np.mean(np.abs(z_scores) < 1.96) > 0.88
    assert np.std(z_scores) > 0.7
