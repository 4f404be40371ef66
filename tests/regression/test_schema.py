"""Columns are matched by name, and the rows of X and y by run and time, with and without Dask."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import specfast as sf

COEFFICIENTS = np.array([3.0, -1.0, 2.0])
X = np.random.default_rng(0).standard_normal((200, 3))
y = X @ COEFFICIENTS


@pytest.fixture(params=["local", "dask"])
def fit_options(request):
    return {"client": request.getfixturevalue("client")} if request.param == "dask" else {}


def write_colvar(path, names, values, first_time=0, settings=""):
    table = np.c_[first_time + np.arange(len(values)), values]
    np.savetxt(path, table, header=f"#! FIELDS time {' '.join(names)}{settings}", comments="")
    return path


@pytest.mark.parametrize("cls", [sf.PLS, sf.CorrectedPLS, sf.KernelPLS])
def test_later_calls_match_columns_by_name(cls, tmp_path):
    cls(3).fit(write_colvar(tmp_path / "abc", "abc", X), y).save(tmp_path / "model.sf")
    model, expected = sf.load(tmp_path / "model.sf"), cls(3).fit(X, y)
    reordered = np.c_[X[:, ::-1], y]
    sources = (
        write_colvar(tmp_path / "cbad", "cbad", reordered),
        pd.DataFrame(reordered, None, [*"cbad"]),
    )
    for source in sources:
        for method in ("predict", "predict_path", "transform", "mean_gradient"):
            assert_allclose(getattr(model, method)(source), getattr(expected, method)(X), atol=1e-9)
        assert_allclose(model.score(source, y), expected.score(X, y))
    with pytest.raises(ValueError, match="'c'"):
        model.predict(write_colvar(tmp_path / "abd", "abd", X))


def test_score_matches_responses_by_name():
    responses = pd.DataFrame({"first": y, "second": X[:, 0]})
    model = sf.PLS(3).fit(X, responses)
    assert model.score(X, responses[["second", "first"]]) == pytest.approx(1)
    assert sf.PLS(3).fit(X, responses["first"]).score(X, pd.Series(y, name="z")) == pytest.approx(1)


def test_time_column_of_a_dataframe_is_not_a_feature():
    frame = pd.DataFrame(np.c_[np.arange(200), X], columns=["time", *"abc"])
    model = sf.PLS(3).fit(frame, y)
    assert model.feature_names_in_.tolist() == [*"abc"]
    assert_allclose(model.predict(frame), y, atol=1e-9)


def test_files_take_the_column_order_of_the_first(tmp_path, fit_options):
    write_colvar(tmp_path / "COLVAR.0", "abc", X[:100])
    write_colvar(tmp_path / "COLVAR.1", "cba", X[100:, ::-1])
    model = sf.PLS(3).fit(str(tmp_path / "COLVAR.*"), y, **fit_options)
    assert_allclose(model.coef_, COEFFICIENTS, atol=1e-9)
    assert_allclose(model.predict(tmp_path / "COLVAR.1"), y[100:], atol=1e-9)


def test_rows_are_paired_by_time(tmp_path, fit_options):
    noisy = y + np.random.default_rng(1).standard_normal(200)
    weights = np.linspace(1, 5, 200)
    for run, rows in enumerate((slice(0, 100), slice(100, 200))):
        write_colvar(tmp_path / f"x{run}", "abc", X[rows])
        write_colvar(tmp_path / f"y{run}", "y", noisy[rows][3:], first_time=3)
    files = str(tmp_path / "x*"), str(tmp_path / "y*")
    model = sf.PLS().fit(*files, sample_weight=weights, **fit_options)
    rows = np.flatnonzero(np.arange(200) % 100 >= 3)
    expected = sf.PLS().fit(X[rows], noisy[rows], groups=rows // 100, sample_weight=weights[rows])
    assert_allclose(model.cv_rmse_, expected.cv_rmse_, rtol=1e-9)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-9)
    assert_allclose(model.score(*files, weights), model.score(X[rows], noisy[rows], weights[rows]))


def test_runs_of_different_lengths_raise(tmp_path, fit_options):
    for name, values, split in (("x", X, 90), ("y", y, 110)):
        np.savetxt(tmp_path / f"{name}0.dat", values[:split])
        np.savetxt(tmp_path / f"{name}1.dat", values[split:])
    with pytest.raises(ValueError, match="X has 90 rows, but y has 110"):
        sf.PLS().fit(str(tmp_path / "x*"), str(tmp_path / "y*"), **fit_options)


def test_period_stated_by_the_file_marks_an_angle(tmp_path):
    angles = (0.2 * y) % (2 * np.pi) - np.pi
    settings = "\n#! SET min_phi -pi\n#! SET max_phi pi"
    model = sf.PLS().fit(X, write_colvar(tmp_path / "COLVAR", ["phi"], angles, settings=settings))
    assert_allclose(model.coef_, 0.2 * COEFFICIENTS, atol=1e-9)
    assert_allclose(model.predict(X), angles, atol=1e-9)
