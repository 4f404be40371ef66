import numpy as np
import pytest
from deeptime.markov import TransitionCountModel, msm
from deeptime.markov.tools import estimation
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse

import specfast
from specfast.compat.deeptime import BayesianMSM, MaximumLikelihoodMSM, TransitionCountEstimator
from specfast.datasets import HiddenMarkovChain

COUNTS = np.array([[20, 4, 0, 0.5], [2, 9, 3, 0], [0, 6, 0, 2.5], [1, 0, 4, 12]])


def to_dense(matrix):
    return sparse.coo_array(matrix).toarray()


def assert_collections_close(actual, expected, tolerance):
    assert type(actual) is type(expected)
    assert actual.n_connected_msms == expected.n_connected_msms
    for index in range(expected.n_connected_msms):
        actual.select(index), expected.select(index)
        assert actual.sparse == expected.sparse
        assert_array_equal(actual.state_symbols(), expected.state_symbols())
        matrices = (to_dense(model.transition_matrix) for model in (actual, expected))
        assert_allclose(*matrices, atol=tolerance)
        assert_allclose(actual.stationary_distribution, expected.stationary_distribution, tolerance)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sparse": True},
        {"use_lcc": True},
        {"connectivity_threshold": 2.2},
        {"reversible": False},
        {"stationary_distribution_constraint": np.full(8, 1 / 8)},
    ],
    ids=str,
)
def test_maximum_likelihood_model_matches_deeptime(convert, options):
    counts = linalg.block_diag(*[COUNTS, [[3, 1], [2, 2]], [[0]], [[4]]])
    assert_collections_close(
        *(
            cls(maxerr=1e-13, **options).fit_fetch(TransitionCountModel(convert(counts)))
            for cls in (MaximumLikelihoodMSM, msm.MaximumLikelihoodMSM)
        ),
        tolerance=1e-9,
    )


def test_maximum_likelihood_model_matches_deeptime_on_setd8(data_dir):
    with np.load(data_dir / "proteins/setd8_runs.npz") as file:
        runs = np.split(file["labels100"], file["lengths"].cumsum()[:-1])
    actual, expected = (
        cls(lagtime=10, use_lcc=True, maxerr=1e-10).fit_fetch(runs)
        for cls in (MaximumLikelihoodMSM, msm.MaximumLikelihoodMSM)
    )
    assert_collections_close(actual, expected, tolerance=1e-4)


def test_bayesian_samples_match_deeptime_in_distribution():
    sample_count = 3000
    actual, expected = (
        cls(sample_count, n_steps=10).fit_fetch(COUNTS).evaluate_samples("transition_matrix")
        for cls in (BayesianMSM, msm.BayesianMSM)
    )
    # Neither sampler takes a seed, so the limits are about 7 standard errors.
    deviations = expected.std(axis=0)
    differences = np.abs(actual.mean(axis=0) - expected.mean(axis=0))
    assert np.all(differences <= 7 * np.sqrt(2 / sample_count) * deviations)
    assert_allclose(actual.std(axis=0), deviations, rtol=0.25)


def test_bayesian_samples_equal_models_from_the_constructor():
    events = []
    runs = HiddenMarkovChain.random(2, 5, timescale=9, overlap=0.2, random_state=0).simulate(3, 900)
    posterior = BayesianMSM(3, lagtime=2).fit(runs, callback=lambda: events.append(1)).fetch_model()
    assert type(posterior) is msm.BayesianMSMPosterior
    assert len(events) == len(posterior.samples) == 3
    for sample in posterior:
        expected = msm.MarkovStateModel(sample.transition_matrix, count_model=sample.count_model)
        assert vars(sample).keys() == vars(expected).keys()
        assert expected.reversible
        assert_allclose(sample.stationary_distribution, expected.stationary_distribution)
        assert_allclose(sample.timescales(), expected.timescales())
        assert sample.lagtime == 2


@pytest.fixture
def restore_deeptime():
    yield
    specfast.unpatch()


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("reversible", [True, False])
def test_patched_transition_matrix_matches_deeptime(convert, reversible, restore_deeptime):
    options = {"reversible": reversible, "maxerr": 1e-13, "return_statdist": True}
    expected = estimation.transition_matrix(convert(COUNTS), **options)
    specfast.patch()
    actual = estimation.transition_matrix(convert(COUNTS), **options)
    assert sparse.issparse(actual[0]) == sparse.issparse(expected[0])
    assert_allclose(to_dense(actual[0]), to_dense(expected[0]), atol=1e-10)
    assert_allclose(actual[1], expected[1])


@pytest.mark.parametrize("reversible", [True, False])
def test_patched_propagation_matches_matrix_power(reversible, restore_deeptime):
    model = MaximumLikelihoodMSM(reversible).fit_fetch(COUNTS)
    is_real, start = model.is_real, np.array([1.0, 2, 0, 1])
    specfast.patch()
    assert model.is_real == is_real
    for power in (0, 1, 3, 4.0, 50):
        expected = start / 4 @ np.linalg.matrix_power(model.transition_matrix, int(power))
        assert_allclose(model.propagate(start, power), expected, atol=1e-7)


def test_bayesian_estimator_rejects_correlated_counts():
    with pytest.raises(ValueError, match="effective"):
        BayesianMSM().fit(TransitionCountEstimator(1, "sliding").fit([0, 1, 1, 0, 0]))


def test_bayesian_estimator_returns_a_single_sample():
    assert len(BayesianMSM(1).fit_fetch(COUNTS).samples) == 1
