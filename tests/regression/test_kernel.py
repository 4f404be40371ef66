"""The kernel regressors against their definitions, GMRES, and each other."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import gmres
from scipy.spatial.distance import pdist

import specfast as sf
from tests.regression.reference import (
    build_reference_kernel,
    compute_reference_path,
    make_smooth_data,
)

METHODS = {"pls": sf.KernelPLS, "cg": sf.KernelCG, "pcr": sf.KernelPCR}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
@pytest.mark.parametrize("center", [True, False])
def test_kernel_path_matches_definition(isa, method, kernel, center):
    X, y = make_smooth_data(430, 7)
    X, y, X_new = X[:401], y[:401], X[401:]
    model = METHODS[method](25, kernel=kernel, gamma=0.2, fit_intercept=center).fit(X, y)
    K, K_new = (
        build_reference_kernel(kernel, X, X, 0.2),
        build_reference_kernel(kernel, X_new, X, 0.2),
    )
    assert_allclose(
        model.predict_path(X_new),
        compute_reference_path(method, K, y, K_new, 25, center),
        atol=1e-8,
    )
    assert_allclose(model.predict(X_new), model.predict_path(X_new)[-1], atol=1e-10)


@pytest.mark.parametrize("shift", [0, 1e5])
@pytest.mark.parametrize("column_count", [4, 12, 400])
def test_kernel_pls_matches_gmres(shift, column_count):
    X, y = make_smooth_data(500, column_count)
    X += shift
    K = build_reference_kernel("rbf", X, X, 1 / column_count)
    alpha = gmres(K, y, rtol=0, restart=25, maxiter=1)[0]
    model = sf.KernelPLS(25, gamma=1 / column_count, fit_intercept=False).fit(X, y)
    assert_allclose(model.predict(X), K @ alpha, atol=1e-8)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("order", ["C", "F", "strided"])
def test_precomputed_kernel_matches_definition(method, order):
    X, y = make_smooth_data(230, 5)
    K = build_reference_kernel("rbf", X, X[:200], 0.3)
    K = np.repeat(K, 2, axis=1)[:, ::2] if order == "strided" else np.asarray(K, order=order)
    model = METHODS[method](15, kernel="precomputed").fit(K[:200], y[:200])
    expected = compute_reference_path(method, K[:200], y[:200], K[200:], 15)
    assert_allclose(model.predict_path(K[200:]), expected, atol=1e-8)


@pytest.mark.parametrize("solver", ["auto", "dense", "matrix_free"])
def test_linear_kernel_matches_linear_pls(solver):
    X, y = make_smooth_data(200, 30)
    X = X * np.geomspace(1, 0.1, 30) + 1e5
    model = sf.KernelPLS(20, kernel="linear", solver=solver).fit(X, y)
    assert_allclose(model.predict_path(X), sf.PLS(20).fit(X, y).predict_path(X), atol=1e-8)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
@pytest.mark.parametrize("column_count", [5, 300])
def test_float32_fit_matches_float64(isa, kernel, column_count):
    X, y = make_smooth_data(450, column_count)
    X = X.astype(np.float32)
    paths = [
        sf.KernelPLS(10, kernel=kernel).fit(rows[:400], y[:400]).predict_path(rows[400:])
        for rows in (X, X.astype(float))
    ]
    assert_allclose(*paths, atol=1e-4)


def test_float32_fit_stays_accurate_for_distant_clusters():
    X, y = make_smooth_data(400, 20)
    X[200:] += 1000
    X = X.astype(np.float32)
    fits = [sf.KernelPLS(8, gamma=0.03).fit(Z, y).predict(Z) for Z in (X, X.astype(float))]
    assert_allclose(*fits, atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("kernel", "column_count"), [("rbf", 1), ("rbf", 2), ("poly", 4)])
def test_exact_solvers_agree(method, kernel, column_count):
    X, y = make_smooth_data(1500, column_count)
    X_new = make_smooth_data(100, column_count, seed=1)[0]
    settings = {"max_components": 10, "kernel": kernel, "gamma": 1.0}
    dense = METHODS[method](solver="dense", **settings).fit(X, y)
    for solver, limit in (("low_rank", None), ("matrix_free", 5e6), ("matrix_free", 1)):
        model = METHODS[method](solver=solver, memory_limit=limit, **settings).fit(X, y)
        assert model.solver_ == solver
        assert_allclose(model.predict_path(X_new), dense.predict_path(X_new), atol=1e-8)
        assert_allclose(model.cv_rmse_, dense.cv_rmse_, atol=1e-7)


def test_auto_solver_uses_low_rank_in_one_dimension():
    X, y = make_smooth_data(200_000, 1)
    model = sf.KernelPLS().fit(X, y)
    assert model.solver_ == "low_rank"
    assert model.rank_ < 100
    grid = np.linspace(-3, 3, 50)
    assert_allclose(model.predict(grid[:, None]), np.sin(2 * grid) + grid**2 / 2, atol=0.02)


def test_low_rank_solver_fits_an_outlying_row():
    X, y = make_smooth_data(3000, 1)
    X[1234] = 400
    fits = [sf.KernelPLS(12, solver=s).fit(X, y).predict(X) for s in ("low_rank", "dense")]
    assert_allclose(*fits, atol=1e-8)


def test_auto_solver_is_exact_at_full_rank():
    X, y = make_smooth_data(2600, 10)
    model = sf.KernelPLS(5).fit(X, y)
    assert model.solver_ == "dense"
    limited = sf.KernelPLS(5, memory_limit=1e7).fit(X, y)
    assert limited.solver_ == "matrix_free"
    assert_array_equal(limited.predict(X), model.predict(X))


def test_nystrom_approaches_the_exact_fit():
    X, y = make_smooth_data(600, 4)
    exact = sf.KernelPLS(8).fit(X, y).predict(X)
    errors = [
        np.abs(sf.KernelPLS(8, solver="nystrom", rank=rank).fit(X, y).predict(X) - exact).mean()
        for rank in (30, 200, 600)
    ]
    assert errors[0] > 5 * errors[1]
    assert errors[2] < 1e-8


@pytest.mark.parametrize("points_per_side", [8, 24, 36])
def test_pcr_finds_repeated_eigenvalues(points_per_side):
    side = np.linspace(-1, 1, points_per_side)
    X = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
    y = np.sin(3 * X[:, 0]) + X[:, 0] * X[:, 1] ** 2
    K = build_reference_kernel("rbf", X, X, 2.0)
    # Nine components end between two distinct eigenvalues, after three equal pairs.
    expected = compute_reference_path("pcr", K, y, K, 9)[-1]
    assert_allclose(sf.KernelPCR(9, gamma=2.0).fit(X, y).predict(X), expected, atol=1e-8)


@pytest.mark.parametrize(("row_count", "tolerance"), [(40, 1e-12), (2000, 0.05)])
@pytest.mark.parametrize(("kernel", "metric"), [("rbf", "sqeuclidean"), ("laplacian", "cityblock")])
def test_gamma_defaults_to_median_heuristic_without_cross_validation(
    row_count, tolerance, kernel, metric
):
    X = np.cumsum(make_smooth_data(row_count, 3)[0], axis=0)
    model = sf.KernelPLS(1, kernel=kernel).fit(X, X[:, 0])
    assert_allclose(model.gamma_, 1 / np.median(pdist(X, metric)), rtol=tolerance)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"solver": "low_rank", "gamma": 0.05},
        {"kernel": "laplacian"},
        {"kernel": "poly"},
        {"kernel": "poly", "degree": 1},
        {"kernel": "linear"},
        {"kernel": "linear", "solver": "dense"},
    ],
)
def test_mean_gradient_matches_finite_differences(settings):
    X, y = make_smooth_data(350, 3)
    X, X_new = 5 * X[:150] + 2, 5 * X[150:] + 2
    model = sf.KernelPLS(3, **settings).fit(X, np.c_[y[:150], X[:, 1]])
    steps = 1e-6 * np.eye(3)
    slopes = [
        (model.predict(X_new + h) - model.predict(X_new - h)).mean(axis=0) / 2e-6 for h in steps
    ]
    assert_allclose(model.mean_gradient(X_new), np.transpose(slopes), atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_kernel_path_is_stable_beyond_numerical_rank(method, dtype):
    X, y = make_smooth_data(800, 1)
    X = np.c_[X, np.zeros((800, 3))]
    model = METHODS[method](100, gamma=0.3).fit(X.astype(dtype), y)
    assert model.n_components_ < 40
    errors = np.sqrt(np.mean((model.predict_path(X.astype(dtype)) - y) ** 2, axis=1))
    assert len(errors) == 100
    assert errors[-1] < min(0.105, 1.001 * errors.min())
