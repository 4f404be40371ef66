"""Makes molecules whole across the periodic box, and keeps complexes together."""

from enum import Enum, auto
from typing import Any

import numpy as np

from specfast._core import molecules as core
from specfast._errors import ParameterHint, add_hint
from specfast.io.molecular.connectivity import MAX_BOND_LENGTH, Connectivity
from specfast.io.molecular.formats.base import Frames
from specfast.io.molecular.formats.delegated import get_boxes
from specfast.io.molecular.topology import System

# A bond is inferred from this many frames, so that one distorted frame cannot break a chain.
REFERENCE_FRAMES = 4
# Molecules with no more atoms than a water model are solvent or ions, and are never moved.
_MAX_SOLVENT_ATOMS = 5
# The range of bond lengths in Å, from X-H to coarse-grained.
_ANGSTROM_BOND_RANGE = (0.9, 5.0)
# The ratio of the 90th to the 10th percentile of bond lengths is below this in any real molecule.
_MAX_BOND_SPREAD = 2.0


class Assembly(Enum):
    """Which molecules are moved next to each other."""

    NONE = auto()
    CHAINS = auto()
    CHAINS_AND_LIGANDS = auto()


class Unwrapper:
    """Unwraps the atoms `required`, which are among `selected`.

    The first selected atom of a molecule defines its image. `atoms` lists what must be decoded:
    `required`, the atoms that connect them, and all atoms of molecules that are assembled.
    """

    def __init__(
        self,
        connectivity: Connectivity,
        selected: np.ndarray,
        required: np.ndarray,
        assembly: Assembly,
    ) -> None:
        self._connectivity = connectivity
        molecules, first = np.unique(connectivity.atom_molecules[selected], return_index=True)
        assembled, self._chain_count = self._select_assembled(molecules, assembly)
        is_assembled = np.isin(connectivity.atom_molecules, assembled)
        is_decoded = is_assembled.copy()
        is_decoded[required] = True
        edges = connectivity.build_tree_edges(selected[first])
        parents = np.arange(len(is_decoded))
        parents[edges[:, 0]] = edges[:, 1]
        # Pointer doubling marks every ancestor in a logarithmic number of steps.
        for _ in range(len(edges).bit_length()):
            is_decoded[parents[is_decoded]] = True
            parents = parents[parents]
        self.atoms = np.flatnonzero(is_decoded).astype(np.int32)
        is_decoded_edge = is_decoded[edges[:, 0]]
        self._edges = np.ascontiguousarray(edges[is_decoded_edge], np.int32)
        self._edges[:, :2] = self.atoms.searchsorted(self._edges[:, :2])
        if len(assembled):
            self._members, self._ranges = self._list_members(assembled, is_assembled)

    def unwrap_frames(self, frames: Frames, frame_indices: np.ndarray) -> None:
        """Modify `frames`, which hold `atoms`. `frame_indices` are for error messages."""
        if len(self._edges):
            row, edge = core.make_whole(frames.rows, frames.boxes, self._edges, MAX_BOND_LENGTH)
            if row >= 0:
                problem = self._describe_long_bond(frames.xyz[row], frames.boxes[row], edge)
                hint = ParameterHint("whole", False, "to use the positions as they are")
                raise add_hint(ValueError(f"frame {frame_indices[row]}: {problem}"), hint)
        if self._chain_count:
            core.assemble_complexes(
                frames.rows, frames.boxes, self._members, self._ranges, self._chain_count
            )

    def _select_assembled(
        self, molecules: np.ndarray, assembly: Assembly
    ) -> tuple[np.ndarray, int]:
        """The molecules to assemble, chains first, and the number of chains."""
        connectivity = self._connectivity
        is_chain = connectivity.is_chain[molecules]
        is_ligand = np.bincount(connectivity.atom_molecules)[molecules] > _MAX_SOLVENT_ATOMS
        is_ligand &= ~is_chain & (assembly is Assembly.CHAINS_AND_LIGANDS)
        if is_chain.any():
            is_ligand &= ~connectivity.is_abundant[molecules]
        assembled = np.r_[molecules[is_chain], molecules[is_ligand]]
        if assembly is Assembly.NONE or len(assembled) < 2:
            return assembled[:0], 0
        # Without a polymer, all molecules are assembled as chains are.
        return assembled, int(is_chain.sum()) or len(assembled)

    def _list_members(
        self, assembled: np.ndarray, is_assembled: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The arguments `atoms` and `molecules` of assemble_complexes in assembly.hpp."""
        connectivity = self._connectivity
        ranks = np.empty(len(connectivity.is_chain), int)
        ranks[assembled] = np.arange(len(assembled))
        atoms = np.flatnonzero(is_assembled)
        atom_ranks = ranks[connectivity.atom_molecules[atoms]]
        is_heavy = connectivity.system.is_heavy[atoms]
        members = self.atoms.searchsorted(atoms[np.lexsort([~is_heavy, atom_ranks])])
        counts = np.bincount(atom_ranks)
        begins = counts.cumsum() - counts
        heavy_counts = np.bincount(atom_ranks, is_heavy).clip(1)
        ranges = np.column_stack([begins, begins + heavy_counts, begins + counts])
        return members.astype(np.int32), ranges.astype(np.int32)

    def _describe_long_bond(self, xyz: np.ndarray, box: np.ndarray, edge: int) -> str:
        lengths = np.linalg.norm(xyz[self._edges[:, 0]] - xyz[self._edges[:, 1]], axis=1)
        low, median, high = np.percentile(lengths[self._edges[:, 2] == 1], [10, 50, 90])
        is_uniform = len(lengths) > 1 and high < _MAX_BOND_SPREAD * low
        if is_uniform and _ANGSTROM_BOND_RANGE[0] < low and high < _ANGSTROM_BOND_RANGE[1]:
            return describe_wrong_unit(median)
        first, second = map(self._connectivity.get_atom_label, self.atoms[self._edges[edge, :2]])
        cause = (
            "even in their nearest images, so the box is wrong"
            if box.any()
            else "the molecule is broken across a periodic box that the file does not state"
        )
        return (
            f"the bonded atoms {first} and {second} are {lengths[edge]:.2f} nm apart: {cause}, "
            "or the topology does not match"
        )


def describe_wrong_unit(bond_length: float) -> str:
    actual, expected = ("angstroms", "nm") if bond_length > 0.1 else ("nm", "angstroms")
    return (
        f"the median bond length is {bond_length:.3g} nm, so the coordinates appear to be in "
        f"{actual} where {expected} are expected"
    )


def unwrap_trajectory(trajectory: Any) -> np.ndarray:
    """An unwrapped copy of the positions of an `mdtraj.Trajectory`."""
    frames = Frames(np.array(trajectory.xyz, np.float32, order="C"), get_boxes(trajectory))
    if len(frames.xyz):
        reference = Frames(*(array[:REFERENCE_FRAMES] for array in frames))
        connectivity = Connectivity(System(trajectory.topology), reference)
        atoms = np.arange(trajectory.n_atoms)
        unwrapper = Unwrapper(connectivity, atoms, atoms, Assembly.CHAINS_AND_LIGANDS)
        unwrapper.unwrap_frames(frames, np.arange(len(frames.xyz)))
    return frames.xyz
