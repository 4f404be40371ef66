import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from specfast.markov import fit_reversible_model
from specfast.markov.posterior import sample_transition_matrices


def sample(counts, sample_count, sweep_count=10, n_threads=1):
    model = fit_reversible_model(np.array(counts))
    samples = sample_transition_matrices(model, sample_count, sweep_count, 0, n_threads)
    return tuple(map(np.array, zip(*samples, strict=True)))


def test_posterior_on_a_tree_has_dirichlet_rows():
    # Every transition matrix on a tree is reversible, so the rows are independent.
    counts = np.array([[3, 2, 0, 0], [0.5, 4, 7, 1], [0, 1.5, 0.3, 0], [0, 6, 0, 2]])
    matrices, _ = sample(counts, 2000)
    for i, j in zip(*counts.nonzero(), strict=True):
        marginal = stats.beta(counts[i, j], counts[i].sum() - counts[i, j])
        assert stats.kstest(matrices[:, i, j], marginal.cdf).pvalue > 1e-3


@pytest.mark.parametrize("scale", [1e-4, 1, 1e9])
def test_samples_are_stochastic_and_reversible(scale):
    matrices, distributions = sample(scale * np.random.default_rng(0).random((6, 6)), 50)
    flux = distributions[:, :, None] * matrices
    assert_allclose(matrices.sum(axis=2), 1)
    assert_allclose(flux, flux.mT)


def test_population_of_metastable_set_mixes_in_one_sweep():
    counts = np.kron(np.eye(2), np.full((5, 5), 1e4))
    counts[0, 5] = counts[5, 0] = 30
    _, distributions = sample(counts, 1000, sweep_count=1)
    populations = distributions[:, :5].sum(axis=1)
    assert stats.kstest(populations, stats.beta(30, 30).cdf).pvalue > 1e-3
    assert abs(np.corrcoef(populations[1:], populations[:-1])[0, 1]) < 0.15


def test_samples_are_independent_of_thread_count():
    counts = np.random.default_rng(0).random((60, 60))
    assert_array_equal(*(sample(counts, 30, n_threads=n)[0] for n in (1, 3)))
