"""Features that do not change when a molecule translates or rotates."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from specfast._core import molecules as core
from specfast._errors import ParameterHint, add_hint
from specfast._parameter_validation import is_integer, require_parameter, validate_choice
from specfast.io.molecular.connectivity import Connectivity
from specfast.io.molecular.formats.base import Frames
from specfast.io.molecular.topology import select_atoms
from specfast.io.molecular.unwrapping import Assembly

FEATURE_KINDS = ("auto", "torsions", "sidechains", "contacts", "distances")
MAX_DISTANCE_ATOMS = 200

type AtomSpecifier = str | tuple[int, ...]
type Pairs = tuple[tuple[AtomSpecifier, AtomSpecifier], ...]

# The side-chain atoms after CB that define chi1 to chi4, in IUPAC order of priority.
_SIDE_CHAIN_ATOMS = (
    ("CG", "CG1", "SG", "OG", "OG1"),
    ("CD", "CD1", "OD1", "ND1", "SD", "SE"),
    ("NE", "CE", "OE1"),
    ("CZ", "NZ"),
)


@dataclass(frozen=True)
class Torsions:
    names: list[str]
    # (torsions, 4)
    atoms: np.ndarray
    period = 2 * math.pi

    def compute_columns(self, frames: Frames, out: np.ndarray, thread_count: int) -> None:
        core.compute_torsions(frames.rows, self.atoms, out, thread_count)


@dataclass(frozen=True)
class Distances:
    """The arguments of compute_distances in csrc/molecules/distances.hpp, which defines them."""

    names: list[str]
    atoms: np.ndarray
    starts: np.ndarray
    bodies: np.ndarray
    pairs: np.ndarray
    contact_radius: float = 0.0
    period = None

    @classmethod
    def build(
        cls, names: list[str], groups: Sequence[np.ndarray], bodies: Any, pairs: Any
    ) -> Distances:
        arrays = np.concatenate(groups), np.cumsum([0, *map(len, groups)]), bodies, pairs
        atoms, starts, bodies, pairs = (np.ascontiguousarray(array, np.int32) for array in arrays)
        return cls(names, atoms, starts, bodies, pairs)

    def compute_columns(self, frames: Frames, out: np.ndarray, thread_count: int) -> None:
        groups = self.atoms, self.starts, self.bodies
        core.compute_distances(
            frames.rows, frames.boxes, groups, self.pairs, self.contact_radius, out, thread_count
        )


type Term = Torsions | Distances


@dataclass(frozen=True)
class InternalCoordinates:
    """The columns of `terms`, side by side. Atom indices refer to the whole topology."""

    terms: tuple[Term, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for term in self.terms for name in term.names)

    @property
    def periods(self) -> tuple[float | None, ...] | None:
        periods = tuple(term.period for term in self.terms for _ in term.names)
        return periods if any(periods) else None

    @property
    def atoms(self) -> np.ndarray:
        return np.unique(np.concatenate([term.atoms.ravel() for term in self.terms]))

    def get_assembly(self, connectivity: Connectivity) -> Assembly:
        """Only direct distances between different molecules depend on their relative images."""
        for term in self.terms:
            if isinstance(term, Distances):
                molecules = connectivity.atom_molecules[term.atoms[term.starts[:-1]]][term.pairs]
                first, second = term.bodies[term.pairs].T
                if np.any((first == second) & (first >= 0) & (molecules[:, 0] != molecules[:, 1])):
                    return Assembly.CHAINS
        return Assembly.NONE

    def reindex_atoms(self, atoms: np.ndarray) -> InternalCoordinates:
        """The same features, for frames that hold only the ascending `atoms`."""
        return InternalCoordinates(
            tuple(
                replace(t, atoms=atoms.searchsorted(t.atoms).astype(np.int32)) for t in self.terms
            )
        )

    def compute_columns(self, frames: Frames, thread_count: int = 1) -> np.ndarray:
        column_count = sum(len(term.names) for term in self.terms)
        features, first = np.empty((len(frames.xyz), column_count), np.float32), 0
        for term in self.terms:
            term.compute_columns(frames, features[:, first : first + len(term.names)], thread_count)
            first += len(term.names)
        return features


def validate_features(features: Any) -> tuple[str, ...]:
    kinds = list(features) if isinstance(features, list | tuple) else [features]
    require_parameter(bool(kinds), "features", "a kind of feature or a list of them", features)
    return tuple(dict.fromkeys(validate_choice("features", kind, FEATURE_KINDS) for kind in kinds))


def validate_pairs(pairs: Any) -> Pairs:
    def list_items(value: Any) -> list[Any]:
        return list(value) if np.iterable(value) and not isinstance(value, str) else []

    def validate_side(side: Any) -> AtomSpecifier:
        if isinstance(side, str):
            return side
        indices = list_items(side) or [side]
        expected = "atom indices or selections"
        require_parameter(all(map(is_integer, indices)), "each side of pairs", expected, side)
        return tuple(sorted(set(map(int, indices))))

    if pairs is None:
        return ()
    items = [list_items(pair) for pair in list_items(pairs)]
    is_valid = bool(items) and all(len(pair) == 2 for pair in items)
    require_parameter(is_valid, "pairs", "a list of pairs, such as [(4, 'resname LIG')]", pairs)
    return tuple(dict.fromkeys((validate_side(a), validate_side(b)) for a, b in items))


def build_backbone_torsions(connectivity: Connectivity, selected: np.ndarray) -> Torsions:
    """phi and psi, in the order of the chain, wherever its peptide bonds exist."""
    n, ca, c = map(connectivity.system.find_atoms, ("N", "CA", "C"))
    previous_c = np.r_[-1, np.where(connectivity.has_peptide_bond, c[:-1], -1)]
    next_n = np.r_[np.where(connectivity.has_peptide_bond, n[1:], -1), -1]
    quartets = {"phi": (previous_c, n, ca, c), "psi": (n, ca, c, next_n)}
    return _collect_torsions(connectivity, selected, quartets)


def build_side_chain_torsions(connectivity: Connectivity, selected: np.ndarray) -> Torsions:
    system = connectivity.system
    path = [system.find_atoms(name) for name in ("N", "CA", "CB")]
    path += [system.find_atoms(*names) for names in _SIDE_CHAIN_ATOMS]
    # A ligand may have some of these atom names, but not the whole path from N.
    path = list(np.where(np.minimum.accumulate(path) < 0, -1, path))
    quartets = {f"chi{k + 1}": tuple(path[k : k + 4]) for k in range(len(_SIDE_CHAIN_ATOMS))}
    return _collect_torsions(connectivity, selected, quartets)


def _collect_torsions(
    connectivity: Connectivity, selected: np.ndarray, quartets: dict[str, tuple[np.ndarray, ...]]
) -> Torsions:
    """`quartets` has, for each kind of torsion, four arrays of one atom per residue."""
    kinds, atoms = list(quartets), np.array(list(quartets.values()), np.int32).transpose(2, 0, 1)
    residues, columns = np.nonzero(np.isin(atoms, selected).all(axis=2))
    labels = connectivity.residue_labels
    names = [f"{kinds[kind]} {labels[r]}" for r, kind in zip(residues, columns, strict=True)]
    return Torsions(names, np.ascontiguousarray(atoms[residues, columns]))


def get_bodies(connectivity: Connectivity, atoms: np.ndarray) -> np.ndarray:
    """All chains are one body: a complex may be wider than half of the box."""
    molecules = connectivity.atom_molecules[atoms]
    return np.where(connectivity.is_chain[molecules], 0, 1 + molecules)


def build_all_distances(connectivity: Connectivity, selected: np.ndarray) -> Distances:
    if not 2 <= len(selected) <= MAX_DISTANCE_ATOMS:
        error = ValueError(
            f"distances need from 2 to {MAX_DISTANCE_ATOMS} atoms, and {len(selected)} are selected"
        )
        raise add_hint(error, ParameterHint("select", ..., "to choose atoms, such as 'name CA'"))
    labels = _label_atoms(connectivity, selected.tolist())
    pairs = np.column_stack(np.triu_indices(len(selected), 1))
    names = [f"{labels[a]} to {labels[b]}" for a, b in selected[pairs].tolist()]
    return Distances.build(
        names, list(selected[:, None]), get_bodies(connectivity, selected), pairs
    )


def build_pair_distances(
    connectivity: Connectivity, selected: np.ndarray, pairs: Pairs
) -> Distances:
    """The minimum distance between the two sides of each pair."""
    resolve = cache(partial(select_atoms, connectivity.system.topology))
    sides = list(dict.fromkeys(side for pair in pairs for side in pair))
    groups = [resolve(side) for side in sides]
    if len(excluded := np.setdiff1d(np.concatenate(groups), selected)):
        label = connectivity.get_atom_label(excluded[0])
        error = ValueError(f"pairs uses the atom {label}, which is not selected")
        raise add_hint(error, ParameterHint("select", ..., "to include it"))
    for a, b in pairs:
        if not set(resolve(a).tolist()).isdisjoint(resolve(b).tolist()):
            raise ValueError(f"the sides {a!r} and {b!r} of a pair share an atom")

    atom_labels = _label_atoms(connectivity, [group[0] for group in groups if len(group) == 1])
    labels = {
        side: atom_labels[group[0]]
        if len(group) == 1
        else side
        if isinstance(side, str)
        else f"atoms {list(side)}"
        for side, group in zip(sides, groups, strict=True)
    }
    molecules = [np.unique(connectivity.atom_molecules[group]) for group in groups]
    bodies = [indices[0] if len(indices) == 1 else -1 for indices in molecules]
    positions = {side: index for index, side in enumerate(sides)}
    names = [f"{labels[a]} to {labels[b]}" for a, b in pairs]
    return Distances.build(names, groups, bodies, [[positions[a], positions[b]] for a, b in pairs])


def _label_atoms(connectivity: Connectivity, atoms: Iterable[int]) -> dict[int, str]:
    """Unique labels: a ligand may have several atoms of one name."""
    labels = {atom: connectivity.get_atom_label(atom) for atom in atoms}
    counts = Counter(labels.values())
    return {
        atom: f"{label}#{atom}" if counts[label] > 1 else label for atom, label in labels.items()
    }
