"""For any data, an estimate is well formed or raises for a reported cause, and nothing warns."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import specfast as sf

# Each run repeats a short motif, with every label held for a while: cycles, traps and islands.
MOTIF = st.lists(st.tuples(st.integers(0, 5), st.integers(1, 30)), min_size=1, max_size=12)
RUNS = st.lists(st.tuples(MOTIF, st.integers(1, 8)), min_size=1, max_size=6).map(
    lambda drawn: [np.tile(np.repeat(*np.array(motif).T), times) for motif, times in drawn]
)
OPTIONS = st.fixed_dictionaries(
    {
        "lag": st.sampled_from(["auto", 1, 2, 7]),
        "order": st.integers(1, 3),
        "equilibrium": st.sampled_from([True, True, False]),
    }
)


def check_common_queries(model, runs):
    assert "rank" in repr(model)
    assert model.lag_ in model.lag_scan().lags
    with suppress(sf.InsufficientData):
        times, stds = model.timescales(return_std=True)
        assert (times >= 0).all() and (stds >= 0).all() and (times[1:] <= times[:-1]).all()
    with suppress(sf.InsufficientData):
        assert not (model.ck_test(runs).predicted > 1).any()
    if model.diagnostics_.refusal:
        with pytest.raises(sf.InsufficientData):
            model.weights(runs)
    # Hypothesis fails the test if this rejects most examples.
    assume(not model.diagnostics_.refusal)
    assert_allclose(np.concatenate(model.weights(runs)).sum(), 1)


def has_window(runs, options):
    lag = 1 if options["lag"] == "auto" else options["lag"]
    return max(map(len, runs)) > 2 * lag * options["order"]


@settings(max_examples=80)
@given(RUNS, OPTIONS)
def test_discrete_estimates_are_well_formed(runs, options):
    assume(has_window(runs, options))
    model = sf.DiscreteOOM(**options).fit(runs)
    check_common_queries(model, runs)
    populations, stds = model.stationary_distribution(return_std=True)
    assert populations.min() >= 0 and stds.min() >= 0
    assert_allclose(populations.sum(), 1)
    assert 0 <= model.probability(runs[0][:3]) <= 1
    for reversible in (False, True):
        matrix = model.transition_matrix(reversible)
        assert matrix.min() >= 0
        assert_allclose(matrix.sum(axis=1), 1)
        if options["equilibrium"]:
            assert_allclose(populations @ matrix, populations, atol=1e-9)


@settings(max_examples=80)
@given(
    RUNS,
    OPTIONS,
    st.sampled_from([0, 1e-9, 0.3]),
    st.sampled_from([None, sf.features.Linear(), np.square, np.sin]),
)
def test_binless_estimates_are_well_formed(labels, options, noise, features):
    rng = np.random.default_rng(0)
    runs = [run[:, None] + noise * rng.standard_normal((len(run), 2)) for run in labels]
    assume(has_window(runs, options))
    model = sf.BinlessOOM(features=features, **options).fit(runs)
    check_common_queries(model, runs)
    # An observable may drift although the features do not.
    with suppress(sf.InsufficientData):
        means, stds = model.expectation(np.cos, runs, return_std=True)
        assert np.isfinite(means).all() and stds.min() >= 0
    assert_allclose(model.histogram(runs, 3)[0].sum(), 1)
    assert np.isfinite(model.correlation(np.cos, np.cos, runs, [0, 3, 10**6])).all()
    assert np.isfinite(model.tica(runs, 5).eigenvectors).all()
