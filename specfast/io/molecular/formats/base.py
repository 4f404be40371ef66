"""The interface of a trajectory format, and conversions that several formats share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from specfast.io.chunks import build_truncation_error

NM_PER_ANGSTROM = 0.1
# Frames in one result of a scan: few enough that decoding starts promptly.
SCAN_FRAMES = 1 << 13


class ScannedFrames(NamedTuple):
    # (frames, 2): the index in the file, and a byte offset or the index again.
    locations: np.ndarray
    times: np.ndarray | None = None


class Frames(NamedTuple):
    """Contiguous float32 arrays, in nm."""

    # (frames, atoms, 3)
    xyz: np.ndarray
    # (frames, 9): three row vectors, or zeros for a frame without a periodic box.
    boxes: np.ndarray

    @classmethod
    def allocate(cls, frame_count: int, atom_count: int) -> Frames:
        xyz = np.empty((frame_count, atom_count, 3), np.float32)
        return cls(xyz, np.zeros((frame_count, 9), np.float32))

    @property
    def rows(self) -> np.ndarray:
        """`xyz` as the (frames, 3 atoms) view that the core takes."""
        return self.xyz.reshape(len(self.xyz), 3 * self.xyz.shape[1])


class TrajectoryFile(ABC):
    """One pass over a trajectory. Errors are ValueError, without the path."""

    # If false, `decode_frames` is called on the scanning thread, in file order and before `close`.
    is_thread_safe = False
    # None if the time stamps order the frames but have no reliable scale.
    time_unit: str | None = "ps"
    # The interval between frames, for a format that states it in place of time stamps.
    time_step: float | None = None

    def __init__(self, path: str, atom_count: int, allow_truncated: bool) -> None:
        self.path = path
        self.atom_count = atom_count
        self._allow_truncated = allow_truncated

    @abstractmethod
    def scan_frames(self) -> Iterator[ScannedFrames]:
        """Locate the complete frames."""

    @abstractmethod
    def decode_frames(self, locations: np.ndarray, atoms: np.ndarray) -> Frames:
        """Decode the ascending int32 indices `atoms` of the frames at `locations`."""

    def close(self) -> None:  # noqa: B027
        """Release what `decode_frames` keeps open."""

    def _check_atom_count(self, count: int, frame: int = 0) -> None:
        if count != self.atom_count:
            expected = f"the topology's {self.atom_count} atoms"
            raise ValueError(f"frame {frame}: there are {count} atoms, not {expected}")

    def _report_truncation(self, frame: int) -> None:
        if not self._allow_truncated:
            raise build_truncation_error(f"frame {frame}: the file is cut short")


def build_damage_error(frame: int, detail: object) -> ValueError:
    return ValueError(f"frame {frame}: the file is damaged ({detail})")


def build_locations(first: int, count: int, offsets: np.ndarray | None = None) -> np.ndarray:
    locations = np.empty((count, 2), np.int64)
    locations[:, 0] = np.arange(first, first + count)
    locations[:, 1] = locations[:, 0] if offsets is None else offsets
    return locations


def split_frame_range(frame_count: int) -> Iterator[np.ndarray]:
    """The locations of a file that is addressed by frame index."""
    for first in range(0, frame_count, SCAN_FRAMES):
        yield build_locations(first, min(SCAN_FRAMES, frame_count - first))


def build_boxes(lengths: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Lower triangular boxes (frames, 9) from lengths and degrees; zeros for an invalid cell."""
    a, b, c = np.asarray(lengths, float).T
    angles = np.asarray(angles, float).T
    boxes = np.zeros((len(a), 9), np.float32)
    with np.errstate(all="ignore"):
        cos_alpha, cos_beta, cos_gamma = np.where(angles == 90, 0, np.cos(np.radians(angles)))
        sin_gamma = np.sqrt(1 - cos_gamma**2)
        cx, cy = c * cos_beta, c * (cos_alpha - cos_beta * cos_gamma) / sin_gamma
        cz = np.sqrt(c**2 - cx**2 - cy**2)
        boxes[:, [0, 3, 4, 6, 7, 8]] = np.stack([a, b * cos_gamma, b * sin_gamma, cx, cy, cz], 1)
    boxes[~np.isfinite(boxes).all(axis=1)] = 0
    return boxes
