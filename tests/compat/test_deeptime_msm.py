import copy
import pickle
import warnings

import numpy as np
import pytest
from deeptime.markov.msm import KoopmanReweightedMSM
from deeptime.markov.msm import OOMReweightedMSM as Original
from deeptime.markov.msm._koopman_reweighted_msm_impl import (
    bootstrapping_count_matrix,
    bootstrapping_dtrajs,
)
from deeptime.markov.tools.estimation import effective_count_matrix
from deeptime.util.validation import implied_timescales
from scipy import sparse
from sklearn.base import clone

from specfast import DiscreteOOM, InsufficientData
from specfast.compat.deeptime import OOMReweightedMSM, _rank
from specfast.compat.deeptime._runs import Runs
from specfast.datasets import HiddenMarkovChain

CHAIN = HiddenMarkovChain([[0.9, 0.08, 0.02], [0.04, 0.9, 0.06], [0.03, 0.12, 0.85]])
HIDDEN = HiddenMarkovChain.random(3, 6, timescale=12, overlap=0.2, random_state=1)
MODES = [{}, {"rank_mode": "bootstrap_counts"}, {"rank_mode": "bootstrap_trajs"}]
parametrize_modes = pytest.mark.parametrize("mode", MODES, ids=["default", "counts", "trajs"])


@pytest.fixture(scope="module")
def chain():
    return list(CHAIN.simulate(20, 1000, start="equilibrium"))


def fit(runs, lag=2, **settings):
    return OOMReweightedMSM(lag, **settings).fit_fetch(runs)


def to_dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def assert_like_deeptime(runs, lag, **settings):
    np.random.seed(0)  # noqa: NPY002  (deeptime resamples with the global generator)
    with warnings.catch_warnings(action="ignore"):
        expected_model = Original(lag, **settings).fit_fetch(runs)
        actual = fit(runs, lag, **settings)
    assert type(actual) is type(expected_model)
    for name in (
        "transition_matrix",
        "stationary_distribution",
        "oom_rank",
        "oom_eigenvalues",
        "oom_components",
        "oom_evaluator",
        "oom_information_state_vector",
        "twostep_count_matrices",
    ):
        a, b = getattr(actual, name), getattr(expected_model, name)
        assert type(a) is type(b)
        np.testing.assert_allclose(to_dense(a), to_dense(b), rtol=1e-8, atol=1e-10, err_msg=name)
    for name in (
        "count_matrix",
        "count_matrix_full",
        "state_symbols",
        "state_histogram",
        "state_histogram_full",
        "counting_mode",
        "lagtime",
    ):
        a, b = getattr(actual.count_model, name), getattr(expected_model.count_model, name)
        assert type(a) is type(b)
        np.testing.assert_array_equal(to_dense(a), to_dense(b), err_msg=name)


@pytest.mark.parametrize("rank_mode", ["bootstrap_counts", "bootstrap_trajs"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"reversible": False},
        {"sparse": True},
        {"connectivity_threshold": 3},
        {"tol_rank": 14.0},
    ],
    ids=str,
)
def test_explicit_rank_rule_matches_deeptime(rank_mode, settings):
    runs = [run[: 100 + 2 * i] for i, run in enumerate(HIDDEN.simulate(100, 300))]
    # Labels 6 and 8 are unused, 7 is crossed twice, and 9 is never reached.
    runs[3][40:43] = runs[5][10:13] = 7
    runs[0][0] = 9
    assert_like_deeptime(runs, 3, rank_mode=rank_mode, nbs=400, **settings)


@pytest.mark.parametrize("rank_mode", ["bootstrap_counts", "bootstrap_trajs"])
def test_explicit_rank_rule_matches_deeptime_on_alanine(data_dir, rank_mode):
    angles = np.load(data_dir / "alanine/mdshare_250ns_phipsi.npy")[:60_000]
    labels = ((angles + np.pi) * (3 / (2 * np.pi))).astype(int) % 3 @ [3, 1]
    assert_like_deeptime(list(labels.reshape(200, 300)), 5, rank_mode=rank_mode, nbs=1000)


