"""Which atoms form molecules: the topology's bonds, corrected by the geometry of a few frames.

MDTraj derives the bonds of PDB and GRO files from residue templates. It therefore bonds across
chain ends and missing loops, and leaves ligands and nonstandard residues without bonds.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from specfast._core import molecules as core
from specfast.io.molecular.formats.base import Frames
from specfast.io.molecular.topology import System

# Lengths are in nm. This is above any atomistic or coarse-grained bond.
MAX_BOND_LENGTH = 1.2
_TYPICAL_BOND_LENGTH = 0.15
# A backbone bond is at most this many typical bonds long; nonbonded C and N are 0.3 nm apart.
_MAX_BACKBONE_BOND_RATIO = 1.8
# Below the closest nonbonded approach of heavy atoms, metal coordination included.
_MAX_COVALENT_LENGTH = 0.19
# Within a residue, a link need not be a bond: it only has to be short.
_MAX_RESIDUE_LINK_LENGTH = 0.5
# Missing bonds are searched between atoms whose indices differ by at most this.
_MAX_INDEX_DIFFERENCE = 64
# Lipids have up to this many residues in some force fields.
_MAX_LIPID_RESIDUES = 3
# A species with more copies is solvent: lipids, cosolvent or counterions.
_MAX_LIGAND_COPIES = 8
_PAIRS_PER_CALL = 1 << 14


class Connectivity:
    """The molecules of `system`, inferred with `reference`, which has all atoms of a few frames.

    Attributes
    ----------
    has_peptide_bond : (residues - 1,) whether each residue is bonded to the next in its chain.
    atom_molecules, residue_molecules : the molecule of each atom and of each residue.
    is_chain : (molecules,) whether the molecule is a polymer.
    bond_length : the median length of the bonds, or None if there are none.
    """

    def __init__(self, system: System, reference: Frames) -> None:
        from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

        self.system = system
        self._reference = reference
        peptide_pairs, phosphate_pairs = (
            np.column_stack([system.find_atoms(*tail)[:-1], system.find_atoms(head)[1:]])
            for tail, head in ((["C"], "N"), (["O3'", "O3*"], "P"))
        )
        has_peptide_atoms = (peptide_pairs >= 0).all(axis=1)
        backbone = np.concatenate([peptide_pairs, phosphate_pairs])
        backbone = backbone[(backbone >= 0).all(axis=1)]
        listed = system.bonds[
            ~np.isin(self._encode_pairs(system.bonds), self._encode_pairs(backbone))
        ]

        is_solute = ~system.is_water[system.atom_residues[listed[:, 0]]]
        lengths = self._compute_lengths(listed[is_solute] if is_solute.any() else listed[:1])[0]
        lengths = lengths[np.isfinite(lengths)]
        self.bond_length = float(np.median(lengths)) if len(lengths) else None
        limit = _MAX_BACKBONE_BOND_RATIO * max(self._estimate_scale(), _TYPICAL_BOND_LENGTH)
        backbone = backbone[~(np.fmin.reduce(self._compute_lengths(backbone)) > limit)]
        is_same_chain = system.residue_chains[:-1] == system.residue_chains[1:]
        is_bonded = np.isin(self._encode_pairs(peptide_pairs), self._encode_pairs(backbone))
        self.has_peptide_bond = has_peptide_atoms & is_same_chain & is_bonded

        # Bonds have weight 1 and links more, so the tree uses a link only where no bond connects.
        bonds = np.concatenate([listed, backbone])
        edges = [(bonds, np.ones(len(bonds)))]
        fragments = connected_components(self._build_graph(edges), directed=False)[1]
        beads = self._link_beads(is_same_chain & ~has_peptide_atoms)
        for pairs, lengths in (*self._link_fragments(fragments), beads, self._link_residue_atoms()):
            is_needed = fragments[pairs[:, 0]] != fragments[pairs[:, 1]]
            edges.append((pairs[is_needed], 2 + lengths[is_needed]))
        tree = minimum_spanning_tree(self._build_graph(edges))
        self._tree = tree + tree.T
        count, self.atom_molecules = connected_components(tree, directed=False)

        first_atoms = system.find_first_atoms(np.arange(system.atom_count))
        self.residue_molecules = self.atom_molecules[first_atoms]
        residue_counts = np.bincount(self.residue_molecules[first_atoms >= 0], minlength=count)
        self.is_chain = residue_counts > _MAX_LIPID_RESIDUES
        chain_atoms = np.concatenate([backbone, beads[0]])[:, 0]
        self.is_chain[self.atom_molecules[chain_atoms]] = True

    def build_tree_edges(self, roots: np.ndarray) -> np.ndarray:
        """Rows (atom, parent, is_bond) that span the molecules of `roots`, with parents first."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import breadth_first_order

        # One more node, adjacent to every root, lets one search cover all molecules.
        origin, tree = self.system.atom_count, self._tree.tocoo()
        rows, columns = np.r_[tree.row, np.full(len(roots), origin)], np.r_[tree.col, roots]
        graph = coo_array((np.ones(len(rows)), (rows, columns)), shape=(origin + 1, origin + 1))
        order, parents = breadth_first_order(graph.tocsr(), origin)
        edges = np.column_stack([order, parents[order]])[1 + len(roots) :]
        bonds = np.column_stack([tree.row, tree.col])[tree.data < 2]
        return np.column_stack(
            [edges, np.isin(self._encode_pairs(edges), self._encode_pairs(bonds))]
        )

    @cached_property
    def is_abundant(self) -> np.ndarray:
        """For each molecule, whether it is solvent by its number of copies. No chain is."""
        first_residues = np.unique(self.residue_molecules, return_index=True)[1]
        species = np.unique(self.system.residue_names[first_residues], return_inverse=True)[1]
        return ~self.is_chain & (np.bincount(species, ~self.is_chain)[species] > _MAX_LIGAND_COPIES)

    @cached_property
    def residue_labels(self) -> list[str]:
        """Unique labels: "ALA2", or "B:ALA2" and then "B:ALA2#17" where that is ambiguous."""
        residues = self.system.residues
        has_chain_ids = len({residue.chain.chain_id for residue in residues}) > 1
        labels = [str(residue) for residue in residues]
        for index in _find_duplicates(labels):
            molecule = self.residue_molecules[index]
            chain_id = has_chain_ids and (residues[index].chain.chain_id or "").strip()
            prefix = chain_id or (chr(ord("A") + molecule) if molecule < 26 else molecule)
            labels[index] = f"{prefix}:{labels[index]}"
        for index in _find_duplicates(labels):
            labels[index] += f"#{index}"
        return labels

    def get_atom_label(self, atom: int) -> str:
        system = self.system
        return f"{self.residue_labels[system.atom_residues[atom]]}-{system.atom_names[atom]}"

    def _estimate_scale(self) -> float:
        """The median N-CA distance, so that chain breaks do not depend on the length unit."""
        pairs = np.column_stack([self.system.find_atoms("N"), self.system.find_atoms("CA")])
        lengths = self._compute_lengths(pairs[(pairs >= 0).all(axis=1)])
        return float(np.median(lengths)) if lengths.size else self.bond_length or 0.0

    def _link_fragments(self, fragments: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Pairs that join the bonded fragments of a residue or of adjacent ones, with lengths."""
        system = self.system
        residues = system.atom_residues
        is_searched = ~system.is_water & (np.bincount(residues, minlength=len(system.is_water)) > 1)
        atoms = np.flatnonzero(is_searched[residues])
        for difference in range(1, min(_MAX_INDEX_DIFFERENCE + 1, len(atoms))):
            first, second = atoms[:-difference], atoms[difference:]
            rows = np.flatnonzero(fragments[first] != fragments[second])
            if not len(rows):
                return
            pairs = np.column_stack([first[rows], second[rows]])
            a, b = residues[pairs.T]
            is_adjacent = (b == a + 1) & (system.residue_chains[a] == system.residue_chains[b])
            limits = (is_adjacent & system.is_heavy[pairs].all(axis=1)) * _MAX_COVALENT_LENGTH
            limits[a == b] = _MAX_RESIDUE_LINK_LENGTH
            pairs, limits = pairs[limits > 0], limits[limits > 0]
            lengths = self._compute_lengths(pairs).max(axis=0)
            yield pairs[lengths < limits], lengths[lengths < limits]

    def _link_residue_atoms(self) -> tuple[np.ndarray, np.ndarray]:
        """Consecutive atoms of each residue, as the last resort: a residue is in one molecule."""
        atoms = np.argsort(self.system.atom_residues, kind="stable")
        pairs = np.column_stack([atoms[:-1], atoms[1:]])
        pairs = pairs[np.diff(self.system.atom_residues[atoms]) == 0]
        return pairs, np.full(len(pairs), MAX_BOND_LENGTH)

    def _link_beads(self, is_candidate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Consecutive amino acids that have no backbone atoms, as in coarse-grained models."""
        system = self.system
        beads = np.where(system.residue_names == "CA", -1, system.find_atoms("CA", "BB"))
        protein_atoms = np.flatnonzero(system.is_protein[system.atom_residues])
        beads = np.where(beads >= 0, beads, system.find_first_atoms(protein_atoms))
        pairs = np.column_stack([beads[:-1], beads[1:]])
        pairs = pairs[is_candidate & (pairs >= 0).all(axis=1)]
        lengths = self._compute_lengths(pairs).min(axis=0)
        return pairs[lengths < MAX_BOND_LENGTH], lengths[lengths < MAX_BOND_LENGTH]

    def _compute_lengths(self, pairs: np.ndarray) -> np.ndarray:
        """Minimum-image distances (reference frames, pairs)."""
        reference = self._reference
        lengths = np.empty((len(reference.xyz), len(pairs)), np.float32)
        for first in range(0, len(pairs), _PAIRS_PER_CALL):
            columns = slice(first, first + _PAIRS_PER_CALL)
            atoms = pairs[columns].astype(np.int32).ravel()
            starts = np.arange(len(atoms) + 1, dtype=np.int32)
            groups = atoms, starts, np.full_like(atoms, -1)
            core.compute_distances(
                reference.rows, reference.boxes, groups, starts[:-1], 0, lengths[:, columns], 1
            )
        return lengths

    def _encode_pairs(self, pairs: np.ndarray) -> np.ndarray:
        """One integer for each unordered pair."""
        first, second = pairs.astype(np.int64).T
        return np.minimum(first, second) * self.system.atom_count + np.maximum(first, second)

    def _build_graph(self, edges: list[tuple[np.ndarray, np.ndarray]]) -> Any:
        from scipy.sparse import coo_array

        pairs, weights = (np.concatenate(parts) for parts in zip(*edges, strict=True))
        # Duplicates would be summed.
        keys, first = np.unique(self._encode_pairs(pairs), return_index=True)
        size = self.system.atom_count
        return coo_array((weights[first], np.divmod(keys, size)), shape=(size, size)).tocsr()


def _find_duplicates(labels: list[str]) -> list[int]:
    counts = Counter(labels)
    return [index for index, label in enumerate(labels) if counts[label] > 1]
