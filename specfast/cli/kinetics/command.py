"""The steps of `specfast kinetics`, and its files."""

import shutil
import tempfile
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import specfast as sf
from specfast.cli.dataset import get_time_scale, load_dataset, open_files
from specfast.cli.equilibrium import ColumnOptions, write_trajectory_table
from specfast.cli.errors import IncompleteResult, UsageError
from specfast.cli.kinetics.figures import FIGURE_NAMES, draw_figures
from specfast.cli.kinetics.report import write_report
from specfast.cli.kinetics.study import Study, run_study
from specfast.cli.kinetics.summary import record_failure, summarize_study
from specfast.cli.kinetics.tables import format_path, format_summary
from specfast.cli.landscape import (
    EnergyScale,
    get_energy_scale,
    write_label_energies,
    write_landscape,
)
from specfast.cli.output import OutputDirectory, write_concatenation, write_records
from specfast.io.molecular.structures import extract_structures, is_molecular_source
from specfast.io.molecular.writer import write_structures

__all__ = ["format_summary", "run_command"]

# Every name that does not depend on the study, so that a conflict is reported before it runs.
_FIXED_NAMES = """
    report.html model.sf weights.npy labels.npy slow_coordinates.npy trajectories.csv states.csv
    features.csv transitions.csv pathways.csv timescales.csv typed_states.csv typed_transitions.csv
    free_energy.csv raw_free_energy.csv disconnected_sets.csv restart_frames.csv restart_frames.pdb
    state_0.pdb state_1.pdb
""".split()  # noqa: SIM905

# Each writes one file to the path that it is given.
type Writers = dict[str, Callable[[Path], object]]


def run_command(options: Namespace) -> dict[str, Any]:
    column_options = ColumnOptions.parse_options(options)
    if options.pathway and options.pathway[0] == options.pathway[1]:
        raise UsageError("--pathway takes two different states")
    files = open_files(options)
    names = [*_FIXED_NAMES, *(f"{name}.{options.format}" for name in FIGURE_NAMES)]
    output = OutputDirectory(options.output, "kinetics", names, [*files.paths, options.top])
    dataset = load_dataset(files, options, column_options.resolve_columns)
    indicators, plotted_indices = column_options.resolve_columns(dataset.columns)

    study = run_study(options, dataset, plotted_indices)
    summary = summarize_study(study, indicators, options)
    scale = get_energy_scale(options.temperature)
    figures = draw_figures(study, summary, scale)
    images = {name: _render_png(figure) for name, figure in figures.items()}

    writers: Writers = {"report.html": lambda path: write_report(path, summary, images)}
    for name, figure in figures.items():
        write_png = partial(Path.write_bytes, data=images[name])
        writers[f"{name}.{options.format}"] = (
            write_png if options.format == "png" else figure.savefig
        )
    writers |= _list_table_writers(study, summary, scale) | _list_array_writers(study)
    with tempfile.TemporaryDirectory() as structure_directory:
        if is_molecular_source(files):
            with record_failure(summary, options):
                writers |= _list_structure_writers(study, options.structures, structure_directory)
        if summary["refusal"]:
            output = output.select_for_incomplete_results()
        with output.write_files(list(writers), summary, remove_stale=True) as paths:
            for name, write_file in writers.items():
                write_file(paths[name])
    if summary["refusal"]:
        kind = "the results are incomplete" if summary["equilibrium"] else "no equilibrium"
        raise IncompleteResult(summary, sf.InsufficientData(f"{kind}: {summary['refusal']}"))
    return summary


def _render_png(figure: Any) -> bytes:
    """`savefig` would draw the figure twice, and drawing is half of a small study's time."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    FigureCanvasAgg(figure).print_png(buffer := BytesIO(), pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def _list_table_writers(study: Study, summary: dict[str, Any], scale: EnergyScale) -> Writers:
    step, unit = get_time_scale(summary)
    paths = summary["pathways"]["paths"] if summary["pathways"] else []
    states = summary["states"]
    tables = {
        "states": [
            {key: row[key] for key in ("state", "raw", "population", "std")} for row in states
        ],
        "features": [
            {"state": row["state"], **feature}
            for row in states
            for feature in row.get("features", ())
        ],
        "pathways": [row | {"path": format_path(row["path"])} for row in paths],
        "typed_states": summary["typed_states"],
        "disconnected_sets": summary["disconnected_sets"],
    }
    timescale_keys = {"timescale": "frames", "std": "std", "lower": "lower", "upper": "upper"}
    timed_tables = {
        name: summary[name] for name in ("transitions", "typed_transitions", "restart_frames")
    }
    timed_tables["timescales"] = [
        {heading: row[key] * step for heading, key in timescale_keys.items()}
        for row in summary["timescales"]
    ]
    for name, rows in timed_tables.items():
        tables[name] = [row | {"time_unit": unit} for row in rows]
    writers: Writers = {
        f"{name}.csv": partial(write_records, records=rows) for name, rows in tables.items() if rows
    }
    if study.weights is not None and isinstance(study.oom, sf.DiscreteOOM):
        writers["free_energy.csv"] = partial(write_label_energies, oom=study.oom, scale=scale)
    else:
        name = "raw_free_energy.csv" if study.weights is None else "free_energy.csv"
        writers[name] = partial(write_landscape, landscape=study.landscape, scale=scale)
    writers["trajectories.csv"] = partial(
        write_trajectory_table, dataset=study.dataset, weights=study.weights
    )
    return writers


def _list_array_writers(study: Study) -> Writers:
    by_name = {
        "slow_coordinates.npy": [study.slow_coordinates],
        "weights.npy": study.weights,
        "labels.npy": study.states and study.states.labels_,
    }
    writers: Writers = {
        name: partial(write_concatenation, arrays=runs) for name, runs in by_name.items() if runs
    }
    return writers | {"model.sf": study.oom.save}


def _list_structure_writers(study: Study, frames_per_state: int, directory: str) -> Writers:
    """The library chooses the names of the states' files, so they are copied from `directory`."""
    files = study.dataset.files
    writers: Writers = {}
    if study.states is not None:
        for path in study.states.save_structures(directory, frames_per_state, files):
            writers[path.name] = partial(shutil.copyfile, path)
    xyz, atoms = extract_structures(files, study.restart_frames)
    writers["restart_frames.pdb"] = lambda path: write_structures(path, xyz, atoms)
    return writers