@pytest.mark.parametrize("n_runs", [3, 30, 300])
@pytest.mark.parametrize("mode", ["bootstrap_counts", "bootstrap_trajs"])
def test_resampled_singular_values_match_deeptime_in_distribution(mode, n_runs):
    runs, active, n = HIDDEN.simulate(n_runs, 100), np.arange(6), 3000
    pairs = Runs.from_trajectories(runs).extract_transitions(2, 2, 6)
    matrices = _rank._RESAMPLERS[mode](pairs, active)(np.random.default_rng(0), n)
    values = np.linalg.svd(matrices, compute_uv=False)
    np.random.seed(0)  # noqa: NPY002
    if mode == "bootstrap_counts":
        means, deviations = bootstrapping_count_matrix(effective_count_matrix(list(runs), 2), n)
    else:
        means, deviations = bootstrapping_dtrajs(list(runs), 2, 6, n)
    assert np.all(np.abs(values.mean(axis=0) - means) < 4 * np.sqrt(2 / n) * deviations)
    np.testing.assert_allclose(values.std(axis=0), deviations, rtol=0.07)


@pytest.mark.parametrize("reversible", [True, False])
def test_default_solve_recovers_equilibrium_from_short_runs(reversible):
    runs = HIDDEN.simulate(40_000, 12)
    model = fit(list(runs), 2, reversible=reversible)
    truth = HIDDEN.stationary_distribution()
    assert np.abs(np.bincount(runs.ravel()) / runs.size - truth).max() > 0.1
    np.testing.assert_allclose(model.stationary_distribution, truth, atol=0.015)
    pairs = [[HIDDEN.probability([i, j], lag=2) for j in range(6)] for i in range(6)]
    np.testing.assert_allclose(model.transition_matrix, pairs / truth[:, None], atol=0.015)
    assert model.oom_rank == 3
    np.testing.assert_allclose(model.oom_timescales, HIDDEN.timescales(), rtol=0.1)
    operators = model.oom_components
    word = model.oom_information_state_vector @ operators[:, 0] @ operators[:, 1] @ operators[:, 1]
    assert word @ model.oom_evaluator == pytest.approx(HIDDEN.probability([0, 1, 1], 2), rel=0.1)


def test_default_model_supports_deeptime_analysis(chain):
    model = fit(chain, 1)
    assert type(model) is KoopmanReweightedMSM
    truth = KoopmanReweightedMSM(CHAIN.transitions)
    assert model.mfpt([0], [2]) == pytest.approx(truth.mfpt([0], [2]), rel=0.1)
    rate = model.reactive_flux([0], [2]).rate
    assert rate == pytest.approx(truth.reactive_flux([0], [2]).rate, rel=0.1)
    assert sorted(map(list, model.pcca(2).sets)) == [[0], [1, 2]]
    scan = implied_timescales([fit(chain, lag) for lag in (1, 2, 4)])
    np.testing.assert_allclose(scan.timescales_for_process(0), CHAIN.timescales()[0], rtol=0.1)

    from deeptime.plots import plot_implied_timescales
    from matplotlib.figure import Figure

    assert len(plot_implied_timescales(scan, ax=Figure().subplots()).lines) >= 2


@pytest.mark.parametrize(
    "duplicate", [clone, copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))]
)
def test_estimator_copy_retains_rank_rule_selection(duplicate):
    runs = list(HIDDEN.simulate(200, 50))
    default, named = fit(runs).transition_matrix, fit(runs, tol_rank=10.0).transition_matrix
    assert np.abs(default - named).max() > 1e-3
    estimator = duplicate(OOMReweightedMSM(2))
    assert estimator.get_params() == Original(2).get_params()
    np.testing.assert_array_equal(estimator.fit_fetch(runs).transition_matrix, default)
    estimator = duplicate(estimator.set_params(nbs=10_000))
    np.testing.assert_array_equal(estimator.fit_fetch(runs).transition_matrix, named)


