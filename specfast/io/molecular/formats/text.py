"""Text trajectories, one frame at a time: GRO, PDB, XYZ, LAMMPS dumps and AMBER mdcrd."""

import math
import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedIOBase
from itertools import batched, count, islice

import numpy as np

from specfast.io.molecular.formats.base import (
    NM_PER_ANGSTROM,
    SCAN_FRAMES,
    Frames,
    ScannedFrames,
    TrajectoryFile,
    build_boxes,
    build_damage_error,
)
from specfast.io.paths import open_decompressed

type Lines = list[bytes]
# Positions (atoms, 3) and box vectors (9,) or None, in nm.
type ParsedFrame = tuple[np.ndarray, np.ndarray | None]

_MAX_LINE_BYTES = 1 << 16
# The length unit of each LAMMPS unit style that does not use Å.
_NM_PER_UNIT = {b"nano": 1.0, b"micro": 1e3, b"cgs": 1e7, b"si": 1e9, b"electron": 0.0529177211}
_TITLE_TIME = re.compile(rb"\bt= *(-?\d+\.?\d*(?:e[-+]?\d+)?)( +step=)?")


class TextFile(TrajectoryFile):
    """The scan and the decoder each have a stream, so that both only move forward."""

    _stream: BufferedIOBase | None = None

    @abstractmethod
    def _read_frame(self, lines: Iterator[bytes], frame: int) -> Lines:
        """The lines of the next frame, or none at the end. EOFError if it is incomplete."""

    @abstractmethod
    def _parse_frame(self, lines: Lines, atoms: list[int]) -> ParsedFrame: ...

    def _parse_time(self, lines: Lines) -> float | None:
        return None

    def _read_file_header(self, stream: BufferedIOBase) -> None:
        """Leave `stream` at the first frame."""

    def scan_frames(self) -> Iterator[ScannedFrames]:
        has_times = None
        for batch in batched(self._scan_frames(), SCAN_FRAMES, strict=False):
            if has_times is None:
                has_times = batch[0][2] is not None
            locations = np.array([item[:2] for item in batch], np.int64)
            times = np.array([item[2] for item in batch], float) if has_times else None
            yield ScannedFrames(locations, times)

    def decode_frames(self, locations: np.ndarray, atoms: np.ndarray) -> Frames:
        self._stream = stream = self._stream or open_decompressed(self.path)
        frames, atom_list = Frames.allocate(len(locations), len(atoms)), atoms.tolist()
        for row, (frame, offset) in enumerate(locations.tolist()):
            stream.seek(offset)
            with _report_damage(frame, EOFError, ValueError, LookupError):
                lines = self._read_frame(iterate_lines(stream), frame)
                frames.xyz[row], box = self._parse_frame(lines, atom_list)
                frames.boxes[row] = 0 if box is None else box
        return frames

    def close(self) -> None:
        if self._stream:
            self._stream.close()

    def _scan_frames(self) -> Iterator[tuple[int, int, float | None]]:
        frame = 0
        try:
            with open_decompressed(self.path) as stream:
                self._read_file_header(stream)
                for frame in count():
                    offset = stream.tell()
                    if not (lines := self._read_frame(iterate_lines(stream), frame)):
                        return
                    if not lines[-1].endswith(b"\n"):
                        self._check_last_line(lines)
                    yield frame, offset, self._parse_time(lines)
        except EOFError:
            self._report_truncation(frame)

    def _check_last_line(self, lines: Lines) -> None:
        """A line without a terminator is complete unless it lacks fields or decimals."""
        try:
            self._parse_frame(lines, [self.atom_count - 1])
        except (ValueError, LookupError) as error:
            raise EOFError from error
        decimals = [len(field.partition(b".")[2]) for field in lines[-1].split()[-3:]]
        if len(decimals) == 3 and decimals[2] < min(decimals[:2]):
            raise EOFError

    def _check_count_line(self, line: bytes, frame: int) -> None:
        if not line.endswith(b"\n"):
            raise EOFError
        with _report_damage(frame, ValueError):
            atom_count = int(line[:80])
        self._check_atom_count(atom_count, frame)

    def _parse_title_time(self, title: bytes) -> float | None:
        if not (match := _TITLE_TIME.search(title)):
            return None
        # GROMACS adds the step. Converters write frame indices as times if they know no better.
        self.time_unit = "ps" if match[2] else None
        return float(match[1])


