"""A loaded model is the model that was saved."""

import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

import specfast as sf
from specfast._serialization import Saveable
from tests.saving.models import KINDS, OBSERVABLES, compute_estimates, fit_model, generate_data

DATA = generate_data()


@pytest.fixture
def reloaded(tmp_path):
    def reload(model, **options):
        model.save(tmp_path / "model.sf")
        return sf.load(tmp_path / "model.sf", **options)

    return reload


def test_every_estimator_is_covered():
    classes = {name: getattr(sf, name) for name in sf.__all__ if name[0].isupper()}
    assert {name for name, cls in classes.items() if hasattr(cls, "fit")} == set(KINDS)
    assert all(issubclass(classes[kind], Saveable) for kind in KINDS)


@pytest.mark.parametrize("kind", KINDS)
def test_round_trip_preserves_estimates_and_bytes(kind, tmp_path):
    model = fit_model(kind, DATA)
    model.save(tmp_path / "first")
    loaded = sf.load(tmp_path / "first")
    assert type(loaded) is type(model)
    assert_array_equal(compute_estimates(loaded, DATA), compute_estimates(model, DATA))
    loaded.save(tmp_path / "second")
    assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()


@pytest.mark.parametrize("kind", KINDS)
def test_an_unfitted_model_keeps_its_parameters(kind, reloaded):
    loaded = reloaded(getattr(sf, kind)(n_jobs=3))
    assert loaded.get_params() == getattr(sf, kind)(n_jobs=3).get_params()
    with pytest.raises(NotFittedError):
        compute_estimates(loaded, DATA)


@pytest.mark.parametrize(
    "options", [{}, {"lag": 2, "order": 2}, {"lag": 1, "whiten": False, "rank": 2}]
)
@pytest.mark.parametrize(
    ("kind", "key", "extra"),
    [
        ("DiscreteOOM", "labels", {}),
        ("BinlessOOM", "frames", {"observables": OBSERVABLES}),
        ("BinlessOOM", "frames", {"observables": OBSERVABLES, "period": 4}),
    ],
)
def test_loaded_model_continues_partial_fit(kind, key, extra, options, reloaded):
    first, second = np.split(DATA[key], [8])
    model = getattr(sf, kind)(**options, **extra).fit(first)
    loaded = reloaded(model, **extra).partial_fit(second)
    assert_array_equal(
        compute_estimates(loaded, DATA), compute_estimates(model.partial_fit(second), DATA)
    )


def test_load_accepts_unsaved_functions(reloaded):
    def features(windows):
        return np.hstack([windows, windows**2])

    frames = DATA["frames"]
    model = sf.BinlessOOM(1, features=features, observables=OBSERVABLES).fit(frames)
    bare = reloaded(model)
    assert (bare.expectation("square") == model.expectation("square")).all()
    for use in (bare.weights, bare.partial_fit):
        with pytest.raises(ValueError, match="was not saved with the model"):
            use(frames)
    whole = reloaded(model, features=features, observables=OBSERVABLES).partial_fit(frames)
    twice = {"frames": [*frames, *frames]}
    assert_array_equal(
        compute_estimates(whole, twice), compute_estimates(model.partial_fit(frames), twice)
    )
    with pytest.raises(ValueError, match="no observable 'cube'"):
        reloaded(model, observables={"cube": np.square})
    with pytest.raises(TypeError, match="no parameter 'lags'"):
        reloaded(model, lags=2)


@pytest.mark.parametrize("solver", ["dense", "low_rank", "matrix_free"])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "linear"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_round_trip_preserves_every_kernel(solver, kernel, dtype, reloaded):
    data = {"X": DATA["X"].astype(dtype)}
    y = np.column_stack([DATA["y"], DATA["y"] ** 2])
    model = sf.KernelPLS(max_components=4, kernel=kernel, solver=solver).fit(data["X"], y)
    assert_array_equal(compute_estimates(reloaded(model), data), compute_estimates(model, data))


def test_splitters_and_column_names_are_kept(reloaded):
    X = pd.DataFrame(DATA["X"], columns=["a", "b", "c"])
    model = sf.PLS(cv=KFold(4, shuffle=True, random_state=1)).fit(X, DATA["y"])
    loaded = reloaded(model)
    assert_array_equal(clone(loaded).fit(X, DATA["y"]).cv_rmse_, model.cv_rmse_)
    assert_array_equal(loaded.predict(X[["b", "a", "c"]]), model.predict(X))
    with pytest.raises(ValueError, match=r"\bc\b"):
        loaded.predict(X.rename(columns={"c": "d"}))


def test_save_rejects_subclass(tmp_path):
    with pytest.raises(TypeError, match="only specfast's own classes"):
        type("PLS", (sf.PLS,), {})().save(tmp_path / "model.sf")
    assert not list(tmp_path.iterdir())


FILL_THE_DISK = """
import resource, signal, sys
import numpy as np, specfast as sf
model = sf.features.Gaussian(np.ones((100, 100)), 1)
model.save(sys.argv[1] + ".fits")
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
model.save(sys.argv[1])
"""


@pytest.mark.parametrize("is_killed", [False, True])
def test_failed_save_preserves_old_file(tmp_path, is_killed):
    path = tmp_path / "model.sf"
    fit_model("DiscreteOOM", DATA).save(path)
    before = path.read_bytes()
    command = [sys.executable, "-c", FILL_THE_DISK, path, "SIG_DFL" if is_killed else "SIG_IGN"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert path.read_bytes() == before
    if is_killed:
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert f"File too large: '{path}'" in done.stderr
        assert sorted(file.name for file in tmp_path.iterdir()) == ["model.sf", "model.sf.fits"]


def test_links_and_permissions_are_kept(tmp_path):
    (tmp_path / "model.sf").touch(0o600)
    (tmp_path / "link").symlink_to("model.sf")
    sf.DiscreteOOM(lag=7).save(tmp_path / "link")
    assert sf.load(tmp_path / "model.sf").lag == 7
    assert (tmp_path / "model.sf").stat().st_mode & 0o777 == 0o600
