"""Writes structures for a molecular viewer."""

import os
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from specfast._errors import import_extra
from specfast.io.atomic import replace_atomically
from specfast.io.molecular.formats import open_trajectory

_BINARY_SUFFIXES = (".xtc", ".trr", ".dcd")
SUFFIXES = (".pdb", ".gro", ".xyz", *_BINARY_SUFFIXES)
# The largest value that MDTraj writes into the B-factor field.
_MAX_B_FACTOR = 99.99


def build_atom_table(topology: Any) -> np.ndarray:
    """Text (atoms, 6): chain index and name, residue number and name, atom name, element."""
    rows = []
    for atom in topology.atoms:
        residue, chain = atom.residue, atom.residue.chain
        residue_fields = chain.index, chain.chain_id or "", residue.resSeq, residue.name
        rows.append((*residue_fields, atom.name, getattr(atom.element, "symbol", "VS")))
    return np.array(rows, str)


def write_structures(
    path: str | os.PathLike[str],
    xyz: np.ndarray,
    atoms: np.ndarray | None,
    b_factors: ArrayLike | None = None,
) -> None:
    """Write `xyz` (frames, atoms, 3), in nm, in the format of the suffix of `path`.

    `atoms` is the result of `build_atom_table`; without it, each atom is a C-alpha. `b_factors`,
    (atoms,) or (frames, atoms), are clipped to [0, 99.99] and written to PDB files only. If writing
    fails, an existing file is left unchanged.
    """
    mdtraj = import_extra("mdtraj", "mdtraj")
    suffix = os.path.splitext(path)[1]
    if suffix not in SUFFIXES:
        raise ValueError(f"the file name must end in one of {', '.join(SUFFIXES)}, not {path}")
    if atoms is None:
        atoms = np.array([(0, "A", 1 + i, "ALA", "CA", "C") for i in range(xyz.shape[1])], str)
    if len(atoms) != xyz.shape[1]:
        raise ValueError(
            f"the topology has {len(atoms)} atoms, and the model {xyz.shape[1]}; "
            "use the topology of the selection, as in specfast.read(...).topology"
        )
    options = {}
    if b_factors is not None and suffix == ".pdb":
        options["bfactors"] = np.clip(np.nan_to_num(b_factors), 0, _MAX_B_FACTOR)
    trajectory = mdtraj.Trajectory(xyz, _build_topology(mdtraj, atoms))
    with replace_atomically(path) as temporary_path:
        try:
            trajectory.save(str(temporary_path), **options)
            # MDTraj's C writers ignore errors from the final flush.
            if suffix in _BINARY_SUFFIXES:
                file = open_trajectory(str(temporary_path), len(atoms), allow_truncated=False)
                if sum(len(frames.locations) for frames in file.scan_frames()) != len(xyz):
                    raise RuntimeError("frames are missing")
        except (RuntimeError, TypeError, ValueError) as error:
            # They also report a failed write with any of these types.
            if suffix not in _BINARY_SUFFIXES:
                raise
            message = f"cannot write {path}: the output is incomplete; the disk may be full"
            raise OSError(message) from error


def _build_topology(mdtraj: Any, atoms: np.ndarray) -> Any:
    topology = mdtraj.Topology()
    for (_, chain_name), chain_rows in groupby(atoms.tolist(), lambda row: row[:2]):
        chain = topology.add_chain(chain_name or None)
        for (number, residue_name), rows in groupby(chain_rows, lambda row: row[2:4]):
            residue = topology.add_residue(residue_name, chain, int(number))
            for *_, atom_name, symbol in rows:
                topology.add_atom(atom_name, mdtraj.element.get_by_symbol(symbol), residue)
    return topology