class GroFile(TextFile):
    def _read_frame(self, lines: Iterator[bytes], frame: int) -> Lines:
        header = list(islice(lines, 2))
        if not b"".join(header).strip() and _is_exhausted(lines):
            return []
        self._check_count_line(header[1] if len(header) == 2 else b"", frame)
        return header + _take_lines(lines, self.atom_count + 1)

    def _parse_time(self, lines: Lines) -> float | None:
        return self._parse_title_time(lines[0])

    def _parse_frame(self, lines: Lines, atoms: list[int]) -> ParsedFrame:
        # The precision is variable: the field width is the distance between decimal points.
        point = lines[2].index(b".", 20)
        width = lines[2].index(b".", point + 1) - point
        xyz = _parse_fields([lines[2 + atom][20 : 20 + 3 * width] for atom in atoms], width)
        values = np.array(lines[-1].split(), float)
        box = np.diag(values).ravel() if len(values) == 3 else values[[0, 3, 4, 5, 1, 6, 7, 8, 2]]
        return xyz.reshape(len(atoms), 3), box


class PdbFile(TextFile):
    # Per nm^3, ten times the density of water: the cell is a placeholder.
    _MAX_ATOM_DENSITY = 1000
    # The first CRYST1 record applies to models that have none.
    _default_cell: bytes | None = None

    def _read_frame(self, lines: Iterator[bytes], frame: int) -> Lines:
        """The title and the cell record, each possibly empty, and then the atom records."""
        title, cell, atoms, is_terminated = b"", b"", [], False
        alternates = set()
        for line in lines:
            if line.startswith((b"ATOM", b"HETATM")):
                if line[16:17].strip():
                    # Only the first alternate location of an atom counts, as in the topology.
                    if (key := line[12:16] + line[21:27]) in alternates:
                        continue
                    alternates.add(key)
                atoms.append(line)
            elif line.startswith(b"CRYST1"):
                cell = line
            elif line.startswith(b"TITLE"):
                title += line
            elif atoms and line.startswith((b"END", b"MODEL")):
                is_terminated = True
                break
        if not atoms:
            return []
        if frame and not is_terminated and len(atoms) < self.atom_count:
            raise EOFError
        self._check_atom_count(len(atoms), frame)
        self._default_cell = self._default_cell or cell
        return [title, cell or self._default_cell, *atoms]

    def _check_last_line(self, lines: Lines) -> None:
        if len(lines[-1]) < 54:
            raise EOFError

    def _parse_time(self, lines: Lines) -> float | None:
        return self._parse_title_time(lines[0])

    def _parse_frame(self, lines: Lines, atoms: list[int]) -> ParsedFrame:
        xyz = _parse_fields([lines[2 + atom][30:54].ljust(24) for atom in atoms], 8).reshape(
            len(atoms), 3
        )
        cell, box = lines[1], None
        # A cell with any other space group is crystallographic, not a simulation box.
        if cell[6:54].strip() and cell[55:66].replace(b" ", b"").strip() in (b"", b"P1"):
            lengths, angles = np.array(cell[6:54].split(), float).reshape(2, 1, 3)
            lengths *= NM_PER_ANGSTROM
            if self.atom_count < self._MAX_ATOM_DENSITY * lengths.prod():
                box = build_boxes(lengths, angles)[0]
        return NM_PER_ANGSTROM * xyz, box


class XyzFile(TextFile):
    """Also extended XYZ, whose comment line has the box."""

    def _read_frame(self, lines: Iterator[bytes], frame: int) -> Lines:
        if (first := next(filter(bytes.strip, lines), None)) is None:
            return []
        self._check_count_line(first, frame)
        return _take_lines(lines, self.atom_count + 1)

    def _parse_frame(self, lines: Lines, atoms: list[int]) -> ParsedFrame:
        xyz = np.array([lines[1 + atom].split()[1:4] for atom in atoms], float)
        lattice = re.search(rb'Lattice="([^"]*)"', lines[0])
        is_periodic = lattice and not re.search(rb'pbc="F\w* F\w* F\w*"', lines[0])
        box = np.array(lattice[1].split(), float) if lattice and is_periodic else np.zeros(9)
        return NM_PER_ANGSTROM * xyz.reshape(len(atoms), 3), NM_PER_ANGSTROM * box


