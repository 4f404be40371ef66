"""One array in NumPy's .npy format, read a slice at a time.

Slices are read and not mapped, because mapped pages stay resident and count toward memory limits.
"""

import io
import math
import os
import shutil
import tempfile
import tokenize
import warnings
from functools import lru_cache
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from specfast.io.chunks import READ_BYTES, build_truncation_error

_MAX_HEADER_BYTES = 10_000
_SMALL_BYTES = 1 << 16


@lru_cache(maxsize=4096)
def _parse_header(version: int, header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    # Cached, because parsing a header takes longer than reading a small file.
    parse = npy_format.read_array_header_1_0 if version == 1 else npy_format.read_array_header_2_0
    try:
        with warnings.catch_warnings(action="ignore"):
            return parse(io.BytesIO(header))
    except (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError) as error:
        raise ValueError("the array's header is corrupt") from error


def read_small_array(path: str) -> np.ndarray | None:
    """Read a small, valid, row-major numeric array. Return None for any other file."""
    # This needs half as many system calls as `open`.
    descriptor = os.open(path, os.O_RDONLY)
    try:
        data = os.read(descriptor, _SMALL_BYTES)
        if os.read(descriptor, 1):
            return None
    finally:
        os.close(descriptor)
    start = 10 + int.from_bytes(data[8:10], "little")
    layout = _get_native_layout(data[:start], len(data))
    return np.ndarray(*layout, data, start).copy() if layout else None


@lru_cache(maxsize=4096)
def _get_native_layout(head: bytes, size: int) -> tuple[tuple[int, ...], np.dtype] | None:
    try:
        array = NpyArray(io.BytesIO(head), size)
    except ValueError:
        return None
    is_native = array.dtype.kind in "biuf" and array.dtype.isnative and not array._is_fortran
    return (array.shape, array.dtype) if is_native and array._start == len(head) else None


class NpyArray:
    """The array in `stream`, which has `size` bytes. Supports `[a:b]` and `[run, a:b]`."""

    def __init__(self, stream: IO[bytes], size: int, allow_truncated: bool = False) -> None:
        magic = stream.read(8)
        if len(magic) < 8 or not magic.startswith(npy_format.MAGIC_PREFIX):
            raise ValueError("this is not an array saved by NumPy")
        length = stream.read(2 if magic[6] == 1 else 4)
        header = length + stream.read(min(int.from_bytes(length, "little"), _MAX_HEADER_BYTES))
        self.shape, self._is_fortran, self.dtype = _parse_header(magic[6], header)
        if self.dtype.hasobject:
            raise ValueError(
                "the array holds pickled objects, which are never loaded; "
                "save runs of unequal length with numpy.savez(path, *runs)"
            )
        self._stream = stream
        self._start = len(magic) + len(header)
        if min(self.shape, default=0) < 0:
            raise ValueError(f"the array's header has the invalid shape {self.shape}")
        expected_bytes = math.prod(self.shape) * self.dtype.itemsize
        stored_bytes = size - self._start
        if stored_bytes < expected_bytes:
            message = (
                f"the array is truncated: its shape {self.shape} requires {expected_bytes} bytes, "
                f"but there are {stored_bytes}"
            )
            if self._is_fortran or not self.shape:
                raise ValueError(message)
            if not allow_truncated:
                raise build_truncation_error(message)
            self.shape = (stored_bytes * self.shape[0] // expected_bytes, *self.shape[1:])
        if stored_bytes > expected_bytes:
            raise ValueError(
                f"{stored_bytes - expected_bytes} bytes follow the array of shape {self.shape}; "
                "save each array to its own file, or all with numpy.savez"
            )

    def read_all(self) -> np.ndarray:
        """Read the whole array, in its stored memory order."""
        if self._is_fortran:
            return self._read_items(0, self.shape[::-1]).T
        return self._read_items(0, self.shape)

    def __getitem__(self, index: Any) -> np.ndarray:
        run, rows = index if isinstance(index, tuple) else (None, index)
        shape = self.shape if run is None else self.shape[1:]
        first, last, _ = rows.indices(shape[0])
        if self._is_fortran:
            is_whole = run is None and last - first == shape[0]
            return self.read_all() if is_whole else self._copy_mapped_slice(index)
        item_offset = ((run or 0) * shape[0] + first) * math.prod(shape[1:])
        return self._read_items(item_offset, (last - first, *shape[1:]))

    def _read_items(self, item_offset: int, shape: tuple[int, ...]) -> np.ndarray:
        array = np.empty(shape, self.dtype)
        buffer = array.reshape(-1).view(np.uint8).data
        self._stream.seek(self._start + item_offset * self.dtype.itemsize)
        while buffer.nbytes:
            count = self._stream.readinto(buffer[:READ_BYTES])  # type: ignore[attr-defined]
            if not count:
                raise ValueError("the array is truncated")
            buffer = buffer[count:]
        return array

    def _copy_mapped_slice(self, index: Any) -> np.ndarray:
        """Copy a slice of a column-major array through a temporary memory map."""
        if not isinstance(self._stream, io.FileIO | io.BufferedRandom):
            decompressed = tempfile.TemporaryFile()  # noqa: SIM115  (closed by close)
            compressed, self._stream = self._stream, decompressed
            compressed.seek(0)
            shutil.copyfileobj(compressed, decompressed)
            decompressed.flush()
        mapped = np.memmap(self._stream, self.dtype, "r", self._start, self.shape, "F")
        return np.array(mapped[index], order="C")

    def close(self) -> None:
        self._stream.close()
