"""Fits on a real cluster of processes on this machine."""

import os
import time
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import specfast as sf
from tests.oom.streaming.test_sources import MODELS, compute_estimates
from tests.oom.systems import HIDDEN, is_left, short_runs


def save_runs(runs, directory):
    for index, run in enumerate(runs):
        np.save(directory / f"run{index}.npy", run)
    return str(directory / "run*.npy")


@pytest.mark.parametrize("name", MODELS)
def test_dask_fit_equals_local_fit(name, client, tmp_path):
    runs = HIDDEN.simulate(60, 500) if "discrete" in name else short_runs(60, 500)
    runs = [run[: 500 - 7 * index] for index, run in enumerate(runs)]
    model = clone(MODELS[name])
    expected = compute_estimates(model.fit(runs))
    for source in (save_runs(runs, tmp_path), iter(runs)):
        assert_allclose(compute_estimates(model.fit(source, client=client)), expected, rtol=1e-8)
    expected = compute_estimates(clone(model).fit(runs).partial_fit(runs))
    model.partial_fit(str(tmp_path / "run*.npy"), client=client)
    assert_allclose(compute_estimates(model), expected, rtol=1e-8)


def test_dask_fit_reads_files_on_workers(client, tmp_path):
    def is_other_process(frames, here):
        return np.full(len(frames), os.getpid() != here)

    observables = {"elsewhere": partial(is_other_process, here=os.getpid())}
    model = sf.BinlessOOM(1, observables=observables)
    model.fit(save_runs(short_runs(10, 5000), tmp_path), client=client)
    assert_allclose(model.expectation("elsewhere"), 1)


def test_dask_error_names_the_file(client, tmp_path):
    runs = short_runs(10, 500).copy()
    runs[7, 30] = np.nan
    with pytest.raises(ValueError, match=r"(?s)frame 30.*run7\.npy|run7\.npy.*30"):
        sf.BinlessOOM(1).fit(save_runs(runs, tmp_path), client=client)


def test_dask_fit_survives_worker_death(client, tmp_path):
    runs, marker = short_runs(20, 2000), tmp_path / "died"

    def exit_worker_once(frames):
        if frames[0, 0] == runs[10, 0, 0] and not marker.exists():
            marker.touch()
            os._exit(1)
        return frames[:, 0] < 1

    model = sf.BinlessOOM(1, observables={"left": exit_worker_once}).fit(
        save_runs(runs, tmp_path), client=client
    )
    assert marker.exists()
    expected = compute_estimates(sf.BinlessOOM(1, observables={"left": is_left}).fit(runs))
    assert_allclose(compute_estimates(model), expected, rtol=1e-8)


def test_dask_fit_decodes_each_file_once(client, tmp_path):
    """The observable runs in the last pass, which would fail if it opened the files."""
    runs = short_runs(16, 1000)
    for index, run in enumerate(runs):
        np.savetxt(tmp_path / f"run{index}.txt", run, fmt="%.17g")
    slow_process = next(iter(client.run(os.getpid).values()))

    def delete_files(frames):
        for path in tmp_path.glob("*.txt"):
            path.unlink(missing_ok=True)
        # The other workers become idle, and would steal tasks from this one.
        time.sleep(0.4 * (os.getpid() == slow_process))
        return frames[:, 0] < 1

    model = sf.BinlessOOM(1, observables={"left": delete_files})
    model.fit(str(tmp_path / "*.txt"), client=client)
    expected = compute_estimates(sf.BinlessOOM(1, observables={"left": is_left}).fit(runs))
    assert_allclose(compute_estimates(model), expected, rtol=1e-8)


def test_dask_fit_sends_large_batches_outside_the_task_graph(client):
    """Dask warns about a graph above 10 MB, and warnings are errors here."""
    labels = np.random.default_rng(0).integers(0, 3, 3_000_000)
    model = sf.DiscreteOOM(1).fit(labels, client=client)
    assert_allclose(model.counts_, np.bincount(labels[1:-1]))
