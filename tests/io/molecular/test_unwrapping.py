"""Wrapped molecules are made whole, and intact ones are not moved."""

import mdtraj
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import specfast as sf
from tests.io.peptide import (
    add_box,
    add_molecule,
    build_peptide,
    read_features,
    save_trajectory,
    subtract_first_atom,
    wrap_trajectory,
)

BOX_ANGLES = [(90, 90, 90), (60, 60, 90), (70.53, 109.47, 70.53)]


def build_bead_complex(centers, radii, frame_count=20):
    """Cubes of C-alpha beads without bonds, each a chain that runs through a 0.4 nm grid."""
    topology, parts = mdtraj.Topology(), []
    for center, radius in zip(centers, radii, strict=True):
        size, path = round(radius / 0.2) + 1, np.zeros((1, 0))
        for _ in range(3):
            layers = [np.insert(path[:: (-1) ** i], 0, 0.4 * i, axis=1) for i in range(size)]
            path = np.vstack(layers)
        parts.append(path - radius + center)
        chain = topology.add_chain()
        for _ in path:
            topology.add_atom("CA", mdtraj.element.carbon, topology.add_residue("ALA", chain))
    noise = np.random.default_rng(0).normal(0, 0.02, (frame_count, topology.n_atoms, 3))
    return mdtraj.Trajectory(np.vstack(parts) + noise, topology)


@pytest.mark.parametrize("angles", BOX_ANGLES)
@pytest.mark.parametrize("select", [None, [0, 17, 35]])
@pytest.mark.parametrize("bonds", [True, False])
def test_read_unwraps_dimer(tmp_path, angles, select, bonds):
    truth = build_peptide(n_chains=2, bonds=bonds)
    broken = wrap_trajectory(truth, angles, length=2.5)
    assert np.abs(subtract_first_atom(broken.xyz) - subtract_first_atom(truth.xyz)).max() > 1
    (xyz,) = sf.read(save_trajectory(broken, tmp_path / "a.trr"), top=truth, select=select)
    expected = truth.xyz[:, select or slice(None)]
    assert_allclose(subtract_first_atom(xyz), subtract_first_atom(expected), atol=1e-4)


@pytest.mark.parametrize("angles", BOX_ANGLES)
def test_read_assembles_complex_wider_than_half_the_box(tmp_path, angles):
    # The second chain touches only the third, and the ligand is on the far side of the first.
    truth = build_bead_complex([[0, 0, 0], [4.8, 0, 0], [2.4, 0, 0]], [1, 1, 1])
    ligand = np.c_[-1.4 - 0.1 * np.arange(6), np.zeros((6, 2))] + np.zeros((len(truth), 1, 1))
    truth = add_molecule(truth, "LIG", [f"C{i}" for i in range(6)], ligand)
    path = save_trajectory(add_box(truth, angles, length=9), tmp_path / "a.trr")
    assert_array_equal(sf.read(path, top=truth)[0], truth.xyz)
    save_trajectory(wrap_trajectory(truth, angles, length=9), path)
    xyz = sf.read(path, top=truth)[0]
    assert_allclose(subtract_first_atom(xyz), subtract_first_atom(truth.xyz), atol=1e-4)


@pytest.mark.parametrize("gap", [0.4, 1.0])
def test_read_keeps_complex_that_was_rotated_without_its_box(tmp_path, gap):
    truth = build_bead_complex([[0, 0, 0], [2 + gap, 0, 0]], [1, 1])
    truth.xyz = truth.xyz @ Rotation.from_euler("z", 88, degrees=True).as_matrix()
    path = save_trajectory(add_box(truth, length=[8, 3.8, 3.8]), tmp_path / "a.trr")
    assert_array_equal(sf.read(path, top=truth)[0], truth.xyz)


