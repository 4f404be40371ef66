"""Every way of handing over the same data gives the same model."""

import copy
import pickle
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import specfast as sf
from specfast import _core
from specfast.io import spool
from specfast.oom import base as estimator
from specfast.oom.streaming import batching as trajectories
from tests.oom.systems import HIDDEN, LINE, is_left, short_runs

GAUSSIANS = sf.features.Gaussian(np.linspace(0, 2, 12), 20)


def get_tanh(frames):
    """Two tanh features cannot remove the drift of `is_left`, whose expectation would raise."""
    return np.tanh(frames[:, 0])


MODELS = {
    "discrete": sf.DiscreteOOM(),
    "discrete, order 2": sf.DiscreteOOM(3, 2),
    "binless": sf.BinlessOOM(observables={"left": is_left}),
    "given features": sf.BinlessOOM(2, features=GAUSSIANS, observables={"left": is_left}),
    "function": sf.BinlessOOM(2, 2, features=np.tanh, observables={"left": get_tanh}),
}


@pytest.fixture(params=MODELS)
def case(request):
    """An unfitted model, and a stack of runs for it."""
    model = clone(MODELS[request.param])
    is_discrete = isinstance(model, sf.DiscreteOOM)
    return model, HIDDEN.simulate(30, 900) if is_discrete else short_runs(30, 900)


def compute_estimates(model):
    if isinstance(model, sf.DiscreteOOM):
        means = model.stationary_distribution(return_std=True)
    else:
        means = model.expectation("left", return_std=True)
    return np.r_[model.lag_, np.ravel(means), np.array(model.timescales(True))[:, 0]]


def iter_through_one_buffer(runs):
    buffer = np.empty_like(runs[0])
    for run in runs:
        buffer[:] = run
        yield buffer


def test_fit_is_independent_of_container(case, tmp_path):
    model, runs = case
    expected = compute_estimates(model.fit(runs))
    np.save(tmp_path / "stack.npy", runs)
    for index, run in enumerate(runs):
        np.save(tmp_path / f"run{index}.npy", run)
    with h5py.File(tmp_path / "runs.h5", "w") as file:
        stored = file.create_dataset("runs", data=runs)
        for source in [
            list(runs),
            tuple(map(pd.DataFrame, runs)),
            iter(runs),
            iter_through_one_buffer(runs),
            np.asfortranarray(runs),
            np.repeat(runs, 2, axis=1)[:, ::2],
            [run[::-1].copy()[::-1] for run in runs],
            runs.astype(runs.dtype.newbyteorder()),
            np.load(tmp_path / "stack.npy", mmap_mode="r"),
            stored,
            str(tmp_path / "run*.npy"),
        ]:
            assert_allclose(compute_estimates(model.fit(source)), expected, rtol=1e-8)


@pytest.mark.parametrize("rows", [37, 1000])
def test_fit_is_independent_of_batch_size(case, rows, monkeypatch):
    model, runs = case
    runs = [np.concatenate([*runs, *runs[::-1]]), *runs[:5]]
    expected = (
        np.concatenate(model.fit_weights(runs)),
        compute_estimates(model),
        model.ck_test(runs),
    )
    monkeypatch.setattr(trajectories, "BATCH_VALUES", rows)
    monkeypatch.setattr(spool, "MAX_IN_MEMORY_BYTES", 100_000)
    weights = model.fit_weights(iter(runs))
    assert list(map(len, weights)) == list(map(len, runs))
    assert_allclose(np.concatenate(weights), expected[0], rtol=1e-7)
    assert_allclose(compute_estimates(model), expected[1], rtol=1e-7)
    for name in ("predicted", "observed", "observed_std"):
        assert_allclose(getattr(model.ck_test(runs), name), getattr(expected[2], name), rtol=1e-7)


def test_queries_are_independent_of_batch_size(monkeypatch):
    run = LINE.simulate(1, 20_000)[0]
    model = sf.BinlessOOM(3).fit(run)

    def read():
        return np.r_[
            model.expectation(is_left, run, return_std=True),
            model.histogram(run, 5)[0],
            model.histogram(run, 5, reweight=False)[0],
            model.correlation(is_left, is_left, run, [0, 2, 3, 10]),
            model.product([is_left] * 3, run, [0, 6, 10]),
        ]

    expected = read()
    monkeypatch.setattr(trajectories, "BATCH_VALUES", 101)
    assert_allclose(read(), expected, rtol=1e-9)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "binless"])
def test_partial_fit_equals_fit(name):
    runs = HIDDEN.simulate(30, 900) if "discrete" in name else short_runs(30, 900)
    model = clone(MODELS[name])
    for part in (runs[:1], list(runs[1:12]), iter(runs[12:])):
        model.partial_fit(part)
    assert_allclose(compute_estimates(model), compute_estimates(clone(model).fit(runs)), rtol=1e-8)


def test_partial_fit_adds_new_labels():
    runs = [np.tile([7, 7, 9, 9, 9], 40), *HIDDEN.simulate(40, 900) * 3]
    model = sf.DiscreteOOM(1, 2).partial_fit(runs[:1]).partial_fit(runs[1:])
    assert list(model.states_) == [0, 3, 6, 7, 9]
    assert_allclose(compute_estimates(model), compute_estimates(clone(model).fit(runs)), rtol=1e-8)


def test_partial_fit_rejects_data_outside_feature_coverage():
    model = sf.BinlessOOM(1, observables={"left": is_left}).partial_fit(short_runs())
    before = compute_estimates(model)
    with pytest.raises(ValueError, match="outside the region that the features cover"):
        model.partial_fit(short_runs() + 3)
    assert_array_equal(compute_estimates(model), before)
    assert (
        model.partial_fit(LINE.simulate(100, 50, random_state=1)).diagnostics_.n_frames == 105_000
    )


def test_centers_are_sampled_from_all_data():
    runs = LINE.simulate(4000, 30, start=np.linspace(0.1, 1.9, 4000)[:, None])
    fraction, std = sf.BinlessOOM(1).fit(iter(runs)).expectation(is_left, runs, return_std=True)
    assert abs(fraction - LINE.population(high=1)) < 3 * std < 0.05


def test_fit_is_independent_of_thread_count(case):
    model, runs = case
    runs = np.concatenate([runs] * 12)
    results = [
        (np.array(model.set_params(n_jobs=n_jobs).fit_weights(runs)), compute_estimates(model))
        for n_jobs in (1, 2, 5)
    ]
    for weights, found in results[1:]:
        assert_array_equal(weights, results[0][0])
        assert_array_equal(found, results[0][1])


def test_instruction_sets_agree(case, isa):
    model, runs = case
    found = compute_estimates(model.fit(runs))
    _core.select_isa(_core.get_supported_isas()[0])
    assert_allclose(found, compute_estimates(model.fit(runs)), rtol=1e-7)


def test_copies_give_identical_estimates(case):
    model, runs = case
    expected = compute_estimates(model.fit(runs))
    for duplicate in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_array_equal(compute_estimates(duplicate), expected)


@pytest.mark.parametrize("model", [sf.DiscreteOOM(1), sf.BinlessOOM(1)])
def test_memory_does_not_grow_with_the_data(model, monkeypatch):
    monkeypatch.setattr(spool, "MAX_IN_MEMORY_BYTES", 1)
    run = HIDDEN.simulate(1, estimator.PYTHON_ROWS)[0].astype(float)

    def peak(n_runs):
        tracemalloc.start()
        model.fit(run for _ in range(n_runs))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(200) < 1.2 * peak(50)