@parametrize_modes
def test_fit_is_independent_of_thread_count(chain, mode, monkeypatch):
    expected = fit(chain, **mode).transition_matrix
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    np.testing.assert_array_equal(fit(chain, **mode).transition_matrix, expected)


@parametrize_modes
def test_fit_is_independent_of_label_dtype(mode):
    steps = np.random.default_rng(0).integers(-1, 2, (20, 2000))
    ring = steps.cumsum(axis=1) % 20
    expected = fit(list(ring), **mode).transition_matrix
    for dtype in (np.uint8, np.int8, np.uint16, np.uint64, np.float32):
        np.testing.assert_array_equal(fit(ring.astype(dtype), **mode).transition_matrix, expected)
    np.testing.assert_array_equal(fit(ring.tolist(), **mode).transition_matrix, expected)


def test_fit_does_not_split_run_at_batch_boundary():
    run = np.tile(CHAIN.simulate(1, 1000)[0].astype(np.int8), 5000)
    assert fit([run, run[:10]]).count_model.count_matrix.sum() == len(run) - 4 + 6


@parametrize_modes
def test_fit_excludes_windows_with_gaps(chain, mode):
    runs = np.array(chain)
    runs[4, 500] = -1
    model, whole = fit(runs, **mode), fit(chain, **mode)
    assert model.count_model.count_matrix.sum() == whole.count_model.count_matrix.sum() - 3
    np.testing.assert_allclose(model.transition_matrix, whole.transition_matrix, atol=1e-3)


@parametrize_modes
def test_fit_stores_sparse_counts_for_large_labels(chain, mode):
    model = fit(np.array([0, 1, 30_000])[np.array(chain)], **mode)
    np.testing.assert_array_equal(model.transition_matrix, fit(chain, **mode).transition_matrix)
    assert list(model.count_model.state_symbols) == [0, 1, 30_000]
    assert model.count_model.count_matrix_full.nnz == 9


@parametrize_modes
def test_fit_skips_runs_without_windows(chain, mode):
    model = fit([*chain, np.array([], int), np.array([0, 1])], **mode)
    np.testing.assert_array_equal(model.transition_matrix, fit(chain, **mode).transition_matrix)
    assert model.count_model.total_count == 20_002


@parametrize_modes
def test_fit_excludes_label_seen_only_in_last_frame(chain, mode):
    model = fit([*chain[1:], np.r_[chain[0][:-1], 3]], **mode)
    assert list(model.count_model.state_symbols) == [0, 1, 2]
    expected = fit(chain, **mode).stationary_distribution
    np.testing.assert_allclose(model.stationary_distribution, expected, rtol=0.01)


@parametrize_modes
@pytest.mark.parametrize("kind", ["disconnected", "absorbing"])
def test_fit_excludes_and_reports_disconnected_states(chain, mode, kind):
    extra = np.random.default_rng(0).integers(3, 7, 48)
    if kind == "absorbing":
        extra = np.r_[chain[0][:100], np.full(200, 3)]
    with pytest.warns(UserWarning, match="excludes the states 3"):
        model = fit([*chain, extra], **mode)
    assert list(model.count_model.state_symbols) == [0, 1, 2]
    expected = fit(chain, **mode).stationary_distribution
    np.testing.assert_allclose(model.stationary_distribution, expected, rtol=0.01)


def test_fit_raises_for_large_disconnected_sets(chain):
    with pytest.raises(InsufficientData, match="pass rank_mode"):
        fit([run + 3 * (i % 2) for i, run in enumerate(chain)])


@pytest.mark.parametrize("n_states", [2, 3])
def test_default_solve_retains_complex_eigenvalues(n_states):
    steps = np.random.default_rng(0).random((20, 1000)) < 0.98
    model = fit(steps.cumsum(axis=1) % n_states, 1, reversible=False)
    expected = 0.02 + 0.98 * np.exp(2j * np.pi * np.arange(n_states) / n_states)
    np.testing.assert_allclose(np.sort(model.oom_eigenvalues), np.sort(expected), atol=0.01)
    np.testing.assert_allclose(model.stationary_distribution, 1 / n_states, atol=0.005)


