"""Each step of the default solve, on moments that are computed exactly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from specfast.oom.solver.anchor import fit_anchor
from specfast.oom.solver.basis import build_slow_basis
from specfast.oom.solver.cca import compute_canonical_functions
from specfast.oom.solver.failures import CheckFailure, FailureCode
from specfast.oom.solver.jackknife import compute_jackknife_variance, encode_systematic_errors
from specfast.oom.solver.regularized import solve_regularized
from specfast.oom.statistics.moments import Moments
from tests.oom.exact_moments import build_exact_moments, build_reversible_chain, compute_timescales
from tests.oom.systems import HIDDEN

START = np.array([0.8, 0.15, 0.05])
HIDDEN_MOMENTS = build_exact_moments(HIDDEN.transitions, HIDDEN.emissions, START, lag=2)


@pytest.mark.parametrize("seed", range(3))
def test_anchor_is_exact_for_a_reversible_markov_chain(seed):
    transitions, stationary = build_reversible_chain(6, seed)
    start = np.random.default_rng(seed).dirichlet(np.ones(6))
    anchor = fit_anchor(build_exact_moments(transitions, np.eye(6), start, lag=3), True)
    assert_allclose(anchor.weights[1:], stationary / start, rtol=1e-4)
    eigenvalues, functions = anchor.compute_eigenpairs(2)
    assert_allclose(-3 / np.log(eigenvalues), compute_timescales(transitions)[:2], rtol=1e-4)
    step = np.linalg.matrix_power(transitions, 3)
    assert_allclose(step @ functions[1:], functions[1:] * eigenvalues, atol=1e-4)


def test_anchor_removes_the_weight_of_a_transient_state():
    transitions = [[0.9, 0.1, 0], [0.2, 0.8, 0], [0.1, 0, 0.9]]
    moments = build_exact_moments(transitions, np.eye(3), np.full(3, 1 / 3))
    masses = fit_anchor(moments, True).weights[1:] / 3
    assert_allclose(masses, [2 / 3, 1 / 3, 0], atol=1e-4)


def test_anchor_replicates_approximate_a_refit_without_each_block():
    exact = build_exact_moments(build_reversible_chain(4, 0)[0], np.eye(4), [0.7, 0.1, 0.1, 0.1])
    rng = np.random.default_rng(0)
    sums = np.array([exact.past_present, exact.past_future]) / 1e6
    noise = rng.normal(size=(2, 20, 4, 4)) * sums[..., 1:, 1:] ** 0.5
    noise -= np.eye(4) * noise.sum(axis=-1, keepdims=True)
    border = np.vstack([np.ones(4), np.eye(4)])
    sums += border @ noise @ border.T
    anchor = fit_anchor(Moments(1, *sums, "indicator"), True)
    changes = anchor.compute_replicates(anchor.weights) - anchor.weights
    for block in (0, 7):
        refit = fit_anchor(Moments(1, *np.delete(sums, block, axis=1), "indicator"), True)
        expected = refit.weights - anchor.weights
        assert_allclose(changes[block], expected, atol=0.1 * np.abs(expected).max())


def test_canonical_functions_count_the_hidden_modes():
    canonical = compute_canonical_functions(HIDDEN_MOMENTS, 3)
    assert canonical.significant_count == 2
    joint = HIDDEN_MOMENTS.c12_sum[1:, 1:]
    expected = np.linalg.svdvals(joint / np.sqrt(np.outer(joint.sum(axis=1), joint.sum(axis=0))))
    assert_allclose(canonical.correlations[:2], expected[1:3], rtol=1e-6)


def test_slow_basis_is_centered_and_diagonalizes_c12():
    moments = HIDDEN_MOMENTS
    anchor = fit_anchor(moments, True)
    basis = build_slow_basis(anchor, compute_canonical_functions(moments, 3), 3, False)
    bordered = np.column_stack([anchor.weights, basis.past])
    products = bordered.T @ moments.c12_sum @ np.column_stack([moments.constant, basis.present])
    assert basis.mode_count == 2
    assert_allclose(products / moments.count, np.diag([1, *basis.correlations]), atol=1e-9)


def test_stationarity_removes_the_bias_of_the_anchor():
    solution = solve_regularized(HIDDEN_MOMENTS, None, True)
    expected = HIDDEN.stationary_distribution()
    anchored = solution.anchor.weights @ HIDDEN_MOMENTS.c12_sum / HIDDEN_MOMENTS.count
    assert np.abs(anchored[1:] - expected).max() > 0.1
    assert_allclose(solution.feature_means[0], expected, atol=1e-6)
    assert_allclose(solution.timescales.values, HIDDEN.timescales(), rtol=1e-6)
    assert solution.equilibrium_failure is None
    assert solution.population_error < 1e-5


def test_stationarity_is_exact_for_a_chain_with_a_current():
    transitions = np.array([[0.9, 0.1, 0], [0, 0.95, 0.05], [0.2, 0, 0.8]])
    solution = solve_regularized(build_exact_moments(transitions, np.eye(3), START), None, True)
    assert_allclose(solution.feature_means[0], np.array([2, 4, 1]) / 7, atol=1e-6)
    assert_allclose(solution.timescales.values, compute_timescales(transitions), rtol=1e-6)


def test_solve_is_exact_with_more_slow_states_than_basis_functions():
    transitions, stationary = build_reversible_chain(200, 0)
    start = np.random.default_rng(0).dirichlet(np.ones(200))
    solution = solve_regularized(build_exact_moments(transitions, np.eye(200), start), None, True)
    assert_allclose(solution.feature_means[0], stationary, rtol=1e-3)
    assert_allclose(solution.timescales.values[0], compute_timescales(transitions)[0], rtol=1e-3)


@pytest.mark.parametrize(("fraction", "code"), [(0.4, FailureCode.DISCONNECTED_SETS), (0.02, None)])
def test_connectivity_check_fails_only_for_a_large_set(fraction, code):
    transitions = [[0.9, 0.1, 0], [0.1, 0.9, 0], [0, 0, 1]]
    start = [(1 - fraction) / 2, (1 - fraction) / 2, fraction]
    moments = build_exact_moments(transitions, np.eye(3), start, count=1e6)
    solution = solve_regularized(moments, None, True)
    assert getattr(solution.equilibrium_failure, "code", None) is code
    assert_allclose(solution.modes.unresolved_sets, [[0, 0, fraction]])


@pytest.mark.parametrize("code", FailureCode)
def test_check_failure_formats_its_message(code):
    assert "{" not in str(CheckFailure(code, 0.5, 0.25, 4))


def test_systematic_errors_add_to_the_jackknife_in_quadrature():
    rng = np.random.default_rng(0)
    deviations, errors = rng.normal(size=(20, 3)), rng.normal(size=(2, 3))
    total = compute_jackknife_variance(deviations + encode_systematic_errors(deviations, errors))
    assert_allclose(total, compute_jackknife_variance(deviations) + (errors**2).sum(axis=0))
