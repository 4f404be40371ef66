"""Sample weights, residue importances and the pairing of files."""

import warnings

import mdtraj
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import specfast as sf
from specfast.functional_modes.weighting import compute_percentiles
from tests.functional_modes.test_superposition import move_rigidly
from tests.io.peptide import build_peptide


def compute_end_distance(xyz):
    return np.linalg.norm(xyz[:, 0] - xyz[:, -1], axis=1)


@pytest.mark.parametrize("regressor", [sf.PLS(6), sf.PLS(), sf.KernelPLS(4, gamma=3.0)], ids=repr)
def test_whole_weights_equal_repeated_frames(regressor):
    xyz = move_rigidly(build_peptide(240).xyz.astype(float))
    y, groups = compute_end_distance(xyz), np.arange(240) // 60
    counts = np.random.default_rng(0).integers(0, 4, 240)
    counts[0] = 0
    repeated = [np.repeat(values, counts, axis=0) for values in (xyz, y, groups)]
    actual = sf.FunctionalModes(regressor).fit(xyz, y, groups, sample_weight=counts)
    expected = sf.FunctionalModes(regressor).fit(*repeated)
    names = "reference_ mean_ mode_ ensemble_mode_ response_range_ residue_importance_"
    for name in names.split():
        assert_allclose(getattr(actual, name), getattr(expected, name), atol=1e-7, err_msg=name)
    weighted, plain = (
        actual.validate(xyz, y, groups, sample_weight=counts),
        expected.validate(*repeated),
    )
    assert_allclose([weighted.r, weighted.rmse], [plain.r, plain.rmse], rtol=1e-5)
    assert_allclose(weighted.path_rmse[:4], plain.path_rmse[:4], rtol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_weighted_percentiles_match_numpy_at_any_scale(seed):
    random = np.random.default_rng(seed)
    values, counts = random.normal(size=50), random.integers(0, 5, 50)
    expected = np.percentile(values.repeat(counts), (0.5, 37, 99.5))
    for weights in (counts, counts / counts.sum()):
        assert_allclose(compute_percentiles(values, weights, (0.5, 37, 99.5)), expected)


@pytest.mark.parametrize(
    ("weights", "message"),
    [(-1, "negative"), (np.nan, "NaN"), (0, "all zero")],
)
def test_invalid_weights_raise(weights, message):
    xyz = build_peptide(30).xyz
    with pytest.raises(ValueError, match=message):
        sf.FunctionalModes().fit(xyz, xyz[:, 0, 0], sample_weight=np.full(30, weights))


def simulate_two_residues(seed, frame_count=2000):
    """Two residues add variances 4 and 1 to y. A third follows the first, but has no effect."""
    random = np.random.default_rng(seed)
    molecule = build_peptide(1)
    motions = lfilter([0.436], [1, -0.9], random.normal(size=(frame_count, 3)), axis=0)
    xyz = molecule.xyz + 0.001 * random.normal(size=(frame_count, 18, 3))
    xyz[:, 10, 0] += 0.02 * motions[:, 0]
    xyz[:, 13, 1] += 0.01 * motions[:, 1]
    xyz[:, 16, 2] += 0.02 * (motions[:, 0] + motions[:, 2])
    y = 2 * motions[:, 0] + motions[:, 1] + random.normal(size=frame_count)
    return mdtraj.Trajectory(xyz, molecule.topology), y


@pytest.mark.parametrize("regressor", [None, sf.PLS(3)], ids=repr)
def test_residue_importance_errors_match_spread_between_datasets(regressor):
    model = sf.FunctionalModes(regressor, fit_atoms=range(9))
    results = []
    for seed in range(25):
        model.fit(*simulate_two_residues(seed))
        results.append([model.residue_importance_, model.residue_importance_std_])
    importances, stds = np.swapaxes(results, 0, 1)
    assert_allclose(importances.mean(axis=0), [0, 0, 0, 0.8, 0.2, 0], atol=0.03)
    ratios = stds.mean(axis=0)[3:5] / importances.std(axis=0)[3:5]
    assert (ratios > 0.75).all() and (ratios < 1.6).all()


def test_residue_importance_is_written_as_b_factors_and_plotted(tmp_path):
    model = sf.FunctionalModes(sf.KernelPLS(4), fit_atoms=range(9))
    model.fit(*simulate_two_residues(0, 500))
    assert model.residue_importance_.argmax() == 3 and 0 < model.residue_importance_std_[3] < 0.2
    assert_array_equal(model.residues_[3, 2:], ["4", "GLY"])
    model.save_movie(tmp_path / "mode.pdb", n_frames=2)
    lines = [
        line for line in (tmp_path / "mode.pdb").read_text().splitlines() if line[:4] == "ATOM"
    ]
    b_factors = [float(line[60:66]) for line in lines[:18]]
    assert_allclose(b_factors, 100 * model.residue_importance_.repeat(3), atol=0.006)

    ax = sf.plot.residue_importance(model, ax=Figure().subplots())
    bars = [(bar.get_center()[0], bar.get_height()) for bar in ax.patches]
    assert_allclose(bars, np.c_[1:7, 100 * model.residue_importance_])
    assert ax.texts[0].get_text().strip() == "GLY4"


def test_frames_and_response_are_paired_by_time(tmp_path):
    molecule = build_peptide(200)
    molecule.save(tmp_path / "run.trr")
    y, weights = compute_end_distance(molecule.xyz), np.random.default_rng(0).random(200)
    table = np.c_[molecule.time, y][20::2]
    np.savetxt(tmp_path / "y.csv", table, delimiter=",", header="Time (ps),y", comments="")
    files = sf.Files(tmp_path / "run.trr", top=molecule.topology)
    actual = sf.FunctionalModes(sf.PLS(5)).fit(files, tmp_path / "y.csv", sample_weight=weights)
    expected = sf.FunctionalModes(sf.PLS(5)).fit(molecule[20::2], y[20::2], None, weights[20::2])
    assert_allclose(actual.mode_, expected.mode_, atol=1e-4)
    assert actual.score(files, tmp_path / "y.csv") > 0.9


def test_mdanalysis_atom_group_equals_files(tmp_path):
    mda = pytest.importorskip("MDAnalysis")
    molecule = build_peptide(100)
    molecule.save(tmp_path / "run.trr")
    molecule[0].save(tmp_path / "top.pdb")
    with warnings.catch_warnings(action="ignore"):
        atoms = mda.Universe(tmp_path / "top.pdb", tmp_path / "run.trr").select_atoms("name CA")
    files = sf.Files(tmp_path / "run.trr", top=tmp_path / "top.pdb", select="name CA")
    y = compute_end_distance(molecule.xyz)
    actual, expected = (sf.FunctionalModes(sf.PLS(3)).fit(xyz, y) for xyz in (atoms, files))
    assert_allclose(actual.residue_importance_, expected.residue_importance_, atol=1e-4)
