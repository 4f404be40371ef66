"""The output directory. Only files that an earlier run of the same command wrote are replaced."""

import csv
import json
import math
import os
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from specfast.cli.errors import IncompleteResult
from specfast.io.atomic import replace_atomically
from specfast.io.paths import get_file_identity

_SUMMARY_NAME = "summary.json"


class OutputDirectory:
    """Validates on construction that `names` can be written, before any work is done."""

    def __init__(
        self, path: str, command: str, names: list[str], input_paths: Sequence[str | Path | None]
    ) -> None:
        self._path = Path(path).expanduser()
        self._command = command
        self._input_paths = input_paths
        parent = next(p for p in (self._path, *self._path.absolute().parents) if os.path.lexists(p))
        if not parent.is_dir():
            raise ValueError(f"--output must be a directory, and {parent} is not one")
        if not os.access(parent, os.W_OK | os.X_OK):
            raise ValueError(f"no permission to write in {parent}; choose another --output")
        self._previous_names = self._read_previous_names()
        self._validate_replaceable([*names, _SUMMARY_NAME])

    def select_for_incomplete_results(self) -> OutputDirectory:
        """This directory if it holds no earlier results, and otherwise a new one inside it."""
        if not self._previous_names:
            return self
        paths = (self._path / f"incomplete-{number}" for number in count(1))
        path = next(path for path in paths if not os.path.lexists(path))
        return OutputDirectory(str(path), self._command, [], self._input_paths)

    @contextmanager
    def write_files(
        self, names: list[str], summary: dict[str, Any], *, remove_stale: bool = False
    ) -> Generator[dict[str, Path]]:
        """Yield a temporary path for each name. All replace their targets if the block succeeds.

        Results of an earlier run that are not among `names` are listed in `summary["left_over"]`,
        or deleted with `remove_stale`. If writing fails, the summary is still printed.
        """
        names = [*names, _SUMMARY_NAME]
        self._validate_replaceable(names)
        previous = [self._path / name for name in self._previous_names if name not in names]
        stale = [path for path in previous if path.is_file()]
        removed = [path for path in stale if remove_stale and not self._is_input(path)]
        summary["outputs"] = [str(self._path / name) for name in names]
        summary["left_over"] = [str(path) for path in stale if path not in removed]
        try:
            self._path.mkdir(parents=True, exist_ok=True)
            with ExitStack() as stack:
                paths = {n: stack.enter_context(replace_atomically(self._path / n)) for n in names}
                yield paths
                paths[_SUMMARY_NAME].write_text(format_json(summary) + "\n")
                # A network file system reports a full disk only here, so no file is replaced yet.
                for path in paths.values():
                    with open(path, "rb") as file:
                        os.fsync(file.fileno())
        except OSError as error:
            failure = OSError(
                f"cannot write the results to {self._path}: {error.strerror or error}"
            )
            raise IncompleteResult(summary | {"outputs": []}, failure) from error
        for path in removed:
            path.unlink()

    def _validate_replaceable(self, names: list[str]) -> None:
        for path in filter(os.path.lexists, map(self._path.joinpath, names)):
            if self._is_input(path):
                raise ValueError(
                    f"{path} is an input, and would be overwritten; choose another --output, or "
                    "remove it from the input files"
                )
            if path.name not in self._previous_names or path.is_symlink():
                raise ValueError(
                    f"{path} exists and is not from specfast {self._command}; choose another "
                    "--output"
                )

    def _is_input(self, path: Path) -> bool:
        return get_file_identity(path) in self._input_identities

    @cached_property
    def _input_identities(self) -> set[tuple[int, int] | None]:
        return set(map(get_file_identity, filter(None, self._input_paths))) - {None}

    def _read_previous_names(self) -> list[str]:
        try:
            summary = json.loads((self._path / _SUMMARY_NAME).read_bytes())
            names = [os.path.basename(file) for file in summary["outputs"] + summary["left_over"]]
            return names if summary["command"] == self._command else []
        except OSError, ValueError, KeyError, TypeError:
            return []


def format_json(summary: dict[str, Any]) -> str:
    """Strict JSON, in which a number that is not finite is null."""
    return json.dumps(_convert_to_builtin(summary), indent=2)


def _convert_to_builtin(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _convert_to_builtin(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_builtin(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_csv(path: Path, heading: list[str], rows: Iterable[Iterable[Any]]) -> None:
    with open(path, "w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_escape_csv_formula, heading))
        writer.writerows(map(_escape_csv_formula, row) for row in rows)


def write_records(path: Path, records: list[dict[str, Any]]) -> None:
    """A CSV file with a row for each record. All records have the same keys, in the same order."""
    write_csv(path, list(records[0]), (map(_join_array, record.values()) for record in records))


def _join_array(cell: Any) -> Any:
    return " ".join(map(str, cell.tolist())) if isinstance(cell, np.ndarray) else cell


def _escape_csv_formula(cell: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would evaluate."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def write_concatenation(path: Path, arrays: list[np.ndarray]) -> None:
    """Save the concatenation of `arrays` as .npy, without holding it in memory."""
    dtype, shape = arrays[0].dtype, (sum(map(len, arrays)), *arrays[0].shape[1:])
    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    with open(path, "wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(np.ascontiguousarray(array, dtype).data for array in arrays)


def create_figure(width: float, height: float) -> Any:
    """A figure that needs no display."""
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=150, layout="constrained")
