"""CorrectedPLS on series that mislead plain PLS."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from statsmodels.regression.linear_model import burg

import specfast as sf
from specfast.regression.autoregression import fit_whitening_filter
from specfast.regression.solvers import cost_model

BETA = np.array([1.0, -2.0, 0.5, 0.0, 1.5])


def make_integrated_data(n, seed, times=1):
    walks = np.random.default_rng(seed).standard_normal((n, 6))
    for _ in range(times):
        walks = np.cumsum(walks, axis=0)
    return walks[:, :5], walks[:, :5] @ BETA + walks[:, 5] + 7


def compute_coefficient_error(model, n, **options):
    fits = [model.fit(*make_integrated_data(n, seed, **options)).coef_ for seed in range(10)]
    return np.sqrt(np.mean((np.array(fits) - BETA) ** 2))


@pytest.mark.parametrize("n_components", ["cv", 5])
def test_corrected_pls_converges_on_integrated_series(n_components):
    plain, corrected = sf.PLS(n_components), sf.CorrectedPLS(n_components)
    assert compute_coefficient_error(corrected, 2000) < compute_coefficient_error(plain, 2000) / 5
    assert (
        compute_coefficient_error(corrected, 32_000)
        < compute_coefficient_error(corrected, 2000) / 2.5
    )


def test_corrected_pls_converges_on_twice_integrated_series():
    assert compute_coefficient_error(sf.CorrectedPLS(5), 2000, times=2) < 0.05


def test_filter_matches_burg_reference():
    y = lfilter([1], [1, -1.2, 0.5], np.random.default_rng(0).standard_normal(3000))
    bounds = np.array([0, 3000])
    assert_allclose(fit_whitening_filter(y[None], bounds, 4, True), burg(y, 4)[0], atol=1e-10)
    assert_allclose(fit_whitening_filter(y[None], bounds, "auto", True), [1.2, -0.5], atol=0.04)


def test_filter_ignores_pairs_across_runs():
    rng = np.random.default_rng(0)
    runs = [np.cumsum(rng.standard_normal(n)) for n in (50, 2, 1, 80, 3, 30)]
    filters = [
        fit_whitening_filter(np.concatenate(r)[None], np.cumsum([0, *map(len, r)]), 3, True)
        for r in (runs, runs[::-1], runs[2:] + runs[:2])
    ]
    assert_allclose(filters[1:], [filters[0]] * 2, atol=1e-12)


@pytest.mark.parametrize("solver", ["rows", "covariance"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_corrected_pls_equals_pls_on_filtered_rows(solver, order, monkeypatch):
    monkeypatch.setattr(cost_model, "select_linear_solver", lambda *args, **kwargs: solver)
    runs = [make_integrated_data(n, seed) for seed, n in enumerate((300, 2, 200, 250))]
    X, y = (np.concatenate(parts) for parts in zip(*runs, strict=True))
    groups = np.repeat(np.arange(4), [len(run[1]) for run in runs])
    model = sf.CorrectedPLS(order=2).fit(np.asarray(X, order=order), y, groups=groups)

    is_usable = np.r_[False, False, groups[2:] == groups[:-2]]
    X_white, y_white = (lfilter(np.r_[1, -model.ar_coef_], 1, a, axis=0)[is_usable] for a in (X, y))
    expected = sf.PLS().fit(X_white, y_white, groups=groups[is_usable])
    assert_allclose(model.cv_rmse_, expected.cv_rmse_, rtol=1e-8)
    assert_allclose(model.coef_, expected.coef_, atol=1e-8)
    assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_, atol=1e-9)
    assert_allclose(model.predict_path(X).mean(axis=1), y.mean(), atol=1e-9)


def test_independent_rows_are_not_filtered():
    X = np.random.default_rng(0).standard_normal((500, 6))
    X, y = X[:, :5], X[:, :5] @ BETA + X[:, 5]
    model = sf.CorrectedPLS(3).fit(X, y)
    assert len(model.ar_coef_) == 0
    assert_allclose(model.predict(X), sf.PLS(3).fit(X, y).predict(X), atol=1e-12)


def test_order_above_the_run_length_raises():
    with pytest.raises(ValueError, match="order=9 needs a run of 11 rows"):
        sf.CorrectedPLS(order=9).fit(*make_integrated_data(8, 0))
