"""`project` and `select_restart_frames`, with and without an equilibrium."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import specfast as sf
from tests.oom.kinetics.reference import LINE, build_basins, build_chain, simulate_states


def observe(states, estimator):
    if estimator is sf.DiscreteOOM:
        return states
    return states[..., None] + np.random.default_rng(0).uniform(-0.3, 0.3, (*states.shape, 1))


def simulate_disconnected():
    """A fifth of the runs are in labels 3 to 5, and no run crosses."""
    start = np.repeat([0.8, 0.2], 3) / 3
    return simulate_states(build_basins(np.zeros((2, 2))), 200, 100, start=start)


@pytest.mark.parametrize("estimator", [sf.DiscreteOOM, sf.BinlessOOM])
def test_project_matches_eigenfunctions(estimator):
    states = simulate_states(LINE, 50, 2000, start="equilibrium")
    runs = observe(states, estimator)
    coordinates = np.concatenate(estimator().fit(runs).project(runs, 3))
    eigenvalues, eigenvectors = np.linalg.eig(LINE)
    expected = eigenvectors.real[:, np.argsort(-eigenvalues.real)[1:4]][states.ravel()]
    correlations = np.corrcoef(coordinates.T, expected.T).diagonal(3)
    assert (np.abs(correlations) > [0.99, 0.9, 0.9]).all()
    assert_allclose(coordinates.mean(axis=0), 0, atol=0.02)
    assert_allclose(coordinates.std(axis=0), 1, atol=0.02)


@pytest.mark.parametrize("label_count", [1, 2])
def test_project_pads_missing_components_with_zeros(label_count):
    runs = simulate_states(build_chain(2, {(0, 1): 0.1, (1, 0): 0.1}), 10, 100) % label_count
    coordinates = np.array(sf.DiscreteOOM().fit(runs).project(runs, 3))
    assert coordinates.any(axis=(0, 1)).tolist() == [label_count == 2, False, False]


@pytest.mark.parametrize("estimator", [sf.DiscreteOOM, sf.BinlessOOM])
def test_exploration_works_without_equilibrium(estimator):
    states = simulate_disconnected()
    runs = observe(states, estimator)
    oom = estimator().fit(runs)
    with pytest.raises(sf.InsufficientData):
        oom.find_metastable_states(runs)
    slowest = np.array(oom.project(runs))[..., 0]
    assert abs(np.corrcoef(slowest.ravel(), states.ravel() >= 3)[0, 1]) > 0.99
    in_smaller_set = states[*oom.select_restart_frames(runs, 20).T] >= 3
    assert in_smaller_set[:3].all()
    assert in_smaller_set.mean() >= 0.75


def test_project_rejects_no_trajectories():
    with pytest.raises(ValueError, match="no trajectories"):
        sf.DiscreteOOM().fit(simulate_states(LINE, 10, 100)).project([])


def test_project_ranks_disconnected_sets_before_slow_modes():
    runs = sf.datasets.DoubleWell().simulate(100, 300)
    runs = np.concatenate([runs, runs + 10])
    slowest = np.array(sf.BinlessOOM().fit(runs).project(runs))[..., 0]
    assert abs(np.corrcoef(slowest.ravel(), runs.ravel() > 5)[0, 1]) > 0.99


def test_restart_frames_prefer_set_that_is_never_left():
    runs = simulate_states(build_basins([[0, 0.002], [0, 0]]), 300, 100, start=0)
    indices = sf.DiscreteOOM().fit(runs).select_restart_frames(runs, 40)
    assert (runs[*indices.T] >= 3).mean() >= 0.75


def test_restart_frames_prefer_transition_state_to_rare_dead_end():
    """Labels 1 and 3 are equally rare, but only 1 lies between the basins 0 and 2."""
    edges = {(0, 1): 0.002, (2, 1): 0.002, (1, 0): 0.01, (1, 2): 0.01, (0, 3): 0.004, (3, 0): 0.02}
    runs = simulate_states(build_chain(4, edges), 500, 200, start="equilibrium")
    labels = runs[*sf.DiscreteOOM().fit(runs).select_restart_frames(runs, 100).T]
    assert np.sum(labels == 1) > np.sum(labels == 3)


@pytest.mark.parametrize("order", [1, 2])
def test_restart_frames_are_distinct_valid_frames(order):
    runs = [
        run[:length]
        for run, length in zip(simulate_states(LINE, 4, 300), [300, 0, 2, 150], strict=True)
    ]
    runs[0][::7] = -1
    oom = sf.DiscreteOOM(lag=1, order=order).fit(runs)
    indices = oom.select_restart_frames(runs, 350)
    assert indices.shape == (350, 2)
    assert len(np.unique(indices, axis=0)) == 350
    assert all(runs[trajectory][frame] >= 0 for trajectory, frame in indices)
    with pytest.raises(ValueError, match="n_frames is 450"):
        oom.select_restart_frames(runs, 450)
