import pickle

import numpy as np
import pytest
from deeptime.covariance import KoopmanWeightingEstimator as Original
from deeptime.decomposition import TICA
from deeptime.numeric import ZeroRankError
from deeptime.util.data import timeshifted_split
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from specfast import InsufficientData
from specfast.compat.deeptime import KoopmanWeightingEstimator, _pairs
from specfast.datasets import DoubleWell, HiddenMarkovChain

CHAIN = HiddenMarkovChain([[0.9, 0.08, 0.02], [0.04, 0.9, 0.06], [0.03, 0.12, 0.85]])


def simulate_relaxation(n_runs, n_frames, width, seed=0):
    """Correlated columns that start away from their means."""
    rng = np.random.default_rng(seed)
    noise = rng.standard_normal((n_runs, n_frames, width))
    noise[:, 0] += 4
    mixing = np.eye(width) + rng.standard_normal((width, width)) / (3 * width**0.5)
    return lfilter([1], [1, -0.7], noise, axis=1) @ mixing


def fit(runs, lag=2, **settings):
    return KoopmanWeightingEstimator(lag, **settings).fit_fetch(runs)


def assert_same(actual_model, expected_model):
    assert type(actual_model) is type(expected_model)
    pairs = [
        (vars(actual_model), vars(expected_model)),
        (vars(actual_model.covariances), vars(expected_model.covariances)),
    ]
    for actual, expected in pairs:
        for name, value in expected.items():
            if isinstance(value, np.ndarray | float):
                tolerance = 1e-7 * np.abs(value).max()
                np.testing.assert_allclose(actual[name], value, 0, tolerance, err_msg=name)
            elif name != "_covariances":
                assert actual[name] == value


@given(st.integers(0, 1000), st.integers(2, 20), st.integers(1, 5))
def test_koopman_model_matches_deeptime(seed, width, lag):
    runs = [run[: 100 + 7 * i] for i, run in enumerate(simulate_relaxation(12, 200, width, seed))]
    assert_same(fit(runs, lag), Original(lag).fit_fetch(runs))


@pytest.mark.parametrize("shape", [(3, 2500, 300), (100, 60, 300)])
@pytest.mark.parametrize("form", [list, np.array])
@pytest.mark.parametrize("engine_columns", [299, 300])
def test_koopman_matches_deeptime_on_wide_features(shape, form, engine_columns, monkeypatch):
    monkeypatch.setattr(_pairs, "_MAX_ENGINE_COLUMNS", engine_columns)
    runs = form(simulate_relaxation(*shape))
    assert_same(fit(runs), Original(2).fit_fetch(runs))


def test_koopman_accepts_one_dimensional_array():
    run = simulate_relaxation(1, 500, 1).ravel()
    expected = Original(2).fit_fetch(np.column_stack([run, 0 * run]))
    np.testing.assert_allclose(fit(run).weights_input, expected.weights_input[:1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, bool])
def test_koopman_accepts_indicator_features_of_any_dtype(dtype):
    runs = np.eye(3)[CHAIN.simulate(200, 20)]
    assert_same(fit(list(runs.astype(dtype))), Original(2).fit_fetch(list(runs)))


def test_koopman_matches_deeptime_on_gaussian_features():
    runs = np.exp(-20 * (DoubleWell().simulate(500, 50) - np.linspace(0, 2, 30)) ** 2)
    assert_same(fit(runs), Original(2).fit_fetch(runs))


def test_koopman_matches_deeptime_on_pentapeptide(data_dir):
    with np.load(data_dir / "pentapeptide/pentapeptide_25x500ns_torsions.npz") as file:
        angles = np.concatenate([file["phi"], file["psi"]], axis=-1).astype(float)
    runs = list(np.concatenate([np.cos(angles), np.sin(angles)], axis=-1))
    models = fit(runs, 5), Original(5).fit_fetch(runs)
    assert_same(*models)
    actual_model, expected_model = (
        TICA(5).fit_fetch(runs, weights=model).timescales() for model in models
    )
    np.testing.assert_allclose(actual_model, expected_model, rtol=1e-6)


@pytest.mark.parametrize("shuffle", [False, True])
def test_partial_fit_continues_fit_across_pickling(shuffle):
    runs = list(simulate_relaxation(6, 500, 4))
    estimator = KoopmanWeightingEstimator(1).fit(runs[:2], lagtime=3)
    for pair in timeshifted_split(runs[2:], 3, chunksize=124, shuffle=shuffle):
        estimator = pickle.loads(pickle.dumps(estimator.partial_fit(pair)))
        pair[0][:] = np.nan
    expected = Original(3).fit_fetch(runs)
    assert_same(estimator.fetch_model(), expected)
    np.testing.assert_allclose(estimator.transform(runs[0]), expected.weights(runs[0]))


