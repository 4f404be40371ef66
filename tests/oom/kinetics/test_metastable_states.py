"""Metastable states, their kinetics and their pathways against exact answers."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

import specfast as sf
from specfast.datasets import HiddenMarkovChain, TripleWell
from specfast.oom.kinetics.estimates import Estimate
from specfast.oom.kinetics.pathways import compute_pathways
from tests.oom.kinetics import reference
from tests.oom.kinetics.reference import build_basins, build_chain, select_states, simulate_states

# The basins are in order of decreasing population: 4/7, 2/7 and 1/7.
RATES = np.array([[0, 0.004, 0.001], [0.008, 0, 0.004], [0.004, 0.008, 0]])
BASINS = build_basins(RATES)


@cache
def find_basins(order=1):
    runs = simulate_states(BASINS, 6000, 150)
    oom = sf.DiscreteOOM(lag="auto" if order == 1 else 2, order=order).fit(runs)
    return runs, oom, oom.find_metastable_states(runs)


def compute_exact_times(rates):
    transitions, sets = build_basins(rates, 1), np.eye(len(rates), dtype=bool)
    return np.array(
        [[reference.compute_passage_time(transitions, a, b) for b in sets] for a in sets]
    )


@pytest.mark.parametrize("order", [1, 2])
def test_states_match_basins(order):
    runs, _, states = find_basins(order)
    assert states.n_states_ == 3
    assert_array_equal(states.label_sets_, np.arange(9).reshape(3, 3))
    assert np.mean(np.array(states.labels_) == runs // 3) > (0.999 if order == 1 else 0.97)
    assert_allclose(np.sum(states.memberships_, axis=2), 1, rtol=1e-6)
    assert_array_equal(np.argmax(states.memberships_, axis=2), states.labels_)
    assert (abs(states.populations_ - np.array([4, 2, 1]) / 7) < 3 * states.populations_std_).all()
    assert states.populations_std_.max() < 0.04
    exact_times = compute_exact_times(RATES)
    assert_allclose(states.passage_times_, exact_times, rtol=0.15)
    assert (abs(states.passage_times_ - exact_times) <= 3.5 * states.passage_times_std_).all()
    assert_allclose(states.rates_, RATES, rtol=0.2)


def test_populations_match_stationary_distribution():
    _, oom, states = find_basins()
    assert_allclose(states.populations_, oom.stationary_distribution().reshape(3, 3).sum(axis=1))


def test_pathways_match_basins():
    pathways = find_basins()[2].compute_pathways(0, 2)
    transitions, sets = build_basins(RATES, 1), (select_states(3, 0), select_states(3, 2))
    assert pathways.paths == [(0, 1, 2), (0, 2)]
    assert_allclose(pathways.fractions, [4 / 7, 3 / 7], atol=3 * pathways.fractions_std.max())
    assert pathways.fractions_std.max() < 0.05
    assert_allclose(pathways.committor, reference.compute_committor(transitions, *sets), atol=0.05)
    assert abs(pathways.rate - reference.compute_rate(transitions, *sets)) < 3 * pathways.rate_std


@pytest.mark.parametrize("seed", range(3))
def test_pathways_match_deeptime(seed):
    markov = pytest.importorskip("deeptime.markov")
    rates = np.random.default_rng(seed).random((6, 6)) ** 3 * (1 - np.eye(6)) / 10
    expected = markov.reactive_flux(build_basins(rates, 1), [0], [5])
    pathways = compute_pathways(Estimate(np.array([rates] * 4)), 0, 5)
    assert_allclose(pathways.net_flux, expected.net_flux, atol=1e-12)
    assert pathways.rate == pytest.approx(expected.rate)
    assert pathways.total_flux == pytest.approx(expected.total_flux)
    assert 0.99 <= pathways.fractions.sum() <= 1 + 1e-12
    largest = expected.pathways()[1][0] / expected.total_flux
    assert pathways.fractions[0] == pytest.approx(largest)


def test_passage_times_ignore_misassigned_frames():
    """One label in ten comes from the other state; crisp sets would give times near 10."""
    chain = HiddenMarkovChain([[0.998, 0.002], [0.004, 0.996]], [[0.9, 0.1], [0.1, 0.9]])
    runs = chain.simulate(1000, 400, start="equilibrium")
    states = sf.DiscreteOOM().fit(runs).find_metastable_states(runs)
    assert_allclose(states.passage_times_, [[0, 500], [250, 0]], rtol=0.2)


def test_states_match_triple_well():
    system = TripleWell()
    runs = system.simulate(400, 500, start="equilibrium")
    oom = sf.BinlessOOM().fit(runs)
    states = oom.find_metastable_states(runs)
    order = np.argsort(-system.populations())
    assert states.n_states_ == 3
    assert np.mean(order[states.labels_] == system.well(runs)) > 0.95
    assert_allclose(states.populations_, system.populations()[order], atol=0.06)
    assert_allclose(states.feature_means_, np.array(system.wells)[order], atol=0.2)
    generator = states.rates_ - np.diag(states.rates_.sum(axis=1))
    timescales = 1 / np.sort(-np.linalg.eigvals(generator).real)[1:]
    assert_allclose(timescales, system.timescales(2), rtol=0.25)
    assert_array_equal(states.predict(runs[3]), states.labels_[3])
    weights = np.bincount(np.ravel(states.labels_), np.ravel(oom.weights(runs)))
    assert_allclose(states.populations_, weights, atol=1e-4)


def test_distinguishing_features_respect_periods():
    hidden = simulate_states(build_chain(2, {(0, 1): 0.01, (1, 0): 0.02}), 100, 300)
    noise = np.random.default_rng(0).standard_normal((*hidden.shape, 3))
    runs = [1e6, 180, 175] + hidden[..., None] * [1, 0, 100] + noise * [1, 20, 10]
    runs[..., 1:] = (runs[..., 1:] + 180) % 360 - 180
    states = sf.BinlessOOM(period=[None, 360, 360]).fit(runs).find_metastable_states(runs, 2)
    contrasts = states.find_distinguishing_features(1)
    assert [contrast.column for contrast in contrasts] == [2, 0, 1]
    assert_allclose([contrast.effect_size for contrast in contrasts], [10, 1, 0], atol=0.15)
    assert_allclose([contrasts[0].mean, contrasts[0].other_mean], [-85, 175], atol=0.5)
    assert_allclose(states.feature_stds_, [[1, 20, 10]] * 2, rtol=0.05)


def test_sampled_frames_belong_to_their_state():
    runs, _, states = find_basins()
    indices = states.sample_frames(50)
    assert indices.shape == (3, 50, 2)
    assert (runs[indices[..., 0], indices[..., 1]] // 3 == np.arange(3)[:, None]).all()
    assert len(np.unique(indices.reshape(-1, 2), axis=0)) == 150
    assert_array_equal(states.sample_frames(50), indices)


@pytest.mark.parametrize(
    ("n_states", "error"),
    [(1, ValueError), (2.5, ValueError), (33, ValueError), (10, sf.InsufficientData)],
)
def test_state_count_is_validated(n_states, error):
    runs, oom, _ = find_basins()
    with pytest.raises(error, match="n_states"):
        oom.find_metastable_states(runs, n_states)


@pytest.mark.parametrize(("source", "target"), [(1, 1), (0, 3), (-1, 0), ([0], 1)])
def test_pathway_states_are_validated(source, target):
    with pytest.raises(ValueError, match=r"source|target"):
        find_basins()[2].compute_pathways(source, target)


def test_single_visit_is_not_a_state():
    runs = simulate_states(BASINS, 20, 5000)
    runs[3, 1000:1600] = 9
    assert sf.DiscreteOOM().fit(runs).find_metastable_states(runs).n_states_ == 3


def test_uncorrelated_labels_have_no_states():
    runs = np.random.default_rng(0).integers(5, size=(20, 1000))
    with pytest.raises(sf.InsufficientData, match="no metastable states"):
        sf.DiscreteOOM().fit(runs).find_metastable_states(runs)


def test_structures_need_molecular_files(tmp_path):
    with pytest.raises(ValueError, match="molecular"):
        find_basins()[2].save_structures(tmp_path / "states")
    assert not list(tmp_path.iterdir())


def test_structures_hold_sampled_frames(data_dir, tmp_path):
    mdtraj = pytest.importorskip("mdtraj")
    directory = data_dir / "pentapeptide"
    paths, top = sorted(map(str, directory.glob("*.xtc"))), str(directory / "pentapeptide.pdb")
    files = sf.Files(paths, top=top, features="torsions")
    states = sf.BinlessOOM().fit(files).find_metastable_states(files, 2)
    assert states.find_distinguishing_features(1)[0].name.startswith(("phi", "psi"))
    saved_paths = states.save_structures(tmp_path / "states", 2)
    assert [path.name for path in saved_paths] == ["state_0.pdb", "state_1.pdb"]
    for path, indices in zip(saved_paths, states.sample_frames(2), strict=True):
        saved = mdtraj.load(str(path))
        for structure, (trajectory, frame) in zip(saved.xyz, indices, strict=True):
            expected = mdtraj.load_frame(paths[trajectory], frame, top=top).xyz[0]
            assert_allclose(pdist(structure), pdist(expected), atol=3e-4)
        fitted_rmsd = mdtraj.rmsd(saved[1], saved[0])[0]
        rmsd = np.sqrt(np.square(saved.xyz[1] - saved.xyz[0]).sum(axis=1).mean())
        assert rmsd == pytest.approx(fitted_rmsd, abs=1e-3)
