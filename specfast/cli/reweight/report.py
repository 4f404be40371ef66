"""The summary of `specfast reweight` as text."""

from textwrap import indent
from typing import Any

from specfast.cli.dataset import format_input, get_time_scale
from specfast.cli.formatting import format_estimate, format_interval, format_outputs, format_table

_MAX_LISTED_LABELS = 12
_MAX_LISTED_TIMESCALES = 4


def format_summary(summary: dict[str, Any]) -> str:
    return f"""\
{format_input(summary)}

Populations, with standard errors
{_format_populations(summary)}

Timescales
{_format_timescales(summary)}

Diagnostics
{indent(summary["diagnostics"]["text"], "  ")}

{format_outputs(summary["outputs"])}"""


def _format_populations(summary: dict[str, Any]) -> str:
    rows, remainder = summary["populations"], ""
    if len(rows) > _MAX_LISTED_LABELS and "label" in rows[0]:
        remainder = f"\n  and {len(rows) - _MAX_LISTED_LABELS} smaller ones, in summary.json"
        rows = sorted(rows, key=lambda row: -row["population"])[:_MAX_LISTED_LABELS]
    if len(rows) == 1 and "centre" in rows[0]:
        return "  The figure has a single basin. --state gives the population of any region."
    lines = [["basin" if "centre" in rows[0] else "state", "raw", "equilibrium", ""]]
    for row in rows:
        minimum = ""
        if row.get("centre") is not None:
            pairs = zip(summary["coordinates"], row["centre"], strict=True)
            minimum = "lowest at " + ", ".join(f"{name} = {value:.3g}" for name, value in pairs)
        population = format_estimate(row["population"], row["std"])
        lines.append([row["name"], f"{row['raw']:.4f}", population, minimum])
    return format_table(lines) + remainder


def _format_timescales(summary: dict[str, Any]) -> str:
    if not summary["timescales"]:
        return f"  none: {summary['timescale_refusal'] or 'no process is slower than the lag'}"
    step, unit = get_time_scale(summary)
    rows = []
    for row in summary["timescales"][:_MAX_LISTED_TIMESCALES]:
        rows.append([f"{format_estimate(row['frames'], row['std'])} frames"])
        if unit != "frames":
            rows[-1].append(f"{format_estimate(row['time'], row['time_std'])} {unit}")
        interval = format_interval(row["lower"] * step, row["upper"] * step)
        rows[-1].append(f"95% interval: {interval}")
    return format_table(rows)
