"""DCD files of CHARMM, NAMD, OpenMM, LAMMPS and converters.

The file is a sequence of Fortran records, each between two markers that hold its length. The frame
count is taken from the file size, because many writers leave the one in the header stale.
"""

import os
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from specfast.io.molecular.formats.base import (
    NM_PER_ANGSTROM,
    Frames,
    ScannedFrames,
    TrajectoryFile,
    build_boxes,
    build_damage_error,
    split_frame_range,
)
from specfast.io.molecular.formats.records import read_records

_CONTROL_RECORD_BYTES = 84
_PS_PER_AKMA_TIME = 0.04888821
# Other writers put a placeholder, or a value in other units, in the time step field.
_TITLES_WITH_TIME_STEP = (b"Created by OpenMM", b"CREATED BY NAMD")
# The CHARMM version in the header of files that NAMD, VMD, OpenMM and LAMMPS write.
_EMULATED_VERSION = 24


class DcdFile(TrajectoryFile):
    is_thread_safe = True

    def scan_frames(self) -> Iterator[ScannedFrames]:
        with open(self.path, "rb") as file:
            self._file_bytes = os.fstat(file.fileno()).st_size
            self._read_header(file)
            self._start = file.tell()
        # With fixed atoms, only the first frame has every atom.
        self._first_dtype = self._build_frame_dtype(self.atom_count)
        self._dtype = self._build_frame_dtype(len(self._free_atoms))
        remaining = self._file_bytes - self._start
        later_count, extra = divmod(remaining - self._first_dtype.itemsize, self._dtype.itemsize)
        frame_count = max(0, later_count + 1)
        if remaining and (extra or not frame_count):
            self._report_truncation(frame_count)
        return map(ScannedFrames, split_frame_range(frame_count))

    def decode_frames(self, locations: np.ndarray, atoms: np.ndarray) -> Frames:
        indices = locations[:, 0]
        if len(self._free_atoms) == self.atom_count:
            return self._read_frames(self._start, self._dtype, indices, atoms)
        first = self._read_frames(self._start, self._first_dtype, np.zeros(1, int), atoms)
        frames = Frames(*(array.repeat(len(indices), axis=0) for array in first))
        _, columns, free_columns = np.intersect1d(atoms, self._free_atoms, return_indices=True)
        start = self._start + self._first_dtype.itemsize - self._dtype.itemsize
        rows = slice(int(indices[0] == 0), None)
        later = self._read_frames(start, self._dtype, indices[rows], free_columns)
        frames.xyz[rows, columns], frames.boxes[rows] = later
        return frames

    def _read_header(self, file: BinaryIO) -> None:
        signature = file.read(12)
        marker_bytes = signature.find(b"CORD")
        if marker_bytes not in (4, 8):
            raise ValueError("the file does not start with the header of a DCD coordinate file")
        self._order = "<" if signature[0] == _CONTROL_RECORD_BYTES else ">"
        self._marker = np.dtype(f"{self._order}i{marker_bytes}")
        file.seek(0)
        integer = f"{self._order}i4"
        control = np.frombuffer(self._read_record(file, _CONTROL_RECORD_BYTES)[4:], integer)
        title = self._read_title(file)
        self._check_atom_count(int(np.frombuffer(self._read_record(file, 4), integer)[0]))
        # Version 0 is X-PLOR, whose time step is a double that overlaps the unit cell flag.
        self._version = int(control[19])
        self._has_cell, self._has_fourth_axis = (self._version != 0) & (control[10:12] != 0)
        self._free_atoms = np.arange(self.atom_count)
        if fixed_count := int(control[8]):
            record = self._read_record(file, 4 * (self.atom_count - fixed_count))
            self._free_atoms = np.frombuffer(record, integer) - 1
        if any(marker in title for marker in _TITLES_WITH_TIME_STEP):
            step = float(control.view(f"{self._order}f4")[9]) * int(control[2]) * _PS_PER_AKMA_TIME
            self.time_step = float(f"{step:.5g}") if 0 < step < np.inf else None

    def _read_title(self, file: BinaryIO) -> bytes:
        # The line count gives the size, because older MDAnalysis wrote wrong markers here.
        start = file.tell()
        count_bytes = file.read(self._marker.itemsize + 4)[-4:]
        file.seek(start)
        line_count = int.from_bytes(count_bytes, "little" if self._order == "<" else "big")
        return self._read_record(file, 4 + 80 * line_count)

    def _read_record(self, file: BinaryIO, size: int) -> bytes:
        marker = file.read(self._marker.itemsize)
        if marker and 0 <= size < self._file_bytes:
            content = file.read(size)
            if file.read(self._marker.itemsize) == marker:
                return content
        raise ValueError("the DCD header is damaged or cut short")

    def _build_frame_dtype(self, atom_count: int) -> np.dtype:
        def build_record(real: str, count: int) -> list[tuple]:
            values = ("values", self._order + real, (count,))
            return [("head", self._marker), values, ("tail", self._marker)]

        cell = [("cell", build_record("f8", 6))] if self._has_cell else []
        axis_count = 4 if self._has_fourth_axis else 3
        return np.dtype([*cell, ("axes", build_record("f4", atom_count), (axis_count,))])

    def _read_frames(
        self, start: int, dtype: np.dtype, indices: np.ndarray, atoms: np.ndarray
    ) -> Frames:
        frames = Frames.allocate(len(indices), len(atoms))
        for rows, records in read_records(self.path, start, dtype, indices):
            axes = records["axes"]
            values = axes["values"]
            record_bytes = 4 * values.shape[2]
            is_valid = ((axes["head"] == record_bytes) & (axes["tail"] == record_bytes)).all(axis=1)
            if not is_valid.all():
                raise build_damage_error(indices[rows][is_valid.argmin()], "invalid record marker")
            with np.errstate(all="ignore"):
                for axis in range(3):
                    selected = values[:, axis]
                    selected = selected if len(atoms) == selected.shape[1] else selected[:, atoms]
                    np.multiply(selected, NM_PER_ANGSTROM, out=frames.xyz[rows, :, axis])
                if self._has_cell:
                    cells = records["cell"]["values"]
                    frames.boxes[rows] = NM_PER_ANGSTROM * _convert_cells(cells, self._version)
        return frames


def _convert_cells(cells: np.ndarray, version: int) -> np.ndarray:
    """Box vectors (frames, 9) from the lower triangles (frames, 6) of the unit cell records.

    CHARMM and cpptraj store the symmetric matrix of box vectors. The others store lengths on the
    diagonal, and off it gamma, beta and alpha as cosines or in degrees.
    """
    diagonal, off_diagonal = cells[:, [0, 2, 5]], cells[:, [4, 3, 1]]
    is_cosine = (abs(off_diagonal) <= 1).all(axis=1)
    is_degrees = ((off_diagonal >= 20) & (off_diagonal <= 160)).all(axis=1)
    if version > _EMULATED_VERSION:
        # The matrix of a reduced cell has no off-diagonal element near half of the diagonal.
        is_matrix = ~(is_degrees & (off_diagonal.max(axis=1) > 0.4 * diagonal.min(axis=1)))
        is_matrix &= (off_diagonal != 90).all(axis=1)
    else:
        is_matrix = ~is_cosine & ~is_degrees
    angles = np.where(is_cosine[:, None], 90 - np.degrees(np.arcsin(off_diagonal)), off_diagonal)
    matrices = cells[:, [0, 1, 3, 1, 2, 4, 3, 4, 5]]
    return np.where(is_matrix[:, None], matrices, build_boxes(diagonal, angles))
