"""Torsions, distances and contacts, against their definitions and MDTraj."""

import itertools
import math
import pickle

import mdtraj
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import specfast as sf
from specfast.io.molecular import contacts
from specfast.io.molecular.formats.base import Frames
from specfast.io.molecular.internal_coordinates import Distances, InternalCoordinates, Torsions
from tests.io.peptide import (
    add_box,
    add_molecule,
    build_peptide,
    read_features,
    save_trajectory,
    wrap_trajectory,
)

LIGAND_ATOMS = ["C1", "C2", "C3", "O4", "C5", "H6"]


def compute_term(term, xyz, boxes=None, thread_count=1):
    boxes = np.zeros((len(xyz), 9)) if boxes is None else boxes.reshape(-1, 9)
    frames = Frames(xyz.astype(np.float32), boxes.astype(np.float32))
    return InternalCoordinates((term,)).compute_columns(frames, thread_count)


def compute_torsions(xyz, quartets, thread_count=1):
    term = Torsions([""] * len(quartets), np.array(quartets, np.int32))
    return compute_term(term, xyz, thread_count=thread_count)


def build_complex(sites, seed=0):
    """A peptide with a ligand next to the C-alpha of residue `sites[frame]`, or far away for -1."""
    peptide = build_peptide(n_frames=len(sites), n_residues=12, seed=0)
    centers = peptide.xyz[np.arange(len(sites)), 3 * np.asarray(sites) + 1] + [0, 0, 0.3]
    centers[np.asarray(sites) < 0] = [1, 0, 3]
    centers += np.random.default_rng(seed).normal(0, 0.01, centers.shape)
    xyz = centers[:, None] + 0.1 * np.arange(6)[:, None] * [0, 0, 1]
    return add_molecule(peptide, "LIG", LIGAND_ATOMS, xyz)


def test_torsions_match_definition(isa):
    rng = np.random.default_rng(0)
    xyz = rng.normal(size=(5003, 9, 3)).astype(np.float32)
    quartets = np.array([rng.permutation(9)[:4] for _ in range(15)])
    a, b, c = np.diff(xyz.astype(float)[:, quartets], axis=2).transpose(2, 0, 1, 3)
    sine = np.linalg.norm(b, axis=2) * np.vecdot(a, np.cross(b, c))
    cosine = np.vecdot(np.cross(a, b), np.cross(b, c))
    angles = compute_torsions(xyz, quartets)
    error = np.angle(np.exp(1j * angles.astype(float)) / (cosine + 1j * sine))
    # The rounding error grows as three atoms become collinear.
    sizes = np.prod(np.linalg.norm([a, b, b, c], axis=3), axis=0)
    assert np.all(abs(error) < 1e-6 * sizes / np.hypot(sine, cosine))
    assert_array_equal(compute_torsions(xyz, quartets, 3), angles)


def test_torsions_handle_planar_degenerate_and_nan_input(isa):
    xyz = np.array([[[0, 1, 0], [0, 0, 0], [1, 0, 0], [1, y, 0]] for y in (1, -1, 0, np.nan)])
    assert_allclose(abs(compute_torsions(xyz, [[0, 1, 2, 3]])[:, 0]), [0, np.pi, 0, np.nan])
    with pytest.raises(ValueError, match="out of range"):
        compute_torsions(xyz, [[0, 1, 2, 4]])


def test_distances_match_exhaustive_image_search(isa):
    rng = np.random.default_rng(0)
    # Orthorhombic, skewed beyond the reduced range, and in any orientation.
    boxes = np.eye(3) * rng.uniform(2, 3, (101, 1, 3))
    boxes[20:] += np.tril(rng.uniform(-2, 2, (81, 3, 3)), -1)
    boxes[60:] = boxes[60:] @ np.linalg.qr(rng.normal(size=(41, 3, 3)))[0]
    xyz = rng.uniform(0, 1, (101, 7, 3)) @ boxes
    groups = [np.array(atoms) for atoms in ([0], [1, 2], [3, 4, 5], [6])]
    pairs, bodies = list(itertools.combinations(range(4), 2)), [0, 1, -1, 0]
    shifts = np.array(list(itertools.product(range(-3, 4), repeat=3))) @ boxes
    expected = []
    for a, b in pairs:
        offsets = (xyz[:, groups[a], None] - xyz[:, None, groups[b]]).reshape(101, -1, 1, 3)
        images = offsets + shifts[:, None] * (bodies[a] != bodies[b])
        expected.append(np.linalg.norm(images, axis=3).min(axis=(1, 2)))
    term = Distances.build([""] * 6, groups, bodies, pairs)
    actual = compute_term(term, xyz, boxes)
    assert_allclose(actual, np.transpose(expected), atol=1e-5)
    assert_array_equal(compute_term(term, xyz[3:], boxes[3:], 3), actual[3:])
    xyz[5, 4, 1] = np.nan
    assert_array_equal(np.isnan(compute_term(term, xyz, boxes)[5]), [2 in pair for pair in pairs])