def test_read_leaves_lipids_and_cosolvent_in_place(tmp_path):
    truth, rng = build_peptide(), np.random.default_rng(0)
    for _ in range(12):
        xyz = rng.uniform(0, 6, (30, 1, 3)) + 0.15 * np.arange(6)[:, None] * [1, 0, 0]
        truth = add_molecule(truth, "HEX", [f"C{i}" for i in range(6)], xyz)
    path = save_trajectory(add_box(truth, length=6), tmp_path / "a.trr")
    assert_array_equal(sf.read(path, top=truth)[0], truth.xyz)


@pytest.mark.parametrize("suffix", ["gro", "pdb"])
def test_chain_ends_are_found_without_chain_records(tmp_path, suffix):
    truth = add_box(build_peptide(n_chains=2), length=8)
    expected = sf.Files(save_trajectory(truth, tmp_path / "a.xtc"), top=truth)
    merged = mdtraj.load(save_trajectory(truth[0], tmp_path / "top.gro"))
    files = sf.Files(tmp_path / "a.xtc", top=save_trajectory(merged, tmp_path / f"top.{suffix}"))
    assert files.names == expected.names
    assert files.names[9:11] == ("phi A:GLY6", "psi B:GLY1")
    assert_array_equal(read_features(files), read_features(expected))


def test_no_torsion_spans_missing_loop(tmp_path):
    truth = build_peptide(n_residues=12)
    truth = truth.atom_slice(truth.topology.select("resid < 3 or resid > 7"))
    top = save_trajectory(truth[0], tmp_path / "top.pdb")
    names = sf.Files(save_trajectory(truth, tmp_path / "a.xtc"), top=top).names
    assert names[3:5] == ("phi GLY3", "psi GLY9")
    assert len(names) == 10


@pytest.mark.parametrize("names", [["GLY", "SEP"], ["XYZ"], ["MSE", "GLY", "GLY"]])
def test_nonstandard_residues_are_joined(tmp_path, names):
    truth = build_peptide()
    for residue in truth.topology.residues:
        residue.name = names[residue.index % len(names)]
    top = save_trajectory(truth[0], tmp_path / "top.gro")
    expected, actual = (
        read_features(sf.Files(save_trajectory(frames, tmp_path / "a.trr"), top=top))
        for frames in (truth, wrap_trajectory(truth))
    )
    assert expected.shape == (30, 10)
    assert_allclose(np.exp(1j * actual), np.exp(1j * expected), atol=1e-3)


def test_ligand_without_bonds_is_joined_by_geometry(tmp_path):
    # The last atom of one arm precedes the first of the other, more than half a box away.
    positions = np.r_[0.15 * np.arange(14), -0.15 * np.arange(1, 6)]
    xyz = np.c_[positions, np.zeros((19, 2))] + np.array([0, 0.8, 0]) + np.zeros((30, 1, 1))
    truth = add_molecule(build_peptide(), "LIG", [f"C{i}" for i in range(19)], xyz)
    path = save_trajectory(wrap_trajectory(truth, length=3.5), tmp_path / "a.trr")
    (actual,) = sf.read(path, top=truth, select="resname LIG")
    assert_allclose(subtract_first_atom(actual), subtract_first_atom(xyz), atol=1e-4)


def test_broken_molecule_without_box_raises(tmp_path):
    broken = wrap_trajectory(build_peptide())
    path = save_trajectory(mdtraj.Trajectory(broken.xyz, broken.topology), tmp_path / "a.dcd")
    with pytest.raises(ValueError, match=r"a\.dcd: frame \d+: the bonded atoms GLY.*broken across"):
        sf.read(path, top=broken.topology)
    assert_allclose(sf.read(path, top=broken.topology, whole=False)[0], broken.xyz, atol=1e-5)


def test_wrong_length_unit_is_named(tmp_path):
    truth = build_peptide()
    truth.xyz *= 10
    with pytest.raises(ValueError, match="appear to be in angstroms where nm"):
        sf.read(save_trajectory(truth, tmp_path / "a.xtc"), top=truth)
    truth.xyz /= 100
    with pytest.raises(ValueError, match="appear to be in nm where angstroms"):
        _ = sf.Files(
            save_trajectory(truth, tmp_path / "a.dcd"), top=truth, features="contacts"
        ).names
