"""Means of observables: given as arrays, unaffected by unresolved sets, or still drifting."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import specfast as sf
from specfast.oom import binless, discrete
from tests.oom.systems import HIDDEN, LINE, MARKOV, is_left


@pytest.mark.parametrize("whiten", [True, False])
def test_arrays_of_values_match_a_function_of_frames(whiten, monkeypatch):
    monkeypatch.setattr(binless, "PYTHON_ROWS", 1000)
    runs = [run[: 1500 + 100 * index] for index, run in enumerate(LINE.simulate(20, 4000))]
    model = sf.BinlessOOM(2, rank=3, whiten=whiten).fit(runs)
    values = [np.hstack([np.cos(run), run]) for run in runs]
    expected = model.expectation(lambda x: np.hstack([np.cos(x), x]), runs, return_std=True)
    assert_allclose(model.expectation(values, runs, return_std=True), expected, rtol=1e-9)


@pytest.mark.parametrize("order", [1, 2])
def test_arrays_of_values_match_a_function_of_labels(order, monkeypatch):
    monkeypatch.setattr(discrete, "PYTHON_ROWS", 5000)
    runs = HIDDEN.simulate(3000, 40)
    model = sf.DiscreteOOM(2, order).fit(runs)
    expected_mean, expected_std = model.expectation(lambda x: x >= 2, return_std=True)
    mean, std = model.expectation(runs >= 2, runs, return_std=True)
    assert_allclose(mean, expected_mean, rtol=1e-9)
    assert_allclose(std, expected_std, rtol=0.3)


def test_a_single_trajectory_takes_a_bare_array():
    run = MARKOV.simulate(1, 5000)[0]
    model = sf.DiscreteOOM(1).fit(run)
    assert_allclose(model.expectation(run == 0, run), model.stationary_distribution()[0])


@pytest.mark.parametrize(
    ("lengths", "fill_value", "message"),
    [
        ([300], 0, "300 entries|1 entries"),
        ([300, 199], 0, "499 frames"),
        ([200, 300], 0, "trajectory 0"),
        ([300, 200], np.nan, "NaN or infinite at frame 0"),
    ],
)
def test_mismatched_arrays_raise(lengths, fill_value, message):
    first, second = MARKOV.simulate(2, 300)
    runs = [first, second[:200]]
    with pytest.raises(ValueError, match=message):
        sf.DiscreteOOM(1).fit(runs).expectation([np.full(n, fill_value) for n in lengths], runs)


def test_observable_that_is_equal_in_disconnected_sets_is_estimated():
    runs = MARKOV.simulate(400, 200) + 3 * (np.arange(400) % 2)[:, None]
    model = sf.DiscreteOOM().fit(runs)
    mean, std = model.expectation(lambda labels: labels % 3 == 0, return_std=True)
    assert abs(mean - MARKOV.stationary_distribution()[0]) < 3 * std < 0.12
    assert model.diagnostics_.converged is False
    with pytest.raises(sf.InsufficientData, match="too few crossings"):
        model.expectation(lambda labels: labels < 3)


@pytest.mark.parametrize("is_registered", [False, True])
def test_observable_of_an_unresolved_coordinate_raises(is_registered):
    noise = np.random.default_rng(0).normal(size=(2000, 50, 1))
    runs = np.concatenate([LINE.simulate(2000, 50), noise], axis=2)
    model = sf.BinlessOOM(features=lambda x: x[:, 1:], observables={"left": is_left}).fit(runs)
    with pytest.raises(sf.InsufficientData, match="still drifts"):
        model.expectation("left" if is_registered else is_left, runs)
    mean, std = model.expectation(lambda x: x[:, 1] ** 2, runs, return_std=True)
    assert abs(mean - 1) < 3 * std < 0.05
