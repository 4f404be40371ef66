"""Each public call, on data just large enough to start its threads, gives one thread's bits.

The thread sanitizer relies on these to reach the threaded loops.
"""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_equal

import specfast as sf
from specfast.compat.sklearn import PLSRegression
from specfast.regression.solvers import cost_model
from tests.oom.systems import is_left, short_runs
from tests.regression.reference import make_smooth_data


def assert_threads_change_nothing(compute_estimates):
    assert_equal(compute_estimates(3), compute_estimates(1))


@pytest.mark.parametrize(("n_states", "lag", "order"), [(8, "auto", 1), (8, 1, 3), (350, 1, 1)])
def test_discrete_oom_is_deterministic(n_states, lag, order):
    runs = (short_runs(6000, 100)[..., 0] * n_states / 2).astype(int)

    def compute_estimates(n_jobs):
        oom = sf.DiscreteOOM(lag, order, n_jobs=n_jobs)
        return oom.fit_weights(runs), oom.timescales(True), oom.transition_matrix()

    assert_threads_change_nothing(compute_estimates)


@pytest.mark.parametrize("features", [None, sf.features.Gaussian(np.linspace(0, 2, 12), 20)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_binless_oom_is_deterministic(dtype, features):
    runs = short_runs(800, 100).astype(dtype)

    def compute_estimates(n_jobs):
        oom = sf.BinlessOOM(2, features=features, observables={"left": is_left}, n_jobs=n_jobs)
        return [
            oom.fit_weights(runs),
            oom.expectation("left"),
            oom.expectation(is_left, runs, return_std=True),
            oom.histogram(runs, 10),
            oom.correlation(is_left, is_left, runs, [0, 1, 10]),
            oom.product([is_left] * 3, runs, [0, 4, 8]),
            oom.ck_test(runs).predicted,
        ]

    assert_threads_change_nothing(compute_estimates)


def test_tica_is_deterministic():
    runs = np.sin(short_runs(300, 100) * np.linspace(1, 40, 20))
    oom = sf.BinlessOOM(1, features=lambda frames: frames[:, :3])
    assert_threads_change_nothing(
        lambda n_jobs: oom.set_params(n_jobs=n_jobs).fit(runs).tica(runs, 10).eigenvalues
    )


def test_error_names_first_nonfinite_frame():
    frames = np.ones((300_000, 2))
    frames[[100_000, 280_000]] = np.nan
    with pytest.raises(ValueError, match="frame 100000"):
        sf.BinlessOOM(n_jobs=3).fit(frames)


def predictions(model, X, y, n_jobs):
    model.set_params(n_jobs=n_jobs).fit(X, y)
    gradient = None if model.get_params().get("kernel") == "precomputed" else model.mean_gradient
    return getattr(model, "cv_rmse_", None), model.predict_path(X), gradient and gradient(X[:600])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("settings", "shape"),
    [
        ({"solver": "dense"}, (1100, 4)),
        ({"solver": "dense"}, (300, 1400)),
        ({"solver": "matrix_free", "memory_limit": 3e6}, (1100, 4)),
        ({"solver": "low_rank"}, (20_000, 1)),
        ({"kernel": "laplacian"}, (600, 8)),
        ({"kernel": "precomputed"}, (1100, 4)),
    ],
)
def test_kernel_regressors_are_deterministic(settings, shape, dtype):
    X, y = make_smooth_data(*shape)
    X = (X @ X.T if settings.get("kernel") == "precomputed" else X).astype(dtype)
    model = sf.KernelPLS(max_components=3, cv=2, **settings)
    assert_threads_change_nothing(partial(predictions, model, X, y))


@pytest.mark.parametrize("n_components", [3, "cv"])
@pytest.mark.parametrize(
    ("way", "shape", "order"),
    [
        ("rows", (2000, 600), "C"),
        ("rows", (2000, 600), "F"),
        ("rows", (100, 10_000), "C"),
        ("rows", (40_000, 20), "C"),
        ("covariance", (40_000, 20), "C"),
        ("covariance", (100, 1000), "C"),
        ("gram", (100, 10_000), "C"),
        ("gram", (1000, 100), "C"),
    ],
)
def test_linear_regressors_are_deterministic(way, shape, order, n_components, monkeypatch):
    monkeypatch.setattr(cost_model, "select_linear_solver", lambda *args, **kwargs: way)
    X, y = make_smooth_data(*shape)
    model = sf.PLS(n_components, max_components=3, cv=2)
    assert_threads_change_nothing(partial(predictions, model, np.asarray(X, order=order), y))


def test_sklearn_drop_in_is_deterministic(monkeypatch):
    X, _ = make_smooth_data(40_000, 20)

    def compute_estimates(n_jobs):
        monkeypatch.setenv("OMP_NUM_THREADS", str(n_jobs))
        return vars(PLSRegression(4).fit(X, X[:, :6] ** 2))

    assert_threads_change_nothing(compute_estimates)


def test_molecular_reader_is_deterministic():
    rng = np.random.default_rng(0)
    xyz = (rng.normal(size=(10, 3)) + 0.05 * rng.normal(size=(12_000, 10, 3))).astype(np.float32)

    def compute_estimates(n_jobs):
        modes = sf.FunctionalModes(sf.PLS(2, n_jobs=n_jobs), n_jobs=n_jobs).fit(xyz, xyz[:, 0, 0])
        return modes.mode_, modes.ensemble_mode_

    assert_threads_change_nothing(compute_estimates)
