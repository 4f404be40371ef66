"""Queries detect data other than the fitted ones, and fits detect data that change."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import specfast as sf
from specfast.oom.streaming import spool

SYSTEM = sf.datasets.DoubleWell()
RUNS = SYSTEM.simulate(600, 50)


def is_left(frames):
    return frames[:, 0] < 1


def discretize(runs):
    return np.digitize(runs[..., 0], [0.5, 1, 1.5])


@pytest.fixture(scope="module")
def model():
    return sf.BinlessOOM().fit(RUNS)


QUERIES = {
    "weights": lambda model, runs: model.weights(runs),
    "expectation": lambda model, runs: model.expectation(is_left, runs),
    "error": lambda model, runs: model.expectation(is_left, runs, return_std=True),
    "histogram": lambda model, runs: model.histogram(runs),
    "correlation": lambda model, runs: model.correlation(is_left, is_left, runs, 3),
    "ck_test": lambda model, runs: model.ck_test(runs),
    "tica": lambda model, runs: model.tica(runs, 3),
}
OTHER_DATA = {
    "same starts": SYSTEM.simulate(600, 50, start=RUNS[:, 0], random_state=1),
    "equilibrium": SYSTEM.simulate(600, 50, start="equilibrium"),
    "subset": RUNS[:599],
    "other lengths": RUNS.reshape(300, 100, 1),
    "other units": RUNS * 10,
}


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("name", OTHER_DATA)
def test_query_rejects_other_data(model, query, name):
    with pytest.raises(ValueError, match="not the fitted trajectories"):
        QUERIES[query](model, OTHER_DATA[name])


@pytest.mark.parametrize("seed", range(1, 20))
def test_weights_reject_other_labels_after_loading(seed, tmp_path):
    sf.DiscreteOOM(1).fit(discretize(RUNS)).save(tmp_path / "model")
    other = discretize(SYSTEM.simulate(600, 50, random_state=seed))
    with pytest.raises(ValueError, match="not the fitted trajectories"):
        sf.load(tmp_path / "model").weights(other)


def test_query_accepts_reordered_and_rounded_data(model):
    expected = model.expectation(is_left, RUNS)
    for runs in (RUNS[::-1], RUNS.astype(np.float32), RUNS.round(4)):
        assert_allclose(model.expectation(is_left, runs), expected, rtol=2e-3)


def test_unweighted_histogram_accepts_other_data(model):
    other = OTHER_DATA["equilibrium"]
    actual = model.histogram(other, [0, 1, 2], reweight=False)[0]
    assert actual[0] == pytest.approx(np.mean(other < 1))


def test_weights_accept_all_data_of_partial_fits():
    labels = [np.array([0]), *discretize(RUNS)]
    model = sf.DiscreteOOM(1)
    for part in (labels[:1], labels[1:200], labels[200:]):
        model.partial_fit(part)
    assert np.concatenate(model.weights(labels)).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("replacement", "message"),
    [(np.nan * RUNS[0], "NaN"), (RUNS[0, :40], "changed between"), (RUNS[0], "changed between")],
)
def test_fit_detects_file_rewritten_between_passes(replacement, message, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "MAX_IN_MEMORY_BYTES", 1)
    monkeypatch.setattr("specfast.oom.streaming.batching.BATCH_VALUES", 500)
    for index, run in enumerate([*RUNS.reshape(6, -1, 1), RUNS[1] + 30]):
        np.save(tmp_path / f"run{index}.npy", run)

    def overwrite_last_file(frames):
        np.save(tmp_path / "run6.npy", replacement)
        return is_left(frames)

    with pytest.raises(ValueError, match=message):
        sf.BinlessOOM(1, observables={"left": overwrite_last_file}).fit(str(tmp_path / "*.npy"))


def test_concurrent_partial_fits_keep_all_data():
    def iter_slowly(runs):
        time.sleep(0.01)
        yield from runs

    labels, model = discretize(RUNS), sf.DiscreteOOM(1)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.partial_fit, map(iter_slowly, np.split(labels, 12))))
    assert_allclose(model.counts_, np.bincount(labels[:, 1:-1].ravel()))


def test_columns_are_matched_by_name_after_loading(tmp_path):
    noise = np.random.default_rng(0).normal(size=(6, 5000))
    runs = SYSTEM.simulate(6, 5000)[..., 0]
    tables = [pd.DataFrame({"x": x, "noise": z}) for x, z in zip(runs, noise, strict=True)]
    fitted = sf.BinlessOOM(5).fit(tables)
    fitted.save(tmp_path / "model")
    model = sf.load(tmp_path / "model")
    swapped = [table[["noise", "x"]] for table in tables]
    assert model.expectation(is_left, swapped) == fitted.expectation(is_left, tables)
    with pytest.raises(ValueError, match="noise"):
        model.partial_fit([table.rename(columns={"noise": "y"}) for table in tables])