def test_files_and_runs_give_backbone_torsions(tmp_path):
    truth = build_peptide()
    path = save_trajectory(wrap_trajectory(truth), tmp_path / "a.trr")
    expected = np.stack([mdtraj.compute_psi(truth)[1], mdtraj.compute_phi(truth)[1]], axis=2)
    for source in (sf.Files(path, top=truth), sf.read(path, top=truth)):
        actual = read_features(source)
        assert_allclose(np.exp(1j * actual), np.exp(1j * expected.reshape(30, 10)), atol=1e-3)
        assert source.period == (2 * math.pi,) * 10
        assert source.names[:2] == ("psi GLY1", "phi GLY2")


def test_torsions_match_published_values(data_dir):
    directory = data_dir / "alanine"
    files = sf.Files(directory / "msmb_trajectory-1.dcd", top=directory / "msmb_ala2.pdb")
    expected = np.load(directory / "msmb_10x10ns_phipsi.npz")["traj1"]
    assert_allclose(np.exp(1j * read_features(files)), np.exp(1j * expected), atol=1e-3)


def test_feature_list_matches_mdtraj_on_pentapeptide(data_dir):
    path, top = (data_dir / "pentapeptide" / f"pentapeptide{end}" for end in ("_job1.xtc", ".pdb"))
    trajectory, expected = mdtraj.load(path, top=top, stride=10), {}
    for number in range(1, 5):
        quartets, angles = getattr(mdtraj, f"compute_chi{number}")(trajectory)
        for atoms, values in zip(quartets, angles.T, strict=True):
            expected[f"chi{number} {trajectory.topology.atom(atoms[0]).residue}"] = values
    files = sf.Files(path, top=top, stride=10, features=["sidechains", "contacts"])
    actual = dict(zip(files.names, read_features(files).T, strict=True))
    assert {name for name in actual if name.startswith("chi")} == set(expected)
    for name, values in expected.items():
        assert_allclose(np.exp(1j * actual[name]), np.exp(1j * values), atol=1e-4)
    distances = mdtraj.compute_contacts(trajectory, [[0, 4]], "closest-heavy")[0][:, 0]
    assert_allclose(actual["contact TRP1-LEU5"], 1 / (1 + (distances / 0.45) ** 6), atol=1e-5)
    assert files.period[-1] is None


def test_distances_within_molecule_may_exceed_half_the_box(tmp_path):
    truth = build_peptide(n_residues=10)
    path = save_trajectory(wrap_trajectory(truth, length=2.5), tmp_path / "a.trr")
    expected = np.linalg.norm(truth.xyz[:, 0] - truth.xyz[:, 29], axis=1)
    assert expected.min() > 1.25
    for options in ({"select": [0, 29]}, {"pairs": [(0, "resid 9 and name C")]}):
        files = sf.Files(path, top=truth, **options)
        assert_allclose(read_features(files)[:, 0], expected, atol=1e-4)
        assert (files.names, files.period) == (("GLY1-N to GLY10-C",), None)


@pytest.mark.parametrize("angles", [(90, 90, 90), (60, 60, 90)])
def test_distances_between_small_molecules_use_minimum_image(tmp_path, angles):
    rng, truth = np.random.default_rng(0), build_peptide(n_residues=1)
    for name in ("K", "I", "F"):
        truth = add_molecule(truth, name, [name], rng.uniform(0, 3, (30, 1, 3)))
    truth = wrap_trajectory(truth, angles)
    expected = mdtraj.compute_distances(truth, list(itertools.combinations(range(6), 2)))
    path = save_trajectory(truth, tmp_path / "a.trr")
    for source in (sf.Files(path, top=truth), sf.read(path, top=truth)):
        assert_allclose(read_features(source), expected, atol=1e-5)


def test_pairs_of_selections_give_minimum_distance(tmp_path):
    truth = wrap_trajectory(build_complex([0, 5, -1] * 5), length=5)
    path = save_trajectory(truth, tmp_path / "a.trr")
    files = sf.Files(path, top=truth, features="torsions", pairs=[("resname LIG", [3, 4])])
    expected = mdtraj.compute_distances(truth, list(itertools.product(range(36, 42), [3, 4])))
    assert_allclose(read_features(files)[:, -1], expected.min(axis=1), atol=1e-5)
    assert files.names[-2:] == ("phi GLY12", "resname LIG to atoms [3, 4]")


