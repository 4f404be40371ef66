"""Inputs on which other tools crash, or are wrong in silence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import specfast as sf
from specfast.datasets import HiddenMarkovChain
from tests.oom.systems import LEFT_SHARE, LINE, MARKOV, chain, is_left, short_runs

LAGS = pytest.mark.parametrize("lag", [2, "auto"])


def compute_estimates(runs, lag=2):
    model = sf.DiscreteOOM(lag).fit(runs)
    return np.r_[model.stationary_distribution(), model.timescales()]


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", ">i4", "u4", "u8", "f2", "f4", "f8"])
def test_every_type_of_label_gives_the_same_estimate(dtype):
    ring = np.random.default_rng(0).integers(-1, 2, (20, 3000)).cumsum(axis=1) % 20
    actual = compute_estimates(ring.astype(dtype), 1)
    assert_array_equal(actual, compute_estimates(ring, 1))
    assert_allclose(actual[20], -1 / np.log((1 + 2 * np.cos(np.pi / 10)) / 3), rtol=0.1)


def test_windows_that_touch_a_gap_are_left_out():
    runs = np.array(chain())
    runs[3, 500] = -1
    model = sf.DiscreteOOM(2).fit(runs)
    assert model.counts_.sum() == 20 * 996 - 3
    assert list(np.flatnonzero(model.weights(runs)[3][2:-2] == 0) + 2) == [498, 500, 502]
    assert_allclose(compute_estimates(runs), compute_estimates(chain()), rtol=2e-3)


@pytest.mark.parametrize("largest", [30_000, 2**62])
def test_large_labels_cost_nothing(largest):
    runs = np.array([0, 1, largest])[np.array(chain())]
    assert list(sf.DiscreteOOM(2).fit(runs).states_) == [0, 1, largest]
    assert_array_equal(compute_estimates(runs), compute_estimates(chain()))


def test_short_trajectories_are_skipped_and_counted():
    runs = [*chain(), np.array([], int), [], np.array([0, 1])]
    model = sf.DiscreteOOM(2).fit(runs)
    assert model.diagnostics_.n_skipped == 3
    assert [len(weights) for weights in model.weights(runs)] == [len(run) for run in runs]
    assert_array_equal(compute_estimates(runs), compute_estimates(chain()))


@pytest.mark.parametrize("estimator", [sf.DiscreteOOM, sf.BinlessOOM])
def test_partial_fit_may_begin_with_a_short_trajectory(estimator):
    model = estimator(2).partial_fit([chain()[0][:3]])
    with pytest.raises(sf.InsufficientData, match="needs 5 frames"):
        model.timescales()
    assert model.partial_fit(chain()).diagnostics_.n_skipped == 1


@pytest.mark.parametrize("estimator", [sf.DiscreteOOM, sf.BinlessOOM])
def test_too_long_a_lag_says_what_is_needed(estimator):
    with pytest.raises(ValueError, match=r"needs 1001 frames.*longest trajectory has 1000"):
        estimator(500).fit(chain())


@LAGS
def test_diagnostics_report_the_fraction_of_gaps(lag):
    runs = np.array(chain())
    runs[:5] = -1
    diagnostics = sf.DiscreteOOM(lag).fit(runs).diagnostics_
    assert diagnostics.gap_fraction == 0.25
    assert "negative label" in str(diagnostics)
    assert sf.DiscreteOOM(lag).fit(chain()).diagnostics_.gap_fraction == 0


@LAGS
def test_new_label_in_a_last_frame(lag):
    model = sf.DiscreteOOM(lag).fit([*chain()[1:], np.r_[chain()[0], 7]])
    assert list(model.states_) == [0, 1, 2, 7]
    assert_allclose(
        model.stationary_distribution(), [*compute_estimates(chain())[:3], 0], atol=2e-3
    )


@LAGS
@pytest.mark.parametrize(
    ("extra", "reported"),
    [
        ([np.random.default_rng(0).integers(3, 7, 48)], [3, 4, 5, 6]),
        ([np.r_[chain()[0][:100], [3] * 100]], [3]),
        ([np.r_[run[:50], [3] * 20] for run in chain()[:8]], [3]),
    ],
    ids=["island", "trap", "trap of eight runs"],
)
def test_sets_that_are_never_left_are_reported_and_keep_their_weight(lag, extra, reported):
    model = sf.DiscreteOOM(lag).fit([*chain(), *extra])
    assert_allclose(model.stationary_distribution()[:3], compute_estimates(chain())[:3], atol=0.01)
    assert_allclose(model.timescales()[:2], MARKOV.timescales(), rtol=0.15)
    (actual,) = model.diagnostics_.unresolved
    assert list(actual.states) == reported
    assert str(actual) in str(model)


@LAGS
def test_continuous_trap_is_reported_and_keeps_its_weight(lag):
    runs = short_runs()
    trapped = [*runs, np.r_[runs[0], 5 + 0.02 * np.random.default_rng(0).standard_normal((200, 1))]]
    model = sf.BinlessOOM(lag).fit(trapped)
    population, std = model.expectation(is_left, trapped, return_std=True)
    assert abs(population - LEFT_SHARE) < 3 * std < 0.12
    assert model.expectation(lambda x: x[:, 0] > 4, trapped) < 0.005
    assert_allclose(model.diagnostics_.unresolved[0].location, 5, atol=0.1)


@LAGS
@pytest.mark.parametrize("n_sets", [2, 10])
def test_large_sets_that_never_exchange_raise(lag, n_sets):
    labels = [run + 3 * (index % n_sets) for index, run in enumerate(chain())]
    frames = [run + 5 * (index % n_sets) for index, run in enumerate(LINE.simulate(20, 3000))]
    discrete, binless = sf.DiscreteOOM(lag).fit(labels), sf.BinlessOOM(lag).fit(frames)
    for query in [
        discrete.stationary_distribution,
        discrete.timescales,
        discrete.transition_matrix,
        lambda: discrete.probability([0]),
        lambda: discrete.weights(labels),
        lambda: binless.expectation(is_left, frames),
        lambda: binless.histogram(frames),
        lambda: binless.tica(frames, 10),
    ]:
        with pytest.raises(sf.InsufficientData, match=r"too few crossings.*would help"):
            query()
    assert "no answer" in str(discrete)


def test_small_flux_into_an_absorbing_state_at_the_end_of_many_runs_does_not_raise():
    runs = MARKOV.simulate(100_000, 40)
    runs[:60, -3:] = 3
    actual = sf.DiscreteOOM().fit(runs).stationary_distribution()
    assert_allclose(actual, [*MARKOV.stationary_distribution(), 0], atol=0.005)


def test_set_that_many_runs_have_only_just_entered_raises():
    runs = HiddenMarkovChain([[0.997, 0.003], [0, 1]]).simulate(1000, 20)
    with pytest.raises(sf.InsufficientData, match="runs enter a set that almost none leaves"):
        sf.DiscreteOOM().fit(runs).stationary_distribution()


@pytest.mark.parametrize("lag", [1, "auto"])
@pytest.mark.parametrize("n_states", [2, 3])
def test_oscillating_modes_are_kept_and_marked(lag, n_states):
    cycle = HiddenMarkovChain(0.02 * np.eye(n_states) + 0.98 * np.roll(np.eye(n_states), 1, 1))
    model = sf.DiscreteOOM(lag).fit(cycle.simulate(20, 2000))
    assert_allclose(model.timescales(), cycle.timescales(), rtol=0.1)
    assert_allclose(model.stationary_distribution(), 1 / n_states, atol=0.01)
    assert model.diagnostics_.oscillating.all()
    assert_allclose(model.diagnostics_.periods, n_states, rtol=0.02)
    assert "oscillating" in str(model)
    assert not sf.DiscreteOOM(lag).fit(chain()).diagnostics_.oscillating.any()


@LAGS
@pytest.mark.parametrize("n_frames", [8, 30, 100])
def test_runs_from_a_barrier_top_are_right_or_refused(lag, n_frames):
    runs = LINE.simulate(3000, n_frames, start=1.0)
    model = sf.BinlessOOM(lag).fit(runs)
    if model.diagnostics_.refusal:
        assert n_frames < 30 and "would help" in model.diagnostics_.refusal
        return
    assert np.isfinite(model.weights(runs)).all()
    population, std = model.expectation(is_left, runs, return_std=True)
    assert abs(population - LEFT_SHARE) < 3 * std


def test_oscillator_that_warms_up_raises_at_order_1_and_right_at_order_2():
    decay, turn = 0.98, 0.5
    recurrence = [1, -2 * decay * np.cos(turn), decay**2]
    runs = lfilter([1], recurrence, np.random.default_rng(0).standard_normal((2000, 60, 1)), axis=1)
    variance = np.sum(lfilter([1], recurrence, np.eye(1, 2000)[0]) ** 2)
    with pytest.raises(sf.InsufficientData, match="higher order would help"):
        sf.BinlessOOM().fit(runs).expectation(np.square, runs)
    model = sf.BinlessOOM(order=2).fit(runs)
    actual, std = model.expectation(np.square, runs, return_std=True)
    assert abs(actual - variance) < 3 * std < 0.15 * variance
    assert model.diagnostics_.converged


@LAGS
@pytest.mark.parametrize("seed", range(4))
def test_random_walk_with_a_drift_has_no_weights(lag, seed):
    runs = np.random.default_rng(seed).normal(0.2, 1, (500, 40, 1)).cumsum(axis=1)
    with pytest.raises(sf.InsufficientData):
        sf.BinlessOOM(lag).fit(runs).weights(runs)


def test_expansion_into_a_negligible_tail_does_not_raise():
    features = sf.features.Gaussian(np.linspace(-0.3, 2.3, 60)[:, None], 200.0)
    runs = LINE.simulate(100_000, 25)
    population = sf.BinlessOOM(1, features=features).fit(runs).expectation(is_left, runs)
    assert abs(population - LEFT_SHARE) < 0.07


def test_runs_that_never_reach_the_equilibrium_region_raise():
    rng = np.random.default_rng(0)
    runs = 60 * 0.95 ** np.arange(20)[:, None] + rng.standard_normal((2000, 20, 1)).cumsum(axis=1)
    with pytest.raises(sf.InsufficientData):
        sf.BinlessOOM().fit(runs).weights(runs)


@pytest.mark.parametrize(
    "features",
    [
        None,
        sf.features.Linear(),
        np.square,
        lambda x: np.hstack([x, x**2, x**3]) * [1, -1, 1, 1, 1, 1],
    ],
)
def test_units_do_not_matter(features):
    runs = np.concatenate([short_runs(), np.exp(-short_runs())], axis=2)
    plain, scaled = (
        np.array(sf.BinlessOOM(1, features=features, equilibrium=True).fit(data).timescales())
        for data in (runs, runs * [1e-3, 1e4])
    )
    assert_allclose(scaled, plain, rtol=1e-6)


@LAGS
def test_many_modes_of_one_rate_are_not_taken_for_separate_sets(lag):
    n_states = 60
    even = HiddenMarkovChain(0.99 * np.eye(n_states) + 0.01 / n_states)
    for seed in range(5):
        model = sf.DiscreteOOM(lag).fit(even.simulate(1, 100_000, random_state=seed))
        assert np.abs(model.stationary_distribution() - 1 / n_states).sum() < 0.35
        assert_allclose(np.median(model.timescales()), 100, rtol=0.15)


def test_offset_and_a_constant_column_do_not_matter():
    runs = short_runs()
    moved = np.concatenate([runs + 1e6, np.full_like(runs, 0.1)], axis=2)
    plain, actual = (sf.BinlessOOM(1).fit_weights(data) for data in (runs, moved))
    assert_allclose(actual, plain, rtol=0, atol=1e-9)


def test_features_that_miss_the_data_raise():
    model = sf.BinlessOOM(1, features=sf.features.Gaussian(np.arange(20, 30), 30)).fit(short_runs())
    with pytest.raises(sf.InsufficientData, match="features do not vary"):
        model.weights(short_runs())
