import numpy as np
import pytest
from deeptime.markov import TransitionCountEstimator as Original
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from specfast.compat.deeptime import TransitionCountEstimator
from specfast.datasets import HiddenMarkovChain

MODES = ["sliding", "sliding-effective", "sample", "effective"]
CHAIN = HiddenMarkovChain.random(3, 6, timescale=60, overlap=0.2, random_state=1)


@pytest.fixture(scope="module")
def runs():
    return [
        run[:length]
        for run, length in zip(CHAIN.simulate(4, 2000), [2000, 2, 701, 90], strict=True)
    ]


def count(runs, mode, lag=3):
    return TransitionCountEstimator(lag, mode).fit_fetch(runs).count_matrix


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("lag", [1, 7])
@pytest.mark.parametrize(
    "options", [{}, {"sparse": True}, {"n_states": 9, "sparse": True}, {"n_states": 9}], ids=str
)
def test_count_model_matches_deeptime(runs, mode, lag, options):
    actual, expected = (
        cls(lag, mode, **options).fit_fetch(runs) for cls in (TransitionCountEstimator, Original)
    )
    assert type(actual) is type(expected)
    assert type(actual.count_matrix) is type(expected.count_matrix)
    assert_allclose(
        *(sparse.coo_array(m.count_matrix).toarray() for m in (actual, expected)), 1e-11
    )
    assert_array_equal(actual.state_histogram, expected.state_histogram)
    assert (actual.lagtime, actual.counting_mode) == (lag, mode)


def test_effective_counts_with_long_correlations_match_deeptime():
    rng = np.random.default_rng(0)
    run = np.column_stack([np.zeros(3000, int), np.repeat(rng.integers(1, 4, 15), 200)]).ravel()
    assert_allclose(count(run, "effective", 1), Original.count("effective", [run], 1), rtol=1e-11)


def test_effective_counts_are_independent_of_thread_count():
    runs = CHAIN.simulate(10, 10_000)
    assert_array_equal(
        *(TransitionCountEstimator.count("effective", runs, 2, n_jobs=n) for n in (1, 3))
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint64, np.float32])
def test_counts_are_independent_of_label_dtype(mode, dtype):
    run = np.random.default_rng(0).integers(np.iinfo(np.int8).max + 1, size=3000)
    assert_array_equal(count([run.astype(dtype), run[:0]], mode), count(run, mode))


@pytest.mark.parametrize("mode", MODES)
def test_counts_exclude_transitions_with_gaps(mode):
    expected = count([np.array([0, 1, 0]), np.array([1, 1])], "sliding", 1)
    assert_array_equal(count(np.array([0, 1, 0, -1, 1, 1, -7]), mode, 1), expected)


def test_sparse_counts_accept_large_labels():
    model = TransitionCountEstimator(1, "effective", sparse=True).fit_fetch([0, 10**6, 0])
    assert model.count_matrix.nnz == 2
    assert model.count_matrix[10**6, 0] == 1


@pytest.mark.parametrize(
    ("runs", "lag", "message"),
    [
        ([], 1, "no transitions"),
        ([0, 1, 0], 3, "the longest has 3 frames"),
        ([0, -1, 0], 1, "no transitions"),
        ([0, 1], 0, "lagtime must be a positive integer"),
        ([0.5, 1], 1, "whole numbers"),
        ([0, 10**6], 1, "sparse=True"),
    ],
)
def test_counting_rejects_invalid_input(runs, lag, message):
    with pytest.raises(ValueError, match=message):
        count(runs, "sliding", lag)
