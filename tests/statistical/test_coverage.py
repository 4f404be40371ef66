"""How often standard errors cover the truth, over many seeds."""

from functools import cache

import numpy as np
import pytest

import specfast as sf
from specfast.datasets import HiddenMarkovChain
from tests.oom.systems import LEFT_SHARE, LINE, is_left


def test_errors_cover_the_truth_and_are_not_padded():
    errors, stds = [], []
    for seed in range(40):
        runs = LINE.simulate(1000, 50, random_state=seed)
        model = sf.BinlessOOM(observables={"left": is_left}).fit(runs)
        population, population_std = model.expectation("left", return_std=True)
        times, time_stds = model.timescales(return_std=True)
        errors.append([population - LEFT_SHARE, times[0] - LINE.timescales()[0]])
        stds.append([population_std, time_stds[0]])
    assert (np.mean(np.abs(errors) < 2 * np.array(stds), axis=0) >= 0.85).all()
    assert (np.median(stds, axis=0) < 1.6 * np.sqrt(np.mean(np.square(errors), axis=0))).all()


@cache
def measure_faint_chain(n_hidden, timescale):
    """The errors and standard errors of a population whose labels hardly show the hidden state."""
    n_labels = {2: 4, 4: 12}[n_hidden]
    faint = HiddenMarkovChain.random(n_hidden, n_labels, timescale=timescale, overlap=0.6)
    models = (sf.DiscreteOOM().fit(faint.simulate(1500, 80, random_state=s)) for s in range(40))
    estimates = [model.expectation(lambda labels: labels < 2, return_std=True) for model in models]
    populations, stds = np.transpose(estimates)
    return populations - faint.stationary_distribution()[:2].sum(), stds


@pytest.mark.parametrize("chain", [(2, 50), (4, 40)])
def test_errors_cover_the_truth_for_faint_states(chain):
    errors, stds = measure_faint_chain(*chain)
    assert np.mean(np.abs(errors) < 2 * stds) >= 0.85


PADDED = pytest.mark.xfail(reason="the standard error is 1.8 times the actual error", strict=True)


@pytest.mark.parametrize("chain", [pytest.param((2, 50), marks=PADDED), (4, 40)])
def test_errors_are_not_padded_for_faint_states(chain):
    errors, stds = measure_faint_chain(*chain)
    assert np.median(stds) < 1.6 * np.sqrt(np.mean(np.square(errors)))


def test_slowest_mode_too_faint_to_time_is_not_skipped():
    """The faster mode is plain, and must not be given as the slowest."""
    fast, slow = (np.array([[1 - p, p], [p, 1 - p]]) for p in (0.1, 0.002))
    emissions = np.kron(np.eye(2), [[0.65, 0.35], [0.35, 0.65]])
    both = HiddenMarkovChain(np.kron(fast, slow), emissions)
    for seed in range(10):
        runs = both.simulate(400, 50, start="equilibrium", random_state=seed)
        slowest = sf.DiscreteOOM(1).fit(runs).lag_scan().timescales_upper[0, 0]
        # NaN where the timescales raise. The fast mode's timescale is 4.5.
        assert not slowest < 10


@pytest.mark.parametrize("shape", [(2000, 10), (2000, 15), (500, 20), (300, 25)])
def test_runs_that_barely_reach_the_other_well_raise_or_have_wide_errors(shape):
    outlier_count = 0
    for seed in range(20):
        runs = LINE.simulate(*shape, random_state=seed)
        model = sf.BinlessOOM().fit(runs)
        if not model.diagnostics_.refusal:
            population, std = model.expectation(is_left, runs, return_std=True)
            outlier_count += abs(population - LEFT_SHARE) > 3 * std
    assert outlier_count <= 1


def test_runs_that_cross_the_barrier_often_never_raise():
    for seed in range(10):
        assert (
            sf.BinlessOOM().fit(LINE.simulate(500, 50, random_state=seed)).diagnostics_.refusal
            is None
        )


@pytest.mark.parametrize("lag", [1, 2, "auto"])
def test_100_frames_of_a_slow_chain_raise_or_covered(lag):
    slow = HiddenMarkovChain([[0.94, 0.06], [0.06, 0.94]])
    is_covered, is_estimated = np.ones((100, 2), bool), np.zeros((100, 2), bool)
    for seed in range(100):
        model = sf.DiscreteOOM(lag).fit(slow.simulate(1, 100, random_state=seed))
        queries = (model.stationary_distribution, 0.5), (model.timescales, slow.timescales()[0])
        for column, (query, truth) in enumerate(queries):
            try:
                values, stds = query(return_std=True)
            except sf.InsufficientData:
                continue
            is_estimated[seed, column] = True
            is_covered[seed, column] = len(values) and abs(values[0] - truth) <= 2 * stds[0]
    assert (is_covered.mean(axis=0) >= 0.85).all()
    assert (is_estimated.mean(axis=0) >= 0.5).all()


@pytest.mark.parametrize("shape", [(1, 100_000, 0.0), (5, 10_000, 0.2)])
def test_spurious_modes_at_long_lags_do_not_replace_the_slowest(shape):
    run_count, frame_count, noise = shape
    timescale = LINE.timescales()[0]
    for seed in range(15):
        runs = LINE.simulate(run_count, frame_count, noise=noise, random_state=seed)
        model = sf.BinlessOOM().fit(runs)
        assert model.lag_ < timescale
        assert abs(np.log(model.timescales()[0] / timescale)) < np.log(2)
