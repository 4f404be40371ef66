"""Linear fits on a cluster of processes."""

import os
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import specfast as sf
from specfast.regression.solvers import distributed
from tests.regression.reference import make_linear_data

X, y = make_linear_data(1200, 12)
X += 1e4
BOUNDS = [0, 100, 350, 351, 800, 1200]


def write_files(directory, suffix="npy"):
    for index, (start, stop) in enumerate(pairwise(BOUNDS)):
        for name, values in (("x", X), ("y", y)):
            save = np.save if suffix == "npy" else np.savetxt
            save(directory / f"{name}{index}.{suffix}", values[start:stop])
    return str(directory / f"x*.{suffix}"), str(directory / f"y*.{suffix}")


def assert_same_fit(actual, expected):
    assert actual.n_components_ == expected.n_components_
    assert_allclose(actual.predict_path(X), expected.predict_path(X), atol=1e-8)
    assert_allclose(getattr(actual, "cv_rmse_", 0), getattr(expected, "cv_rmse_", 0), rtol=1e-8)


@pytest.mark.parametrize("suffix", ["npy", "txt"])
@pytest.mark.parametrize(
    ("cls", "settings"),
    [
        (sf.PLS, {}),
        (sf.PLS, {"n_components": 4}),
        (sf.CG, {"cv": KFold(3, shuffle=True, random_state=0)}),
        (sf.PCR, {}),
    ],
)
def test_distributed_files_match_the_local_fit(client, tmp_path, suffix, cls, settings):
    files = write_files(tmp_path, suffix)
    expected = cls(**settings).fit(X, y, groups=np.repeat(np.arange(5), np.diff(BOUNDS)))
    assert_same_fit(cls(**settings).fit(*files), expected)
    assert_same_fit(cls(**settings).fit(*files, client=client), expected)


def test_distributed_arrays_match_the_local_fit(client, tmp_path, monkeypatch):
    monkeypatch.setattr(distributed, "_PARTITION_BYTES", 20_000)
    np.save(tmp_path / "x.npy", X)
    for source in (tmp_path / "x.npy", X):
        assert_same_fit(sf.PLS(gap=9).fit(source, y, client=client), sf.PLS(gap=9).fit(X, y))


@pytest.mark.parametrize("cls", [sf.PLS, sf.KernelPLS])
def test_fitted_model_predicts_on_a_worker(client, cls):
    model = cls(3).fit(X, y)
    assert_allclose(client.submit(model.predict, X).result(), model.predict(X), atol=1e-12)


def test_error_names_the_invalid_file(client, tmp_path):
    files = write_files(tmp_path)
    damaged = X[351:800].copy()
    damaged[5, 3] = np.nan
    np.save(tmp_path / "x3.npy", damaged)
    with pytest.raises(ValueError, match=r"x3\.npy contains NaN, at row 5, column 3"):
        sf.PLS().fit(*files, client=client)
    np.save(tmp_path / "x3.npy", X[351:800, :5])
    with pytest.raises(ValueError, match=r"x3\.npy"):
        sf.PLS().fit(*files, client=client)


def test_distributed_fit_survives_a_worker_exit(client, tmp_path, monkeypatch):
    files, marker = write_files(tmp_path), tmp_path / "died"

    def sum_or_exit(shift, n_jobs, job):
        if job.partition.source.paths[0].endswith("x3.npy") and not marker.exists():
            marker.touch()
            os._exit(1)
        # In a worker, this is still the real function.
        return distributed._sum_partition(shift, n_jobs, job)

    monkeypatch.setattr(distributed, "_sum_partition", sum_or_exit)
    assert_same_fit(sf.PLS().fit(*files, client=client), sf.PLS().fit(*files))
    assert marker.exists()
