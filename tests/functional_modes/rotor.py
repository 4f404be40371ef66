"""A chain whose last atoms rotate about one bond, with exact bond lengths."""

import mdtraj
import numpy as np
from scipy.spatial.transform import Rotation

BOND_LENGTH = 0.15
# The atoms before this index do not move. The axis is the bond between the last two of them.
FIXED_ATOM_COUNT = 6


def build_rotor(degrees):
    """A trajectory of three glycines, of which the last is rotated by each of `degrees`."""
    topology = mdtraj.Topology()
    chain = topology.add_chain()
    for number in (11, 12, 13):
        residue = topology.add_residue("GLY", chain, resSeq=number)
        for name in ("N", "CA", "C"):
            topology.add_atom(name, mdtraj.element.get_by_symbol(name[0]), residue)
    topology.create_standard_bonds()
    turns = 2.4 * np.arange(9)
    bonds = np.column_stack([np.full(9, 0.8), 0.6 * np.cos(turns), 0.6 * np.sin(turns)])
    structure = np.cumsum(BOND_LENGTH * bonds, axis=0)
    pivot, axis = structure[FIXED_ATOM_COUNT - 1], bonds[FIXED_ATOM_COUNT - 1]
    rotations = Rotation.from_rotvec(np.outer(degrees, axis), degrees=True).as_matrix()
    xyz = np.tile(structure, (len(degrees), 1, 1))
    xyz[:, FIXED_ATOM_COUNT:] = (structure[FIXED_ATOM_COUNT:] - pivot) @ rotations.mT + pivot
    xyz += 0.001 * np.random.default_rng(0).normal(size=xyz.shape)
    return mdtraj.Trajectory(xyz, topology)
