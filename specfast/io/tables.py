"""Loads files and DataFrames as the rows of a regression, and pairs the rows of X and y."""

from typing import Any, NamedTuple

import numpy as np

from specfast._runtime.memory import require_memory
from specfast.io.chunks import FrameChunk, SchemaConformer
from specfast.io.columns import ColumnSelection, Role, select_columns
from specfast.io.dataframes import (
    DataFrameTable,
    convert_to_array,
    has_column_names,
    is_pandas_type,
)
from specfast.io.files import Files
from specfast.io.options import ReadOptions
from specfast.io.pairing import match_rows
from specfast.io.paths import is_paths
from specfast.io.run_assembly import RunAssembler
from specfast.io.runs import RunLayout, Runs
from specfast.io.schema import Schema
from specfast.io.time_axis import TimeAxisError

# A column named time with at most this many distinct, repeated values is a factor of a design.
_MAX_FACTOR_LEVELS = 8


class Table(NamedTuple):
    """Rows and their runs. Input that is not a file or DataFrame is kept as `values`."""

    values: Any
    layout: RunLayout

    @property
    def schema(self) -> Schema:
        return self.layout.schema

    @property
    def run_lengths(self) -> list[int]:
        return list(self.layout.lengths)

    @property
    def run_indices(self) -> np.ndarray | None:
        """The run of each row, or None if there is only one run."""
        lengths = self.layout.lengths
        return np.repeat(np.arange(len(lengths)), lengths) if len(lengths) > 1 else None

    def take_rows(self, rows: np.ndarray | None) -> Table:
        if rows is None:
            return self
        lengths = np.diff(np.searchsorted(rows, np.cumsum([0, *self.layout.lengths])))
        return Table(self.values[rows], RunLayout(lengths.tolist(), schema=self.schema))


class PairedTables(NamedTuple):
    X: Table
    y: Table
    # The rows of the original X that have a response, or None if all do.
    x_rows: np.ndarray | None


def load_table(source: Any, expected: Schema | None = None) -> Table:
    """Load the rows of `source` with the columns of `expected`. One .npy file is memory-mapped."""
    expected = expected or Schema()
    if isinstance(source, np.ndarray):
        return Table(source, RunLayout([]))
    if is_paths(source):
        source = Files(source)
    if isinstance(source, Files):
        source = source.conform(expected) if expected != Schema() else source
        mapped = source.mapped()
        if mapped is not None and mapped.ndim < 3:
            return Table(mapped, RunLayout([len(mapped)], paths=source.paths))
        return _join_runs(source.read())
    if isinstance(source, Runs):
        return _join_runs(source.conform_columns(expected))
    if is_pandas_type(type(source)):
        if has_column_names(source):
            return _load_dataframe(source, expected)
        return Table(convert_to_array(source), RunLayout([]))
    is_list = isinstance(source, list | tuple) and source
    if is_list and (isinstance(source[0], Files | Runs) or _is_dataframe(source[0])):
        return _load_list(source, expected)
    return Table(source, RunLayout([]))


def load_column(source: Any) -> Any:
    """The values of `load_response_table`."""
    return load_response_table(source).values


def load_paired_tables(
    X: Any, y: Any, expected: Schema | None = None, expected_y: Schema | None = None
) -> PairedTables:
    """Load X and y, and keep the rows that `match_rows` pairs."""
    x_table, y_table = load_table(X, expected), load_response_table(y, expected_y)
    x_rows, y_rows = match_rows(x_table.layout, y_table.layout)
    return PairedTables(x_table.take_rows(x_rows), y_table.take_rows(y_rows), x_rows)


def load_response_table(source: Any, expected: Schema | None = None) -> Table:
    """As `load_table`, but the values of a file with one column are 1-D."""
    table = load_table(source, expected)
    # As in scikit-learn, a DataFrame with one column remains 2-D.
    is_file = table.layout.lengths and not (_is_dataframe(source) and source.shape[1] == 1)
    if is_file and table.values.shape[1:] == (1,):
        return table._replace(values=table.values[:, 0])
    return table


def _is_dataframe(value: Any) -> bool:
    return is_pandas_type(type(value)) and value.ndim == 2


def _join_runs(runs: Runs) -> Table:
    if runs.molecule_reader is not None:
        raise ValueError(
            "these are atomic positions, which change with translation and rotation; "
            "specfast.FunctionalModes superposes them before the regression"
        )
    if runs.problem and not runs.problem.is_equilibrium_only:
        raise runs.problem.build_error()
    return Table(_concatenate_runs(runs), runs.layout)


