"""The reversible Markov model against exact answers, optimality conditions and dense algebra."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from specfast.markov import find_largest_connected_set, fit_reversible_model


def build_random_counts(state_count, seed, coupling=1e-2):
    """Real-valued counts with four metastable sets, joined by a cycle through all states."""
    rng = np.random.default_rng(seed)
    sets = rng.integers(4, size=state_count)
    is_edge = rng.random((state_count, state_count)) < 12 / state_count
    counts = rng.lognormal(0, 2, is_edge.shape) * is_edge + np.roll(np.eye(state_count), 1, axis=1)
    return counts * np.where(sets[:, None] == sets, 1, coupling) + 5 * np.eye(state_count)


def build_exact_counts(flux, seed, spread=2):
    """Counts proportional to the rows of `flux`, whose estimate is the model of that flux."""
    return flux * np.random.default_rng(seed).lognormal(0, spread, (len(flux), 1))


def build_chain_flux(edge_flux):
    return np.diag(edge_flux, 1) + np.diag(edge_flux, -1)


@pytest.mark.parametrize("state_count", [2, 5, 50, 129, 600])
def test_fit_satisfies_optimality_conditions(state_count, isa):
    counts = build_random_counts(state_count, seed=state_count)
    model = fit_reversible_model(counts)
    stationary, matrix = model.stationary_distribution, model.build_transition_matrix().toarray()
    ratios = counts.sum(axis=1) / stationary
    assert model.is_converged
    assert_allclose(
        stationary[:, None] * matrix, (counts + counts.T) / np.add.outer(ratios, ratios), rtol=1e-8
    )


@pytest.mark.parametrize("state_count", [20, 400])
@pytest.mark.parametrize("coupling", [1e-3, 1e-9])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_fit_recovers_metastable_model(state_count, coupling, scale):
    flux = build_random_counts(state_count, 1, coupling)
    flux += flux.T
    model = fit_reversible_model(scale * build_exact_counts(flux, 2))
    assert model.is_converged
    assert_allclose(model.stationary_distribution, flux.sum(axis=1) / flux.sum(), rtol=1e-5)


def test_fit_recovers_long_chain_with_probabilities_over_many_decades():
    flux = build_chain_flux(np.exp(np.random.default_rng(0).normal(size=1000).cumsum() / 4))
    model = fit_reversible_model(sparse.csr_array(build_exact_counts(flux, 1)))
    assert_allclose(model.stationary_distribution, flux.sum(axis=1) / flux.sum(), rtol=1e-7)


@pytest.mark.parametrize("return_count", [1e-3, 1e-30, 1e-200])
def test_fit_resolves_nearly_absorbing_state(return_count):
    model = fit_reversible_model(np.array([[1, 1], [return_count, 1]]))
    first, second = model.stationary_distribution
    assert_allclose(first / second, 2 * return_count / (1 + return_count), rtol=1e-9)


@pytest.mark.parametrize("state_count", [20, 400])
def test_fit_with_unresolvable_coupling_is_right_within_each_set(state_count):
    flux = build_random_counts(state_count, 3)
    flux = np.kron([[1, 1e-40], [1e-40, 1]], flux + flux.T)
    model = fit_reversible_model(build_exact_counts(flux, 4))
    ratios = (model.stationary_distribution / flux.sum(axis=1)).reshape(2, -1)
    assert model.is_converged
    assert_allclose(ratios / ratios[:, :1], 1, rtol=1e-7)
    assert_allclose(model.compute_slow_eigenpairs(2)[0][0], 1, atol=1e-10)


@pytest.mark.parametrize("convert", [sparse.csr_array, sparse.csc_matrix, np.asfortranarray])
def test_fit_accepts_any_matrix_format(convert):
    counts = np.rint(build_random_counts(30, 0, coupling=1)).astype(np.int16)
    expected = fit_reversible_model(counts).stationary_distribution
    assert_allclose(fit_reversible_model(convert(counts)).stationary_distribution, expected)


def test_fit_sums_duplicates_and_ignores_stored_zeros():
    counts = sparse.coo_array(([1, 1, 1, 2, 4, 0], ([0, 0, 1, 1, 1, 2], [1, 1, 0, 1, 2, 1])))
    model = fit_reversible_model(counts)
    assert_array_equal(model.states, [0, 1])
    assert_allclose(model.build_transition_matrix().toarray(), [[0, 1], [1 / 3, 2 / 3]])


def test_fit_from_previous_solution_takes_one_iteration():
    counts = build_random_counts(200, 0)
    model = pickle.loads(pickle.dumps(fit_reversible_model(counts)))
    assert model.iteration_count > 3
    assert fit_reversible_model(counts, model.expand(model.log_ratios)).iteration_count <= 1


def test_fit_from_distant_start_converges():
    counts = build_random_counts(200, 0)
    model = fit_reversible_model(counts, np.random.default_rng(0).normal(0, 10, 200))
    expected = fit_reversible_model(counts).stationary_distribution
    assert_allclose(model.stationary_distribution, expected, rtol=1e-8)


@pytest.mark.parametrize("counts", [np.zeros((3, 3)), np.triu(np.ones((3, 3))), np.ones((1, 1))])
def test_fit_without_cycles_has_one_state(counts):
    model = fit_reversible_model(counts)
    assert model.stationary_distribution.tolist() == [1]
    assert model.build_transition_matrix().toarray().tolist() == [[1]]
    assert model.compute_slow_eigenpairs(5)[1].shape == (1, 0)
    assert model.solve_hessian(model.compute_gradient(counts)).tolist() == [0]


@pytest.mark.parametrize(
    "counts", [[[1, -1], [1, 1]], [[1, np.nan], [1, 1]], [[np.inf]], [[1, 2]], [1], np.ones((0, 0))]
)
def test_fit_rejects_invalid_counts(counts):
    with pytest.raises(ValueError, match="counts must"):
        fit_reversible_model(np.array(counts))


@pytest.mark.parametrize("seed", range(20))
def test_largest_connected_set_matches_scipy(seed):
    counts = sparse.random_array((60, 60), density=0.03, rng=seed)
    labels = connected_components(counts, connection="strong")[1]
    totals = np.bincount(labels, (counts.toarray() * (labels[:, None] == labels)).sum(axis=1))
    assert_array_equal(
        find_largest_connected_set(counts), np.flatnonzero(labels == totals.argmax())
    )


@pytest.mark.parametrize("state_count", [10, 400])
@pytest.mark.parametrize("convert", [np.asarray, sparse.coo_array])
def test_hessian_solve_predicts_refit_without_a_block(state_count, convert, isa):
    counts = build_random_counts(state_count, 5)
    counts[:, 3] = 0  # State 3 is outside the connected set.
    blocks = 1e-5 * counts * np.random.default_rng(6).random((9, *counts.shape))
    model = fit_reversible_model(counts, tolerance=1e-12)
    steps = model.solve_hessian(np.array([model.compute_gradient(convert(b)) for b in blocks]))
    for index in (0, 8):
        refit = fit_reversible_model(counts - blocks[index], tolerance=1e-12)
        assert np.ptp(refit.log_ratios - model.log_ratios - steps[index]) < 1e-9
        assert np.ptp(steps[index]) > 1e-6
        assert_allclose(
            model.row_counts - model.compute_row_counts(convert(blocks[index])), refit.row_counts
        )
    assert_allclose(model.compute_gradient(blocks)[8], model.compute_gradient(blocks[8]))


@pytest.mark.parametrize("state_count", [3, 40, 500])
@pytest.mark.parametrize("coupling", [1, 1e-7])
def test_slow_eigenpairs_match_dense_eigendecomposition(state_count, coupling):
    model = fit_reversible_model(build_random_counts(state_count, 7, coupling))
    stationary, matrix = model.stationary_distribution, model.build_transition_matrix().toarray()
    eigenvalues, vectors = model.compute_slow_eigenpairs(5)
    expected = np.linalg.eigvalsh(np.sqrt(matrix * matrix.T))[-2::-1][:5]
    assert_allclose(1 - eigenvalues, 1 - expected, rtol=1e-6, atol=1e-14)
    assert_allclose(vectors.T @ (stationary[:, None] * vectors), np.eye(len(expected)), atol=1e-10)
    assert_allclose(stationary @ vectors, 0, atol=1e-10)
    assert (stationary @ (matrix @ vectors - vectors * eigenvalues) ** 2).max() < 1e-9


def test_slow_eigenvalues_are_exact_when_probabilities_underflow():
    state_count, forward = 300, 0.99
    counts = np.diag(np.full(299, forward), 1) + np.diag(np.full(299, 1 - forward), -1)
    counts[0, 0], counts[-1, -1] = 1 - forward, forward
    eigenvalues, _ = fit_reversible_model(counts).compute_slow_eigenpairs(3)
    expected = 2 * np.sqrt(forward * (1 - forward)) * np.cos(np.pi * np.arange(1, 4) / state_count)
    assert_allclose(eigenvalues, expected)


def test_slow_eigenpairs_of_long_ring_are_exact_and_degenerate():
    state_count = 5000
    states = np.arange(state_count)
    ring = sparse.coo_array((np.ones(state_count), (states, np.roll(states, 1))))
    eigenvalues, _ = fit_reversible_model(ring).compute_slow_eigenpairs(4)
    expected = 2 * np.sin(np.pi * np.array([1, 1, 2, 2]) / state_count) ** 2
    assert_allclose(1 - eigenvalues, expected, rtol=1e-7)


def test_solves_are_identical_for_any_thread_count():
    """With enough edges for threads."""
    rng = np.random.default_rng(0)
    counts = rng.lognormal(0, 2, (400, 400)) * (rng.random((400, 400)) < 0.5)
    serial, parallel = (fit_reversible_model(counts, n_threads=count) for count in (1, 3))
    gradients = rng.standard_normal((20, 400))
    gradients -= gradients.mean(axis=1, keepdims=True)
    assert_array_equal(serial.solve_hessian(gradients), parallel.solve_hessian(gradients))
    assert_array_equal(*(model.compute_slow_eigenpairs(10)[1] for model in (serial, parallel)))