@pytest.mark.parametrize("angles", [(90, 90, 90), (60, 60, 90)])
def test_default_features_include_ligand_contacts_but_no_solvent(tmp_path, angles):
    truth = build_complex([2, -1] * 15)
    for name, atoms in (("HOH", ["O", "H1", "H2"]), ("K", ["K"])):
        truth = add_molecule(truth, name, atoms, truth.xyz[:, 36 : 36 + len(atoms)] + 0.2)
    path = save_trajectory(wrap_trajectory(truth, angles, length=7), tmp_path / "a.trr")
    for source in (sf.Files(path, top=truth), sf.read(path, top=truth)):
        names = source.names[22:]
        assert "contact GLY3-LIG900" in names
        residues = [[int(name[11:].removesuffix("-LIG900")) - 1, 12] for name in names]
        distances = mdtraj.compute_contacts(truth, residues, "closest-heavy")[0]
        assert_allclose(read_features(source)[:, 22:], 1 / (1 + (distances / 0.45) ** 6), atol=1e-4)
        assert np.all(distances.min(axis=0) < 0.45)
    assert len(sf.Files(path, top=truth, select="protein").names) == 22


def test_default_features_include_ligand_that_never_leaves(tmp_path):
    truth = build_complex([2] * 30)
    names = sf.Files(save_trajectory(truth, tmp_path / "a.xtc"), top=truth).names
    assert sum(name.endswith("LIG900") for name in names) == 4


@pytest.fixture
def site_files(tmp_path):
    """The ligand visits residue 2 in the first five files, and residue 11 in the last one only."""
    rng = np.random.default_rng(0)
    for index, site in enumerate([1] * 5 + [10]):
        truth = build_complex(np.repeat(rng.choice([site, -1], 50), 4), seed=index)
        save_trajectory(add_box(truth, length=8), tmp_path / f"run{index}.xtc")
    return sorted(tmp_path.glob("*.xtc")), save_trajectory(truth[0], tmp_path / "top.pdb")


def test_contacts_are_sampled_from_all_files(site_files, monkeypatch):
    monkeypatch.setattr(contacts, "_SAMPLE_FRAMES", 100)
    paths, top = site_files
    files = sf.Files(paths, top=top, features="contacts")
    assert {"contact GLY2-LIG900", "contact GLY11-LIG900"} <= set(files.names)
    assert "contact GLY11-LIG900" not in sf.Files(paths[:5], top=top, features="contacts").names
    assert files.read().names == files.names
    parts = pickle.loads(pickle.dumps(files.split()))
    assert_array_equal(np.vstack([read_features(part) for part in parts]), read_features(files))


def test_dask_workers_use_the_same_contacts(site_files, client):
    paths, top = site_files
    files = sf.Files(paths, top=top, features="contacts")
    local, remote = (sf.BinlessOOM(lag=1).fit(files, client=c) for c in (None, client))
    assert_allclose(remote.expectation(lambda x: x, files), local.expectation(lambda x: x, files))


def test_saved_model_keeps_its_contacts_for_other_files(site_files, tmp_path):
    paths, top = site_files
    files = sf.Files(paths, top=top, features="contacts")
    sf.BinlessOOM(lag=1, equilibrium=False).fit(files).save(tmp_path / "model.npz")
    model, first = sf.load(tmp_path / "model.npz"), sf.Files(paths[0], top=top, features="contacts")
    expected = model.project(files)[0]
    for source in (first, first.read()):
        assert source.names != files.names
        assert_allclose(model.project(source)[0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top": None}, "give a topology"),
        ({"select": "name ZZ"}, "matches no atom"),
        ({"select": "name (("}, "does not understand"),
        ({"select": [3, 99]}, "from 0 to 17"),
        ({"select": [3]}, "distances need from 2"),
        ({"select": "name CA", "features": "torsions"}, "no backbone torsion"),
        ({"features": "sidechains"}, "no side-chain torsion"),
        ({"features": ["torsions", "rmsd"]}, "features must be one of"),
        ({"features": []}, "features must be"),
        ({"pairs": [0, 5]}, "pairs must be a list of pairs"),
        ({"pairs": [(0, 1.5)]}, "atom indices or selections"),
        ({"pairs": [(0, 18)]}, "from 0 to 17"),
        ({"pairs": [(1, "name CA")]}, "share an atom"),
        ({"pairs": [(0, 4)], "select": "name CA"}, "GLY1-N, which is not selected"),
        ({"columns": [0]}, "select="),
    ],
)
def test_invalid_options_name_the_cause(tmp_path, options, message):
    truth = build_peptide()
    path = save_trajectory(truth, tmp_path / "a.xtc")
    with pytest.raises(ValueError, match=message):
        read_features(sf.Files(path, **{"top": truth} | options))