class LammpsFile(TextFile):
    """Dumps of style `atom` or `custom`. Lengths are in Å unless the file has `ITEM: UNITS`."""

    time_unit = "steps"
    # A non-periodic box vector is multiplied by this, so that no image along it is ever nearest.
    _NON_PERIODIC_FACTOR = 1000
    _scale = NM_PER_ANGSTROM

    def _read_frame(self, lines: Iterator[bytes], frame: int) -> Lines:
        """The step, the box header and its three rows, the column header, and the atoms."""
        items: dict[bytes, Lines] = {}
        for line in filter(bytes.strip, lines):
            if not line.endswith(b"\n"):
                raise EOFError
            if not line.startswith(b"ITEM: "):
                raise build_damage_error(frame, f"expected ITEM, not {line[:40]!r}")
            name = b"".join(line.split()[1:2])
            row_count = {b"BOX": 3, b"ATOMS": self.atom_count}.get(name, 1)
            items[name] = [line, *_take_lines(lines, row_count)]
            if name == b"NUMBER":
                self._check_count_line(items[name][1], frame)
            elif name == b"UNITS":
                self._scale = _NM_PER_UNIT.get(items[name][1].strip(), NM_PER_ANGSTROM)
            elif name == b"ATOMS":
                with _report_damage(frame, KeyError):
                    return items[b"TIMESTEP"][1:] + items[b"BOX"] + items[name]
        if items:
            raise EOFError
        return []

    def _parse_time(self, lines: Lines) -> float | None:
        return float(lines[0])

    def _parse_frame(self, lines: Lines, atoms: list[int]) -> ParsedFrame:
        origin, vectors = self._parse_box(lines[1], np.loadtxt(lines[2:5], ndmin=2))
        columns = lines[5].decode().split()[2:]
        for style in ("", "u", "s", "su"):
            if set(names := [axis + style for axis in "xyz"]) <= set(columns):
                break
        else:
            raise ValueError(f"the columns {' '.join(columns)} have no x, y and z of one style")
        names += ["id"] * ("id" in columns)
        table = np.loadtxt(lines[6:], usecols=[columns.index(name) for name in names], ndmin=2)
        # Each process writes its own atoms, so their order changes between frames.
        xyz = table[table[:, 3].argsort()[atoms] if "id" in columns else atoms, :3]
        if "s" in style:
            xyz = origin + xyz @ vectors
        for axis, flag in enumerate(re.findall(rb"\b[pfsm]{2}\b", lines[1])):
            vectors[axis] *= 1 if flag == b"pp" else self._NON_PERIODIC_FACTOR
        return self._scale * xyz, self._scale * vectors.ravel()

    @staticmethod
    def _parse_box(header: bytes, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The origin and the box vectors."""
        if b"abc" in header:
            return rows[:, 3], rows[:, :3]
        # The bounds of a triclinic box are those of its orthogonal bounding box.
        xy, xz, yz = rows[:, 2] if b"xy" in header else (0, 0, 0)
        low = rows[:, 0] - [min(0, xy, xz, xy + xz), min(0, yz), 0]
        high = rows[:, 1] - [max(0, xy, xz, xy + xz), max(0, yz), 0]
        return low, np.diag(high - low) + np.array([[0, 0, 0], [xy, 0, 0], [xz, yz, 0]])


class MdcrdFile(TextFile):
    """A title, and then for each frame ten F8.3 values per line and an optional box line."""

    # A box line has only lengths: AMBER takes the angle from the topology.
    box_angle = 90.0

    def _read_file_header(self, stream: BufferedIOBase) -> None:
        lines = iterate_lines(stream)
        title = next(lines, b"")
        if title.startswith(b"*"):
            raise ValueError("this is a CHARMM coordinate file, not an AMBER trajectory")
        self._line_count = math.ceil(3 * self.atom_count / 10)
        first_frame = list(islice(lines, self._line_count + 1))
        following = first_frame[self._line_count :]
        field_count = len(following[0].split()) if following else 0
        self._has_box = field_count in (3, 6) and field_count != 3 * self.atom_count
        self._has_box &= len(b"".join(following).rstrip()) < 80
        stream.seek(len(title))
        if following:
            with _report_damage(0, ValueError):
                self._parse_frame(first_frame, [0])

    def _read_frame(self, lines: Iterator[bytes], frame: int) -> Lines:
        if (first := next(filter(bytes.strip, lines), None)) is None:
            return []
        return [first, *_take_lines(lines, self._line_count - 1 + self._has_box)]

    def _parse_frame(self, lines: Lines, atoms: list[int]) -> ParsedFrame:
        values = _parse_fields([line.rstrip() for line in lines[: self._line_count]], 8)
        if len(values) != 3 * self.atom_count:
            raise ValueError(f"the values do not match the topology's {self.atom_count} atoms")
        box = None
        if self._has_box:
            cell = np.array(lines[-1].split(), float)[None]
            angles = cell[:, 3:] if cell.size == 6 else np.full((1, 3), self.box_angle)
            box = build_boxes(NM_PER_ANGSTROM * cell[:, :3], angles)[0]
        return NM_PER_ANGSTROM * values.reshape(-1, 3)[atoms], box


def iterate_lines(stream: BufferedIOBase) -> Iterator[bytes]:
    return iter(partial(stream.readline, _MAX_LINE_BYTES), b"")


def _take_lines(lines: Iterator[bytes], line_count: int) -> Lines:
    if len(result := list(islice(lines, line_count))) < line_count:
        raise EOFError
    return result


def _is_exhausted(lines: Iterator[bytes]) -> bool:
    return not any(map(bytes.strip, lines))


def _parse_fields(parts: Lines, width: int) -> np.ndarray:
    return np.frombuffer(b"".join(parts), f"S{width}").astype(float)


@contextmanager
def _report_damage(frame: int, *error_types: type[Exception]) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except error_types as error:
        raise build_damage_error(frame, error) from error
