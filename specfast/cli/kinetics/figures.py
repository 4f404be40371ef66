"""The figures of `specfast kinetics`."""

from contextlib import suppress
from typing import Any

import specfast as sf
from specfast import plot
from specfast.cli.dataset import get_time_scale
from specfast.cli.kinetics.study import Study
from specfast.cli.landscape import EnergyScale, draw_label_energies, draw_landscape
from specfast.cli.output import create_figure
from specfast.plot._axes import create_panels

FIGURE_NAMES = "free_energy", "raw_free_energy", "states", "network", "timescales", "ck_test"


def draw_figures(study: Study, summary: dict[str, Any], scale: EnergyScale) -> dict[str, Any]:
    """The figures that the study supports, by their name in `FIGURE_NAMES`."""
    oom, states = study.oom, study.states
    time_step, time_unit = get_time_scale(summary)
    time_scale: dict[str, Any] = {"time_step": time_step, "time_unit": time_unit}
    figures = {}

    def add_axes(name: str, height: float = 4) -> Any:
        figures[name] = create_figure(5.5, height)
        return figures[name].subplots()

    minima = {str(row["state"]): row["center"] for row in summary["states"]}
    if study.weights is None:
        figure = figures["raw_free_energy"] = draw_landscape(study.landscape, scale, minima)
        figure.axes[0].set_title("NO EQUILIBRIUM: frames as sampled", color="C3")
    elif isinstance(oom, sf.DiscreteOOM):
        figures["free_energy"] = draw_label_energies(oom, scale)
    else:
        figures["free_energy"] = draw_landscape(study.landscape, scale, minima)
    plot.timescales(oom, ax=add_axes("timescales"), **time_scale)
    if states is not None:
        plot.state_map(states, [study.points], labels=study.landscape.names, ax=add_axes("states"))
        plot.state_network(
            states, ax=add_axes("network", 5 if states.n_states_ > 2 else 2.2), **time_scale
        )
        # Runs that suffice for the model may still be too short for this test.
        with suppress(sf.InsufficientData):
            test = oom.ck_test(study.dataset.trajs, states.predict)
            names = [f"state {index}" for index in range(test.predicted.shape[1])]
            figure = figures["ck_test"] = create_figure(1, 1)
            plot.ck_test(test, labels=names, ax=create_panels(figure, len(names)), **time_scale)
    return figures
