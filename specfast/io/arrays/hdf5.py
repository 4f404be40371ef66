"""The arrays in an HDF5 file, read a slice at a time."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from specfast._errors import import_extra
from specfast.io.chunks import READ_BYTES
from specfast.io.paths import get_natural_key

# The status of a propagated segment in WESTPA's seg_index table.
_WESTPA_COMPLETE = 2


class Hdf5File:
    """Uses h5py's low-level API, because creating its objects takes longer than a short run."""

    def __init__(self, h5py: ModuleType, file: Any) -> None:
        self._h5py = h5py
        self._file = file
        self._identities: dict[str, tuple[int, int]] = {}

    def is_mdtraj_trajectory(self) -> bool:
        file = self._file
        return "coordinates" in file and ("topology" in file or "conventions" in file.attrs)

    def is_westpa_data(self) -> bool:
        return "iterations" in self._file and "summary" in self._file

    def list_arrays(self) -> list[str]:
        """The names of all datasets, including those behind soft and external links."""
        self._visit_group(self._file.id, "", frozenset())
        return sorted(self._identities, key=get_natural_key)

    def drop_aliases(self, names: list[str]) -> list[str]:
        """`names` with only the first of the links to each dataset."""
        first_names: dict[tuple[int, int], str] = {}
        for name in names:
            first_names.setdefault(self._identities[name], name)
        return list(first_names.values())

    def _visit_group(self, group: Any, prefix: str, ancestors: frozenset[tuple[int, int]]) -> None:
        h5o = self._h5py.h5o
        info = h5o.get_info(group)
        if (identity := (info.fileno, info.addr)) in ancestors:
            return
        links: list[bytes] = []
        group.links.iterate(links.append)
        for link in links:
            name = prefix + link.decode()
            try:
                info = h5o.get_info(group, link)
            except (RuntimeError, KeyError) as error:
                raise ValueError(f"the target of the link {name!r} cannot be opened") from error
            if info.type == h5o.TYPE_DATASET:
                self._identities[name] = info.fileno, info.addr
            elif info.type == h5o.TYPE_GROUP:
                self._visit_group(h5o.open(group, link), f"{name}/", ancestors | {identity})

    def open_array(self, name: str) -> Hdf5Array:
        h5d = self._h5py.h5d
        dataset = h5d.open(self._file.id, name.encode())
        if dataset.get_offset() is None and dataset.get_create_plist().get_layout() == h5d.VIRTUAL:
            # HDF5 substitutes the fill value for a source file that does not exist.
            directory = os.path.dirname(self._file[name].file.filename)
            for source in self._file[name].virtual_sources():
                paths = source.file_name, os.path.join(directory, source.file_name)
                if not any(map(os.path.exists, paths)):
                    raise ValueError(f"the source {paths[0]!r} of dataset {name!r} does not exist")
        return Hdf5Array(self._h5py, dataset)

    def list_westpa_iterations(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each iteration's group with a mask of its completed segments, if it has any."""
        for name in sorted(self._file["iterations"], key=get_natural_key):
            is_complete = self._file[f"iterations/{name}/seg_index"]["status"] == _WESTPA_COMPLETE
            if is_complete.any():
                yield f"iterations/{name}", is_complete

    def has_link(self, name: str) -> bool:
        return name in self._file


class Hdf5Array:
    """Supports `[a:b]` and `[run, a:b]`."""

    def __init__(self, h5py: ModuleType, dataset: Any) -> None:
        self._h5py = h5py
        self._dataset = dataset
        self.shape, self.dtype = dataset.shape, dataset.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        *run, rows = index if isinstance(index, tuple) else (index,)
        length, *row_shape = self.shape[len(run) :]
        first, last, _ = rows.indices(length)
        array = np.empty((last - first, *row_shape), self.dtype)
        if array.shape == self.shape and array.nbytes <= READ_BYTES:
            self._dataset.read(self._h5py.h5s.ALL, self._h5py.h5s.ALL, array)
            return array
        h5s, space = self._h5py.h5s, self._dataset.get_space()
        step = max(1, READ_BYTES // (array.itemsize * math.prod(row_shape)))
        # Each read decompresses every compressed chunk that it touches.
        chunk_shape = self._h5py.Dataset(self._dataset).chunks
        step = max(step, chunk_shape[len(run)] if chunk_shape else 1)
        for start in range(first, last, step):
            part = array[start - first : start - first + step]
            counts = (1,) * len(run) + part.shape
            space.select_hyperslab((*run, start, *(0 for _ in row_shape)), counts)
            self._dataset.read(h5s.create_simple(counts), space, part)
        return array


@contextmanager
def open_hdf5(path: str) -> Iterator[Hdf5File]:
    h5py = import_extra("h5py", "hdf5")
    try:
        with h5py.File(path, "r") as file:
            yield Hdf5File(h5py, file)
    except (RuntimeError, KeyError, TypeError, OverflowError) as error:
        raise ValueError(f"the HDF5 file is corrupt ({error})") from error
