"""Rows of X that remain on the workers of a Dask cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from specfast._core import regression as core
from specfast._runtime.distributed import map_in_order
from specfast._runtime.progress import track_progress
from specfast._runtime.threads import get_thread_count
from specfast.io.files import Files
from specfast.io.paths import is_paths
from specfast.io.runs import RunLayout
from specfast.io.schema import Schema
from specfast.io.tables import Table
from specfast.regression.input_validation import (
    NO_VALUES,
    ensure_aligned,
    raise_non_finite,
)
from specfast.regression.model_selection.row_ranges import slice_ranges
from specfast.regression.problem import RegressionProblem
from specfast.regression.solvers.moments import Moments, compute_moments
from specfast.regression.training_data import load_matrix_table

# An array in memory is sent in partitions of about this size.
_PARTITION_BYTES = 1 << 22


class _Partition(NamedTuple):
    source: Files | np.ndarray
    source_row_count: int
    selected_rows: np.ndarray | None = None  # those that have a response, if not all

    @property
    def row_count(self) -> int:
        return self.source_row_count if self.selected_rows is None else len(self.selected_rows)


class _PartitionTask(NamedTuple):
    partition: _Partition
    first_row: int
    responses: np.ndarray
    weights: np.ndarray | None
    row_sets: list[np.ndarray]


@dataclass(frozen=True, eq=False)
class RemoteRows:
    """X in partitions, one per file. Workers read each once for its shape, and once to sum it."""

    client: Any
    n_jobs: int | None
    partitions: list[_Partition]
    approximate_means: np.ndarray

    @property
    def bounds(self) -> list[int]:
        return list(accumulate((partition.row_count for partition in self.partitions), initial=0))

    @property
    def shape(self) -> tuple[int, int]:
        return self.bounds[-1], len(self.approximate_means)

    def __getitem__(self, rows: np.ndarray) -> RemoteRows:
        """The subset with these ascending row indices."""
        bounds = self.bounds
        subsets = np.split(rows, np.searchsorted(rows, bounds[1:-1]))
        partitions = [
            partition._replace(selected_rows=subset - start)
            for partition, subset, start in zip(self.partitions, subsets, bounds, strict=False)
            if len(subset)
        ]
        return replace(self, partitions=partitions)

    def compute_moments(
        self, shift: np.ndarray, problem: RegressionProblem, row_sets: list[np.ndarray]
    ) -> list[Moments]:
        totals = [Moments.create_zeros(self.shape[1], len(problem.responses)) for _ in row_sets]
        tasks = (
            _PartitionTask(
                partition,
                start,
                problem.responses[:, start:stop],
                None if problem.weights is None else problem.weights[start:stop],
                [slice_ranges(ranges, start, stop) for ranges in row_sets],
            )
            for partition, (start, stop) in zip(self.partitions, pairwise(self.bounds), strict=True)
        )
        results = map_in_order(self.client, partial(_sum_partition, shift, self.n_jobs), tasks)
        for sums in track_progress(results, "Summing", len(self.partitions), "file"):
            for index, moments in sums.items():
                totals[index] += moments
        if not all(np.isfinite(total.xx.diagonal()).all() for total in totals):
            raise ValueError("X has values so large that their products overflow; rescale it")
        return totals


def open_remote_table(client: Any, X: Any, estimator: Any) -> Table:
    """A table whose values are `RemoteRows`. Every file takes the column order of the first."""
    X = Files(X) if is_paths(X) else X
    if isinstance(X, Files):
        files = X.split()
        layouts, means = zip(*map_in_order(client, _inspect_file, files), strict=True)
        for file, file_means in zip(files, means, strict=True):
            if len(file_means) != len(means[0]):
                raise ValueError(
                    f"{file.paths[0]} has {len(file_means)} columns, "
                    f"and {X.paths[0]} has {len(means[0])}"
                )
        pairs = zip(files, layouts, strict=True)
        partitions = [_Partition(file, sum(layout.lengths)) for file, layout in pairs]
        matrix, layout = np.array(means), _concatenate_layouts(layouts)
    else:
        matrix, layout = load_matrix_table(X, estimator)
        size = max(_PARTITION_BYTES // matrix[0].nbytes, 4 * matrix.shape[1])
        chunks = (matrix[start : start + size] for start in range(0, len(matrix), size))
        partitions = [_Partition(chunk, len(chunk)) for chunk in chunks]
    rows = RemoteRows(client, estimator.n_jobs, partitions, core.estimate_column_means(matrix))
    return Table(rows, layout)


def _concatenate_layouts(layouts: Sequence[RunLayout]) -> RunLayout:
    lengths: list[int] = []
    start_times: list[float | None] = []
    paths: list[str | None] = []
    for layout in layouts:
        unknown = [None] * len(layout.lengths)
        lengths += layout.lengths
        start_times += layout.start_times or unknown
        paths += layout.paths or unknown
    schema = reduce(Schema.fill_from, (layout.schema for layout in layouts))
    return RunLayout(lengths, start_times, schema, paths)


def _inspect_file(file: Files) -> tuple[RunLayout, np.ndarray]:
    X, layout = load_matrix_table(file, None)
    means = core.estimate_column_means(X)
    if not np.isfinite(means).all():
        raise_non_finite(X, file.paths[0])
    return layout, means


def _sum_partition(
    shift: np.ndarray, n_jobs: int | None, task: _PartitionTask
) -> dict[int, Moments]:
    source, source_row_count, selected_rows = task.partition
    all_rows = load_matrix_table(source, None).values
    if len(all_rows) != source_row_count:
        raise ValueError(f"{source} changed while it was being read")
    X = all_rows if selected_rows is None else all_rows[selected_rows]
    # Dask already runs a task on each of a worker's threads.
    thread_count = get_thread_count(n_jobs or 1)
    rows = core.Rows(X, shift, NO_VALUES)
    responses = ensure_aligned(task.responses)
    sums = {
        index: compute_moments(rows, responses, task.weights, ranges, thread_count)
        for index, ranges in enumerate(task.row_sets)
        if len(ranges)
    }
    if not all(np.isfinite(moments.xx.diagonal()).all() for moments in sums.values()):
        if isinstance(source, Files):
            raise_non_finite(all_rows, source.paths[0])
        raise_non_finite(X, "X", task.first_row)
    return sums
