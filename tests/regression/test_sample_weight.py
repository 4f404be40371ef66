"""Weighted fits against repeated rows and ikpls, and the adapter for equilibrium weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import specfast as sf
from tests.regression.reference import make_linear_data, make_smooth_data

LINEAR_CLASSES = [sf.PLS, sf.CG, sf.PCR]


def assert_weights_repeat_rows(model, X, y, order="C"):
    weights = np.random.default_rng(1).integers(0, 4, len(X))
    groups = np.arange(len(X)) // 7
    weights[groups == 3] = 0
    rows = np.repeat(np.arange(len(X)), weights)
    expected = clone(model).fit(X[rows], y[rows], groups=groups[rows])
    actual = model.fit(np.asarray(X, order=order), y, groups=groups, sample_weight=weights)
    assert_array_equal(actual.n_components_, expected.n_components_)
    for method in ("predict_path", "transform"):
        assert_allclose(getattr(actual, method)(X), getattr(expected, method)(X), atol=1e-7)
    assert_allclose(actual.mean_gradient(X, weights), expected.mean_gradient(X[rows]), atol=1e-7)
    for name in ("cv_rmse_", "residual_norms_", "coef_std_", "x_loadings_", "vip_"):
        assert_allclose(getattr(actual, name, 0), getattr(expected, name, 0), atol=1e-7)
    if model.n_components == "cv":
        assert_allclose(actual.predict(X, True), expected.predict(X, True), atol=1e-7)


@pytest.mark.parametrize("cls", LINEAR_CLASSES)
@pytest.mark.parametrize("n_components", ["cv", 4])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_linear_weights_equal_repeated_rows(linear_solver, cls, n_components, fit_intercept):
    model = cls(n_components, max_components=6, fit_intercept=fit_intercept)
    assert_weights_repeat_rows(model, *make_linear_data(150, 40))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("width", [5, 640])
def test_weighted_passes_support_every_layout(isa, linear_solver, order, width):
    assert_weights_repeat_rows(sf.PLS(3), *make_linear_data(900, width), order)


@pytest.mark.parametrize("cls", [sf.KernelPLS, sf.KernelCG, sf.KernelPCR])
@pytest.mark.parametrize("solver", ["dense", "matrix_free", "low_rank"])
def test_kernel_weights_equal_repeated_rows(cls, solver):
    X, y = make_smooth_data(120, 2)
    model = cls(max_components=6, gamma=0.5, solver=solver)
    assert_weights_repeat_rows(model, X, np.c_[y, X[:, 0] * y])


@pytest.mark.parametrize("cls", [sf.PLS, sf.CG])
def test_stopping_rule_counts_repeated_rows(cls):
    model = cls("discrepancy", max_components=12, stopping_params={"C": 0.5})
    assert_weights_repeat_rows(model, *make_linear_data(150, 20))


def test_corrected_weights_equal_repeated_runs():
    X, y = (values.cumsum(axis=0) for values in make_linear_data(400, 4))
    groups, weights = np.arange(400) // 100, np.repeat([2, 0, 1, 3], 100)
    rows = np.concatenate([np.flatnonzero(groups == run) for run in (0, 0, 2, 3, 3, 3)])
    model = sf.CorrectedPLS(3, order=2)
    expected = clone(model).fit(X[rows], y[rows], groups=np.arange(600) // 100)
    model.fit(X, y, groups=groups, sample_weight=weights)
    assert_allclose(model.ar_coef_, expected.ar_coef_, atol=1e-10)
    assert_allclose(model.predict(X), expected.predict(X), rtol=1e-9)


def test_weighted_pls_matches_ikpls():
    ikpls = pytest.importorskip("ikpls.numpy")
    X, y = make_linear_data(300, 25)
    weights = np.random.default_rng(0).exponential(size=300)
    peer = ikpls.PLS(scale_X=False, scale_Y=False)
    peer.fit(X, y, 6, weights)
    actual = sf.PLS(6).fit(X, y, sample_weight=weights).predict_path(X)
    assert_allclose(actual, peer.predict(X)[..., 0], atol=1e-9)


@pytest.mark.parametrize("factor", [1e-200, 1e-3, 1e3])
def test_fit_does_not_depend_on_the_scale_of_weights(factor):
    X, y = make_linear_data(300, 12, noise=1)
    weights = np.random.default_rng(0).exponential(size=300)
    expected = sf.PLS().fit(X, y, sample_weight=weights)
    actual = sf.PLS().fit(X, y, sample_weight=factor * weights)
    assert_allclose(actual.predict(X, True), expected.predict(X, True), atol=1e-10)


def test_rows_of_zero_weight_do_not_affect_the_fit(linear_solver):
    X, y = make_linear_data(640, 8)
    weights = (np.arange(640) % 20 > 0) * 1.0
    expected = sf.PLS(gap=0).fit(X[weights > 0], y[weights > 0])
    X[weights == 0], y[weights == 0] = 1e9, -1e12
    actual = sf.PLS(gap=0).fit(X, y, sample_weight=weights)
    assert_allclose(actual.coef_, expected.coef_, atol=1e-9)


def test_default_folds_have_equal_weight():
    X, y = make_linear_data(2000, 5)
    weights = np.exp(-np.arange(2000) / 60)
    assert sf.PLS().fit(X, y, sample_weight=weights).score(X, y) > 0.99


@pytest.mark.parametrize("cls", [sf.PLS, sf.CorrectedPLS, sf.KernelPLS])
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.r_[np.ones(49), -0.5], "1 negative values, such as -0.5 at row 49"),
        (np.r_[1, np.nan, np.ones(48)], "sample_weight contains NaN, at row 1"),
        (np.r_[np.inf, np.ones(49)], "sample_weight contains infinity, at row 0"),
        (np.zeros(50), "all zero"),
        (np.ones(49), "each of 50 rows"),
        (np.ones(50, complex), "real numbers"),
    ],
)
def test_invalid_weights_raise_with_the_cause(cls, weights, message):
    with pytest.raises(ValueError, match=message):
        cls().fit(*make_linear_data(50, 3), sample_weight=weights)


def test_clip_weights_reports_the_negative_weight():
    runs = [np.array([0.5, -0.125]), np.array([0.25, 0.5, -0.125])]
    clipped = sf.clip_weights(runs)
    assert_allclose(clipped.weights, [0.4, 0, 0.2, 0.4, 0])
    assert (clipped.clipped_count, clipped.clipped_fraction) == (2, 0.2)
    assert runs[0][1] == -0.125
    with pytest.raises(ValueError, match="none of the 2 weights is positive"):
        sf.clip_weights([-1.0, 0.0])


def test_equilibrium_weights_give_the_equilibrium_regression():
    well = sf.datasets.DoubleWell()
    runs = well.simulate(4000, 50)
    reference = well.simulate(20_000, 2, start="equilibrium", random_state=1).reshape(-1, 1)
    expected = sf.PLS(1).fit(reference, reference[:, 0] ** 2).coef_
    X = runs.reshape(-1, 1)
    weights = sf.clip_weights(sf.BinlessOOM().fit(runs).weights(runs))
    weighted = sf.PLS(1).fit(X, X[:, 0] ** 2, sample_weight=weights).coef_
    unweighted = sf.PLS(1).fit(X, X[:, 0] ** 2).coef_
    assert abs(weighted - expected) < abs(unweighted - expected) / 3
