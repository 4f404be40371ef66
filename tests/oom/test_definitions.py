"""The native passes and the paper's algorithm against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import specfast as sf
from specfast.oom.parameters import CANDIDATE_LAGS
from tests.oom import reference
from tests.oom.systems import HIDDEN, wandering

LENGTHS = [700, 3, 40, 0, 333, 41]


def centred_weights(weights, window_centers):
    return np.array([weights[run][frame] for run, frame in window_centers])


def bordered(features):
    return np.column_stack([np.ones(len(features)), features])


def assert_moments_match(model, actual, order, features, rtol=1e-12):
    moments = model._model.statistics.get_moments(model.lag)
    p, f, later = map(bordered, reference.sides(actual, order, features))
    for computed, expected in [
        (moments.c12_sum, p.T @ f),
        (moments.c13_sum, p.T @ later),
        (moments.multiply_c11(np.eye(p.shape[1])) * len(p), p.T @ p),
        (moments.multiply_c22(np.eye(p.shape[1])) * len(p), f.T @ f),
    ]:
        assert_allclose(computed @ np.eye(p.shape[1]), expected, rtol=0, atol=rtol * len(p))


@pytest.mark.parametrize(("lag", "order"), [(1, 1), (3, 1), (2, 2), (1, 3)])
@pytest.mark.parametrize("equilibrium", [True, False])
def test_discrete_is_algorithm_1(lag, order, equilibrium, isa):
    runs = [HIDDEN.simulate(1, 4 * n + 1, random_state=n)[0][:-1] for n in LENGTHS]
    runs[0][[5, 100, 101]] = -1
    actual, window_centers = reference.windows(runs, lag, order)
    paper = reference.paper_model(
        actual, order, 3, reference.indicators(actual, order), equilibrium=equilibrium
    )
    model = sf.DiscreteOOM(lag, order, 3, equilibrium, whiten=False).fit(runs)

    assert_allclose(model.singular_values_[:4], paper.singular_values[:4], rtol=1e-10)
    assert_allclose(model.timescales(), lag * paper.timescales, rtol=1e-9)
    weights, expected = model.weights(runs), paper.weights / paper.weights.sum()
    assert_allclose(centred_weights(weights, window_centers), expected, atol=1e-13)
    assert sum(map(np.count_nonzero, weights)) == len(window_centers)
    assert_allclose(model.stationary_distribution(), np.bincount(paper.centres, expected))
    state = paper.omega
    for length, label in enumerate(word := [0, 0, 1, 3], 1):
        state = state @ paper.operator(paper.centres == label)
        assert_allclose(model.probability(word[:length]), state @ paper.sigma, rtol=1e-8)


@pytest.mark.parametrize(("lag", "order"), [(1, 1), (4, 1), (2, 2)])
@pytest.mark.parametrize(("normalize", "period"), [(False, None), (True, None), (False, 5.0)])
def test_binless_is_algorithm_2(lag, order, normalize, period, isa):
    runs = wandering(LENGTHS)
    centers = np.random.default_rng(1).standard_normal((19, 2 * order))
    actual, window_centers = reference.windows(runs, lag, order)
    features = reference.gaussians(centers, 0.4, normalize, period)
    paper = reference.paper_model(actual, order, 3, features)
    native = sf.features.Gaussian(centers, 0.4, normalize)
    model = sf.BinlessOOM(lag, order, 3, native, period, {"square": np.square}, whiten=False)
    weights = model.fit_weights(iter(runs))

    assert_moments_match(model, actual, order, features)
    assert_allclose(model.timescales(), lag * paper.timescales, rtol=1e-8)
    expected = paper.weights / paper.weights.sum()
    assert_allclose(centred_weights(weights, window_centers), expected, atol=1e-12)
    for mean in model.expectation("square"), model.expectation(np.square, runs):
        assert_allclose(mean, expected @ paper.centres**2, rtol=1e-9)


def test_products_are_equation_23():
    runs, lag = wandering(LENGTHS), 2
    centers = np.random.default_rng(1).standard_normal((12, 2))
    actual, _ = reference.windows(runs, lag, 1)
    paper = reference.paper_model(actual, 1, 4, reference.gaussians(centers, 0.4))
    model = sf.BinlessOOM(lag, 1, 4, sf.features.Gaussian(centers, 0.4), whiten=False).fit(runs)
    g, h = (lambda x: x[:, 0]), (lambda x: np.cos(x[:, 1]))
    xi_g, xi_h = paper.operator(g(paper.centres)), paper.operator(h(paper.centres))

    def skip(steps):
        return np.linalg.matrix_power(paper.transfer, steps)

    expected = [paper.operator(g(paper.centres) * h(paper.centres))]
    expected += [xi_g @ skip(k - 1) @ xi_h for k in (1, 7)]
    expected = paper.omega @ expected @ paper.sigma
    assert_allclose(model.correlation(g, h, runs, [0, 2, 14]), expected, rtol=1e-8)
    expected = paper.omega @ xi_h @ skip(2) @ xi_g @ xi_g @ paper.sigma
    assert_allclose(model.product([g, g, h], runs, [18, 16, 10]), expected, rtol=1e-8)
    expected = paper.omega @ xi_h @ skip(2) @ xi_g @ paper.sigma
    assert_allclose(model.product([g, h], runs, [6, 0]), expected, rtol=1e-8)
    expected = paper.omega @ paper.operator(g(paper.centres) * h(paper.centres)) @ paper.sigma
    assert_allclose(model.product([g, h], runs, [4, 4]), expected, rtol=1e-8)


def test_past_and_future_may_have_their_own_features():
    runs = wandering(LENGTHS)
    past, future = (lambda x: bordered(np.sin(x))), (lambda x: bordered(np.hstack([x, x**2])))
    actual, window_centers = reference.windows(runs, 1, 2)
    paper = reference.paper_model(actual, 2, 3, past, future)
    weights = sf.BinlessOOM(1, 2, 3, (past, future), whiten=False).fit_weights(runs)
    assert_allclose(centred_weights(weights, window_centers), paper.weights / paper.weights.sum())


@given(
    lengths=st.lists(st.integers(0, 600), min_size=1, max_size=8),
    lag=st.integers(1, 9),
    order=st.integers(1, 3),
    width=st.integers(1, 10),
    n_features=st.integers(1, 70),
    single=st.booleans(),
)
def test_feature_moments_for_any_shape(lengths, lag, order, width, n_features, single):
    rng = np.random.default_rng(n_features)
    dtype = np.float32 if single else float
    runs = [rng.standard_normal((n, width)).astype(dtype) for n in [*lengths, 60]]
    centers = rng.standard_normal((n_features, order * width))
    model = sf.BinlessOOM(lag, order, features=sf.features.Gaussian(centers, 0.1)).fit(runs)
    actual = reference.windows(runs, lag, order)[0].astype(float)
    assert_moments_match(model, actual, order, reference.gaussians(centers, 0.1))


@given(
    lengths=st.lists(st.integers(0, 500), min_size=1, max_size=8),
    lag=st.integers(1, 9),
    order=st.integers(1, 3),
    n_states=st.sampled_from([1, 2, 5, 200]),
    stickiness=st.sampled_from([1, 30]),
)
def test_word_counts_for_any_shape(lengths, lag, order, n_states, stickiness):
    rng = np.random.default_rng(n_states + lag)
    runs = [np.repeat(rng.integers(-1, n_states, n), stickiness)[:n] for n in lengths]
    runs.append(rng.integers(n_states, size=60))
    actual = reference.windows(runs, lag, order)[0]
    model = sf.DiscreteOOM(lag, order).partial_fit(runs)
    rows, counts = model._model.statistics.counts[lag].words
    words = np.repeat(model.states_[rows], counts.astype(int), axis=0)
    assert sorted(map(tuple, words)) == sorted(map(tuple, actual))
    if order == 1 and len(np.unique(actual)) == len(model.states_):
        assert_moments_match(model, actual, 1, reference.indicators(actual, 1))


@pytest.mark.parametrize(("n_states", "order"), [(30, 1), (4, 2)])
def test_long_dense_counts_equal_bincount(n_states, order, isa):
    labels = np.repeat(np.random.default_rng(0).integers(-1, n_states, 1_200_000), 4)[:4_500_000]
    labels[::3] = labels[::3][::-1].copy()
    counts = sf.DiscreteOOM(5, order).fit(labels)._model.statistics.counts[5]
    letters = [labels[5 * j : len(labels) - 5 * (2 * order - j)] for j in range(2 * order + 1)]
    is_whole = np.min(letters, axis=0) >= 0
    left_out = (None, 2 * order, order)
    for (rows, numbers), skipped in zip((counts.words, *counts.pairs), left_out, strict=True):
        retained = [letter[is_whole] for j, letter in enumerate(letters) if j != skipped]
        shape = (n_states,) * len(retained)
        expected = np.bincount(np.ravel_multi_index(retained, shape))
        actual = np.bincount(np.ravel_multi_index(rows[:, -len(retained) :].T, shape), numbers)
        assert np.array_equal(actual, expected)


def test_float32_products_keep_six_digits(isa):
    run = np.tile(wandering([3000])[0], (100, 1)).astype(np.float32)
    centers = np.random.default_rng(1).standard_normal((20, 2))
    model = sf.BinlessOOM(1, features=sf.features.Gaussian(centers, 0.4)).fit(run)
    actual = np.stack([run[:-2], run[1:-1], run[2:]], axis=1).astype(float)
    assert_moments_match(model, actual, 1, reference.gaussians(centers, 0.4), rtol=1e-6)


def test_thinned_windows_stand_for_all():
    run = HIDDEN.simulate(1, 600_000)[0]
    sums = sf.DiscreteOOM().fit(run)._model.statistics
    assert sums.lags == list(CANDIDATE_LAGS)
    for lag in (1, 2, 16, 128):
        moments = sums.get_moments(lag)
        assert abs(moments.count - (len(run) - 2 * lag)) <= 2 * lag
        pairs = np.bincount(run[:-lag] * 4 + run[lag:]).reshape(4, 4) / len(run)
        noise = np.sqrt(pairs * lag / len(run))
        assert (np.abs(moments.c12_sum[1:, 1:] / moments.count - pairs) < 4 * noise).all()
