"""Reads DataFrames and Parquet files, with the same column roles as text files."""

import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from specfast._errors import import_extra
from specfast.io.chunks import CHUNK_BYTES, FrameChunk
from specfast.io.columns import (
    RUN_COLUMN,
    SAMPLE_ROWS,
    ColumnSelection,
    ColumnTable,
    Role,
    get_named_role,
    select_columns,
)
from specfast.io.options import ReadOptions
from specfast.io.run_assembly import RunAssembler, find_key_changes, join_trajectories
from specfast.io.schema import split_unit
from specfast.io.time_axis import TimeAxisError

PARQUET_SUFFIXES = (".parquet", ".pq")
_NUMERIC_KINDS = "biuf"
_SMALL_FRAME_CELLS = 10_000


def is_pandas_type(value_type: type) -> bool:
    """Whether it is a DataFrame or Series. If pandas has not been imported, it cannot be."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and issubclass(value_type, pandas.DataFrame | pandas.Series)


def has_column_names(data: Any) -> bool:
    """Whether a pandas object is a table with names, or with an index, to interpret."""
    if data.ndim == 1 or not data.size:
        return False
    return data.index.nlevels > 1 or not all(
        isinstance(label, Integral) for label in data.columns.tolist()
    )


def has_default_index(data: Any) -> bool:
    index = data.index
    return index.nlevels == 1 and index.name is None and index.is_unique


def convert_to_array(data: Any) -> np.ndarray:
    """The values of a pandas object of any numeric dtypes, with NaN for missing values."""
    dtypes = set(data.dtypes) if data.ndim == 2 else {data.dtype}
    if all(isinstance(dtype, np.dtype) and dtype.kind in _NUMERIC_KINDS for dtype in dtypes):
        return data.to_numpy(np.result_type(*dtypes) if dtypes else float)
    if any(dtype.kind in "cmM" for dtype in dtypes):
        raise TypeError(f"expected columns of real numbers, not {sorted(map(str, dtypes))}")
    return data.astype("Float64").to_numpy(float, na_value=np.nan)


class DataFrameTable:
    """A DataFrame whose index levels are leading columns that are never features."""

    def __init__(self, frame: Any, previous: DataFrameTable | None = None) -> None:
        """`previous` holds the preceding rows, if a file is read in batches."""
        index = frame.index
        labels = frame.columns.tolist()
        is_unnamed = all(isinstance(label, Integral) for label in labels)
        names = ["" if is_unnamed else _format_label(label) for label in labels]
        # After `pandas.concat`, the default index starts again with every run.
        is_ordered = isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufmM"
        self._row_labels = index.to_numpy() if is_ordered else None
        self._first_label: np.ndarray = previous._first_label if previous else np.asarray(index)[:1]
        self._previous_row: DataFrameTable | None = previous and DataFrameTable(
            previous._source.iloc[-1:]
        )
        self._source: Any = frame
        self._roles: list[tuple[int, Role]] = []
        if index.nlevels > 1 or index.name is not None:
            levels = [
                f"index level {i}" if n is None else str(n) for i, n in enumerate(index.names)
            ]
            for level, name in enumerate(levels):
                role = get_named_role(name, 0)
                is_run = level + 1 < len(levels) or RUN_COLUMN.fullmatch(split_unit(name)[0])
                default = Role.RUN if is_run else Role.BOOKKEEPING
                self._roles.append((level, default if role is None else role))
            frame, names = frame.reset_index(allow_duplicates=True), levels + names
        self.frame, self.names = frame, tuple(names)
        self.index_level_count = len(self._roles)

    def describe_columns(self) -> ColumnTable:
        head = self.frame.iloc[:SAMPLE_ROWS]
        is_numeric = [dtype.kind in _NUMERIC_KINDS + "c" for dtype in head.dtypes]
        if all(is_numeric):
            sample = convert_to_array(head).astype(float)
        else:
            sample = np.empty(head.shape)
            for index, (_, column) in enumerate(head.items()):
                is_numeric[index] = is_numeric[index] or _has_number_objects(column)
                sample[:, index] = (
                    convert_to_array(column) if is_numeric[index] else column.factorize()[0]
                )
        texts = [(i, str(head.iat[0, i])) for i, numeric in enumerate(is_numeric) if not numeric]
        return ColumnTable(
            self.names,
            tuple(is_numeric),
            sample,
            roles=tuple(self._roles),
            first_texts=tuple(texts),
        )

    @cached_property
    def _small_array(self) -> np.ndarray | None:
        """All values, if one conversion is exact and faster than indexing with pandas."""
        array = self.frame.to_numpy() if self.frame.size <= _SMALL_FRAME_CELLS else None
        return array if array is not None and array.dtype.kind in _NUMERIC_KINDS else None

    def get_values(self, indices: Sequence[int]) -> np.ndarray:
        is_whole = tuple(indices) == tuple(range(len(self.names)))
        if self._small_array is not None:
            return self._small_array if is_whole else self._small_array.take(indices, axis=1)
        return convert_to_array(self.frame if is_whole else self.frame.iloc[:, list(indices)])

    def get_times(self, selection: ColumnSelection) -> np.ndarray | None:
        return None if selection.time is None else self.get_values([selection.time])[:, 0]

    def get_keys(self, indices: Sequence[int]) -> np.ndarray:
        return self.frame.iloc[:, list(indices)].to_numpy(object, na_value="")

    def find_run_starts(self, selection: ColumnSelection) -> list[int]:
        """The rows at which a run column changes, or the index returns to its first value."""
        if keys := selection.run_keys:
            last_keys = self._previous_row.get_keys(keys)[0] if self._previous_row else None
            return find_key_changes(self.get_keys(keys), last_keys)
        if self._row_labels is None or selection.time is not None:
            return []
        labels, first = self._row_labels, self._first_label
        before = self._previous_row._first_label if self._previous_row else first
        is_restart = (labels == first) & (np.append(before, labels[:-1]) > first)
        return np.flatnonzero(is_restart).tolist()


def _format_label(label: Any) -> str:
    return " ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label)


def _has_number_objects(column: Any) -> bool:
    """Whether a column of objects or categories holds numbers."""
    from pandas.api.types import infer_dtype

    kinds = ("integer", "floating", "mixed-integer-float", "boolean", "decimal")
    return column.dtype.kind == "O" and infer_dtype(column.to_numpy(object)) in kinds


class DataFrameReader:
    """Reads DataFrames for an equilibrium estimator. Equal column names share one selection."""

    def __init__(self) -> None:
        self._selections: dict[tuple[str, ...], ColumnSelection] = {}

    def read_runs(self, frame: Any, pinned_names: Sequence[str] | None) -> list[FrameChunk]:
        """One chunk for each run of `frame`."""
        table = DataFrameTable(frame)
        selection = self._selections.get(table.names)
        if selection is None:
            selection = select_columns(table.describe_columns(), ReadOptions(), pinned_names)
            if not selection.interleaved_keys:
                self._selections[table.names] = selection
        if indices := selection.interleaved_keys:
            keys = [table.frame.iloc[:, index].factorize()[0] for index in indices]
            table = DataFrameTable(frame.iloc[np.lexsort(keys[::-1])])
            selection = select_columns(table.describe_columns(), ReadOptions(), pinned_names)
        return list(join_trajectories(_split_dataframe(table, selection)))


def _split_dataframe(table: DataFrameTable, selection: ColumnSelection) -> list[FrameChunk]:
    if selection.problem:
        # The hints name options of `Files`.
        raise ValueError(
            f"DataFrame: {selection.problem.message}; drop or rename that column to proceed"
        )
    assembler = RunAssembler(selection)
    try:
        chunks = assembler.push_frames(
            table.get_values(selection.features),
            table.get_times(selection),
            table.find_run_starts(selection),
        )
        return chunks + assembler.flush_frames()
    except TimeAxisError as error:
        raise ValueError(
            f"DataFrame: row {error.row} of column {table.names[selection.time or 0]!r}: "
            f"{error.reason}, but lags require evenly spaced frames; sort the rows, or drop that "
            "column to use them in their order"
        ) from None


def read_parquet(
    path: str, options: ReadOptions, pinned_names: Sequence[str] | None
) -> Iterator[FrameChunk]:
    pyarrow, parquet = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))

    try:
        with parquet.ParquetFile(path) as file:
            stored_index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            index_names = [name for name in stored_index if isinstance(name, str)]
            batch_rows = max(SAMPLE_ROWS, CHUNK_BYTES // (8 * max(1, len(file.schema_arrow))))
            previous = None
            for batch in file.iter_batches(batch_rows):
                # A RangeIndex is stored as metadata, which does not apply to a single batch.
                frame = batch.to_pandas(ignore_metadata=True)
                table = DataFrameTable(
                    frame.set_index(index_names) if index_names else frame, previous
                )
                if previous is None:
                    selection = select_columns(table.describe_columns(), options, pinned_names)
                    assembler = RunAssembler(selection)
                yield from assembler.push_frames(
                    np.array(table.get_values(selection.features), order="C"),
                    table.get_times(selection),
                    [] if options.runs == "single" else table.find_run_starts(selection),
                )
                previous = table
            yield from assembler.flush_frames() if previous else ()
    except TimeAxisError as error:
        raise ValueError(f"row {error.row}: {error}") from error
    except (pyarrow.ArrowException, TypeError) as error:
        raise ValueError(f"the Parquet file cannot be read ({error})") from error
