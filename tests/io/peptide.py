"""Synthetic peptides, and helpers for tests that read molecular files."""

import mdtraj
import numpy as np


def build_peptide(n_frames=30, n_residues=6, n_chains=1, bonds=True, seed=0):
    """Glycine backbones with 0.15 nm bonds in random, fluctuating directions."""
    topology = mdtraj.Topology()
    for _ in range(n_chains):
        chain = topology.add_chain()
        for number in range(n_residues):
            residue = topology.add_residue("GLY", chain, resSeq=number + 1)
            for name in ("N", "CA", "C"):
                topology.add_atom(name, mdtraj.element.get_by_symbol(name[0]), residue)
    if bonds:
        topology.create_standard_bonds()
    rng = np.random.default_rng(seed)
    directions = rng.normal(size=(topology.n_atoms, 3)) + np.array([1.0, 0, 0])
    directions = directions + 0.15 * rng.normal(size=(n_frames, topology.n_atoms, 3))
    steps = 0.15 * directions / np.linalg.norm(directions, axis=2, keepdims=True)
    xyz = np.cumsum(steps.reshape(n_frames, n_chains, -1, 3), axis=2)
    xyz[..., 1] += 0.5 * np.arange(n_chains)[:, None]
    return mdtraj.Trajectory(xyz.reshape(n_frames, -1, 3), topology, time=2.0 * np.arange(n_frames))


def add_molecule(trajectory, residue_name, atom_names, xyz):
    """`trajectory` with one more residue, without bonds and in a chain of its own."""
    topology = trajectory.topology.copy()
    residue = topology.add_residue(residue_name, topology.add_chain(), resSeq=900)
    for name in atom_names:
        topology.add_atom(name, mdtraj.element.get_by_symbol(name[0]), residue)
    return mdtraj.Trajectory(np.hstack([trajectory.xyz, xyz]), topology, time=trajectory.time)


def add_box(trajectory, angles=(90, 90, 90), length=3.0):
    result = trajectory[:]
    result.unitcell_lengths = np.full((len(result), 3), length)
    result.unitcell_angles = np.tile(angles, (len(result), 1))
    return result


def wrap_trajectory(trajectory, angles=(90, 90, 90), length=3.0):
    """The same frames, translated at random, with each atom wrapped into the periodic box."""
    broken = add_box(trajectory, angles, length)
    box = broken.unitcell_vectors[0]
    drift = np.random.default_rng(1).uniform(0, length, (len(broken), 1, 3))
    broken.xyz = ((broken.xyz + drift) @ np.linalg.inv(box)) % 1 @ box
    return broken


def save_trajectory(trajectory, path):
    trajectory.save(str(path))
    return path


def subtract_first_atom(xyz):
    return xyz - xyz[:, :1]


def read_features(source):
    return np.concatenate([frames for frames, _ in source.pieces()])
