"""Responses that are angles, and the geometry of movies, on a rotating end group."""

import mdtraj
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import specfast as sf
from tests.functional_modes.rotor import BOND_LENGTH, FIXED_ATOM_COUNT, build_rotor

ANGLES = np.random.default_rng(0).normal(180, 20, 600)
WRAPPED = (ANGLES + 180) % 360 - 180


def fit_rotor(xyz, y, **options):
    return sf.FunctionalModes(fit_atoms=range(FIXED_ATOM_COUNT), **options).fit(xyz, y)


@pytest.fixture(scope="module")
def rotor():
    return build_rotor(ANGLES)


@pytest.fixture(scope="module")
def continuous_fit(rotor):
    return fit_rotor(rotor, ANGLES)


@pytest.mark.parametrize("options", [{}, {"response_period": 360}], ids=["inferred", "given"])
def test_wrapped_angle_gives_mode_of_continuous_angle(rotor, continuous_fit, options, tmp_path):
    model = fit_rotor(rotor, WRAPPED, **options)
    assert (model.response_period_, continuous_fit.response_period_) == (360, None)
    assert_allclose(model.ensemble_mode_, continuous_fit.ensemble_mode_, atol=1e-7)
    predicted = model.predict(rotor)
    assert np.abs(predicted).max() <= 180
    assert np.std((predicted - WRAPPED + 180) % 360 - 180) < 2
    assert model.score(rotor, WRAPPED) > 0.99 < model.validate(rotor, WRAPPED).r
    model.save(tmp_path / "model.sf")
    assert_array_equal(sf.load(tmp_path / "model.sf").predict(rotor), predicted)


def test_period_is_taken_from_response_file(rotor, continuous_fit, tmp_path):
    header = "#! FIELDS time turn\n#! SET min_turn -0.5\n#! SET max_turn 0.5"
    np.savetxt(tmp_path / "COLVAR", np.c_[rotor.time, WRAPPED / 360], header=header, comments="")
    model = fit_rotor(rotor, tmp_path / "COLVAR")
    assert_allclose(model.ensemble_mode_ / 360, continuous_fit.ensemble_mode_, atol=1e-7)


def test_response_that_only_fills_an_angle_range_has_no_period(rotor):
    assert fit_rotor(rotor, np.linspace(-180, 180, 600)).response_period_ is None
    assert fit_rotor(rotor, WRAPPED, response_period=False).response_period_ is None


@pytest.mark.parametrize("ensemble", [True, False])
def test_movie_keeps_bond_lengths_and_angles(ensemble, tmp_path):
    angles = np.random.default_rng(0).choice([-85, 85], 600) + 10 * np.sin(np.arange(600))
    rotor = build_rotor(angles)
    model = fit_rotor(rotor, angles)
    assert np.linalg.norm(np.diff(model.mean_, axis=0), axis=1).min() < 0.7 * BOND_LENGTH
    movie = model.movie(9, ensemble)
    assert_allclose(np.linalg.norm(np.diff(movie, axis=1), axis=2), BOND_LENGTH, atol=0.005)
    triples = np.arange(7)[:, None] + [0, 1, 2]
    expected = mdtraj.compute_angles(rotor, triples).mean(axis=0)
    actual = mdtraj.compute_angles(mdtraj.Trajectory(movie, rotor.topology), triples)
    assert np.degrees(np.abs(actual - expected).max()) < 6
    model.save(tmp_path / "model.sf")
    assert_array_equal(sf.load(tmp_path / "model.sf").movie(9, ensemble), movie)


def test_pentapeptide_movie_has_observed_bonds_and_chirality(data_dir):
    directory = data_dir / "pentapeptide"
    run = mdtraj.load(directory / "pentapeptide_job1.xtc", top=directory / "pentapeptide.pdb")[::5]
    model = sf.FunctionalModes(sf.PLS(10)).fit(run, mdtraj.compute_rg(run))
    movie = mdtraj.Trajectory(model.movie(5), run.topology)
    bonds = [(first.index, second.index) for first, second in run.topology.bonds]
    # MDTraj takes the carboxyl hydrogen, which is named H2, for one of an amino group.
    bonds = np.array(bonds)[mdtraj.compute_distances(run, bonds).std(axis=0) < 0.01]
    assert len(bonds) == run.topology.n_bonds - 1
    expected = mdtraj.compute_distances(run, bonds).mean(axis=0)
    assert np.abs(mdtraj.compute_distances(movie, bonds) - expected).max() < 0.006
    names = "N", "C", "CA", "CB"
    impropers = [[r.atom(name).index for name in names] for r in run.topology.residues]
    expected = mdtraj.compute_dihedrals(run, impropers).mean(axis=0)
    assert np.abs(mdtraj.compute_dihedrals(movie, impropers) - expected).max() < 0.3
    assert (np.diff(mdtraj.compute_rg(movie)) > 0).all()
