"""Text formats in which one frame spans several rows: Grace sets and `gmx rama`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, filterfalse, islice

import numpy as np

from specfast._errors import ParameterHint
from specfast.io.chunks import (
    FrameChunk,
    InputProblem,
    build_truncation_error,
    check_fits_in_memory,
    select_problem,
)
from specfast.io.columns import SAMPLE_ROWS, ColumnTable, select_columns
from specfast.io.options import ReadOptions
from specfast.io.run_assembly import RunAssembler, are_run_names
from specfast.io.schema import Schema, format_names
from specfast.io.text.dialect import is_blank
from specfast.io.text.grace import GraceLabels
from specfast.io.text.header import build_grace_header
from specfast.io.text.parsers import ParsedSegment

# The rows of `gmx rama` from which the residues of one frame are inferred.
_RAMA_SAMPLE_ROWS = 100_000
_MAX_IDENTICAL_CHAINS = 24
# Standard errors by which blocks of rows must resemble a later block more than the next one.
_CHAIN_SIGNIFICANCE = 6


def join_grace_sets(
    segments: Iterable[ParsedSegment], options: ReadOptions, pinned_names: tuple[str, ...] | None
) -> Iterator[FrameChunk]:
    """Join sets with different names as columns if their x values agree; else each is a run."""
    labels = GraceLabels()
    sets: list[tuple[str, list[np.ndarray]]] = []
    byte_count = 0
    for segment, rows in segments:
        labels.read_directives(segment.comments)
        if segment.starts_run or not sets:
            sets.append((labels.start_set(), []))
        sets[-1][1].append(np.column_stack([np.asarray(rows.times), rows.frames]))
        byte_count += sets[-1][1][-1].nbytes
        check_fits_in_memory(3 * byte_count, byte_count)
    variables: dict[str, list[np.ndarray]] = {}
    for name, parts in sets:
        variables.setdefault(name, []).append(np.concatenate(parts))
    names = list(variables)
    tables = [np.concatenate(runs) for runs in variables.values()]
    is_aligned = all(np.array_equal(table[:, 0], tables[0][:, 0]) for table in tables)
    are_runs = options.runs == "blocks" or are_run_names(tuple(names))
    problem = None
    if is_aligned and not are_runs:
        runs = variables[names[0]]
        values = np.column_stack([tables[0][:, 0], *(table[:, 1] for table in tables)])
    else:
        if not are_runs:
            problem = InputProblem(
                f"the sets {format_names(names)} have different names and different x values",
                (ParameterHint("runs", "blocks", "if they are runs of one variable"),),
            )
        runs, values = list(chain(*variables.values())), np.concatenate(tables)
        names = [labels.y_label]
    header = build_grace_header(labels, names)
    is_numeric = (True,) * values.shape[1]
    table = ColumnTable(header.names or (), is_numeric, values[:SAMPLE_ROWS], *header[2:])
    selection = select_columns(table, options, pinned_names)
    selection = selection._replace(problem=select_problem(selection.problem, problem))
    assembler = RunAssembler(selection, segment.layout.time_resolution)
    yield from assembler.push_frames(
        values.take(selection.features, axis=1),
        None if selection.time is None else values[:, selection.time],
        np.cumsum([len(run) for run in runs[:-1]], dtype=int).tolist(),
    )
    yield from assembler.flush_frames()


def join_ramachandran_rows(
    segments: Iterable[ParsedSegment], allow_truncated: bool
) -> Iterator[FrameChunk]:
    """Join the rows of `gmx rama`, one for each residue of each frame, into frames."""
    segments = iter(segments)
    sample, row_count = [], 0
    for item in segments:
        sample.append(item)
        if (row_count := row_count + len(item[1].frames)) >= _RAMA_SAMPLE_ROWS:
            break
    keys = _find_residues(
        np.concatenate([np.asarray(rows.keys) for _, rows in sample])[:_RAMA_SAMPLE_ROWS, 0],
        np.concatenate([rows.frames for _, rows in sample])[:_RAMA_SAMPLE_ROWS],
    )
    selection, count = sample[0][0].layout.selection, len(keys)
    lines = (line for segment, _ in sample for line in segment.data.decode().split("\n"))
    residues = [line.split()[-1] for line in islice(filterfalse(is_blank, lines), count)]
    schema = _repeat_schema(selection.schema, residues)
    remainder, is_first = np.empty((0, len(selection.features))), True
    for segment, rows in chain(sample, segments):
        indices = (len(remainder) + np.arange(len(rows.frames))) % count
        for row in np.flatnonzero(np.asarray(rows.keys)[:, 0] != keys[indices])[:1]:
            line = segment.first_line + rows.line_offsets[row]
            raise ValueError(f"line {line}: expected the residue {residues[indices[row]]!r}")
        values = np.concatenate([remainder, rows.frames])
        end = len(values) // count * count
        if end:
            frames = values[:end].reshape(end // count, -1)
            yield FrameChunk(frames, is_first or segment.starts_run, schema, selection.problem)
        remainder, is_first = values[end:], is_first and not end
    if len(remainder) and not allow_truncated:
        raise build_truncation_error(f"the last frame has {len(remainder)} of {count} residues")


def _find_residues(labels: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The labels of one frame. They have no chain identifier, so they may repeat within it."""
    for period in [*np.flatnonzero(labels == labels[0])[1:_MAX_IDENTICAL_CHAINS], len(labels)]:
        if np.array_equal(labels[period:], labels[: len(labels) - period]):
            break
    if period == len(labels) and np.count_nonzero(labels == labels[0]) > _MAX_IDENTICAL_CHAINS:
        period = np.flatnonzero(labels == labels[0])[1]
    angles = np.nan_to_num(angles, posinf=0, neginf=0)
    blocks = np.radians(angles[: len(labels) // period * period]).reshape(len(labels) // period, -1)
    return labels[: period * _count_identical_chains(blocks)]


def _count_identical_chains(blocks: np.ndarray) -> int:
    """The number of consecutive blocks of rows that belong to one frame.

    The angles of one chain diverge with the lag. Blocks that are closer at a lag of k than at a
    lag of 1 are therefore k chains.
    """
    max_lag = min(_MAX_IDENTICAL_CHAINS, len(blocks) // 4)
    count = len(blocks) - max_lag
    distances = [
        (1 - np.cos(blocks[lag : lag + count] - blocks[:count])).mean(axis=1)
        for lag in range(1, max_lag + 1)
    ]
    chain_count = 1
    for lag, distance in enumerate(distances[1:], 2):
        gain = distances[chain_count - 1] - distance
        is_significant = gain.mean() * count**0.5 > _CHAIN_SIGNIFICANCE * gain.std()
        if is_significant and gain.mean() > 0.05 * distance.mean():
            chain_count = lag
    return chain_count


def _repeat_schema(schema: Schema, residues: list[str]) -> Schema:
    if len(residues) == 1:
        return schema
    occurrences: Counter[str] = Counter()
    names = []
    for residue in residues:
        occurrences[residue] += 1
        suffix = f"#{occurrences[residue]}" if occurrences[residue] > 1 else ""
        names += [f"{angle} {residue}{suffix}" for angle in schema.names or ()]
    return Schema(tuple(names), periods=schema.periods and schema.periods * len(residues))
