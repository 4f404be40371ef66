"""Functional modes on a molecule whose motion, and its effect, are planted."""

import mdtraj
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import specfast as sf
from tests.functional_modes.test_superposition import move_rigidly
from tests.io.peptide import build_peptide, wrap_trajectory

N_ATOMS = 12


def build_internal_motions(structure, count, rng):
    """Orthonormal displacements that neither move nor turn the structure."""
    rigid = [np.tile(axis, (N_ATOMS, 1)) for axis in np.eye(3)]
    rigid += [np.cross(axis, structure) for axis in np.eye(3)]
    columns = np.concatenate([rigid, rng.normal(size=(count, N_ATOMS, 3))]).reshape(6 + count, -1)
    return np.linalg.qr(columns.T)[0].T[6:].reshape(count, N_ATOMS, 3)


@pytest.fixture(scope="module")
def planted():
    """y is 3 times the first motion's amplitude, and the second motion follows the first."""
    rng = np.random.default_rng(0)
    structure = rng.normal(size=(N_ATOMS, 3))
    structure -= structure.mean(axis=0)
    motions = build_internal_motions(structure, 3 * N_ATOMS - 6, rng)
    amplitudes = 0.1 * rng.normal(size=(600, 3)) @ np.array([[1, 0.8, 0], [0, 0.3, 0], [0, 0, 2]])
    # In a direction that never moves, the data could not fix the mode.
    amplitudes = np.c_[amplitudes, 0.01 * rng.normal(size=(600, len(motions) - 3))]
    amplitudes[0] = 0
    unmoved = structure + np.tensordot(amplitudes, motions, 1)
    xyz = np.concatenate([unmoved[:1], move_rigidly(unmoved[1:])])
    return xyz, 5 + 3 * amplitudes[:, 0], motions


@pytest.fixture(scope="module")
def fitted(planted):
    return sf.FunctionalModes().fit(*planted[:2])


def compute_cosine(a, b):
    return np.sum(a * b) / np.linalg.norm(a) / np.linalg.norm(b)


def test_modes_match_planted_motions(planted, fitted):
    xyz, y, motions = planted
    assert_allclose(fitted.mode_, 3 * motions[0], atol=0.02)
    assert compute_cosine(fitted.ensemble_mode_, motions[0] + 0.8 * motions[1]) > 0.99
    X = fitted.superpose(xyz).reshape(len(y), -1)
    covariance = np.cov(X.T, fitted.predict(xyz))
    assert_allclose(fitted.ensemble_mode_.ravel(), covariance[-1, :-1] / covariance[-1, -1], 1e-8)


def test_prediction_is_invariant_to_rigid_motion(planted, fitted):
    xyz, y, _ = planted
    assert_allclose(fitted.predict(move_rigidly(xyz, seed=5)), fitted.predict(xyz), atol=1e-10)
    assert fitted.score(xyz, y) > 0.9999
    row = fitted.regressor_.n_components_ - 1
    assert_allclose(fitted.predict_path(xyz)[row], fitted.predict(xyz), atol=1e-10)