def _concatenate_runs(arrays: list[np.ndarray]) -> np.ndarray:
    if len(arrays) == 1:
        return arrays[0]
    if len(shapes := {array.shape[1:] for array in arrays}) != 1:
        raise ValueError(f"the rows of the runs must have one shape, not {sorted(shapes)}")
    require_memory(sum(array.nbytes for array in arrays), "joining the rows of the runs")
    return np.concatenate(arrays)


def _load_list(sources: Any, schema: Schema) -> Table:
    arrays = []
    lengths: list[int] = []
    start_times: list[Any] = []
    paths: list[Any] = []
    for source in sources:
        values, layout = load_table(source, schema)
        schema = schema.fill_from(layout.schema)
        arrays.append(np.asarray(values))
        run_lengths = layout.lengths or [len(values)]
        lengths += run_lengths
        # Times in a list may have different steps, which a regression does not compare.
        is_timed = layout.start_times and layout.schema.time_step == schema.time_step
        start_times += (is_timed and layout.start_times) or [None] * len(run_lengths)
        paths += layout.paths or [None] * len(run_lengths)
    return Table(_concatenate_runs(arrays), RunLayout(lengths, start_times, schema, paths))


def _load_dataframe(frame: Any, expected: Schema) -> Table:
    """Unlike the rows of a file, those of a DataFrame may be shuffled, and are all kept."""
    table = DataFrameTable(frame)
    columns = table.describe_columns()
    # A single column is the data, whatever its name.
    only_column = table.names[-1:] if frame.shape[1] == 1 and table.names[-1] else None
    selection = select_columns(columns, ReadOptions(), expected.names or only_column)
    times = table.get_times(selection)
    if not expected.names:
        if not only_column and selection.time is not None and _is_measurement(times, selection):
            names = [table.names[i] for i in sorted({*selection.features, selection.time})]
            selection, times = select_columns(columns, ReadOptions(time=False), names), None
        _check_text_columns(table, columns.is_numeric, selection)
    chunk = FrameChunk(table.get_values(selection.features), True, selection.schema)
    chunk = SchemaConformer(expected, "the other data", is_positional=False).conform(chunk)
    if chunk.problem and not chunk.problem.is_equilibrium_only:
        raise ValueError(f"DataFrame: {chunk.problem.message}")
    layout = _find_dataframe_runs(table, selection, times)
    schema = chunk.schema.fill_from(layout.schema)
    return Table(chunk.frames, layout._replace(schema=schema))


def _is_measurement(times: Any, selection: ColumnSelection) -> bool:
    """Whether a column named time is a variable, such as a reaction time, and not a time stamp."""
    if selection.time_role != Role.TIME:
        return False
    levels = np.unique(times)
    if len(levels) <= _MAX_FACTOR_LEVELS:
        return 2 * len(levels) <= len(times)
    # Time stamps lie on a grid, even if rows have been shuffled or left out.
    intervals = np.diff(levels)
    return not np.mean(intervals < 2.5 * np.quantile(intervals, 0.1)) > 0.5


def _check_text_columns(
    table: DataFrameTable, is_numeric: tuple[bool, ...], selection: ColumnSelection
) -> None:
    """A categorical predictor must not be dropped silently."""
    known = {*selection.run_keys, *selection.interleaved_keys, *range(table.index_level_count)}
    for index, dtype in enumerate(table.frame.dtypes):
        if not is_numeric[index] and index not in known and dtype.kind not in "mM":
            raise ValueError(
                f"DataFrame: column {table.names[index]!r} has the dtype {dtype}, but features "
                "must be real numbers; encode or drop it"
            )


def _find_dataframe_runs(
    table: DataFrameTable, selection: ColumnSelection, times: np.ndarray | None
) -> RunLayout:
    row_count, run_starts = len(table.frame), table.find_run_starts(selection)
    assembler = RunAssembler(selection)
    try:
        chunks = (
            assembler.push_frames(np.arange(row_count), times, run_starts)
            + assembler.flush_frames()
        )
    except TimeAxisError:
        chunks = []
    # Many one-row runs are shuffled rows.
    if not chunks or 3 * len(chunks) > row_count:
        starts = run_starts if 3 * len(run_starts) < row_count else []
        return RunLayout(np.diff([0, *starts, row_count]).tolist())
    lengths = np.diff([*(chunk.frames[0] for chunk in chunks), row_count]).tolist()
    if sum(len(chunk.frames) for chunk in chunks) < row_count:
        return RunLayout(lengths)
    return RunLayout(lengths, [chunk.start_time for chunk in chunks], chunks[0].schema)
