"""Temporary storage for arrays that are expensive or impossible to read twice."""

import mmap
import tempfile
from collections.abc import Iterator
from math import prod

import numpy as np

# A spool of at most this size stays in memory, so small inputs need no writable TMPDIR.
MAX_IN_MEMORY_BYTES = 1 << 24


class ArraySpool:
    """An append-only sequence of arrays: in memory while small, then in an unnamed file.

    Attributes
    ----------
    byte_count : int
        The total size of the arrays.
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MAX_IN_MEMORY_BYTES)  # noqa: SIM115
        self._layouts: list[tuple[np.dtype, tuple[int, ...]]] = []
        self.byte_count = 0

    def close(self) -> None:
        """Release the storage. A result of `map_concatenation` stays valid."""
        self._file.close()

    def append(self, array: np.ndarray) -> None:
        try:
            self._file.seek(self.byte_count)
            self._file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            self._file.flush()
        except OSError as error:
            raise OSError(
                f"{error.strerror} in {tempfile.gettempdir()}, which holds a temporary copy of "
                "the frames; set TMPDIR to a directory with more free space"
            ) from error
        self._layouts.append((array.dtype, array.shape))
        self.byte_count += array.nbytes

    def __iter__(self) -> Iterator[np.ndarray]:
        """Yield a copy of each array in turn, so that memory use does not grow with the spool."""
        offset = 0
        for dtype, shape in self._layouts:
            buffer = np.empty(prod(shape) * dtype.itemsize, np.uint8)
            self._file.seek(offset)
            offset += self._file.readinto(buffer.data)
            yield buffer.view(dtype).reshape(shape)

    def map_concatenation(self) -> np.ndarray:
        """A read-only view of all arrays, joined along axis 0. They must agree in the rest."""
        ((dtype, row_shape),) = {(dtype, shape[1:]) for dtype, shape in self._layouts}
        self._file.seek(0)
        buffer = (
            self._file.read()
            if self.byte_count <= MAX_IN_MEMORY_BYTES
            else mmap.mmap(self._file.fileno(), self.byte_count, access=mmap.ACCESS_READ)
        )
        return np.frombuffer(buffer, dtype).reshape(-1, *row_shape)
