"""The comparison and the pooling of lags."""

import numpy as np
from numpy.testing import assert_allclose

import specfast as sf
from specfast.oom.lag_selection.comparison import LagComparison
from specfast.oom.lag_selection.pooling import pool_solutions
from specfast.oom.solver.regularized import solve_regularized
from tests.oom.exact_moments import build_exact_moments
from tests.oom.systems import HIDDEN, MARKOV


def compare_exact_lags(emissions):
    candidates = [
        solve_regularized(
            build_exact_moments(HIDDEN.transitions, emissions, [0.8, 0.1, 0.1], lag), None, True
        )
        for lag in (1, 2, 4)
    ]
    return LagComparison(candidates, lambda lag, means: means)


def test_pooling_preserves_exact_solutions():
    solution = pool_solutions(compare_exact_lags(HIDDEN.emissions))
    assert_allclose(solution.feature_means[0], HIDDEN.stationary_distribution(), atol=1e-6)
    assert_allclose(solution.timescales.values, HIDDEN.timescales(), rtol=1e-5)


def test_pooled_weights_reproduce_the_average_over_the_lags():
    model = sf.DiscreteOOM().fit(HIDDEN.simulate(3000, 60))._model
    comparison = LagComparison(model.candidates, model.statistics.convert_feature_means)
    average = comparison.lag_weights @ comparison.means
    own = comparison.means[comparison.selected_index]
    assert (
        np.abs(model.solution.feature_means[0] - average).max() < 0.3 * np.abs(own - average).max()
    )


def test_lag_selection_keeps_a_short_lag_for_a_markov_chain():
    model = sf.DiscreteOOM().fit(MARKOV.simulate(20, 5000))
    assert model.lag_ <= 2
    assert model.diagnostics_.converged
