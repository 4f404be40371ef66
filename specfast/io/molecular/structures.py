"""Extracts single frames of a molecular source as whole structures."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from specfast.io.files import Files, is_universe
from specfast.io.molecular.reader import MoleculeReader
from specfast.io.molecular.writer import build_atom_table
from specfast.io.paths import is_paths
from specfast.io.reader import is_molecular
from specfast.io.runs import Runs


def is_molecular_source(source: Any) -> bool:
    """Whether `extract_structures` accepts `source`."""
    return bool(_list_sources(source))


def extract_structures(source: Any, indices: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The positions (n, selected atoms, 3) in nm of n frames, and the table of their atoms.

    `source` is molecular `Files` or `Runs`, or a list of them. `indices` (n, 2) has trajectory and
    frame indices as the estimators count them. Only the requested frames are decoded.
    """
    if not (sources := _list_sources(source)):
        raise ValueError("structures require molecular trajectories, as in Files(paths, top=...)")
    readers = [
        MoleculeReader(item.options) if isinstance(item, Files) else item.molecule_reader
        for item in sources
    ]
    source_lengths = [
        reader.count_frames(item.paths) if isinstance(item, Files) else list(map(len, item))
        for item, reader in zip(sources, readers, strict=True)
    ]
    requested = _flatten_indices(indices, np.concatenate(source_lengths).astype(int))
    unique, order = np.unique(requested, return_inverse=True)
    atoms = build_atom_table(readers[0].topology)
    xyz, start = np.empty((len(unique), len(atoms), 3), np.float32), 0
    for item, reader, lengths in zip(sources, readers, source_lengths, strict=True):
        rows = slice(*unique.searchsorted([start, start + sum(lengths)]))
        if len(local := unique[rows] - start):
            if reader.topology.n_atoms != len(atoms):
                raise ValueError("the sources have different selections of atoms")
            if isinstance(item, Files):
                xyz[rows] = reader.read_frames(item.paths, local)
            else:
                ends = np.cumsum(lengths)
                runs = ends.searchsorted(local, side="right")
                xyz[rows] = [item[run][i - ends[run]] for run, i in zip(runs, local, strict=True)]
        start += sum(lengths)
    return xyz[order], atoms


def _list_sources(source: Any) -> list[Any]:
    """The `Files` and `Runs` in `source`, or none unless all of them are molecular."""
    if is_paths(source) or is_universe(source):
        source = Files(source)
    is_collection = isinstance(source, list | tuple) and not isinstance(source, Runs)
    sources = list(source) if is_collection else [source]
    return sources if all(map(_has_molecules, sources)) else []


def _has_molecules(source: Any) -> bool:
    if isinstance(source, Files):
        return source.options.universe is not None or all(map(is_molecular, source.paths))
    return isinstance(source, Runs) and source.molecule_reader is not None


def _flatten_indices(indices: ArrayLike, lengths: np.ndarray) -> np.ndarray:
    indices = np.asarray(indices)
    if indices.ndim != 2 or indices.shape[1] != 2 or indices.dtype.kind not in "iu":
        raise ValueError(f"indices must be integers of shape (n, 2), not of shape {indices.shape}")
    for trajectory, frame in indices.tolist():
        if not 0 <= trajectory < len(lengths):
            raise IndexError(f"trajectory index {trajectory} is out of range for {len(lengths)}")
        if not 0 <= frame < lengths[trajectory]:
            raise IndexError(
                f"frame index {frame} is out of range: trajectory {trajectory} has "
                f"{lengths[trajectory]} frames"
            )
    trajectories, frames = indices.astype(int).T
    return (lengths.cumsum() - lengths)[trajectories] + frames