@pytest.mark.parametrize("scale", [1e-3, 1e-4, 1e-12, 1e9])
@pytest.mark.parametrize("redundant", [False, True])
def test_koopman_weights_are_invariant_to_feature_scale(scale, redundant):
    runs = simulate_relaxation(200, 20, 3) / 3
    if redundant:
        runs = np.concatenate([runs, 2 * runs[..., :1], 0.1 + 0 * runs[..., :1]], axis=-1)
    scaled = runs.copy()
    scaled[..., 1] *= scale
    np.testing.assert_allclose(fit(scaled).weights(scaled[0]), fit(runs).weights(runs[0]), 1e-7)


def test_koopman_weights_are_invariant_to_offset():
    runs = simulate_relaxation(200, 20, 3)
    np.testing.assert_allclose(fit(runs + 1e6).weights_input, fit(runs).weights_input, rtol=1e-7)


def test_explicit_epsilon_matches_deeptime():
    runs = simulate_relaxation(200, 20, 3) * [1, 1e-4, 1]
    assert_same(fit(runs, epsilon=1e-6), Original(2).fit_fetch(runs))


def test_koopman_skips_runs_without_pairs():
    runs = list(simulate_relaxation(20, 50, 3))
    assert_same(fit([runs[0][:0], *runs, runs[0][:2]]), fit(runs))


@pytest.mark.parametrize("extra", [np.full(48, 3), np.r_[np.zeros(20, int), np.full(100, 3)]])
def test_small_disconnected_or_absorbing_set_retains_empirical_weight(extra):
    chain = list(CHAIN.simulate(20, 1000))
    runs = [np.eye(4)[labels] for labels in [*chain, extra]]
    with pytest.warns(UserWarning, match="absorbing or unreachable"):
        model = fit(runs)
    frames = np.concatenate([run[:-2] for run in runs])
    clean = np.concatenate([run[:-2] for run in runs[:-1]])
    expected = fit(runs[:-1]).weights(clean) @ clean / len(clean)
    np.testing.assert_allclose(
        (model.weights(frames) @ frames / len(frames))[:3], expected[:3], 0.01
    )


def test_koopman_raises_for_large_disconnected_sets():
    labels = CHAIN.simulate(20, 1000) + 3 * (np.arange(20) >= 13)[:, None]
    with pytest.raises(InsufficientData, match="never exchange"):
        fit(list(np.eye(6)[labels]))


def test_koopman_raises_for_diverging_runs():
    with pytest.raises(InsufficientData, match="drift apart"):
        fit(DoubleWell().simulate(2000, 8, start=1.0), 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e: e.fit(np.ones((2, 3))), "needs 3 frames"),
        (lambda e: e.fit(np.ones((9, 3)), lagtime=0), "positive integer"),
        (lambda e: e.fit([np.ones((9, 3)), np.full((9, 3), np.nan)]), "trajectory 1 has NaN"),
        (lambda e: e.partial_fit(np.ones((9, 3))), "takes a pair"),
        (lambda e: e.partial_fit((np.ones((9, 2)), np.ones((9, 2)))), "2 columns"),
        (lambda e: e.partial_fit((np.ones((9, 3)), np.ones((8, 3)))), "equal length"),
        (lambda e: e.partial_fit((np.ones((9, 3)), np.full((9, 3), np.inf))), "infinity"),
    ],
)
def test_koopman_rejects_invalid_input_and_retains_model(call, message):
    runs = simulate_relaxation(20, 50, 3)
    estimator = KoopmanWeightingEstimator(2).fit(runs)
    with pytest.raises(ValueError, match=message):
        call(estimator)
    assert_same(estimator.fetch_model(), fit(runs))


def test_constant_features_raise_zero_rank_error():
    with pytest.raises(ZeroRankError):
        fit(np.full((50, 2), 0.1))


def test_unvisited_gaussian_features_are_dropped_as_in_deeptime():
    runs = np.exp(-20 * (DoubleWell().simulate(500, 50) - [0, 0.5, 1, 1.5, 2, 2.6, 3]) ** 2)
    model = fit(runs)
    assert model.whitening_transformation.shape == (7, 5)
    assert_same(model, Original(2).fit_fetch(runs))


def test_one_way_transition_warns_and_matches_deeptime():
    run = (
        np.repeat([[0.0, 1], [1, 1]], [800, 200], axis=0)
        + 0.01 * simulate_relaxation(1, 1000, 2)[0]
    )
    with pytest.warns(UserWarning, match="few or no return transitions"):
        model = fit(run)
    assert_same(model, Original(2).fit_fetch(run))
