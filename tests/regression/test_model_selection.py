"""Cross-validation against refitting, and the stopping rules against their formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn import model_selection
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import specfast as sf
from specfast.regression.model_selection import folds, row_ranges
from specfast.regression.model_selection import stopping_rules as stopping
from tests.regression.reference import build_reference_kernel, make_linear_data, make_smooth_data

MODELS = [
    *(cls() for cls in (sf.PLS, sf.CG, sf.PCR)),
    *(cls(gamma=0.1) for cls in (sf.KernelPLS, sf.KernelCG, sf.KernelPCR)),
    sf.KernelPLS(gamma=0.1, solver="low_rank"),
    sf.KernelPLS(gamma=0.1, fit_intercept=False),
    sf.PLS(fit_intercept=False),
]


def compute_refitted_errors(model, X, Y, splits, count):
    residuals = []
    for train, test in splits:
        fit = clone(model).set_params(n_components=count).fit(X[train], Y[train])
        level = Y[train].mean(axis=0) * model.fit_intercept + 0 * Y[test]
        residuals.append(np.concatenate([level[None], fit.predict_path(X[test])]) - Y[test])
    return np.sqrt(np.mean(np.concatenate(residuals, axis=1) ** 2, axis=1))


def list_splits(built):
    return [tuple(map(row_ranges.list_row_indices, fold)) for fold in built]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("limit", [None, 1])
def test_block_folds_match_refitting(model, limit):
    X, y = make_smooth_data(240, 9)
    Y, rows = np.c_[y, X[:, 1] + y**2], np.arange(240)
    splits = [
        (rows[(rows < start - 7) | (rows >= start + 67)], rows[start : start + 60])
        for start in range(0, 240, 60)
    ]
    fit = clone(model).set_params(max_components=6, cv=4, gap=7, memory_limit=limit).fit(X, Y)
    assert_allclose(fit.cv_rmse_, compute_refitted_errors(model, X, Y, splits, 6), rtol=1e-8)


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.KFold(3, shuffle=True, random_state=0),
        model_selection.TimeSeriesSplit(4, gap=3),
        model_selection.ShuffleSplit(3, test_size=0.3, train_size=0.5, random_state=0),
        model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        model_selection.GroupKFold(3),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_splitter_folds_match_refitting(cv, linear_solver):
    X, y = make_linear_data(130, 8)
    groups = np.arange(130) % 7
    splits = list(cv.split(X, y, groups if "Group" in repr(cv) else None))
    expected = compute_refitted_errors(sf.PLS(), X, y, splits, 5)
    for cv_argument in (cv, splits):
        fit = sf.PLS(max_components=5, cv=cv_argument).fit(X, y, groups=groups)
        assert_allclose(fit.cv_rmse_, expected, rtol=1e-8)
        assert fit.n_components_ == expected.argmin()


@pytest.mark.parametrize(("n", "d"), [(600, 6), (1300, 6), (500, 60)])
def test_iterative_kernel_pcr_matches_refitting(n, d):
    X, y = make_smooth_data(n, d)
    model, cv = sf.KernelPCR(gamma=1 / d), model_selection.KFold(3)
    fit = clone(model).set_params(max_components=10, cv=cv).fit(X, y)
    assert_allclose(fit.cv_rmse_, compute_refitted_errors(model, X, y, cv.split(X), 10), rtol=1e-8)


@given(
    st.lists(st.sampled_from("abcdefghijklmn"), min_size=2, max_size=60).filter(
        lambda labels: max(map(labels.count, labels)) <= 0.8 * len(labels)
    )
)
def test_group_folds_hold_out_each_group_once(labels):
    groups = np.array(labels)
    splits = list_splits(folds.build_folds(10, "auto", None, np.zeros((1, len(groups))), groups))
    assert len(splits) == min(10, len(set(labels)))
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(groups)))
    for train, test in splits:
        assert len(train) + len(test) == len(groups)
        assert not set(groups[train]) & set(groups[test])


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1), st.integers(0, 9))
def test_row_ranges_match_boolean_masks(pairs, start):
    a, b = np.array(pairs).T
    first, second, both = map(row_ranges.convert_mask_to_ranges, (a, b, a & b))
    assert_array_equal(row_ranges.list_row_indices(first), np.flatnonzero(a))
    assert_array_equal(row_ranges.intersect_ranges(first, second), both)
    assert_array_equal(
        row_ranges.subtract_ranges(first, both), row_ranges.convert_mask_to_ranges(a & ~b)
    )
    assert_array_equal(
        row_ranges.slice_ranges(first, start, start + 5),
        row_ranges.convert_mask_to_ranges(a[start : start + 5]),
    )


@pytest.mark.parametrize(
    ("rho", "min_gap", "max_gap"), [(0, 0, 0), (0.9, 16, 32), (0.99, 128, 512)]
)
def test_gap_follows_the_autocorrelation_time(rho, min_gap, max_gap):
    y = lfilter([1], [1, -rho], np.random.default_rng(0).standard_normal(300_000))
    assert min_gap <= folds.estimate_correlation_time(y[None], max_lag=10_000) <= max_gap


def test_default_folds_exclude_correlated_neighbors():
    walks = np.cumsum(np.random.default_rng(0).standard_normal((1000, 21)), axis=0)
    X, y = walks[:, 1:], walks[:, 0]
    shuffled = sf.KernelPLS(cv=model_selection.KFold(10, shuffle=True, random_state=0)).fit(X, y)
    assert sf.KernelPLS().fit(X, y).cv_rmse_.min() > 3 * shuffled.cv_rmse_.min()


@pytest.mark.parametrize("n", [1, 2, 3, 5, 11])
@pytest.mark.parametrize("cls", [sf.PLS, sf.PCR, sf.KernelPLS, sf.KernelPCR, sf.CorrectedPLS])
def test_default_folds_shrink_to_few_rows(cls, n):
    X, y = make_linear_data(n, 2)
    model = cls().fit(X, y)
    assert np.std(model.predict(X) - y) <= np.std(y) + 1e-12
    assert model.transform(X).shape == (n, max(1, model.n_components_))


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_responses_are_fitted_separately(model):
    X, y = make_smooth_data(150, 8)
    Y = np.c_[y + X[:, 2], 1e6 * X[:, 3], np.full(150, 2.0)]
    model = clone(model).set_params(max_components=8, gap=0)
    joint = clone(model).fit(X, Y)
    for index, column in enumerate(Y.T):
        single = clone(model).fit(X, column)
        tolerance = 1e-8 * np.abs(column).max()
        assert_allclose(joint.predict(X)[:, index], single.predict(X), atol=tolerance)
        assert_allclose(joint.predict_path(X)[..., index], single.predict_path(X), atol=tolerance)


def test_exact_relation_is_fitted_to_rounding():
    X = np.random.default_rng(0).standard_normal((5000, 30))
    y = X @ np.arange(30.0)
    assert_allclose(sf.PLS().fit(X, y).coef_, np.arange(30.0), atol=1e-10)


@pytest.mark.parametrize("cls", [sf.KernelPLS, sf.KernelCG])
@pytest.mark.parametrize("solver", ["dense", "low_rank"])
def test_residual_norms_match_their_definition(cls, solver):
    X, y = make_smooth_data(300, 3)
    settings = {"gamma": 0.5, "fit_intercept": False, "max_components": 12, "solver": solver}
    model = cls("discrepancy", stopping_params={"C": 1}, **settings).fit(X, y)
    residuals = y - np.r_[np.zeros((1, 300)), model.predict_path(X)]
    expected = (
        np.sqrt(np.vecdot(residuals @ build_reference_kernel("rbf", X, X, 0.5), residuals)) / 300
    )
    assert_allclose(model.residual_norms_, expected, rtol=1e-7)


@pytest.mark.parametrize("pair", [(sf.KernelPLS, sf.KernelCG), (sf.PLS, sf.CG)])
@pytest.mark.parametrize(
    "extra", [{}, {"q": 2}, {"q": 1}, {"q": 0.25}, {"r": 1, "zeta": 0.5}], ids=str
)
@pytest.mark.parametrize("C", [0.1, 0.3, 1])
def test_discrepancy_rules_of_pls_and_cg_agree(pair, extra, C):
    X, y = make_smooth_data(300, 30)
    X = X * np.geomspace(1, 0.05, 30)
    pls, cg = (cls("discrepancy", stopping_params={"C": C, **extra}).fit(X, y) for cls in pair)
    rate = stopping.compute_convergence_rate(300, extra.get("q", np.inf))
    level = (C * rate) ** (1.2 if "zeta" in extra else 1) * cg.residual_norms_[0]
    assert pls.n_components_ == cg.n_components_ == 1 + np.argmax(cg.residual_norms_[1:] <= level)
    assert_allclose(pls.predict(X), pls.predict_path(X)[pls.n_components_ - 1], atol=1e-10)


def test_convergence_rate_matches_its_formula():
    assert_allclose(stopping.compute_convergence_rate(100) ** 2, 0.02)
    assert_allclose(stopping.compute_convergence_rate(100, 2) ** 2, (np.pi**2 / 6 + 1) / 100)
    assert_allclose(stopping.compute_convergence_rate(100, 1) ** 2, 0.176417, rtol=1e-5)
    assert_allclose(stopping.compute_convergence_rate(100, 0.5) ** 2, 0.531895, rtol=1e-5)


def test_nemirovskii_rule_matches_its_formula():
    X, y = make_linear_data(400, 25)
    X, y = X - X.mean(axis=0), y - y.mean()
    error_bounds = {"epsilon": 1e-3, "delta": 2e-3, "tau": 1.5}
    model = sf.CG("nemirovskii", stopping_params=error_bounds).fit(X, y)
    met = []
    for count in range(1, 20):
        beta = sf.CG(count).fit(X, y).coef_
        residual = np.linalg.norm(X.T @ (y - X @ beta)) / 400
        met.append(residual < 1.5 * (1e-3 * np.linalg.norm(beta) + 2e-3))
    assert 2 < model.n_components_ == 1 + met.index(True)


def test_unmet_stopping_rule_warns():
    X, y = make_smooth_data(200, 5)
    model = sf.KernelPLS("discrepancy", max_components=3, stopping_params={"C": 1e-9})
    with pytest.warns(ConvergenceWarning, match="max_components=3"):
        assert model.fit(X, y).n_components_ == 3
