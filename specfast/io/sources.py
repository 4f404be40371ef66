"""Resolves the input of an equilibrium estimator to arrays and sources that share one schema."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from specfast.io.dataframes import (
    DataFrameReader,
    convert_to_array,
    has_column_names,
    has_default_index,
    is_pandas_type,
)
from specfast.io.files import Files, is_universe
from specfast.io.layout_checks import find_time_column_problem, find_transposition_problem
from specfast.io.molecular.reader import Positions
from specfast.io.paths import describe_duplicate_file, find_files, is_paths
from specfast.io.run_assembly import are_run_names
from specfast.io.runs import Runs
from specfast.io.schema import Schema


def resolve_trajectories(
    trajectories: Any,
    expected: Schema | None = None,
    labels: bool = False,
    n_jobs: int | None = None,
) -> tuple[Any, Schema]:
    """Return `trajectories` conformed to `expected`, and `expected` completed from them.

    Paths, DataFrames and MDAnalysis objects become a `ChunkedSource`, also within a list or a
    generator. Arrays are returned unchanged. `n_jobs` applies to files that have none of their own.
    """
    resolver = _Resolver(expected or Schema(), labels, n_jobs)
    return resolver.resolve_input(trajectories), resolver.schema


class _Resolver:
    def __init__(self, schema: Schema, labels: bool, n_jobs: int | None) -> None:
        self.schema = schema
        self._labels = labels
        self._n_jobs = n_jobs
        self._dataframe_reader = DataFrameReader()

    def resolve_input(self, data: Any) -> Any:
        if isinstance(data, Iterable) and not _is_indexable(data):
            data = iter(data)
            for first in data:
                if is_paths(first):
                    return self.resolve_input([first, *data])
                # The first item is resolved now, so that the returned schema includes it.
                first = self._resolve_item(first)
                self._check_time_column(first)
                return chain([first], map(self._resolve_item, data))
            return []
        is_collection = isinstance(data, list | tuple) and not isinstance(data, Runs)
        if not is_collection or is_paths(data) or is_universe(data):
            data = self._resolve_item(data)
            self._check_time_column(data)
            self._check_orientation(data)
            return data
        if not set(map(type, data)) <= {np.ndarray, list, int, float}:
            data = list(map(self._resolve_item, data))
            _check_distinct_files([item for item in data if isinstance(item, Files)])
        self._check_time_column(data[0] if data else None)
        return data

    def _resolve_item(self, item: Any) -> Any:
        if type(item) is np.ndarray or isinstance(item, np.generic):
            return item
        if isinstance(item, Positions):
            item.pieces()
        if is_pandas_type(type(item)):
            is_label_matrix = self._labels and item.ndim == 2 and item.shape[1] > 1
            has_plain_rows = is_label_matrix or not item.size or has_default_index(item)
            if has_plain_rows and not has_column_names(item):
                return convert_to_array(item)
            # The name of a Series is often that of its run, so it does not identify a column.
            item = item.to_frame(0) if item.ndim == 1 else item
            names = None if are_run_names(self.schema.names) else self.schema.names
            chunks = self._dataframe_reader.read_runs(item, names)
            item = Runs([chunk.frames for chunk in chunks], chunks[0].schema)
            if chunks[0].schema == self.schema and not are_run_names(self.schema.names):
                return item
        elif is_paths(item) or is_universe(item):
            item = Files(item)
        if not isinstance(item, Files | Runs):
            return item
        item = item.conform(self.schema)
        if isinstance(item, Files) and item.options.n_jobs is None:
            item.options = replace(item.options, n_jobs=self._n_jobs)
        schema = item.schema
        if self._labels:
            # The name of the only column identifies nothing.
            schema = Schema(time_step=schema.time_step, time_unit=schema.time_unit)
        self.schema = self.schema.fill_from(schema)
        return item

    def _check_time_column(self, array: Any) -> None:
        if self._labels or not _is_numeric_array(array):
            return
        if problem := find_time_column_problem(
            array[0] if array.ndim == 3 and len(array) else array
        ):
            raise ValueError(f"{problem.message}; remove that column from the array")

    def _check_orientation(self, array: Any) -> None:
        if _is_numeric_array(array) and (
            problem := find_transposition_problem(array, self._labels)
        ):
            transposed, unchanged = ("x.T", "list(x)") if self._labels else ("list(x)", "[x]")
            raise ValueError(
                f"{problem.message}; pass {transposed} if they are, or {unchanged} if they are not"
            )


def _is_indexable(value: Any) -> bool:
    """Whether `value` is an array, a list, or a type that is passed on to be rejected."""
    is_container = isinstance(value, list | tuple | range | str | bytes | Mapping | set)
    return is_container or hasattr(value, "shape") or is_universe(value)


def _is_numeric_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"


def _check_distinct_files(sources: list[Files]) -> None:
    """Raise if two sources read the same part of one file."""
    paths_by_part: dict[str, list[str]] = {}
    for source in sources:
        options = source.options
        if options.universe is None:
            part = repr((options.columns, options.key, options.select, options.pairs))
            paths_by_part.setdefault(part, []).extend(source.paths)
    for paths in paths_by_part.values():
        if duplicate := describe_duplicate_file(*find_files(paths)):
            raise ValueError(duplicate)
