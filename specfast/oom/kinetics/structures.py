"""Representative structures of metastable states, as PDB files."""

import os
from pathlib import Path
from typing import Any

import numpy as np


def select_molecular_source(trajs: Any) -> Any:
    """`trajs` if structures can be read from them, else None."""
    from specfast.io.molecular.structures import is_molecular_source

    return trajs if is_molecular_source(trajs) else None


def save_state_structures(
    source: Any, indices: np.ndarray, output_directory: str | os.PathLike[str]
) -> list[Path]:
    """`indices` (states, frames, 2) holds the trajectory and frame of each structure."""
    from specfast.io.molecular.structures import extract_structures
    from specfast.io.molecular.writer import write_structures

    if source is None:
        raise ValueError(
            "the states were not found in molecular trajectories, so they have no structures; pass "
            "files=specfast.Files(paths, top=...)"
        )
    positions, atoms = extract_structures(source, indices.reshape(-1, 2))
    positions = _superpose_structures(positions, positions[0]).reshape(*indices.shape[:2], -1, 3)
    directory = Path(output_directory).expanduser()
    directory.mkdir(parents=True, exist_ok=True)
    paths = [directory / f"state_{state}.pdb" for state in range(len(indices))]
    for path, structures in zip(paths, positions, strict=True):
        write_structures(path, _superpose_structures(structures, structures[0]), atoms)
    return paths


def _superpose_structures(positions: np.ndarray, reference: np.ndarray) -> np.ndarray:
    from specfast._core.molecules import superpose_frames

    rows = np.ascontiguousarray(positions).reshape(len(positions), -1)
    aligned, deviations = np.empty_like(rows), np.empty(len(rows))
    centered = (reference - reference.mean(axis=0)).astype(float)
    weights = np.full(len(reference), 1 / len(reference))
    superpose_frames(rows, centered, weights, aligned, deviations, 1)
    return aligned.reshape(positions.shape)
