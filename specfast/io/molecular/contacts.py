"""Chooses the residue pairs whose contacts form and break, from a sample of all frames."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from specfast._core import molecules as core
from specfast.io.molecular.connectivity import Connectivity
from specfast.io.molecular.formats.base import Frames
from specfast.io.molecular.internal_coordinates import Distances, InternalCoordinates, get_bodies
from specfast.io.molecular.unwrapping import describe_wrong_unit

# Returns the given ascending atoms, unwrapped, of at most the given number of frames.
type Sampler = Callable[[np.ndarray, int], Frames]

MAX_CONTACTS = 2000
MAX_RESIDUES = 20_000
# The usual contact distances in nm, between heavy atoms and between C-alpha atoms or beads.
_ATOMISTIC_RADIUS, _COARSE_RADIUS = 0.45, 0.8
_MIN_ATOMISTIC_ATOMS_PER_RESIDUE = 3
# A contact is broken beyond this many radii, which leaves space for a water molecule.
_BROKEN_RADII = 1.5
# It must be formed, and broken, in this fraction of the sample: 10 frames of a full sample.
_MIN_STATE_FRACTION = 0.005
# Closer neighbors in a chain are held in contact by its bonds.
_MIN_SEQUENCE_SEPARATION = 3
# If no pair of a ligand, or no pair at all, forms and breaks, this many of the most variable stay.
_FALLBACK_CONTACTS = 4
_SAMPLE_FRAMES, _SAMPLE_BYTES = 2000, 1 << 26
_PAIRS_PER_CALL = 512
# Any real or coarse-grained bond is in this range in nm, and none is if the unit is off by 10.
_BOND_LENGTH_RANGE = (0.06, 0.6)
_SALT_NAMES = ("NA", "NA+", "SOD", "K", "K+", "POT", "CL", "CL-", "CLA", "ION")
# A chain within both limits, the second relative to the longest chain, is a peptide ligand.
_MAX_PEPTIDE_RESIDUES, _MAX_PEPTIDE_FRACTION = 30, 0.25


class ContactResidues:
    """The selected heavy atoms of the residues that are not solvent.

    An explicit selection is trusted more: only water and abundant ions are removed from it.
    """

    def __init__(self, connectivity: Connectivity, selected: np.ndarray, is_explicit: bool) -> None:
        self._connectivity = connectivity
        system = connectivity.system
        is_solvent = self._find_solvent(is_explicit)
        atoms = selected[system.is_heavy[selected] & ~is_solvent[system.atom_residues[selected]]]
        atoms = atoms[system.atom_residues[atoms].argsort(kind="stable")]
        self.residues, starts = np.unique(system.atom_residues[atoms], return_index=True)
        self._groups = dict(zip(self.residues.tolist(), np.split(atoms, starts)[1:], strict=True))
        self._molecules = connectivity.residue_molecules
        self.has_chain = connectivity.is_chain[self._molecules[self.residues]].any()
        self._is_ligand = self._find_ligands()
        self.has_ligand = bool(self._is_ligand[self.residues].any())
        is_coarse = len(atoms) < _MIN_ATOMISTIC_ATOMS_PER_RESIDUE * len(self.residues)
        self._radius = _COARSE_RADIUS if is_coarse and self.has_chain else _ATOMISTIC_RADIUS

    def choose_pairs(self, sampler: Sampler, is_ligand_only: bool, thread_count: int) -> str:
        """The feature definition: JSON with the radius and the labels of the chosen pairs."""
        if not 2 <= len(self.residues) <= MAX_RESIDUES:
            raise ValueError(
                f"contacts need from 2 to {MAX_RESIDUES:,} residues other than solvent, and "
                f"{len(self.residues):,} are selected"
            )
        self._check_length_unit()
        atoms = np.sort(np.concatenate(list(self._groups.values())))
        sample = sampler(atoms, min(_SAMPLE_FRAMES, _SAMPLE_BYTES // (12 * len(atoms)) + 1))
        pairs = self._find_candidates(sample, atoms, is_ligand_only, thread_count)
        batches = np.array_split(pairs, len(pairs) // _PAIRS_PER_CALL + 1) if len(pairs) else []
        with ThreadPoolExecutor(thread_count, "specfast") as pool:
            results = list(pool.map(partial(self._compute_statistics, sample, atoms), batches))
        variances, state_fractions = np.hstack([np.empty((2, 0)), *results])
        is_switching = state_fractions >= _MIN_STATE_FRACTION
        order = np.argsort(-variances, kind="stable")
        chosen = self._select_pairs(pairs[order], is_switching[order])
        labels = self._connectivity.residue_labels
        contacts = [[labels[a], labels[b]] for a, b in sorted(chosen.tolist())]
        return json.dumps({"contact_radius": self._radius, "contacts": contacts})

    def build_contacts(self, definition: str) -> Distances | None:
        """The contacts that `choose_pairs` defined, possibly for another topology."""
        try:
            fields = json.loads(definition)
            radius = float(fields["contact_radius"])
            label_pairs = [(str(a), str(b)) for a, b in fields["contacts"]]
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError("the saved definition of the contact features is invalid") from error
        if not label_pairs:
            return None
        self._check_length_unit()
        residues = {self._connectivity.residue_labels[index]: index for index in self._groups}
        try:
            pairs = np.array([[residues[a], residues[b]] for a, b in label_pairs])
        except KeyError as error:
            raise ValueError(
                f"the model has contacts of the residue {error.args[0]}, which is not selected"
            ) from None
        return self._build_term(pairs, radius)

    def _find_solvent(self, is_explicit: bool) -> np.ndarray:
        connectivity, system = self._connectivity, self._connectivity.system
        is_abundant = connectivity.is_abundant[connectivity.residue_molecules]
        is_ion = np.bincount(connectivity.atom_molecules)[connectivity.residue_molecules] == 1
        if is_explicit:
            return system.is_water | (is_abundant & is_ion)
        is_salt = is_ion & np.isin(np.strings.upper(system.residue_names), _SALT_NAMES)
        return system.is_water | is_abundant | is_salt

    def _find_ligands(self) -> np.ndarray:
        """For each residue, whether its molecule is other than a protein, or a short peptide."""
        connectivity, molecules = self._connectivity, self._molecules
        lengths = np.bincount(molecules[:-1], connectivity.has_peptide_bond, molecules.max() + 1)
        lengths = lengths[molecules]
        chains = connectivity.system.residue_chains
        is_short = lengths < min(_MAX_PEPTIDE_RESIDUES, _MAX_PEPTIDE_FRACTION * lengths.max())
        # A short fragment in the chain of a protein follows a missing loop.
        is_peptide = is_short & ~np.isin(chains, chains[~is_short])
        return ((lengths == 0) | is_peptide) & (lengths.max() > 0)

    def _check_length_unit(self) -> None:
        length = self._connectivity.bond_length
        if length and not _BOND_LENGTH_RANGE[0] < length < _BOND_LENGTH_RANGE[1]:
            raise ValueError(f"contacts cannot be defined: {describe_wrong_unit(length)}")

    def _find_candidates(
        self, sample: Frames, atoms: np.ndarray, is_ligand_only: bool, thread_count: int
    ) -> np.ndarray:
        """Pairs of residues, the lower index first, that come close in any frame of `sample`."""
        is_ligand = self._is_ligand[self.residues]
        residues = self.residues[np.argsort(~is_ligand, kind="stable")]
        term = self._build_groups([], residues, np.empty((0, 2)))
        groups = atoms.searchsorted(term.atoms).astype(np.int32), term.starts, term.bodies
        source_count = is_ligand.sum() if is_ligand_only else len(residues)
        # A ligand is kept even if it stays just outside of the contact radius.
        cutoff = self._radius * (_BROKEN_RADII if is_ligand_only else 1)
        pairs = core.find_close_pairs(
            sample.rows, sample.boxes, groups, source_count, cutoff, thread_count
        )
        pairs = np.sort(residues[pairs.reshape(-1, 2)], axis=1)
        first, second = pairs.T
        is_distant = (second - first >= _MIN_SEQUENCE_SEPARATION) & (not is_ligand_only)
        return pairs[is_distant | (self._molecules[first] != self._molecules[second])]

    def _compute_statistics(
        self, sample: Frames, atoms: np.ndarray, pairs: np.ndarray
    ) -> np.ndarray:
        """Each contact's variance, and the smaller of its fractions formed and broken."""
        features = InternalCoordinates((self._build_term(pairs, self._radius),))
        values = features.reindex_atoms(atoms).compute_columns(sample)
        is_formed, is_broken = values > 0.5, values < 1 / (1 + _BROKEN_RADII**6)
        counts = np.minimum(is_formed.sum(0, np.int32), is_broken.sum(0, np.int32))
        return np.array([values.var(axis=0), counts / len(values)])

    def _select_pairs(self, pairs: np.ndarray, is_switching: np.ndarray) -> np.ndarray:
        """`pairs` are in descending order of variance. Those of ligands take precedence."""
        molecules, is_kept = self._molecules[pairs], is_switching.copy()
        ligand_residues = self.residues[self._is_ligand[self.residues]]
        ligands = np.unique(self._molecules[ligand_residues])
        is_between = molecules[:, 0] != molecules[:, 1]
        for ligand in ligands:
            rows = np.flatnonzero(is_between & (molecules == ligand).any(axis=1))
            is_kept[rows[:_FALLBACK_CONTACTS]] |= not is_switching[rows].any()
        is_kept[:_FALLBACK_CONTACTS] |= not is_kept.any()
        is_ligand_pair = is_between & self._is_ligand[pairs].any(axis=1)
        return np.r_[pairs[is_kept & is_ligand_pair], pairs[is_kept & ~is_ligand_pair]][
            :MAX_CONTACTS
        ]

    def _build_term(self, pairs: np.ndarray, radius: float) -> Distances:
        labels = self._connectivity.residue_labels
        names = [f"contact {labels[a]}-{labels[b]}" for a, b in pairs.tolist()]
        residues, group_pairs = np.unique(pairs, return_inverse=True)
        return replace(self._build_groups(names, residues, group_pairs), contact_radius=radius)

    def _build_groups(self, names: list[str], residues: np.ndarray, pairs: np.ndarray) -> Distances:
        groups = [self._groups[residue] for residue in residues.tolist()]
        bodies = get_bodies(self._connectivity, np.array([group[0] for group in groups]))
        return Distances.build(names, groups, bodies, pairs)


def draw_sample_indices(frame_count: int, sample_size: int) -> np.ndarray:
    """One frame from each of `sample_size` equal strata; a fixed stride could alias run starts."""
    if frame_count <= sample_size:
        return np.arange(frame_count)
    bounds = np.arange(sample_size + 1) * frame_count // sample_size
    return np.random.default_rng(0).integers(bounds[:-1], bounds[1:])