@pytest.mark.parametrize(
    "name", ["PLS", "CG", "PCR", "CorrectedPLS", "KernelPLS", "KernelCG", "KernelPCR"]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_regressor_finds_the_mode(planted, name, dtype):
    xyz, y, motions = planted
    model = sf.FunctionalModes(getattr(sf, name)(max_components=80)).fit(xyz.astype(dtype), y)
    assert compute_cosine(model.mode_, motions[0]) > 0.98
    assert np.linalg.norm(model.mode_) == pytest.approx(3, rel=0.1)


def test_kernel_mode_matches_finite_differences(planted):
    xyz, y, _ = planted
    model = sf.FunctionalModes(sf.KernelPLS(n_components=8)).fit(xyz[:150], np.sin(4 * y[:150]))
    X, predict = model.superpose(xyz[:150]).reshape(150, -1), model.regressor_.predict
    slopes = [np.mean(predict(X + h) - predict(X - h)) / 2e-5 for h in 1e-5 * np.eye(X.shape[1])]
    assert_allclose(model.mode_.ravel(), slopes, atol=1e-6)


def test_validate_holds_out_last_runs(planted):
    xyz, y, _ = planted
    runs, values, groups = np.split(xyz, 4), np.split(y, 4), np.repeat(list("dcba"), 150)
    by_list = sf.FunctionalModes().validate(runs, values)
    by_groups = sf.FunctionalModes().validate(xyz, y, groups)
    assert_array_equal(by_list.true, y[450:])
    assert_allclose(by_groups.predicted, by_list.predicted, atol=1e-6)
    assert_array_equal(
        by_list.predicted, sf.FunctionalModes().fit(runs[:3], y[:450]).predict(runs[3])
    )
    assert by_list.r > 0.9999
    assert by_list.rmse < 0.01


def test_validation_of_noise_has_no_correlation(planted):
    validation = sf.FunctionalModes().validate(
        planted[0], np.random.default_rng(1).normal(size=600)
    )
    assert validation.held_out.tolist() == [False] * 450 + [True] * 150
    assert abs(validation.r) < 0.25


def test_constant_response_has_zero_modes(planted):
    model = sf.FunctionalModes().fit(planted[0], np.full(600, 0.1))
    assert_allclose([model.mode_, model.ensemble_mode_], 0, atol=1e-12)
    assert_allclose(model.movie(ensemble=False), np.broadcast_to(model.mean_, (21, N_ATOMS, 3)))


def test_fit_atoms_do_not_move_in_mode():
    rng = np.random.default_rng(0)
    y = rng.normal(size=200)
    xyz = np.tile(rng.normal(size=(N_ATOMS, 3)), (200, 1, 1))
    xyz[:, -1, 0] += 0.2 * y
    model = sf.FunctionalModes(fit_atoms=range(6)).fit(move_rigidly(xyz), y)
    assert_allclose(np.linalg.norm(model.ensemble_mode_, axis=1), [0] * 11 + [0.2], atol=1e-9)


@pytest.mark.parametrize("ensemble", [True, False])
def test_movie_spans_response_range(planted, fitted, tmp_path, ensemble):
    movie = fitted.movie(5, ensemble)
    assert_allclose(
        fitted.predict(movie), np.linspace(*np.percentile(planted[1], [0.5, 99.5]), 5), 1e-3
    )
    fitted.save_movie(tmp_path / "mode.pdb", n_frames=5, ensemble=ensemble)
    assert_allclose(mdtraj.load(tmp_path / "mode.pdb").xyz, movie, atol=1e-4)


def test_broken_molecules_are_made_whole_or_rejected(tmp_path):
    whole = build_peptide(200)
    y = np.linalg.norm(whole.xyz[:, 0] - whole.xyz[:, -1], axis=1)
    model = sf.FunctionalModes(sf.PLS(n_components=5))
    expected = model.fit(whole.xyz, y).predict(whole.xyz)
    with pytest.raises(ValueError, match="10 times those that the model was fitted to"):
        model.predict(10 * whole.xyz)
    broken = wrap_trajectory(whole, length=4.0)
    for frames in (broken.xyz, np.concatenate([whole.xyz[:-9], broken.xyz[-9:]])):
        with pytest.raises(ValueError, match="broken across the periodic box"):
            model.predict(frames)
        with pytest.raises(ValueError, match="broken across the periodic box"):
            model.fit(frames, y)

    broken.save(tmp_path / "a.trr")
    np.savetxt(tmp_path / "y.txt", y)
    before = broken.xyz.copy()
    for source in (broken, sf.Files(tmp_path / "a.trr", top=whole)):
        assert_allclose(model.fit(source, tmp_path / "y.txt").predict(source), expected, atol=1e-4)
    assert_array_equal(broken.xyz, before)
    model.save_movie(tmp_path / "mode.pdb")
    assert mdtraj.load(tmp_path / "mode.pdb").topology.n_residues == 6


def test_invalid_input_raises_and_keeps_previous_fit(planted):
    xyz, y, _ = planted
    model = sf.FunctionalModes(sf.PLS(n_components=3)).fit(xyz, y)
    expected = model.predict(xyz)
    corrupt = xyz.copy()
    corrupt[7, 2, 1] = np.inf
    for arguments, message in [
        ((corrupt, y), "frame 7 has NaN or infinity"),
        ((xyz * np.nan, y), "frame 0 has NaN"),
        ((xyz.reshape(600, -1), y), r"shape \(frames, atoms, 3\)"),
        ((xyz, y[1:]), "600 frames, and y has 599"),
        ((np.split(xyz, 2), np.split(y, [200])), "run 0 has 300 frames, and y has 200"),
        ((xyz, np.c_[y, y]), "one column"),
        ((xyz, np.where(np.arange(600) == 3, np.nan, y)), "NaN or infinite at frame 3"),
        ((xyz[:, :2], y), "at least 3 atoms"),
        (([xyz, xyz[:, 1:]], y), "12 atoms, and another 11"),
        (([], []), "no frames"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)
    with pytest.raises(ValueError, match="11 atoms, and the model 12"):
        model.predict(xyz[:, 1:])
    assert_array_equal(model.predict(xyz), expected)


def test_pentapeptide_radius_of_gyration_is_predicted(data_dir):
    directory = data_dir / "pentapeptide"
    runs = sf.read(directory / "*.xtc", top=directory / "pentapeptide.pdb", select="not element H")
    radii = [np.sqrt(run.var(axis=1).sum(axis=1)) for run in runs]
    model = sf.FunctionalModes(fit_atoms="backbone")
    validation = model.validate(runs, radii)
    assert validation.r > 0.97
    assert_array_equal(
        validation.model.atom_weights_.nonzero()[0], runs.topology.select("backbone")
    )


def test_modes_are_independent_of_thread_count():
    xyz = build_peptide(3000, n_residues=20).xyz
    y = np.linalg.norm(xyz[:, 0] - xyz[:, -1], axis=1)
    one, three = (sf.FunctionalModes(n_jobs=n).fit(xyz, y) for n in (1, 3))
    assert_array_equal([one.mode_, one.ensemble_mode_], [three.mode_, three.ensemble_mode_])


def test_foreign_regressor_fits_but_cannot_be_saved(planted, tmp_path):
    model = sf.FunctionalModes(Ridge(1e-6)).fit(*planted[:2])
    assert compute_cosine(model.mode_, planted[2][0]) > 0.999
    with pytest.raises(TypeError, match="fitted Ridge"):
        model.save(tmp_path / "model.sf")
