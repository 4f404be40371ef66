"""The diagnostics figure of `specfast reweight`."""

from typing import Any

from specfast import plot
from specfast.cli.dataset import get_time_scale
from specfast.cli.output import create_figure


def draw_diagnostics(oom: Any, summary: dict[str, Any]) -> Any:
    figure = create_figure(10, 4)
    left, right = figure.subplots(1, 2)
    time_step, time_unit = get_time_scale(summary)
    plot.timescales(oom, time_step=time_step, time_unit=time_unit, ax=left)
    plot.singular_values(oom, ax=right)
    return figure
