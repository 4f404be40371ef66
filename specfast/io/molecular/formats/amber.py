"""Trajectories in the AMBER convention: NetCDF, and MDTraj's HDF5, which uses the same names.

The classic NetCDF header is parsed here because SciPy's reader maps the whole file, and fails if
the last record is incomplete.
"""

import math
import os
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from specfast._errors import import_extra
from specfast.io.chunks import READ_BYTES
from specfast.io.molecular.formats.base import (
    NM_PER_ANGSTROM,
    Frames,
    ScannedFrames,
    TrajectoryFile,
    build_boxes,
    split_frame_range,
)
from specfast.io.molecular.formats.records import read_records

_FRAME_VARIABLES = ("coordinates", "cell_lengths", "cell_angles")
# NetCDF type codes start at 1.
_TYPES = ("", "i1", "S1", ">i2", ">i4", ">f4", ">f8", "u1", ">u2", ">u4", ">i8", ">u8")


class _Variable(NamedTuple):
    dtype: np.dtype
    offset: int
    attrs: dict[str, np.ndarray]


class _HeaderParser:
    """The header of the classic format, in versions 1, 2 (64-bit offsets) and 5 (64-bit counts)."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.file_bytes = os.fstat(file.fileno()).st_size
        version = self._read_bytes(4)[3]
        self._count_bytes = 8 if version == 5 else 4
        self.record_count = self._read_integer()
        # A writer that streams its output sets every bit.
        self.is_streamed = self.record_count == (1 << 8 * self._count_bytes) - 1
        lengths = [self._read_integer() for _ in self._read_names()]
        self._read_attributes()
        self.record_variables: dict[str, _Variable] = {}
        for name in self._read_names():
            shape = [lengths[self._read_integer()] for _ in range(self._read_integer())]
            attributes = self._read_attributes()
            element = _TYPES[self._read_integer(4)]
            self._read_integer()
            offset = self._read_integer(4 if version == 1 else 8)
            # The record dimension has length 0.
            if shape[:1] == [0]:
                dtype = np.dtype((element, tuple(shape[1:])))
                self.record_variables[name] = _Variable(dtype, offset, attributes)

    def _read_bytes(self, count: int) -> bytes:
        if self._file.tell() + count > self.file_bytes:
            raise EOFError
        return self._file.read(count + -count % 4)[:count]

    def _read_integer(self, size: int | None = None) -> int:
        return int.from_bytes(self._read_bytes(size or self._count_bytes))

    def _read_names(self) -> Iterator[str]:
        """The name of each element of a list; the caller reads the rest of the element."""
        self._read_integer(4)
        for _ in range(self._read_integer()):
            yield self._read_bytes(self._read_integer()).decode(errors="replace")

    def _read_attributes(self) -> dict[str, np.ndarray]:
        attributes = {}
        for name in self._read_names():
            dtype = np.dtype(_TYPES[self._read_integer(4)])
            content = self._read_bytes(self._read_integer() * dtype.itemsize)
            attributes[name] = np.frombuffer(content, dtype)
        return attributes


class NetcdfFile(TrajectoryFile):
    is_thread_safe = True

    def scan_frames(self) -> Iterator[ScannedFrames]:
        try:
            with open(self.path, "rb") as file:
                header = _HeaderParser(file)
        except (EOFError, LookupError, TypeError, ValueError, OverflowError) as error:
            raise ValueError("the NetCDF header is damaged or cut short") from error
        self._variables = variables = header.record_variables
        shape = variables["coordinates"].dtype.shape if "coordinates" in variables else ()
        self._check_atom_count(_get_atom_count(shape))
        self._start = min(variable.offset for variable in variables.values())
        self._record_bytes = sum(4 * math.ceil(v.dtype.itemsize / 4) for v in variables.values())
        complete_count = max(0, header.file_bytes - self._start) // self._record_bytes
        frame_count = min(header.record_count, complete_count)
        if frame_count < header.record_count and not header.is_streamed:
            self._report_truncation(frame_count)
        for locations in split_frame_range(frame_count):
            times = None
            if "time" in variables:
                batches = self._read_variables(("time",), locations)
                times = np.concatenate([records["time"].astype(float) for _, records in batches])
                times *= _get_scale(variables["time"])
            yield ScannedFrames(locations, times)

    def decode_frames(self, locations: np.ndarray, atoms: np.ndarray) -> Frames:
        frames = Frames.allocate(len(locations), len(atoms))
        for rows, records in self._read_variables(_FRAME_VARIABLES, locations):
            values = {name: records[name] for name in records.dtype.names or ()}
            _convert_frames(values, self._variables, atoms, frames, rows)
        return frames

    def _read_variables(
        self, names: tuple[str, ...], locations: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray]]:
        variables = {name: self._variables[name] for name in names if name in self._variables}
        layout: Any = {
            "names": list(variables),
            "formats": [variable.dtype for variable in variables.values()],
            "offsets": [variable.offset - self._start for variable in variables.values()],
            "itemsize": self._record_bytes,
        }
        return read_records(self.path, self._start, np.dtype(layout), locations[:, 0])


class Hdf5File(TrajectoryFile):
    """MDTraj's .h5 and NetCDF-4, through h5py."""

    _file: Any = None

    def scan_frames(self) -> Iterator[ScannedFrames]:
        self._file = file = import_extra("h5py", "hdf5").File(self.path, "r")
        shape: tuple[int, ...] = file["coordinates"].shape if "coordinates" in file else ()
        self._check_atom_count(_get_atom_count(shape[1:]))
        for locations in split_frame_range(shape[0]):
            rows = slice(locations[0, 0], locations[-1, 0] + 1)
            times = file["time"][rows] * _get_scale(file["time"]) if "time" in file else None
            yield ScannedFrames(locations, times)

    def decode_frames(self, locations: np.ndarray, atoms: np.ndarray) -> Frames:
        frames = Frames.allocate(len(locations), len(atoms))
        variables = {name: self._file[name] for name in _FRAME_VARIABLES if name in self._file}
        batch_size = max(1, READ_BYTES // (12 * self.atom_count))
        for first in range(0, len(locations), batch_size):
            rows = slice(first, first + batch_size)
            values = {name: variable[locations[rows, 0]] for name, variable in variables.items()}
            _convert_frames(values, variables, atoms, frames, rows)
        return frames

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


def _get_atom_count(frame_shape: tuple[int, ...]) -> int:
    if len(frame_shape) != 2 or frame_shape[1] != 3:
        raise ValueError(
            "there is no variable 'coordinates' of shape (frames, atoms, 3); "
            "a NetCDF restart file needs the suffix .ncrst"
        )
    return frame_shape[0]


def _get_scale(variable: Any) -> float:
    """The factor from the stored values to nm, ps or degrees."""
    scale = float(np.ravel(variable.attrs.get("scale_factor", 1.0))[0])
    unit = variable.attrs.get("units", "")
    unit = unit if isinstance(unit, str) else bytes(unit).decode(errors="replace")
    return scale * (NM_PER_ANGSTROM if unit.lower().startswith("angstrom") else 1.0)


def _convert_frames(
    values: Mapping[str, np.ndarray],
    variables: Mapping[str, Any],
    atoms: np.ndarray,
    frames: Frames,
    rows: slice,
) -> None:
    scales = {name: _get_scale(variables[name]) for name in values}
    xyz = values["coordinates"]
    with np.errstate(all="ignore"):
        xyz = xyz if len(atoms) == xyz.shape[1] else xyz[:, atoms]
        np.multiply(xyz, scales["coordinates"], out=frames.xyz[rows])
        if len(values) == len(_FRAME_VARIABLES):
            lengths, angles = (values[name] * scales[name] for name in _FRAME_VARIABLES[1:])
            frames.boxes[rows] = build_boxes(lengths, angles)
