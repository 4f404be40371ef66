"""The summary of `specfast kinetics` as tables of text, for the terminal and for the report."""

from pathlib import Path
from textwrap import fill, indent
from typing import Any, NamedTuple

from specfast.cli.dataset import format_input, get_time_scale
from specfast.cli.formatting import (
    escape_control_characters,
    format_estimate,
    format_interval,
    format_outputs,
    format_table,
)

# The terminal shows this many rows of a table. The report and the CSV files have all.
_MAX_PRINTED_ROWS = 12
_MAX_LISTED_LABELS = 8
_MAX_LISTED_TIMESCALES = 6
_LINE_WIDTH = 96


class Table(NamedTuple):
    title: str
    heading: list[str]
    rows: list[list[str]]


def build_tables(summary: dict[str, Any]) -> dict[str, Table]:
    """The tables that have rows, by the key of their entry in the summary."""
    step, unit = get_time_scale(summary)
    rate_unit = f"1/{unit.removesuffix('s') if unit in ('frames', 'time units') else unit}"
    pathways = summary["pathways"] or {"source": "", "target": "", "paths": []}
    population_heading = ["state", "raw", "equilibrium"]
    transition_heading = ["from", "to", f"passage time ({unit})", f"rate ({rate_unit})"]
    tables = {
        "states": Table(
            "Metastable states",
            [*population_heading, "distinguished by"],
            [
                [*_format_population(row, "state"), _describe_state(row)]
                for row in summary["states"]
            ],
        ),
        "transitions": Table(
            "Mean first-passage times, and rates of direct transitions",
            transition_heading,
            list(map(_format_transition, summary["transitions"])),
        ),
        "pathways": Table(
            f"Pathways from state {pathways['source']} to state {pathways['target']}",
            ["path", "fraction of the flux"],
            [
                [format_path(row["path"]), format_estimate(row["fraction"], row["std"])]
                for row in pathways["paths"]
            ],
        ),
        "typed_states": Table(
            "Your states",
            population_heading,
            [_format_population(row, "name") for row in summary["typed_states"]],
        ),
        "typed_transitions": Table(
            "Mean first-passage times and rates between your states",
            transition_heading,
            list(map(_format_transition, summary["typed_transitions"])),
        ),
        "timescales": Table(
            "Implied timescales",
            ["mode", f"timescale ({unit})", "95% interval"],
            [
                [
                    str(mode),
                    format_estimate(row["frames"] * step, row["std"] * step),
                    format_interval(row["lower"] * step, row["upper"] * step),
                ]
                for mode, row in enumerate(summary["timescales"][:_MAX_LISTED_TIMESCALES], 1)
            ],
        ),
        "disconnected_sets": Table(
            "Sets with too few transitions to the rest",
            ["set", "location"],
            [[str(row["set"]), row["description"]] for row in summary["disconnected_sets"]],
        ),
        "restart_frames": Table(
            "Frames to start new runs from, most useful first",
            ["trajectory", "frame", f"time into the run ({unit})", "file"],
            [
                [
                    str(row["trajectory"]),
                    str(row["frame"]),
                    f"{row['elapsed_time']:.10g}",
                    row["file"],
                ]
                for row in summary["restart_frames"]
            ],
        ),
    }
    return {key: table for key, table in tables.items() if table.rows}


def describe_failure(summary: dict[str, Any]) -> tuple[str, str] | None:
    """A headline and an explanation, if the study is incomplete."""
    if summary["refusal"] is None:
        return None
    if summary["equilibrium"]:
        return "INCOMPLETE", f"Some results are missing: {summary['refusal']}"
    return "NO EQUILIBRIUM", (
        "These results describe the frames as they were sampled. They are not equilibrium "
        f"populations or free energies. Cause: {summary['refusal']}"
    )


def format_path(path: list[int]) -> str:
    return " > ".join(map(str, path))


def format_summary(summary: dict[str, Any]) -> str:
    sections = [format_input(summary)]
    if failure := describe_failure(summary):
        headline, explanation = failure
        explanation = fill(escape_control_characters(explanation), _LINE_WIDTH)
        sections.append(f"{headline}\n{indent(explanation, '  ')}")
    for key, table in build_tables(summary).items():
        limit = 3 if key == "restart_frames" else _MAX_PRINTED_ROWS
        text = f"{table.title}\n{format_table([table.heading, *table.rows[:limit]])}"
        omitted = len(table.rows) - limit
        sections.append(text + (f"\n  and {omitted} more, in the report" if omitted > 0 else ""))
    sections.append(f"Diagnostics\n{indent(summary['diagnostics']['text'], '  ')}")
    if paths := [Path(name) for name in summary["outputs"]]:
        names = fill(", ".join(path.name for path in paths[1:]), _LINE_WIDTH)
        sections.append(f"{format_outputs([str(paths[0])])}\nand beside it\n{indent(names, '  ')}")
    return "\n\n".join(sections)


def _format_population(row: dict[str, Any], key: str) -> list[str]:
    return [str(row[key]), f"{row['raw']:.4f}", format_estimate(row["population"], row["std"])]


def _format_transition(row: dict[str, Any]) -> list[str]:
    time, rate = (format_estimate(row[key], row[f"{key}_std"]) for key in ("passage_time", "rate"))
    return [str(row["source"]), str(row["target"]), time, rate if row["rate"] else "not observed"]


def _describe_state(row: dict[str, Any]) -> str:
    if "labels" in row:
        labels, omitted = (
            row["labels"][:_MAX_LISTED_LABELS],
            len(row["labels"]) - _MAX_LISTED_LABELS,
        )
        return "labels " + ", ".join(map(str, labels)) + f" and {omitted} more" * (omitted > 0)
    return ", ".join(
        f"{feature['name']} = {feature['mean']:.3g} (others {feature['other_mean']:.3g})"
        for feature in row["features"]
    )
