"""The steps of `specfast reweight`."""

from argparse import Namespace
from typing import Any

import specfast as sf
from specfast.cli import landscape as landscapes
from specfast.cli.dataset import build_estimator, load_dataset, open_files
from specfast.cli.equilibrium import (
    ColumnOptions,
    estimate_typed_populations,
    summarize_model,
    write_trajectory_table,
)
from specfast.cli.output import OutputDirectory, write_concatenation
from specfast.cli.reweight import populations
from specfast.cli.reweight.figures import draw_diagnostics
from specfast.cli.reweight.report import format_summary

__all__ = ["format_summary", "run_command"]


def run_command(options: Namespace) -> dict[str, Any]:
    column_options = ColumnOptions.parse_options(options)
    files = open_files(options)
    energy_name, diagnostics_name = f"free_energy.{options.format}", f"diagnostics.{options.format}"
    names = [energy_name, diagnostics_name]
    names += ["free_energy.csv", "weights.npy", "trajectories.csv", "model.sf"]
    output = OutputDirectory(options.output, "reweight", names, [*files.paths, options.top])

    dataset = load_dataset(files, options, column_options.resolve_columns)
    indicators, plotted_indices = column_options.resolve_columns(dataset.columns)
    oom = build_estimator(options, dataset)
    try:
        weights = oom.fit_weights(dataset.trajs)
    except sf.InsufficientData as error:
        advice = "specfast kinetics shows what was sampled, and where to start new runs"
        raise sf.InsufficientData(f"{error} ({advice})") from error

    landscape = None
    if not options.labels:
        projection = populations.choose_projection(oom, dataset, plotted_indices)
        landscape = populations.compute_landscape(oom, dataset, projection, options.bins)
    if indicators:
        rows = estimate_typed_populations(oom, dataset, indicators)
    elif landscape:
        rows = populations.estimate_basin_populations(oom, dataset, projection, landscape)
    else:
        rows = populations.estimate_label_populations(oom)
    summary = {
        "command": "reweight",
        **dataset.summarize_input(),
        "coordinates": landscape and landscape.names,
        "populations": rows,
        **summarize_model(oom, dataset.time_step),
    }

    scale = landscapes.get_energy_scale(options.temperature)
    with output.write_files(names, summary) as paths:
        write_concatenation(paths["weights.npy"], weights)
        write_trajectory_table(paths["trajectories.csv"], dataset, weights)
        oom.save(paths["model.sf"])
        if landscape:
            minima = {row["name"]: row["centre"] for row in rows if row.get("centre") is not None}
            figure = landscapes.draw_landscape(landscape, scale, minima)
            landscapes.write_landscape(paths["free_energy.csv"], landscape, scale)
        else:
            figure = landscapes.draw_label_energies(oom, scale)
            landscapes.write_label_energies(paths["free_energy.csv"], oom, scale)
        figure.savefig(paths[energy_name])
        draw_diagnostics(oom, summary).savefig(paths[diagnostics_name])
    return summary
