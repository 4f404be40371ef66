"""Loadings, weights, VIP and outlier scores against their definitions and ikpls."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import specfast as sf
from tests.regression.reference import make_linear_data


def test_pls_structure_matches_ikpls(linear_solver):
    ikpls = pytest.importorskip("ikpls.numpy")
    X, y = make_linear_data(120, 30)
    peer = ikpls.PLS(scale_X=False, scale_Y=False)
    peer.fit(X, y, 6)
    model = sf.PLS(6).fit(X, y)
    assert_allclose(model.x_weights_, peer.W, atol=1e-9)
    assert_allclose(model.x_loadings_, peer.P, atol=1e-9)
    assert_allclose(model.x_rotations_, peer.R, atol=1e-9)
    explained = np.square(peer.Q[0]) * np.square(peer.T).sum(axis=0)
    assert_allclose(model.vip_, np.sqrt(30 * peer.W**2 @ explained / explained.sum()), atol=1e-9)


@pytest.mark.parametrize("cls", [sf.PLS, sf.CG, sf.PCR])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("count", [1, 5])
def test_outlier_scores_match_their_definition(isa, linear_solver, cls, order, count):
    X, y = make_linear_data(150, 19)
    X, y, new = X[:110], y[:110], 2 * X[110:]
    model, mean = cls(count).fit(X, y), X.mean(axis=0)
    scores, new_scores = (X - mean) @ model.x_rotations_, (new - mean) @ model.x_rotations_
    assert_allclose(scores / scores.std(axis=0), model.transform(X), atol=1e-9)
    assert_allclose(model.x_loadings_.T, np.linalg.lstsq(scores, X - mean)[0], atol=1e-9)
    assert_allclose(model.x_weights_.T @ model.x_weights_, np.eye(count), atol=1e-12)
    assert_allclose(np.mean(model.vip_**2), 1)

    t_squared, q = model.compute_outlier_scores(np.asarray(new, order=order))
    precision = np.linalg.inv(scores.T @ scores / len(X))
    assert_allclose(t_squared, np.vecdot(new_scores @ precision, new_scores), rtol=1e-8)
    residuals = new - mean - new_scores @ model.x_loadings_.T
    assert_allclose(q, np.square(residuals).sum(axis=1), rtol=1e-8)


@pytest.mark.parametrize("cls", [sf.PLS, sf.PCR])
def test_each_response_has_its_own_structure(cls):
    X, y = make_linear_data(200, 8)
    Y = np.c_[y, X[:, 0], np.ones(200)]
    joint = cls(gap=0).fit(X, Y)
    for index, count in enumerate(joint.n_components_):
        single = cls(gap=0).fit(X, Y[:, index])
        loadings = joint.x_loadings_[index]
        assert_allclose(abs(loadings[:, :count]), abs(single.x_loadings_[:, :count]), atol=1e-7)
        assert_array_equal(loadings[:, count:], 0)
        assert_allclose(joint.vip_[index], single.vip_, atol=1e-7)
        expected = single.compute_outlier_scores(X)
        assert_allclose(np.array(joint.compute_outlier_scores(X))[..., index], expected, atol=1e-6)


def test_corrected_outlier_scores_are_those_of_filtered_rows():
    X, y = (values.cumsum(axis=0) for values in make_linear_data(300, 6))
    model = sf.CorrectedPLS(3, order=2).fit(X, y)
    X_filtered, y_filtered = (lfilter(np.r_[1, -model.ar_coef_], 1, a, axis=0)[2:] for a in (X, y))
    expected = sf.PLS(3).fit(X_filtered, y_filtered).compute_outlier_scores(X_filtered)
    actual = np.array(model.compute_outlier_scores(X))
    assert np.isnan(actual[:, :2]).all()
    assert_allclose(actual[:, 2:], expected, rtol=1e-7)


def test_outlier_scores_report_non_finite_rows():
    X, y = make_linear_data(50, 4)
    model = sf.PLS(2).fit(X, y)
    X[7, 1] = np.nan
    with pytest.raises(ValueError, match="NaN, at row 7, column 1"):
        model.compute_outlier_scores(X)
