"""MDAnalysis universes and atom groups as sources. MDAnalysis itself is never imported here."""

import re
from collections.abc import Iterator
from itertools import batched, groupby
from typing import Any

import numpy as np

from specfast._errors import import_extra
from specfast.io.molecular.formats import open_trajectory
from specfast.io.molecular.formats.base import (
    NM_PER_ANGSTROM,
    SCAN_FRAMES,
    Frames,
    ScannedFrames,
    TrajectoryFile,
    build_locations,
)
from specfast.io.paths import get_suffix

# Readers whose files are decoded directly, which is faster and parallel.
_DIRECT_READERS = {("XTCReader", ".xtc"), ("TRRReader", ".trr"), ("DCDReader", ".dcd")}


class _ReaderFile(TrajectoryFile):
    """The frames of any MDAnalysis reader, with its transformations applied."""

    def __init__(self, name: str, reader: Any) -> None:
        super().__init__(name, reader.n_atoms, allow_truncated=False)
        self._reader = reader
        self._initial_frame = reader.frame

    def scan_frames(self) -> Iterator[ScannedFrames]:
        # The whole scan precedes decoding, because both move the reader.
        stamps = [step.data.get("time", np.nan) for step in self._reader]
        has_times = np.isfinite(stamps).all()
        for index, times in enumerate(batched(stamps, SCAN_FRAMES, strict=False)):
            locations = build_locations(index * SCAN_FRAMES, len(times))
            yield ScannedFrames(locations, np.array(times, float) if has_times else None)

    def decode_frames(self, locations: np.ndarray, atoms: np.ndarray) -> Frames:
        frames = Frames.allocate(len(locations), len(atoms))
        for row, frame in enumerate(locations[:, 0].tolist()):
            step = self._reader[frame]
            frames.xyz[row] = NM_PER_ANGSTROM * step.positions[atoms]
            if step.dimensions is not None:
                frames.boxes[row] = NM_PER_ANGSTROM * step.triclinic_dimensions.ravel()
        return frames

    def close(self) -> None:
        self._reader[self._initial_frame]


def open_universe(
    source: Any, name: str, atom_count: int, allow_truncated: bool
) -> Iterator[TrajectoryFile]:
    """The trajectory of `source`. The files of a chain are separate unless it is `continuous`."""
    if not hasattr(source.universe, "trajectory"):
        raise ValueError(f"{name} has no trajectory")
    trajectory = source.universe.trajectory
    if trajectory.n_atoms != atom_count:
        raise ValueError(f"{name} has {trajectory.n_atoms} atoms, and the topology {atom_count}")
    if trajectory.transformations or getattr(trajectory, "continuous", False):
        yield _ReaderFile(name, trajectory)
        return
    for reader in getattr(trajectory, "readers", [trajectory]):
        path = str(reader.filename)
        if (type(reader).__name__, get_suffix(path)) in _DIRECT_READERS and reader.convert_units:
            yield open_trajectory(path, atom_count, allow_truncated)
        else:
            yield _ReaderFile(name, reader)


def list_groups(source: Any) -> list[Any]:
    """`ReadOptions.universe` as a list of universes or atom groups."""
    return [] if source is None else list(source) if isinstance(source, tuple) else [source]


def get_group_atoms(groups: list[Any]) -> np.ndarray:
    """The ascending atom indices, which must be the same in all `groups`."""
    if any(hasattr(group, "update_selection") for group in groups):
        raise ValueError("the atoms of an updating AtomGroup change; pass group.atoms to fix them")
    first, *others = (np.unique(group.atoms.indices) for group in groups)
    if not all(np.array_equal(atoms, first) for atoms in others):
        raise ValueError("the universes or atom groups do not have the same atom indices")
    return first


def convert_topology(universe: Any) -> Any:
    """The `mdtraj.Topology` of all atoms of `universe`."""
    mdtraj = import_extra("mdtraj", "mdtraj")
    atoms = universe.atoms

    def get_values(attribute: str, default: object) -> list[Any]:
        return np.broadcast_to(getattr(atoms, attribute, default), len(atoms)).tolist()

    rows = zip(
        zip(get_values("segindices", 0), get_values("chainIDs", ""), strict=True),
        zip(atoms.resindices, get_values("resnames", "UNK"), get_values("resids", 1), strict=True),
        get_values("names", "X"),
        get_values("elements", ""),
        strict=True,
    )
    topology = mdtraj.Topology()
    for (_, chain_id), chain_rows in groupby(rows, lambda row: row[0]):
        chain = topology.add_chain(chain_id or None)
        for (_, residue_name, number), residue_rows in groupby(chain_rows, lambda row: row[1]):
            residue = topology.add_residue(residue_name, chain, number)
            for _, _, name, symbol in residue_rows:
                topology.add_atom(name, get_element(symbol or re.sub(r"\d", "", name)[:1]), residue)
    topology.create_standard_bonds()
    if hasattr(atoms, "bonds"):
        known = {frozenset((first.index, second.index)) for first, second in topology.bonds}
        for pair in atoms.bonds.indices.tolist():
            if frozenset(pair) not in known:
                topology.add_bond(*map(topology.atom, pair))
    return topology


def get_element(symbol: str) -> Any:
    elements = import_extra("mdtraj", "mdtraj").element
    try:
        return elements.get_by_symbol(symbol)
    except KeyError:
        return elements.virtual
