"""Formats that MDTraj decodes: single structures, and uncommon trajectories."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from specfast._errors import import_extra
from specfast.io.chunks import CHUNK_BYTES
from specfast.io.molecular.formats.base import (
    Frames,
    ScannedFrames,
    TrajectoryFile,
    build_boxes,
    build_locations,
)
from specfast.io.paths import get_suffix

_SUFFIXES_WITHOUT_TOPOLOGY = (".dtr", ".rst7", ".ncrst", ".inpcrd", ".restrt")
MDTRAJ_SUFFIXES = (
    *_SUFFIXES_WITHOUT_TOPOLOGY,
    ".cif",
    ".mmcif",
    ".pdbx",
    ".mol2",
    ".arc",
    ".gsd",
    ".lh5",
)


class MdtrajFile(TrajectoryFile):
    _chunks: Iterator[tuple[int, Any]] | None = None
    _chunk_start = 0
    _chunk: Any = ()

    def scan_frames(self) -> Iterator[ScannedFrames]:
        has_times = get_suffix(self.path) == ".dtr"
        for first, chunk in self._iterate_chunks():
            yield ScannedFrames(
                build_locations(first, len(chunk)), chunk.time if has_times else None
            )

    def decode_frames(self, locations: np.ndarray, atoms: np.ndarray) -> Frames:
        self._chunks = self._chunks or self._iterate_chunks()
        frames = Frames.allocate(len(locations), len(atoms))
        for row, frame in enumerate(locations[:, 0].tolist()):
            while frame >= self._chunk_start + len(self._chunk):
                self._chunk_start, self._chunk = next(self._chunks)
                self._boxes = get_boxes(self._chunk)
            frames.xyz[row] = self._chunk.xyz[frame - self._chunk_start, atoms]
            frames.boxes[row] = self._boxes[frame - self._chunk_start]
        return frames

    def close(self) -> None:
        self._chunks = None

    @cached_property
    def _options(self) -> dict[str, Any]:
        """MDTraj requires a topology for these formats, but uses only its atom count."""
        if get_suffix(self.path) not in _SUFFIXES_WITHOUT_TOPOLOGY:
            return {}
        topology = import_extra("mdtraj", "mdtraj").Topology()
        residue = topology.add_residue("UNK", topology.add_chain())
        for _ in range(self.atom_count):
            topology.add_atom("X", None, residue)
        return {"top": topology}

    @cached_property
    def _loaded(self) -> Any:
        return import_extra("mdtraj", "mdtraj").load(self.path, **self._options)

    def _iterate_chunks(self) -> Iterator[tuple[int, Any]]:
        mdtraj = import_extra("mdtraj", "mdtraj")
        first, size = 0, max(1, CHUNK_BYTES // (12 * self.atom_count))
        try:
            # `iterload` fails for the other formats.
            is_streamed = get_suffix(self.path) == ".dtr"
            chunks = mdtraj.iterload(self.path, size, **self._options) if is_streamed else None
            for chunk in chunks or [self._loaded]:
                if chunk.n_atoms != self.atom_count:
                    raise ValueError(f"it has {chunk.n_atoms} atoms")
                yield first, chunk
                first += len(chunk)
        except ImportError, MemoryError:
            raise
        except Exception as error:
            # MDTraj reports an invalid file with almost every type of exception.
            raise ValueError(
                f"frame {first} or later: the file is damaged or cut short, or does not have the "
                f"topology's {self.atom_count} atoms ({error})"
            ) from error


def get_boxes(trajectory: Any) -> np.ndarray:
    """The boxes of an `mdtraj.Trajectory`; its `unitcell_vectors` is slower than decoding."""
    if trajectory.unitcell_lengths is None:
        return np.zeros((len(trajectory), 9), np.float32)
    return build_boxes(trajectory.unitcell_lengths, trajectory.unitcell_angles)
