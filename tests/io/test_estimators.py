"""Every estimator gives for files what it gives for the arrays in them."""

import gzip
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import specfast as sf
from tests.io.peptide import build_peptide
from tests.saving.models import REGRESSORS

FRAMES = sf.datasets.DoubleWell().simulate(6, 1000, start="equilibrium").round(4)
LABELS = (3 * FRAMES).astype(int)


def save_runs(directory, suffix, runs):
    """A glob for these runs."""
    directory.mkdir(exist_ok=True)
    if suffix == ".npz":
        np.savez(directory / "runs.npz", *runs)
    elif suffix == ".h5":
        with h5py.File(directory / "runs.h5", "w") as file:
            file.update({f"run{2 * i}": run for i, run in enumerate(runs)})
    else:
        for i, run in enumerate(runs):
            path = directory / f"run{2 * i}{suffix}"
            if suffix == ".npy":
                np.save(path, run)
                continue
            with (gzip.open if suffix.endswith(".gz") else open)(path, "wt") as file:
                np.savetxt(file, np.c_[np.arange(len(run)), run], "%.17g")
    return str(directory / f"*{suffix}")


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".h5", ".xvg", ".xvg.gz"])
@pytest.mark.parametrize(("kind", "runs"), [("DiscreteOOM", LABELS), ("BinlessOOM", FRAMES)])
def test_equilibrium_from_files_equals_that_from_arrays(tmp_path, suffix, kind, runs):
    pattern, estimator = save_runs(tmp_path, suffix, runs), getattr(sf, kind)
    expected = estimator().fit_weights(runs)
    for source in (pattern, sf.Files(pattern), sf.Files(pattern).paths, sf.read(pattern)):
        assert_allclose(estimator().fit(source).weights(source), expected, atol=1e-10)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".xvg"])
@pytest.mark.parametrize("kind", REGRESSORS)
def test_regression_holds_out_whole_files(tmp_path, suffix, kind):
    X = np.random.default_rng(0).normal(size=(4, 30, 3))
    y = np.sin(X @ [1, 0.5, 0]) + np.random.default_rng(1).normal(0, 0.2, (4, 30))
    paths = save_runs(tmp_path / "X", suffix, X), save_runs(tmp_path / "y", suffix, y)
    rows, values, estimator = X.reshape(-1, 3), y.ravel(), getattr(sf, kind)
    expected = estimator().fit(rows, values, np.repeat(range(4), 30))
    model = estimator().fit(*paths)
    assert_allclose(model.cv_rmse_, expected.cv_rmse_)
    assert_allclose(model.predict(sf.read(paths[0])), expected.predict(rows))
    assert model.score(*paths) == pytest.approx(expected.score(rows, values))


def test_regression_maps_one_array_and_accepts_bias(tmp_path):
    X = np.random.default_rng(0).normal(size=(50, 3))
    np.save(tmp_path / "X.npy", X)
    np.savetxt(tmp_path / "COLVAR", X, header="#! FIELDS a b metad.bias", comments="")
    model = sf.PLS(3).fit(tmp_path / "X.npy", sf.Files(tmp_path / "COLVAR", "b"))
    assert_allclose(model.coef_.ravel(), [0, 1, 0], atol=1e-12)
    assert_array_equal(model.predict(tmp_path / "COLVAR"), model.predict(X))


def test_regression_rejects_positions_and_unnamed_time(tmp_path):
    y = np.arange(30.0)
    build_peptide().save(tmp_path / "a.pdb")
    np.savetxt(tmp_path / "a.dat", np.c_[y, np.sin(y)])
    with pytest.raises(ValueError, match="FunctionalModes superposes"):
        sf.PLS().fit(tmp_path / "a.pdb", y)
    with pytest.raises(ValueError, match="like time"):
        sf.PLS().fit(tmp_path / "a.dat", y)


def test_equilibrium_from_molecules_uses_their_torsions(data_dir):
    directory = data_dir / "alanine"
    files = sf.Files(directory / "msmb_trajectory-1.dcd", top=directory / "msmb_ala2.pdb")
    angles = np.concatenate([piece for piece, _ in files.pieces()])
    expected = sf.BinlessOOM(lag=5, period=2 * np.pi).fit(angles).timescales()
    assert_allclose(sf.BinlessOOM(lag=5).fit(files).timescales(), expected)
    assert_allclose(sf.BinlessOOM(lag=5).fit(files.read()).timescales(), expected)
    with pytest.raises(ValueError, match="atomic positions"):
        sf.BinlessOOM().fit(files.read()[0])


def read_in_child_process(pattern):
    assert len(sf.read(pattern)) == len(FRAMES)


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_text_is_read_from_threads_and_after_fork(tmp_path, monkeypatch):
    monkeypatch.setattr("specfast.io.text.parsers.BATCH_BYTES", 100)
    files = sf.Files(pattern := save_runs(tmp_path, ".xvg", FRAMES))
    with ThreadPoolExecutor(4) as pool:
        for runs in pool.map(sf.Files.read, [files] * 8):
            assert_array_equal(runs, FRAMES)
    unfinished = files.pieces()
    next(unfinished)
    child = get_context("fork").Process(target=read_in_child_process, args=[pattern])
    child.start()
    child.join(30)
    assert child.exitcode == 0
    assert len(list(unfinished)) == len(FRAMES) - 1