def test_fit_raises_for_diverging_runs():
    runs = HiddenMarkovChain([[1, 0, 0], [0.1, 0.8, 0.1], [0, 0, 1]]).simulate(500, 30, start=1)
    with pytest.raises(InsufficientData):
        fit(runs)


@parametrize_modes
def test_sample_mode_equals_fit_to_strided_runs(chain, mode):
    runs = [run[: 900 + i] for i, run in enumerate(chain)]
    model = fit(runs, 2, count_mode="sample", **mode)
    strided = fit([run[::2] for run in runs], 1, **mode)
    np.testing.assert_array_equal(model.transition_matrix, strided.transition_matrix)
    np.testing.assert_allclose(model.timescales(), 2 * strided.timescales())
    assert model.count_model.counting_mode == "sample"


@pytest.mark.parametrize(
    ("runs", "settings", "message"),
    [
        (np.zeros((3, 1000), int), {"lagtime": 500}, "needs 1001 frames"),
        ([], {}, "needs 5 frames"),
        (np.full(50, -1), {}, "no gap"),
        (np.linspace(0, 1, 50), {}, "whole numbers"),
        (np.arange(50) % 2 * 10**12, {}, "number the states from 0"),
        (np.arange(20_000), {}, "above the limit of 16,384"),
        (np.arange(50), {"nbs": 10}, "no cycle"),
        (np.arange(50) % 2, {"lagtime": 0}, "lagtime must be a positive integer"),
        (np.arange(50) // 3 % 2, {"tol_rank": 1e3}, "no singular value"),
    ],
)
def test_fit_rejects_invalid_input_and_retains_model(chain, runs, settings, message):
    estimator = OOMReweightedMSM(2).fit(chain)
    model = estimator.fetch_model()
    with pytest.raises(ValueError, match=message):
        estimator.set_params(**settings).fit(runs)
    assert estimator.fetch_model() is model


def test_constructor_rejects_unknown_keyword(chain):
    with pytest.raises(TypeError):
        OOMReweightedMSM(2, rankmode="bootstrap_trajs")


def test_connectivity_threshold_removes_rare_transitions(chain):
    runs = [*chain, *(run + 3 for run in chain[:10]), np.repeat([0, 3, 0], 4)]
    with pytest.warns(UserWarning, match="excludes the states 3, 4, 5"):
        model = fit(runs, connectivity_threshold=5)
    np.testing.assert_allclose(model.transition_matrix, fit(chain).transition_matrix, atol=1e-3)


def test_default_populations_match_discrete_oom():
    runs = HIDDEN.simulate(300, 30)
    expected = DiscreteOOM(2).fit(runs).stationary_distribution()
    np.testing.assert_allclose(fit(runs, reversible=False).stationary_distribution, expected, 1e-7)


def test_fit_raises_for_short_run_with_few_transitions():
    with pytest.raises(InsufficientData):
        fit(np.repeat([0, 1, 0], [35, 40, 25]))


def test_fit_warns_for_long_runs_with_few_transitions(chain):
    with pytest.warns(UserWarning, match="slowest mode"):
        model = fit([*chain, np.concatenate([chain[0], *(run + 3 for run in chain[:5]), chain[1]])])
    halves = model.stationary_distribution.reshape(2, 3)
    for half, labels in zip(halves, (np.ravel(chain), np.ravel(chain[:5])), strict=True):
        np.testing.assert_allclose(half / half.sum(), np.bincount(labels) / len(labels), atol=0.01)


def test_fit_succeeds_at_lag_beyond_slowest_timescale(chain):
    model = fit(chain[:2], 100)
    np.testing.assert_allclose(model.transition_matrix, [model.stationary_distribution] * 3, 0, 0.1)
