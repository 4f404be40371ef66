"""Degenerate and invalid input, and scikit-learn's conventions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import specfast as sf
from tests.regression.reference import build_reference_kernel

LINEAR = [sf.PLS, sf.CG, sf.PCR, sf.CorrectedPLS]
KERNEL = [sf.KernelPLS, sf.KernelCG, sf.KernelPCR]
parametrize_regressors = pytest.mark.parametrize("cls", LINEAR + KERNEL)

A = np.random.default_rng(0).standard_normal((50, 5))
b = A @ [1.0, -2.0, 0.5, 3.0, 1.0] + 0.1 * np.random.default_rng(1).standard_normal(50)


def get_expected_failures(estimator):
    reason = "repeating and shuffling rows changes the autocorrelation that the filter is fitted to"
    is_filtered = isinstance(estimator, sf.CorrectedPLS)
    return {"check_sample_weight_equivalence_on_dense_data": reason} if is_filtered else {}


@parametrize_with_checks(
    [cls() for cls in LINEAR + KERNEL],
    expected_failed_checks=get_expected_failures,
)
def test_estimators_pass_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "model",
    [
        *(cls(20) for cls in LINEAR),
        *(cls(20, kernel="linear", solver=s) for cls in KERNEL for s in ("auto", "dense")),
    ],
    ids=repr,
)
@pytest.mark.parametrize("X", [np.c_[A, np.full(50, 0.1)], np.c_[A, A], A], ids=len)
def test_path_stops_at_the_rank(model, X):
    model.fit(X, b)
    assert model.n_components_ == 5
    assert_allclose(model.predict(X), LinearRegression().fit(A, b).predict(A), atol=1e-9)
    assert np.abs(model.mean_gradient(X)).max() < 4
    assert model.predict_path(X).shape == (20, 50)


@parametrize_regressors
@pytest.mark.parametrize("n_components", ["cv", 3])
@pytest.mark.parametrize(("factor", "shift"), [(1e-10, 0), (1e-60, 0), (1e40, 0), (1, 1e6)])
def test_fit_is_invariant_to_units_and_origin(cls, n_components, factor, shift):
    model = cls(n_components, max_components=10)
    expected = model.fit(A, b).predict(A)
    X = A * factor + shift
    assert_allclose(
        (model.fit(X, b * factor + shift).predict(X) - shift) / factor, expected, atol=1e-7
    )


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "linear"])
@pytest.mark.parametrize("factor", [1e-25, 1e25])
def test_float32_fit_is_invariant_to_units(kernel, factor):
    model = sf.KernelPLS(4, kernel=kernel, solver="dense")
    X = (A * factor).astype(np.float32)
    assert_allclose(model.fit(X, b).predict(X), model.fit(A, b).predict(A), atol=1e-4)


@parametrize_regressors
@pytest.mark.parametrize("n_components", ["cv", 3])
def test_constant_data_give_a_constant_model(cls, n_components):
    model = cls(n_components).fit(A, np.full(50, 0.1))
    assert_array_equal(model.predict(A + 1), 0.1)
    model.fit(np.full((50, 3), 0.1), b)
    assert model.n_components_ == 0
    assert_allclose(model.predict(A[:, :3]), b.mean())


@parametrize_regressors
def test_estimators_work_in_pipelines_and_searches(cls):
    pipeline = make_pipeline(StandardScaler(), cls(5), LinearRegression()).fit(A, b)
    assert pipeline[:2].transform(A).shape == (50, 5)
    assert pipeline.score(A, b) > 0.9
    search = GridSearchCV(cls(), {"n_components": [1, 5]}, cv=3).fit(A, b)
    assert search.best_params_ == {"n_components": 5}


def test_precomputed_kernel_works_in_cross_val_score():
    K = build_reference_kernel("rbf", A, A, 0.1)
    scores = cross_val_score(sf.KernelPLS(5, kernel="precomputed"), K, b)
    assert_allclose(scores, cross_val_score(sf.KernelPLS(5, gamma=0.1), A, b))


@parametrize_regressors
def test_noise_is_fitted_by_its_mean(cls):
    ratios = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X, y = rng.standard_normal((550, 1000)), rng.standard_normal(550)
        model = cls().fit(X[:50], y[:50])
        assert model.cv_rmse_[model.n_components_] > 0.9 * y[:50].std()
        ratios.append(
            np.mean((model.predict(X[50:]) - y[50:]) ** 2) / np.mean((y[:50].mean() - y[50:]) ** 2)
        )
    assert max(ratios) < 1 + 1e-9


@parametrize_regressors
def test_unknown_keyword_raises(cls):
    with pytest.raises(TypeError, match="n_component"):
        cls(n_component=3)
    with pytest.raises(TypeError, match="group"):
        cls().fit(A, b, group=None)


def replace_value(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@parametrize_regressors
@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, (replace_value(A, (7, 2), np.nan), b), "X contains NaN, at row 7, column 2"),
        ({}, (replace_value(A, (49, 0), -np.inf), b), "X contains infinity, at row 49"),
        ({}, (A, replace_value(b, 3, np.nan)), "y contains NaN, at row 3"),
        ({}, (A * 1e200, b), "overflow"),
        ({}, (A, b * 1e200), "overflow"),
        ({}, (np.ma.masked_less(A, 0), b), "masked"),
        ({}, (A, b[:40]), "50 rows, and 40 values"),
        ({}, (A[:, 0], b), "2D array"),
        ({}, (A, b, np.arange(3)), "groups must have a label for each of 50 rows"),
        ({"cv": 51}, (A, b), r"more folds than there are rows \(50\)"),
        ({"cv": 3}, (A, b, np.arange(50) % 2), r"more folds than there are groups \(2\)"),
        ({"cv": 1}, (A, b), "cv must be"),
        ({"cv": [([0, 1], [50])]}, (A, b), "outside the 50"),
        ({"cv": [([0, 1], [1])]}, (A, b), "rows overlap"),
        ({"cv": []}, (A, b), "no folds"),
        ({"gap": 50}, (A, b), "leaves none"),
        ({"n_components": -1}, (A, b), "n_components must be"),
        ({"n_components": 10**9}, (A, b), "from 0 to 4096"),
        ({"n_components": "auto"}, (A, b), "n_components must be"),
        ({"memory_limit": "1GB"}, (A, b), "number of bytes"),
        ({"n_jobs": 0}, (A, b), "n_jobs"),
    ],
)
def test_invalid_input_raises_and_preserves_the_model(cls, settings, arguments, message):
    model = cls(max_components=3).fit(A[:, :4], b)
    before = model.predict(A[:, :4])
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).fit(*arguments)
    assert_array_equal(model.set_params(n_jobs=None).predict(A[:, :4]), before)


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({"kernel": "precomputed"}, A, "must be square"),
        ({"kernel": "precomputed"}, replace_value(A @ A.T, (3, 40), 9), r"\(3, 40\) and \(40, 3\)"),
        ({"kernel": "precomputed"}, replace_value(A @ A.T, (3, 40), np.nan), "NaN, at row 3"),
        ({"kernel": "precomputed"}, 1 - np.eye(50), "matrix of distances"),
        ({"kernel": "sigmoid"}, A, "kernel must be one of"),
        ({"gamma": 0}, A, "gamma must be"),
        ({"kernel": "poly", "gamma": 1e9, "degree": 60}, A, "overflow"),
        ({"solver": "nystrom"}, A, "rank must be"),
        ({"rank": 5}, A, "unless solver='nystrom'"),
        ({"solver": "dense", "memory_limit": 1000}, A, "above the memory limit"),
        ({"solver": "low_rank"}, replace_value(A, (7, 2), np.nan), "NaN, at row 7"),
        ({"n_components": "discrepancy"}, A, "needs C in stopping_params"),
    ],
)
def test_invalid_kernel_input_raises(settings, X, message):
    with pytest.raises(ValueError, match=message):
        sf.KernelPLS(**settings).fit(X, b)


@parametrize_regressors
@pytest.mark.parametrize("method", ["predict", "predict_path", "transform"])
def test_invalid_prediction_input_raises(cls, method):
    call = getattr(cls(2).fit(A, b), method)
    with pytest.raises(ValueError, match="infinity, at row 9, column 1"):
        call(replace_value(A, (9, 1), np.inf))
    with pytest.raises(ValueError, match="X has 4 features"):
        call(A[:, :4])


@parametrize_regressors
def test_saved_and_pickled_models_predict_identically(cls, tmp_path):
    frame = pd.DataFrame(A, columns=list("abcde"))
    model = cls(cv=KFold(3)).fit(frame, np.c_[b, b**2])
    model.save(tmp_path / "model.sf")
    for other in (sf.load(tmp_path / "model.sf"), pickle.loads(pickle.dumps(model))):
        for method in ("predict", "predict_path", "transform", "mean_gradient"):
            assert_array_equal(getattr(other, method)(frame), getattr(model, method)(frame))
        assert_array_equal(other.cv_rmse_, model.cv_rmse_)


@parametrize_regressors
def test_model_does_not_alias_its_inputs(cls):
    X, y = A.copy(), b.copy()
    model = cls(3).fit(X, y)
    assert_array_equal(X, A)
    assert_array_equal(y, b)
    X[:], y[:] = 0, 0
    assert_array_equal(model.predict(A), cls(3).fit(A, b).predict(A))


@parametrize_regressors
def test_fit_converts_other_array_types(cls):
    X = np.round(10 * A)
    expected = cls(3).fit(X, b).predict(X)
    unaligned = np.zeros(X.nbytes + 1, np.uint8)[1:].view(float).reshape(X.shape)
    unaligned[:] = X
    for other in (X.astype(np.int16), X.tolist(), X.astype(">f8"), unaligned):
        assert_allclose(cls(3).fit(other, b.tolist()).predict(other), expected, atol=1e-12)
