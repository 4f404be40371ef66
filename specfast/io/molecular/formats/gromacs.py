"""GROMACS XTC and TRR files, through the decoder in csrc/molecules."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from enum import IntEnum
from functools import cached_property
from itertools import islice, tee
from typing import NamedTuple

import numpy as np

from specfast._core import molecules as core
from specfast._runtime.parallel import map_in_threads
from specfast.io.molecular.formats.base import (
    Frames,
    ScannedFrames,
    TrajectoryFile,
    build_damage_error,
    build_locations,
)

# The bytes that one task scans: about 2 ms of reading, and at least some dozens of frames.
RANGE_BYTES = 1 << 22
_MIN_RANGE_BYTES_PER_ATOM = 256


class _FrameStatus(IntEnum):
    """As FrameStatus in csrc/molecules/gromacs.hpp."""

    VALID, TRUNCATED, CORRUPT, ATOM_COUNT_MISMATCH = range(4)


class _RangeScan(NamedTuple):
    """As FrameScan in csrc/molecules/gromacs.hpp."""

    offsets: np.ndarray
    times: np.ndarray
    first_offset: int
    next_offset: int
    status: int
    atom_count: int


class XtcFile(TrajectoryFile):
    is_thread_safe = True
    _is_trr = False
    # The result of `scan_range` for each of `ranges`, if other threads compute them.
    speculative_scans: Iterator[_RangeScan] | None = None

    @property
    def _source(self) -> tuple[bytes, bool, int]:
        """As GromacsFile in csrc/molecules/gromacs.hpp."""
        return os.fsencode(self.path), self._is_trr, self.atom_count

    @cached_property
    def ranges(self) -> list[tuple[int, int]]:
        size = os.path.getsize(self.path)
        length = max(RANGE_BYTES, _MIN_RANGE_BYTES_PER_ATOM * self.atom_count)
        return [(begin, min(begin + length, size)) for begin in range(0, size, length)]

    def scan_range(self, begin: int, end: int, should_search: bool) -> _RangeScan:
        return _RangeScan(*core.scan_frames(self._source, begin, end, should_search))

    def scan_frames(self) -> Iterator[ScannedFrames]:
        offset = frame_count = 0
        for _, end in self.ranges:
            scan = self.speculative_scans and next(self.speculative_scans)
            if not scan or scan.first_offset != offset:
                scan = self.scan_range(offset, end, should_search=False)
            if count := len(scan.offsets):
                yield ScannedFrames(build_locations(frame_count, count, scan.offsets), scan.times)
            offset, frame_count = scan.next_offset, frame_count + count
            if scan.status == _FrameStatus.CORRUPT:
                raise build_damage_error(frame_count, "invalid frame header")
            if scan.status == _FrameStatus.ATOM_COUNT_MISMATCH:
                self._check_atom_count(scan.atom_count, frame_count)
            if scan.status == _FrameStatus.TRUNCATED:
                self._report_truncation(frame_count)
                return
        if offset and not frame_count:
            raise ValueError("the frames have velocities or forces, but no positions")

    def decode_frames(self, locations: np.ndarray, atoms: np.ndarray) -> Frames:
        frames = Frames.allocate(len(locations), len(atoms))
        offsets = np.ascontiguousarray(locations[:, 1])
        row = core.decode_frames(self._source, offsets, atoms, frames.rows, frames.boxes)
        if row >= 0:
            raise build_damage_error(locations[row, 0], "invalid coordinate data")
        return frames


class TrrFile(XtcFile):
    """Frames that have only velocities or forces are skipped, and are not counted."""

    _is_trr = True


def scan_ahead(files: Iterable[TrajectoryFile], thread_count: int) -> Generator[TrajectoryFile]:
    """Yield `files`, while threads scan the XTC and TRR files among them.

    A header gives only the offset of the next one, and following that chain through small frames
    takes a fifth of the decoding time. Each thread therefore searches its byte range for a header,
    and `XtcFile.scan_frames` verifies that the chains of consecutive ranges connect.
    """
    current, upcoming = tee(files)
    ranges = (
        (file, *bounds) for file in upcoming if isinstance(file, XtcFile) for bounds in file.ranges
    )
    scans = map_in_threads(
        lambda item: item[0].scan_range(*item[1:], should_search=item[1] > 0),
        ranges,
        lambda item: (item[2] - item[1]) / RANGE_BYTES,
        thread_count,
    )
    with closing(scans):
        for file in current:
            if not isinstance(file, XtcFile):
                yield file
                continue
            file.speculative_scans = file_scans = islice(scans, len(file.ranges))
            yield file
            # The ranges after a truncated frame are left over.
            list(file_scans)
