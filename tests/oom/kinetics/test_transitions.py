"""Passage times, rates and committors against exact answers."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import specfast as sf
from specfast.oom.kinetics import mixin, thresholds
from tests.oom.kinetics import reference
from tests.oom.kinetics.reference import (
    DETOUR,
    DETOUR_LABELS,
    LINE,
    RING,
    build_chain,
    select_states,
    simulate_states,
)


@cache
def simulate_line():
    return simulate_states(LINE, 2000, 120)


def observe_line(states):
    """Column 0 holds the state; column 1 is noise."""
    noise = np.random.default_rng(0).uniform(-0.4, 0.4, (*states.shape, 2))
    return noise + states[..., None] * [1, 0]


def is_first(frames):
    return frames[:, 0] < 0.5


def is_last(frames):
    return frames[:, 0] > 4.5


def assert_matches(estimate, expected, tolerance):
    value, std = estimate
    assert value == pytest.approx(expected, rel=tolerance)
    assert abs(value - expected) < 3.5 * std < 3.5 * tolerance * expected


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(
    ("transitions", "source", "target"),
    [
        (LINE, [0], [5]),
        (LINE, [4, 5], [0]),
        (LINE, [0, 5], [2]),
        (RING, [0], [3]),
        (RING, [3], [2]),
    ],
)
def test_label_kinetics_match_markov_chain(transitions, source, target, order):
    runs = simulate_states(transitions, 4000, 150)
    oom = sf.DiscreteOOM(order=order).fit(runs)
    exact = transitions, *(select_states(len(transitions), *each) for each in (source, target))
    time = oom.compute_passage_time(source, target, runs, return_std=True)
    assert_matches(time, reference.compute_passage_time(*exact), 0.12)
    rate = oom.compute_rate(source, target, runs, return_std=True)
    assert_matches(rate, reference.compute_rate(*exact), 0.12)
    errors = oom.compute_committor(source, target, runs) - reference.compute_committor(*exact)[runs]
    assert np.abs(errors).mean() < 0.015


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"order": 2},
        {"lag": 3, "whiten": False},
        {"features": sf.features.Linear()},
        {"features": lambda x: np.cos(x[:, :1] * [0.5, 1, 1.5]), "order": 2, "lag": 2},
    ],
)
def test_frame_kinetics_match_markov_chain(parameters):
    states = simulate_line()
    runs = observe_line(states)
    oom = sf.BinlessOOM(**parameters).fit(runs)
    exact = LINE, select_states(6, 0), select_states(6, 5)
    time = oom.compute_passage_time(is_first, is_last, runs, return_std=True)
    assert_matches(time, reference.compute_passage_time(*exact), 0.15)
    rate = oom.compute_rate(is_first, is_last, runs, return_std=True)
    assert_matches(rate, reference.compute_rate(*exact), 0.15)
    errors = (
        oom.compute_committor(is_first, is_last, runs) - reference.compute_committor(*exact)[states]
    )
    assert np.abs(errors).mean() < 0.025


def test_kinetics_correct_hidden_memory():
    """The runs are shorter than the detour, and a Markov model of the labels is far too fast."""
    runs = DETOUR_LABELS[simulate_states(DETOUR, 6000, 120, start=[0.3, 0, 0.2, 0.5])]
    oom = sf.DiscreteOOM().fit(runs)
    exact = DETOUR, select_states(4, 0), select_states(4, 3)
    expected = reference.compute_passage_time(*exact)
    assert_matches(oom.compute_passage_time(0, 2, runs, return_std=True), expected, 0.15)
    assert_matches(oom.compute_rate(0, 2, runs, True), reference.compute_rate(*exact), 0.2)

    counts = np.bincount(3 * runs[:, :-1].ravel() + runs[:, 1:].ravel()).reshape(3, 3)
    markov = counts / counts.sum(axis=1, keepdims=True), select_states(3, 0), select_states(3, 2)
    assert reference.compute_passage_time(*markov) < 0.7 * expected


def test_passage_time_counts_visits_shorter_than_lag():
    transitions = build_chain(3, {(0, 1): 0.004, (1, 0): 0.004, (1, 2): 0.01, (2, 1): 1})
    runs = simulate_states(transitions, 300, 1000, start=[0.5, 0.5, 0])
    estimate = sf.DiscreteOOM(lag=40).fit(runs).compute_passage_time(0, 2, runs, return_std=True)
    exact = transitions, select_states(3, 0), select_states(3, 2)
    assert_matches(estimate, reference.compute_passage_time(*exact), 0.12)


def test_kinetics_accept_sets_that_cover_every_frame():
    runs = simulate_states(build_chain(2, {(0, 1): 0.02, (1, 0): 0.05}), 1000, 100)
    oom = sf.DiscreteOOM().fit(runs)
    assert_matches(oom.compute_passage_time(0, 1, runs, return_std=True), 50, 0.1)
    assert_matches(oom.compute_rate(0, 1, runs, return_std=True), 0.02, 0.1)
    assert_array_equal(oom.compute_committor(0, 1, runs), runs)


def test_passage_time_needs_no_equilibrium():
    transitions = build_chain(3, {(0, 1): 0.1, (1, 0): 0.1, (1, 2): 0.01})
    runs = simulate_states(transitions, 2000, 80, start=0)
    estimate = sf.DiscreteOOM().fit(runs).compute_passage_time(0, 2, runs, return_std=True)
    assert_matches(estimate, 210, 0.1)


def test_passage_time_accepts_source_that_only_starts_runs():
    transitions = build_chain(3, {(0, 1): 1, (1, 2): 0.02, (2, 1): 0.02})
    runs = simulate_states(transitions, 1000, 100, start=0)
    assert sf.DiscreteOOM().fit(runs).compute_passage_time(0, 2, runs) == pytest.approx(51, rel=0.1)


def test_kinetics_cluster_many_labels(monkeypatch):
    monkeypatch.setattr(thresholds, "MAX_CELL_COUNT", 64)
    states = simulate_line()
    runs = (
        10**9
        + 100 * states.astype(np.int64)
        + np.random.default_rng(0).integers(100, size=states.shape)
    )
    sets = (lambda labels: labels < 10**9 + 100), range(10**9 + 500, 10**9 + 600)
    estimate = sf.DiscreteOOM().fit(runs).compute_passage_time(*sets, runs, return_std=True)
    exact = LINE, select_states(6, 0), select_states(6, 5)
    assert_matches(estimate, reference.compute_passage_time(*exact), 0.15)


def test_kinetics_skip_gaps():
    runs = np.where(np.random.default_rng(0).random((2000, 120)) < 0.03, -1, simulate_line())
    oom = sf.DiscreteOOM().fit(runs)
    exact = LINE, select_states(6, 0), select_states(6, 5)
    time = oom.compute_passage_time(0, 5, runs, return_std=True)
    assert_matches(time, reference.compute_passage_time(*exact), 0.15)
    assert_array_equal(np.isnan(oom.compute_committor(0, 5, runs)), runs < 0)


def test_committor_is_nan_in_disconnected_set():
    runs = [*simulate_line()[:300], np.tile([7, 8], 50), np.zeros(0, int)]
    committors = sf.DiscreteOOM().fit(runs).compute_committor(0, 5, runs)
    assert [len(values) for values in committors] == [len(run) for run in runs]
    assert np.isnan(committors[-2]).all()
    assert np.isfinite(committors[:-2]).all()


@pytest.mark.parametrize("order", [1, 2])
def test_kinetics_do_not_depend_on_threads_or_batches(order, monkeypatch):
    runs = observe_line(simulate_states(LINE, 3, 6000))
    oom = sf.BinlessOOM(lag=4, order=order, n_jobs=1).fit(runs)

    def compute_all(build_input):
        states = oom.find_metastable_states(build_input(), 2)
        results = [
            oom.compute_passage_time(is_first, is_last, build_input(), return_std=True),
            oom.compute_rate(is_first, is_last, build_input(), return_std=True),
            oom.compute_committor(is_first, is_last, build_input()),
            oom.project(build_input()),
            oom.select_restart_frames(build_input(), 20),
            states.labels_,
            states.populations_,
            states.passage_times_,
            states.feature_means_,
        ]
        return np.concatenate(results, axis=None)

    expected = compute_all(lambda: runs)
    oom.n_jobs = 3
    assert_array_equal(compute_all(lambda: runs), expected)
    monkeypatch.setattr(mixin, "_MAX_BATCH_ROWS", 1000)
    assert_allclose(compute_all(lambda: iter(runs)), expected, rtol=1e-6, atol=1e-9)


def test_kinetics_work_on_loaded_model_and_files(tmp_path):
    runs = observe_line(simulate_states(LINE, 4, 3000))
    paths = [tmp_path / f"run{index}.npy" for index in range(len(runs))]
    for path, run in zip(paths, runs, strict=True):
        np.save(path, run)
    oom = sf.BinlessOOM().fit(sf.Files(paths))
    oom.save(tmp_path / "model.npz")
    loaded = sf.load(tmp_path / "model.npz")
    time = loaded.compute_passage_time(is_first, is_last, sf.Files(paths))
    assert time == pytest.approx(oom.compute_passage_time(is_first, is_last, runs), rel=1e-9)
    labels = loaded.find_metastable_states(sf.Files(paths)).labels_
    assert_array_equal(labels, oom.find_metastable_states(runs).labels_)


METHODS = "compute_passage_time", "compute_rate", "compute_committor"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("source", "target", "error", "message"),
    [
        ([], [5], ValueError, "source is empty"),
        ([9], [5], sf.InsufficientData, "source is empty"),
        ([0], [9], sf.InsufficientData, "target is empty"),
        ([0, 1], {1, 2}, ValueError, "overlap: label 1"),
        ([0], [-1], ValueError, "gap"),
        ([True, False], [5], TypeError, "integer labels"),
        ("folded", [5], TypeError, "integer labels"),
        ([0], lambda labels: labels / 2, ValueError, "True or False"),
    ],
)
def test_label_sets_are_validated(method, source, target, error, message):
    runs = simulate_line()[:200]
    with pytest.raises(error, match=message):
        getattr(sf.DiscreteOOM(lag=2).fit(runs), method)(source, target, runs)


@pytest.mark.parametrize(
    ("source", "target", "error", "message"),
    [
        (lambda x: x[:, 0] > 9, is_last, sf.InsufficientData, "source is empty"),
        (is_first, lambda x: x[:, 0] > 9, sf.InsufficientData, "target is empty"),
        (is_first, lambda x: x[:, 0] < 2, ValueError, r"overlap: frame \d+ of trajectory \d+"),
        (is_first, lambda x: x > 4, ValueError, "one Boolean for each frame"),
        (is_first, lambda x: x[:, 0] * np.nan, ValueError, "True or False"),
        ([0], is_last, TypeError, "function of frames"),
    ],
)
def test_frame_sets_are_validated(source, target, error, message):
    runs = observe_line(simulate_line()[:100])
    with pytest.raises(error, match=message):
        sf.BinlessOOM(lag=2).fit(runs).compute_passage_time(source, target, runs)


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize("return_probability", [0, 0.02])
def test_unreached_target_raises(method, return_probability):
    edges = {(0, 1): 0.1, (1, 0): 0.1, (2, 3): 0.1, (3, 2): 0.1, (2, 1): return_probability}
    runs = simulate_states(build_chain(4, edges), 200, 100)
    with pytest.raises(sf.InsufficientData, match="target is not reached"):
        getattr(sf.DiscreteOOM().fit(runs), method)(0, 3, runs)


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize("seed", range(4))
def test_shared_label_does_not_connect_sets(method, seed):
    chain = sf.datasets.HiddenMarkovChain(np.eye(2), [[0.7, 0.3, 0], [0, 0.3, 0.7]])
    runs = chain.simulate(500, 100, start=[0.5, 0.5], random_state=seed)
    with pytest.raises(sf.InsufficientData, match="target is not reached"):
        getattr(sf.DiscreteOOM().fit(runs), method)(0, 2, runs)


def test_passage_time_follows_labels_seen_only_at_ends():
    """The only way from 0 to 2 passes label 1, which is never a lag from the end of its run."""
    runs = [[0] * 97 + [1, 1, 1]] * 20 + [[2] * 96 + [1, 1, 2, 2]] * 20
    time = sf.DiscreteOOM(lag=10).fit(runs).compute_passage_time(0, 2, runs)
    assert 80 < time < np.inf


def test_passage_time_raises_for_absorbing_detour():
    edges = {(0, 1): 0.02, (1, 0): 0.02, (0, 2): 0.005}
    runs = simulate_states(build_chain(3, edges), 500, 100, start=0)
    with pytest.raises(sf.InsufficientData, match="target is not reached"):
        sf.DiscreteOOM().fit(runs).compute_passage_time(0, 1, runs)
