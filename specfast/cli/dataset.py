"""The input of `reweight` and `kinetics`: files decoded once, for several passes."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

import specfast as sf
from specfast._runtime.progress import track_progress
from specfast.cli.argument_types import parse_columns
from specfast.cli.errors import UsageError
from specfast.cli.formatting import escape_control_characters, format_count
from specfast.io.columns import find_named_columns
from specfast.io.runs import Runs
from specfast.io.spool import ArraySpool
from specfast.oom.parameters import OOMParameters
from specfast.oom.streaming.conversion import as_frames, as_labels

_MAX_LISTED_COLUMNS = 6
_CHUNK_VALUES = 1 << 18
_WHOLE_NUMBERS_MESSAGE = (
    "the values are all whole numbers; add --labels if they name states, or --continuous if they "
    "measure something"
)


@dataclass(frozen=True)
class Columns:
    names: list[str]
    periods: list[float | None]
    # The index by which options refer to each column: that given to --columns, or its position.
    indices: list[int]

    def find_index(self, column: int | str) -> int:
        """The position of a column that an option gives by name or by index."""
        if isinstance(column, int):
            if column not in self.indices:
                raise ValueError(
                    f"there is no column {column} among those read, {self.indices[:20]}"
                )
            return self.indices.index(column)
        index, *others = find_named_columns(column, tuple(self.names))
        if others:
            raise ValueError(f"{column!r} matches {1 + len(others)} columns, and must match one")
        return index


@dataclass(frozen=True)
class Dataset:
    files: sf.Files
    columns: Columns
    # All frames, memory-mapped if they are many.
    frames: np.ndarray
    # Views of `frames`, and the path of each.
    runs: list[np.ndarray]
    run_paths: list[str]

    @property
    def time_step(self) -> float | None:
        return self.files.time_step

    @property
    def trajs(self) -> list[Any]:
        """`runs` as an estimator's input. The first carries the files' schema into the model.

        The others stay plain arrays, which the core reads without a call for each.
        """
        return [Runs(self.runs[:1], self.files.schema, options=self.files.options), *self.runs[1:]]

    def split_frames(self) -> list[np.ndarray]:
        """`frames` in chunks of bounded size."""
        return np.array_split(self.frames, self.frames.size // _CHUNK_VALUES + 1)

    def summarize_input(self) -> dict[str, Any]:
        """The entries of summary.json that describe the data."""
        return {
            "files": len(self.files.paths),
            "trajectories": len(self.runs),
            "frames": len(self.frames),
            "columns": self.columns.names,
            "periods": self.columns.periods,
            "time_step": self.files.time_step,
            "time_unit": self.files.time_unit,
        }


def get_time_scale(summary: dict[str, Any]) -> tuple[float, str]:
    """The time between frames and its unit; (1, "frames") if the files give no other."""
    step, unit = summary["time_step"], summary["time_unit"]
    return (step, unit or "time units") if step and (unit or step != 1) else (1, "frames")


def format_input(summary: dict[str, Any]) -> str:
    names = summary["columns"]
    columns = ", ".join(names[:_MAX_LISTED_COLUMNS])
    if len(names) > _MAX_LISTED_COLUMNS:
        columns += f" and {len(names) - _MAX_LISTED_COLUMNS} more"
    step, unit = get_time_scale(summary)
    spacing = "" if unit == "frames" else f", {step:g} {unit} apart,"
    frames, files = format_count(summary["frames"], "frame"), format_count(summary["files"], "file")
    return escape_control_characters(f"Read {frames}{spacing} from {files}: {columns}.")


def open_files(options: Namespace) -> sf.Files:
    """Validate the reading and model options, and list the files without reading them."""
    try:
        OOMParameters.from_values(options.lag, options.order, options.rank, True, True)
    except ValueError as error:
        raise UsageError(f"--{error}") from None
    if options.columns and not parse_columns(options.columns):
        raise UsageError("--columns is empty")
    for name in ("period", "plot", "bins"):
        if options.labels and vars(options).get(name):
            raise UsageError(f"--{name} is for continuous data, and does not go with --labels")
    time_step, time_unit = options.time_step or (None, None)
    return sf.Files(
        options.files,
        parse_columns(options.columns),
        options.top,
        options.select,
        features=options.features or "auto",
        pairs=options.pairs,
        whole=not options.as_is,
        key=options.key,
        time_step=time_step,
        time_unit=time_unit,
        allow_bias=options.allow_bias,
        **get_reading_options(options),
    )


def get_reading_options(options: Namespace) -> dict[str, Any]:
    """The arguments of `Files` for tables that every command takes."""
    names = "time", "stride", "allow_truncated", "header", "runs", "run_column", "decimal"
    return {name: getattr(options, name) for name in names} | {"n_jobs": options.threads}


def load_dataset(
    files: sf.Files, options: Namespace, validate_columns: Callable[[Columns], object]
) -> Dataset:
    """`validate_columns` runs on the first chunk, so that a typing error costs no full read."""
    # Read as frames, a matrix of labels would first be reported as transposed.
    array = None if options.labels or options.continuous or options.period else files.mapped()
    if array is not None and array.dtype.kind in "iu":
        raise ValueError(_WHOLE_NUMBERS_MESSAGE)
    lengths: list[int] = []
    run_paths: list[str] = []
    first_chunk = None
    index_in_file = 0
    chunks = files.pieces_with_paths(options.labels)
    with closing(ArraySpool()) as spool:
        for path, chunk, starts_run in track_progress(
            chunks, "reading", None, "frames", lambda item: len(item[1])
        ):
            if starts_run:
                index_in_file = index_in_file + 1 if run_paths[-1:] == [path] else 0
                lengths.append(0)
                run_paths.append(path)
            if not len(chunk):
                continue
            try:
                frames = _convert_chunk(chunk, options.labels, index_in_file, lengths[-1])
            except (ValueError, TypeError) as error:
                raise ValueError(f"{path}: {error}") from error
            if first_chunk is None:
                first_chunk = frames
                validate_columns(columns := _describe_columns(frames, files, options))
            spool.append(frames.astype(first_chunk.dtype, copy=False))
            lengths[-1] += len(frames)
        if first_chunk is None:
            raise ValueError("the files have no frames")
        frames = spool.map_concatenation()
    runs = [frames[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]
    return Dataset(files, columns, frames, runs, run_paths)


def build_estimator(options: Namespace, dataset: Dataset) -> Any:
    model_options = options.lag, options.order, options.rank
    if options.labels:
        return sf.DiscreteOOM(*model_options, n_jobs=options.threads)
    periods = dataset.columns.periods
    sample = dataset.frames[:: len(dataset.frames) // 1000 + 1]
    if not (options.continuous or any(periods)) and np.array_equal(sample, np.round(sample)):
        raise ValueError(_WHOLE_NUMBERS_MESSAGE)
    return sf.BinlessOOM(*model_options, period=periods, n_jobs=options.threads)


def _describe_columns(frames: np.ndarray, files: sf.Files, options: Namespace) -> Columns:
    count = 1 if options.labels else frames.shape[1]
    requested: Any = parse_columns(options.columns) or []
    indices = requested if set(map(type, requested)) == {int} else list(range(count))
    default_names = ["label"] if options.labels else [f"column {index}" for index in indices]
    periods = list(options.period or files.period or [None])
    if len(periods) not in (1, count):
        raise ValueError(f"--period has {len(periods)} values, and there are {count} columns")
    return Columns(list(files.names or default_names), periods * (count // len(periods)), indices)


def _convert_chunk(
    chunk: np.ndarray, is_labels: bool, run_index: int, first_frame: int
) -> np.ndarray:
    if is_labels:
        try:
            return as_labels(chunk, run_index, first_frame, None).astype(np.int64, copy=False)
        except ValueError as error:
            raise ValueError(f"{error} (leave out --labels)") from error
    frames = as_frames(chunk, run_index, None)
    if not np.isfinite(frames).all():
        frame = first_frame + np.isfinite(frames).all(axis=1).argmin()
        raise ValueError(f"trajectory {run_index} has NaN or infinity at frame {frame}")
    return frames
