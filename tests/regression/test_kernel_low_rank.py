"""The low-rank factors against the dense solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import specfast as sf
from specfast.regression.solvers import kernel_dispatch, tensor_grid
from tests.regression.reference import make_smooth_data


@pytest.fixture(params=["grid", "pivots"])
def factor_type(request, monkeypatch):
    """Disables the other factor, so that solver="low_rank" cannot fall back on it."""
    disabled = "build_exact_factor" if request.param == "grid" else "build_grid_factor"
    monkeypatch.setattr(kernel_dispatch, disabled, lambda *_: None)


def generate_uniform_data(row_count, column_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(row_count, column_count))
    return X, np.sin(4 * X[:, 0]) + X[:, -1] ** 2 + 0.05 * rng.standard_normal(row_count)


@pytest.mark.parametrize("estimator", [sf.KernelPLS, sf.KernelCG, sf.KernelPCR])
@pytest.mark.parametrize(("column_count", "gamma"), [(1, 40.0), (2, 3.0), (3, 0.5)])
@pytest.mark.parametrize("center", [True, False])
def test_low_rank_fit_matches_dense_fit(factor_type, estimator, column_count, gamma, center):
    X, y = generate_uniform_data(500, column_count)
    X_new = generate_uniform_data(50, column_count, seed=1)[0] + 1000
    weights = np.random.default_rng(2).exponential(size=len(X)) * (X[:, 0] < 0.98)
    options = {"max_components": 8, "cv": 4, "gap": 3, "gamma": gamma, "fit_intercept": center}
    actual, expected = (
        estimator(solver=solver, **options).fit(X + 1000, np.c_[y, y**2], sample_weight=weights)
        for solver in ("low_rank", "dense")
    )
    assert_allclose(actual.predict_path(X_new), expected.predict_path(X_new), atol=1e-8)
    assert_allclose(actual.cv_rmse_, expected.cv_rmse_, atol=1e-8)
    assert_allclose(*(m.predict(X_new, return_std=True) for m in (actual, expected)), atol=1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_grid_factor_accepts_constant_and_discrete_columns(dtype):
    X, y = generate_uniform_data(400, 3)
    X[:, 1], X[:, 2] = 7, X[:, 2].round()
    X = np.asfortranarray(X, dtype)
    fits = [sf.KernelPLS(8, solver=s).fit(X, y).predict(X) for s in ("low_rank", "dense")]
    assert_allclose(*fits, atol=1e-8)


@pytest.mark.parametrize("interval", [(-1, 1), (0.3, 0.31), (0.99, 1), (-1, -1), (-0.6, -0.1)])
@pytest.mark.parametrize("count", [1, 2, 35, 99])
def test_factorized_polynomials_match_their_definition(interval, count):
    values = np.linspace(*interval, 200)
    coefficients, table = tensor_grid._factorize_polynomials(values, count)
    expected = np.cos(np.arange(count)[:, None] * np.arccos(values))
    assert_allclose(coefficients @ table, expected, atol=1e-15 * count**2)


def test_grid_fit_on_thin_slabs_matches_dense_fit(monkeypatch):
    monkeypatch.setattr(tensor_grid, "_TABLE_ENTRIES", 1500)
    X, y = make_smooth_data(1500, 3)
    actual, expected = (
        sf.KernelPLS(15, gamma=0.2, solver=solver).fit(X, y).predict_path(X)
        for solver in ("low_rank", "dense")
    )
    assert_allclose(actual, expected, atol=1e-8)


@pytest.mark.parametrize(("shape", "gamma"), [((30_000, 2), 0.3), ((8000, 3), 0.1)])
def test_grid_fit_is_identical_for_every_thread_count(shape, gamma):
    X, y = make_smooth_data(*shape)
    options = {"max_components": 12, "gamma": gamma, "cv": 2, "solver": "low_rank"}
    fits = [sf.KernelPLS(n_jobs=count, **options).fit(X, y) for count in (1, 3)]
    assert_array_equal(*(model.predict(X[:100]) for model in fits))


def test_auto_solver_uses_low_rank_in_three_dimensions():
    X, y = generate_uniform_data(30_000, 3)
    model = sf.KernelPLS().fit(X, y)
    assert model.solver_ == "low_rank"
    X_new = generate_uniform_data(200, 3, seed=1)[0]
    assert_allclose(model.predict(X_new), np.sin(4 * X_new[:, 0]) + X_new[:, 2] ** 2, atol=0.02)


def test_pivot_factor_converges_at_a_high_rank(monkeypatch):
    monkeypatch.setattr(kernel_dispatch, "build_grid_factor", lambda *_: None)
    X, y = generate_uniform_data(4000, 3)
    model = sf.KernelPLS(5, solver="low_rank").fit(X, y)
    assert 600 < model.rank_ < 1000


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_low_rank_solver_rejects_non_finite_rows(factor_type, value):
    X, y = generate_uniform_data(3000, 2)
    X[1717, 1] = value
    with pytest.raises(ValueError, match="1717"):
        sf.KernelPLS(5, gamma=1.0, solver="low_rank").fit(X, y)


def test_nystrom_ignores_rows_of_zero_weight():
    X, y = make_smooth_data(400, 4)
    weights = np.arange(400) < 60
    model = sf.KernelPLS(5, solver="nystrom", rank=60).fit(X, y, sample_weight=weights)
    assert_allclose(model.predict(X), sf.KernelPLS(5).fit(X[:60], y[:60]).predict(X), atol=1e-8)
