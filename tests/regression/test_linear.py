"""The linear regressors against their definitions and published tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import LeaveOneOut

import specfast as sf
from tests.regression.reference import compute_reference_path, make_linear_data

METHODS = {"pls": sf.PLS, "cg": sf.CG, "pcr": sf.PCR}
LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "strided F": lambda X: np.asfortranarray(np.repeat(X, 2, axis=0))[::2],
    "reversed": lambda X: np.ascontiguousarray(X[::-1, ::-1])[::-1, ::-1],
    "rows reversed": lambda X: np.ascontiguousarray(X[::-1])[::-1],
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("shape", [(150, 37), (60, 610)])
def test_path_matches_definition(isa, linear_solver, method, center, shape):
    X, y = make_linear_data(*shape)
    X, y, new = X[20:], y[20:], X[:20]
    model = METHODS[method](12, fit_intercept=center).fit(X, y)
    assert model.solver_ == linear_solver
    expected = compute_reference_path(method, X @ X.T, y, new @ X.T, 12, center)
    assert_allclose(model.predict_path(new), expected, atol=1e-8)
    assert_allclose(new @ model.coef_.T + model.intercept_, expected[-1], atol=1e-8)
    assert_allclose(model.mean_gradient(new), model.coef_)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(700, 45), (90, 700), (50, 1)])
def test_fit_is_invariant_to_layout_and_precision(linear_solver, layout, dtype, shape):
    X, y = make_linear_data(*shape)
    X = X.astype(dtype)
    expected = sf.PLS(max_components=6).fit(X.astype(float), y)
    model = sf.PLS(max_components=6).fit(LAYOUTS[layout](X), y)
    assert_allclose(model.cv_rmse_, expected.cv_rmse_, rtol=1e-9)
    assert_allclose(model.predict_path(LAYOUTS[layout](X)), expected.predict_path(X), atol=1e-9)


def test_pls_reproduces_the_gasoline_tables(data_dir, linear_solver):
    data = np.load(data_dir / "spectra/gasoline.npz")
    X, y = data["X"], data["octane"]
    path = sf.PLS(10).fit(X[:50], y[:50]).predict_path(X[50:])
    test_errors = np.sqrt(np.mean((path - y[50:]) ** 2, axis=1))
    assert " ".join(f"{error:.4f}" for error in test_errors) == (
        "1.1696 0.2445 0.2341 0.3287 0.2780 0.2703 0.3301 0.3571 0.4090 0.6116"
    )
    model = sf.PLS(max_components=10, cv=LeaveOneOut()).fit(X[:50], y[:50])
    assert " ".join(f"{error:.4g}" for error in model.cv_rmse_[1:]) == (
        "1.357 0.2966 0.2524 0.2476 0.2398 0.2319 0.2386 0.2316 0.2449 0.2673"
    )


def test_pls_matches_scikit_learn_on_collinear_spectra(data_dir, linear_solver):
    table = np.genfromtxt(data_dir / "spectra/tecator.csv", delimiter=",", skip_header=1)
    X, y = table[:, :100], table[:, -2]
    model = sf.PLS(20).fit(X, y)
    assert model.n_components_ == 20
    assert_allclose(
        model.predict(X), PLSRegression(20, scale=False).fit(X, y).predict(X), atol=1e-4
    )


@pytest.mark.parametrize("cls", [sf.PLS, sf.CG])
@pytest.mark.parametrize("factor", [1e-5, 1e5])
def test_column_in_other_units_does_not_end_the_path(cls, factor):
    X, y = make_linear_data(200, 6)
    expected = np.c_[X, np.ones(200)] @ np.linalg.lstsq(np.c_[X, np.ones(200)], y)[0]
    X[:, 2] *= factor
    assert_allclose(cls(6).fit(X, y).predict(X), expected, atol=1e-8)


def test_pls_scores_are_those_of_nipals(linear_solver):
    X, y = make_linear_data(120, 15)
    scores = sf.PLS(5).fit_transform(X, y)
    expected = PLSRegression(5, scale=False).fit(X, y).x_scores_
    assert_allclose(np.abs(scores), np.abs(expected / expected.std(axis=0)), atol=1e-8)


def test_pcr_scores_are_principal_components(linear_solver):
    X, y = make_linear_data(120, 15)
    expected = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[0][:, :5] * np.sqrt(120)
    assert_allclose(np.abs(sf.PCR(5).fit_transform(X, np.c_[y, -y])), np.abs(expected), atol=1e-8)


@pytest.mark.parametrize("method", METHODS)
def test_low_rank_data_give_the_minimum_norm_solution(linear_solver, method):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 30)) @ rng.standard_normal((30, 330))
    y = X[:, 0] + rng.standard_normal(400)
    model = METHODS[method](60).fit(X, y)
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    assert model.n_components_ <= 30
    assert_allclose(model.coef_, expected, atol=1e-8)


def test_memory_mapped_input_matches_arrays(tmp_path):
    X, y = make_linear_data(500, 20)
    np.save(tmp_path / "X.npy", X)
    expected = sf.PLS().fit(X, y).predict(X)
    for source in (np.load(tmp_path / "X.npy", mmap_mode="r"), tmp_path / "X.npy"):
        assert_allclose(sf.PLS().fit(source, y).predict(source), expected, atol=1e-12)
