"""Reads chosen fields of fixed-size binary records, without holding the GIL."""

import os
from collections.abc import Iterator

import numpy as np

from specfast.io.chunks import READ_BYTES
from specfast.io.molecular.formats.base import build_damage_error

# Reading this many unused bytes costs about as much as another system call.
_MAX_SKIPPED_BYTES = 1 << 14


def read_records(
    path: str, start: int, dtype: np.dtype, indices: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield (rows of `indices`, records) in batches of bounded size.

    Record i starts at byte `start + i * dtype.itemsize`, and `indices` is ascending. The bytes
    before the first field of `dtype` and after its last may be left unread.
    """
    size = dtype.itemsize
    fields = [field[:2] for field in (dtype.fields or {}).values()]
    begin = min(offset for _, offset in fields)
    end = max(offset + field.itemsize for field, offset in fields)
    batch_size = max(1, READ_BYTES // size)
    buffer = np.empty((min(batch_size, len(indices)), size), np.uint8)
    with open(path, "rb", buffering=0) as file:
        for first in range(0, len(indices), batch_size):
            batch = indices[first : first + batch_size].tolist()
            rows = buffer[: len(batch)]
            if batch[-1] - batch[0] < len(batch) and size - (end - begin) < _MAX_SKIPPED_BYTES:
                reads = [(batch[0], 0, rows.reshape(-1))]
            else:
                reads = [(i, begin, row[begin:end]) for i, row in zip(batch, rows, strict=True)]
            for index, offset, target in reads:
                if os.preadv(file.fileno(), [target], start + index * size + offset) < len(target):
                    raise build_damage_error(index, "it became shorter while it was read")
            yield slice(first, first + len(batch)), rows.view(dtype)[:, 0]
