"""Expands paths and globs to lists of files, and opens compressed files."""

import glob
import os
import re
import stat
from collections.abc import Hashable, Iterable, Sequence
from importlib import import_module
from io import DEFAULT_BUFFER_SIZE, BufferedIOBase
from typing import cast

type PathLike = str | os.PathLike[str]
type Paths = PathLike | Iterable[PathLike]

_DIGITS = re.compile(r"(\d+)")
_COMPRESSION_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "compression.zstd"}
COMPRESSION_SUFFIXES = tuple(_COMPRESSION_MODULES)


def get_natural_key(name: str) -> list[str | int]:
    """A sort key that puts run2 before run10."""
    parts: list = _DIGITS.split(name)
    parts[1::2] = map(int, parts[1::2])
    return parts


def is_paths(value: object) -> bool:
    """Whether `value` is a path, or a list or tuple of paths."""
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(item, str | os.PathLike) for item in value)
    return isinstance(value, str | os.PathLike)


def _get_data_file_status(path: str) -> os.stat_result | None:
    """The status of a regular file or of a Desmond trajectory, which is a directory."""
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return None
    return status if stat.S_ISREG(status.st_mode) or path.lower().endswith(".dtr") else None


def expand_paths(paths: Paths) -> list[str]:
    """Absolute paths in the order given, with each glob's matches in natural order."""
    return find_files(paths)[0]


def find_files(paths: Paths) -> tuple[list[str], list[Hashable]]:
    """The result of `expand_paths`, and for each file a value that all of its names share."""
    files: list[str] = []
    identities: list[Hashable] = []
    working_directory = os.path.join(os.getcwd(), "")
    for item in [paths] if isinstance(paths, str | os.PathLike) else paths:
        if not isinstance(item, str | os.PathLike):
            raise TypeError(f"expected a path or a glob, not {type(item).__name__}")
        pattern = os.path.expanduser(item)
        prefix = "" if os.path.isabs(pattern) else working_directory
        for path, status in _match_files(pattern):
            files.append(prefix + path)
            # Some network file systems report inode 0 for every file.
            identities.append((status.st_dev, status.st_ino) if status.st_ino else files[-1])
    if not files:
        raise ValueError("the list of files is empty")
    return files, identities


def _match_files(pattern: str) -> list[tuple[str, os.stat_result]]:
    if status := _get_data_file_status(pattern):
        return [(pattern, status)]
    if os.path.isdir(pattern):
        example = os.path.join(pattern, "*.xvg")
        raise ValueError(f"{pattern} is a directory; select its files with a glob, as {example!r}")
    if os.path.exists(pattern):
        raise ValueError(f"{pattern} is not a regular file, so it cannot be read more than once")
    # The common prefix cannot affect the order, and is most of each name.
    prefix = re.split(r"[*?[]", pattern)[0].rstrip("0123456789")
    names = sorted(glob.glob(pattern, recursive=True))
    names.sort(key=lambda name: get_natural_key(name.removeprefix(prefix)))
    matches = [(name, status) for name in names if (status := _get_data_file_status(name))]
    if not matches:
        raise FileNotFoundError(f"no file matches {pattern}")
    return matches


def get_file_identity(path: PathLike) -> tuple[int, int] | None:
    """A value that is equal for all names of one file, or None if the file does not exist."""
    try:
        status = os.stat(os.path.expanduser(path))
    except OSError:
        return None
    return status.st_dev, status.st_ino


def describe_duplicate_file(paths: Sequence[str], identities: Sequence[Hashable]) -> str | None:
    """Name the first file that occurs twice in a result of `find_files`."""
    first_indices: dict[Hashable, int] = {}
    for index, identity in enumerate(identities):
        if (first := first_indices.setdefault(identity, index)) != index:
            path = paths[index]
            alias = "" if paths[first] == path else f", the first time as {paths[first]}"
            return f"{path} is given twice{alias}, which would understate the standard errors"
    return None


def get_suffix(path: str) -> str:
    """The lowercase suffix that names a file's format, disregarding a compression suffix."""
    name = path.rpartition(os.sep)[2].lower()
    if name.endswith(COMPRESSION_SUFFIXES):
        name = name[: name.rfind(".")]
    return name[name.rfind(".") :] if "." in name else ""


def open_decompressed(path: str) -> BufferedIOBase:
    """Open `path` for binary reading, through the decompressor that its suffix names."""
    if module := _COMPRESSION_MODULES.get(path[path.rfind(".") :].lower()):
        return import_module(module).open(path, "rb")
    # An explicit buffer size saves a system call.
    return cast(BufferedIOBase, open(path, "rb", DEFAULT_BUFFER_SIZE))
