"""The default solve against systems whose compute_estimates are known."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

import specfast as sf
from specfast.datasets import HiddenMarkovChain, TripleWell
from tests.oom.systems import HIDDEN, LEFT_SHARE, LINE, MARKOV, chain, is_left, short_runs


@pytest.fixture(scope="module")
def labels():
    return HIDDEN.simulate(800_000, 24)


@pytest.fixture(scope="module")
def line():
    runs = short_runs(20_000, 50)
    return sf.BinlessOOM().fit(runs), runs


@pytest.mark.parametrize(("lag", "order"), [(1, 1), (3, 1), (1, 2), ("auto", 1)])
def test_hidden_chain_from_short_runs(labels, lag, order):
    model = sf.DiscreteOOM(lag, order).fit(labels)
    truth = HIDDEN.stationary_distribution()
    assert np.abs(model.counts_ / model.counts_.sum() - truth).max() > 0.25
    assert (
        model.rank_ == 3 == np.count_nonzero(model.singular_values_ > model.diagnostics_.rank_cut)
    )
    for (actual, stds), exact in [
        (model.stationary_distribution(return_std=True), truth),
        (model.timescales(return_std=True), HIDDEN.timescales()),
    ]:
        assert (np.abs(actual - exact) < 4 * stds).all()
        assert (stds < 0.08 * exact).all()
    words = list(product(range(4), repeat=3))
    probabilities = [model.probability(word) for word in words]
    assert_allclose(probabilities, [HIDDEN.probability(w, model.lag_) for w in words], rtol=0.1)
    assert_allclose(sum(probabilities), 1)


def test_negative_label_in_a_word_is_any_state(labels):
    model = sf.DiscreteOOM(2).fit(labels)
    total = sum(model.probability([0, middle, 3]) for middle in range(4))
    assert_allclose(model.probability([0, -1, 3]), total, rtol=1e-3)
    assert model.probability([0, 9]) == 0


def test_without_equilibrium_it_describes_the_data(labels):
    model = sf.DiscreteOOM(1, equilibrium=False).fit(labels)
    observed = np.bincount(labels[:, 1:-1].ravel()) / labels[:, 1:-1].size
    assert_allclose(model.stationary_distribution(), observed)
    both = (labels[:, 1:-1] == 0) & (labels[:, 2:] == 1)
    assert_allclose(model.probability([0, 1]), both.mean(), rtol=0.01)


def test_discrete_weights_and_expectations_agree(labels):
    model = sf.DiscreteOOM(2).fit(labels)
    weights = np.array(model.weights(labels))
    assert not weights[:, :2].any() and not weights[:, -2:].any()
    assert_allclose(np.bincount(labels.ravel(), weights.ravel()), model.stationary_distribution())
    mean, std = model.expectation(lambda states: states >= 2, return_std=True)
    assert_allclose(mean, weights[labels >= 2].sum())
    assert abs(mean - HIDDEN.stationary_distribution()[2:].sum()) < 4 * std < 0.03


@pytest.mark.parametrize("reversible", [False, True])
def test_transition_matrix(reversible):
    model = sf.DiscreteOOM(2).fit(MARKOV.simulate(1_000_000, 8))
    matrix, populations = model.transition_matrix(reversible), model.stationary_distribution()
    flux = MARKOV.stationary_distribution()[:, None] * np.linalg.matrix_power(MARKOV.transitions, 2)
    flux = (flux + flux.T) / 2 if reversible else flux
    assert_allclose(matrix, flux / flux.sum(axis=1, keepdims=True), atol=0.006)
    assert_allclose(populations @ matrix, populations, atol=1e-12)
    computed = populations[:, None] * matrix
    assert np.allclose(computed, computed.T, rtol=0, atol=1e-14) == reversible


@pytest.mark.parametrize("reversible", [False, True])
def test_transition_matrix_is_valid_with_rare_states_traps_and_disconnecteds(reversible):
    runs = [
        *(short_runs()[..., 0] * 100).astype(int),
        np.r_[5, 6, 7, [300] * 9],
        [400] * 9,
        [9, 500],
    ]
    model = sf.DiscreteOOM(1).fit(runs)
    matrix, populations = model.transition_matrix(reversible), model.stationary_distribution()
    assert matrix.min() >= 0
    assert_allclose(matrix.sum(axis=1), 1)
    assert_allclose(populations @ matrix, populations, atol=1e-10)
    assert matrix[10, 190] == 0


def test_double_well_from_runs_that_end_far_from_equilibrium(line):
    model, runs = line
    assert is_left(runs.reshape(-1, 1)).mean() > 0.85
    population, std = model.expectation(is_left, runs, return_std=True)
    assert abs(population - LEFT_SHARE) < 3 * std < 0.04
    assert_allclose(model.timescales()[:3], LINE.timescales(), rtol=0.05)
    assert model.diagnostics_.converged


def test_histogram_and_free_energy(line):
    model, runs = line
    populations, (edges,) = model.histogram(runs, 10, (0, 2))
    exact = [LINE.population(low, low + 0.2) for low in edges[:-1]]
    assert_allclose(populations, exact, rtol=0.1)
    energies, _ = model.free_energy(iter(runs), 10, (0, 2), kT=2.5)
    assert_allclose(energies, -2.5 * np.log(populations / populations.max()), atol=1e-12)
    uneven, _ = model.free_energy(runs, [0, 0.2, 2])
    assert_allclose(uneven[0], np.log((1 - populations[0]) / 1.8 / (populations[0] / 0.2)))


@pytest.mark.parametrize(
    ("bins", "limits"),
    [(7, None), ((3, 5), [(-2, 1), None]), ([[-2, -1, -0.9, 2], [-np.inf, 0, 1]], None)],
)
def test_histogram_equals_numpy(bins, limits):
    runs = TripleWell().simulate(300, 300)
    model = sf.BinlessOOM(2).fit(runs)
    frames, weights = runs.reshape(-1, 2), np.concatenate(model.weights(runs))
    for reweight in (True, False):
        populations, edges = model.histogram(iter(runs), bins, limits, reweight=reweight)
        counts, expected = np.histogramdd(
            frames, bins, limits, weights=weights if reweight else None
        )
        assert_allclose(populations, counts.clip(0) / counts.clip(0).sum(), atol=1e-14)
        assert all(map(np.array_equal, edges, expected, strict=True))
    by_index = model.histogram(runs, 6, coordinates=1)[0]
    assert_allclose(by_index, model.histogram(runs, 6, coordinates=lambda x: x[:, 1])[0])


def test_histogram_moves_angles_into_the_range():
    runs = short_runs() * np.pi
    model = sf.BinlessOOM(1, period=2 * np.pi).fit(runs)
    shifted = model.histogram(runs, 8, (-np.pi, np.pi))[0]
    assert_allclose(shifted, np.roll(model.histogram(runs, 8, (0, 2 * np.pi))[0], 4), atol=1e-12)


def test_correlations_far_beyond_the_runs(labels):
    frames = labels[:300_000, :, None].astype(float)
    model = sf.BinlessOOM(2, features=lambda x: x == np.arange(4)).fit(frames)
    times = [0, 1, 2, 5, 40, 101, 10**6]
    actual = model.correlation(lambda x: x == [0, 3], lambda x: x[:, 0] == 1, frames, times)
    exact = [[HIDDEN.probability([a, 1], time) if time else 0 for a in (0, 3)] for time in times]
    assert_allclose(actual, exact, rtol=0.06)
    functions = [lambda x, label=label: x[:, 0] == label for label in (0, 1, 3)]
    exact = HIDDEN.probability([0, 1, 3], 30)
    assert_allclose(model.product(functions, frames, [0, 30, 60]), exact, rtol=0.05)


def test_correlation_ignores_an_offset(line):
    model, runs = line

    def covariance(offset):
        def g(x):
            return x[:, 0] + offset

        return model.correlation(g, g, runs[:], [30]) - model.expectation(g, runs) ** 2

    assert_allclose(covariance(1000), covariance(0), rtol=1e-4)


def test_tica_finds_the_slow_direction():
    plane = TripleWell()
    runs = plane.simulate(3000, 200) + 1e4
    tica = sf.BinlessOOM().fit(runs).tica(runs, 100)
    first, exact = tica.eigenvectors[:, 0], plane.tica_vector(100)
    assert abs(first @ exact) / np.linalg.norm(first) / np.linalg.norm(exact) > 0.99
    assert_allclose(tica.covariance, plane.covariance(), atol=0.1)
    assert_allclose(tica.transform(runs[0]), (runs[0] - tica.mean) @ tica.eigenvectors)
    assert_allclose(tica.timescales, -100 / np.log(tica.eigenvalues))


def test_ck_test_passes_a_right_model_and_fails_a_wrong_one(labels):
    labels = labels[:100_000]
    right = sf.DiscreteOOM(1).fit(labels).ck_test(labels, [[0], [2, 3]], [1, 4, 16])
    starts = labels[:, 1:-16] == 0
    assert_allclose(right.observed[2, 0], (labels[:, 17:] == 0)[starts].mean())
    assert (np.abs(right.predicted - right.observed) < 4 * right.observed_std + 1e-3).all()

    merged = np.minimum(labels, 1)
    flipping = np.where(np.arange(24) % 8 < 4, merged, merged + 2)
    assert sf.DiscreteOOM(1).fit(flipping).ck_test(flipping, [[0, 1]], [8]).largest_difference > 0.3


def test_ck_test_of_continuous_runs(line):
    model, runs = line
    assert model.ck_test(runs).largest_difference < 0.02
    test = model.ck_test(runs, is_left, [20 * model.lag_])
    assert test.predicted.shape == (1, 2)
    assert "±" in str(test)


def test_auto_lag_removes_the_noise_bias_in_a_long_run():
    run = LINE.simulate(1, 400_000, start="equilibrium", noise=0.4)[0]
    model = sf.BinlessOOM().fit(run)
    assert_allclose(model.timescales()[0], LINE.timescales()[0], rtol=0.15)
    scan = model.lag_scan()
    assert scan.chosen == model.lag_ > 1
    assert list(scan.lags) == [2**k for k in range(len(scan.lags))]
    assert scan.timescales[scan.lags == scan.chosen, 0] == model.timescales()[0]
    assert_allclose(np.nanmax(scan.equilibrium.sum(axis=1)), 1, rtol=1e-5)


def test_auto_lag_removes_the_noise_bias_in_short_runs():
    runs = LINE.simulate(20_000, 50, noise=0.4)
    truth = LINE.population(high=1, noise=0.4)
    model = sf.BinlessOOM().fit(runs)
    assert model.lag_ > 1
    assert abs(model.expectation(is_left, runs) - truth) < 0.07


def test_lag_that_is_still_moving_is_reported():
    blurred = HiddenMarkovChain.random(6, 2, timescale=400, overlap=0.1, random_state=3)
    runs = (LINE.simulate(100_000, 20, start="equilibrium")[..., 0] > 0.6).astype(int)
    diagnostics = sf.DiscreteOOM().fit(runs).diagnostics_
    assert diagnostics.converged is False and "still moving" in str(diagnostics)
    assert sf.DiscreteOOM(4).fit(blurred.simulate(5, 2000)).diagnostics_.converged is None


def test_columns_of_noise_do_not_hide_the_slow_one():
    runs = short_runs()
    noisy = np.concatenate([runs, np.random.default_rng(0).standard_normal((2000, 50, 10))], axis=2)
    population, std = sf.BinlessOOM().fit(noisy).expectation(is_left, noisy, return_std=True)
    assert abs(population - LEFT_SHARE) < 3 * std < 0.15


def test_diagnostics_in_numbers_and_words():
    runs = short_runs()
    model = sf.BinlessOOM(2).fit([*runs, runs[0][:4]])
    weights, diagnostics = np.concatenate(model.weights([*runs, runs[0][:4]])), model.diagnostics_
    assert_allclose(diagnostics.effective_sample_size, 1 / (weights @ weights))
    assert (diagnostics.n_frames, diagnostics.n_skipped) == (100_004, 1)
    std = model.expectation(is_left, [*runs, runs[0][:4]], return_std=True)[1]
    assert_allclose(diagnostics.population_error, std, rtol=0.3)
    for words in ["lag: 2", f"rank: {model.rank_}", "effective", "negative weight", "unresolved"]:
        assert words in repr(model)
    assert repr(sf.DiscreteOOM(lag=2)) == "DiscreteOOM(lag=2)"
    assert sf.DiscreteOOM(2).fit(chain()).diagnostics_.negative_weight == 0


def test_alanine_timescales(data_dir):
    angles = np.load(data_dir / "alanine/mdshare_250ns_phipsi.npy")
    times = sf.BinlessOOM(period=2 * np.pi).fit(angles).timescales()
    assert_allclose(times[:3], [1294, 70, 39], rtol=0.1)
