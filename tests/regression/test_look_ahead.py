"""Fits on a column-major X, which derive each step's scores from the last pass."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import specfast as sf
from specfast._core import regression as core
from tests.regression.reference import compute_reference_path, make_linear_data


@pytest.fixture(autouse=True)
def require_look_ahead_operator(monkeypatch):
    monkeypatch.setattr(
        "specfast.regression.solvers.cost_model.select_linear_solver", lambda *a, **k: "rows"
    )
    built, build = [], core.build_look_ahead_operator
    monkeypatch.setattr(core, "build_look_ahead_operator", lambda *a: built.append(1) or build(*a))
    yield
    assert built


@pytest.mark.parametrize(("method", "cls"), [("pls", sf.PLS), ("cg", sf.CG)])
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_path_matches_definition(isa, method, cls, center, dtype):
    X, y = make_linear_data(223, 131)
    X = X.astype(dtype).astype(float)
    X, y, new = X[20:], y[20:], X[:20]
    model = cls(12, fit_intercept=center).fit(np.asfortranarray(X, dtype), y)
    expected = compute_reference_path(method, X @ X.T, y, new @ X.T, 12, center)
    assert_allclose(model.predict_path(new), expected, atol=1e-8)


ILL_CONDITIONED = {
    "far from zero": lambda X: X + 1e7,
    "a few huge columns": lambda X: X * np.r_[1e5, 1e3, np.ones(X.shape[1] - 2)],
    "rank 5": lambda X: np.tile(X[:, :5], X.shape[1] // 5),
    "tiny": lambda X: X * 1e-100,
    "huge": lambda X: X * 1e100,
}


@pytest.mark.parametrize("case", ILL_CONDITIONED)
def test_ill_conditioned_columns_match_row_major_fit(case):
    X, y = make_linear_data(400, 200)
    X = ILL_CONDITIONED[case](X)
    by_rows, by_columns = (sf.PLS(20).fit(np.asarray(X, order=order), y) for order in "CF")
    assert by_columns.n_components_ == by_rows.n_components_
    assert_allclose(by_columns.predict_path(X), by_rows.predict_path(X), atol=1e-9)


def test_operator_is_exact_for_arbitrary_vectors(isa):
    rng = np.random.default_rng(0)
    X, vectors = np.asfortranarray(rng.standard_normal((45, 19))), rng.standard_normal((4, 19))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    rows, centered = core.Rows(X, np.zeros(19), np.empty(0)), X - X.mean(axis=0)
    operator = core.build_look_ahead_operator(
        rows, X.mean(axis=0), np.square(X).sum(axis=0), np.empty(0)
    )
    assert_allclose(operator.apply(vectors, 1)[0], vectors @ centered.T @ centered, atol=1e-12)
    for other in (np.ascontiguousarray(X), X[::2], X[:7], X[:, :5]):
        rows = core.Rows(other, np.zeros(other.shape[1]), np.empty(0))
        with pytest.raises(ValueError, match="column"):
            core.build_look_ahead_operator(rows, np.zeros(19), np.ones(19), np.empty(0))


def test_fit_is_identical_for_every_thread_count():
    X, y = make_linear_data(2000, 500)
    first, *others = (sf.PLS(8, n_jobs=n).fit(np.asfortranarray(X), y).coef_ for n in (1, 2, 5))
    assert_array_equal(others, [first, first])
