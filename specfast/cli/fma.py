"""`specfast fma`: from trajectories and a response to a validated mode and its movie."""

import csv
import warnings
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import specfast as sf
from specfast import plot
from specfast._errors import import_extra
from specfast.cli.argument_types import parse_column
from specfast.cli.arguments import REGRESSORS
from specfast.cli.dataset import get_reading_options
from specfast.cli.formatting import (
    escape_control_characters,
    format_count,
    format_estimate,
    format_outputs,
    format_table,
)
from specfast.cli.output import OutputDirectory, create_figure, write_csv, write_records
from specfast.functional_modes.inputs import Structures, load_structures
from specfast.io.molecular.topology import load_topology, select_atoms
from specfast.io.pairing import match_rows
from specfast.io.reader import is_molecular
from specfast.io.runs import RunLayout
from specfast.io.tables import load_column

_MAX_LISTED_ROWS = 5
# Below this correlation, the fit explains under a quarter of the held-out variance.
_MIN_HELD_OUT_R = 0.5


def run_command(options: Namespace) -> dict[str, Any]:
    import_extra("mdtraj", "mdtraj")
    column = None if options.column is None else parse_column(options.column)
    response_files = sf.Files(options.response, column, **get_reading_options(options))
    paths = sf.Files(options.files).paths
    weights_path = options.weights and _find_weights(options.weights)
    figure_names = [f"{name}.{options.format}" for name in ("validation", "residues")]
    names = [*figure_names, "mode.csv", "residues.csv", "mode.pdb", "ensemble_mode.pdb", "model.sf"]
    input_paths = [*paths, *response_files.paths, options.top, weights_path and str(weights_path)]
    output = OutputDirectory(options.output, "fma", names, input_paths)

    response = _read_response(response_files)
    structures = _read_structures(paths, options)
    clipped = weights_path and sf.clip_weights(_read_weights(weights_path, structures))
    regressor = getattr(sf, REGRESSORS[options.method])
    model = sf.FunctionalModes(
        regressor(n_components=options.components, jackknife=True, n_jobs=options.threads),
        fit_atoms=options.fit,
        response_period=options.period,
        check_whole=not options.as_is,
        n_jobs=options.threads,
    )
    validation = model.validate(structures, response, None, options.held_out, clipped)
    model.fit(structures, response, sample_weight=clipped)

    topology = structures.topology
    atom_names = list(map(str, topology.atoms)) if topology else [""] * structures.atom_count
    summary = {
        "command": "fma",
        "response": response.names[0] if response.names else "response",
        "files": len(paths),
        "trajectories": len(structures.runs),
        **_summarize_model(model, validation, atom_names),
        "weights": clipped and _summarize_weights(clipped),
    }
    with output.write_files(names, summary) as output_paths:
        figures = _draw_figures(model, validation, summary["response"])
        for name, figure in zip(figure_names, figures, strict=True):
            figure.savefig(output_paths[name])
        write_records(output_paths["residues.csv"], summary["residues"])
        _write_modes(output_paths, model, atom_names)
    if unpaired_count := sum(map(len, structures.runs)) - summary["frames"]:
        warnings.warn(
            f"{format_count(unpaired_count, 'frame')} at times that the response does not have "
            "were left out",
            stacklevel=1,
        )
    if validation.r < _MIN_HELD_OUT_R:
        warnings.warn(
            f"the model predicts held-out frames poorly (r = {validation.r:.2f}), so its mode is "
            "unreliable; try more data, other atoms or another --method",
            stacklevel=1,
        )
    return summary


def _read_response(files: sf.Files) -> Any:
    runs = files.read()
    if runs[0].shape[1:] not in ((), (1,)):
        columns = list(runs.names) if runs.names else f"{runs[0].shape[1]} columns"
        raise ValueError(f"the response has {columns}; choose one with --column")
    if np.ptp(values := np.concatenate(runs)) == 0:
        raise ValueError(f"the response is {values.flat[0]:g} in every frame, so it has no mode")
    return runs


def _read_structures(paths: list[str], options: Namespace) -> Structures:
    """The selected atoms of each run."""
    if is_molecular(paths[0]):
        files = sf.Files(
            paths,
            top=options.top,
            select=options.select or _select_solute(paths[0], options.top),
            whole=not options.as_is,
            time=options.time is not False,
            stride=options.stride,
            allow_truncated=options.allow_truncated,
            n_jobs=options.threads,
        )
        return load_structures(files)
    structures = load_structures(paths)
    runs = [run[:: options.stride] for run in structures.runs]
    structures = Structures(runs, None, structures.layout._replace(lengths=list(map(len, runs))))
    if options.top is None:
        if options.select or options.fit:
            raise ValueError("selecting atoms needs a topology; give one with --top")
        return structures
    topology = load_topology(options.top)
    if topology.n_atoms != structures.atom_count:
        raise ValueError(
            f"the arrays have {structures.atom_count} atoms, and {options.top} {topology.n_atoms}"
        )
    atoms = select_atoms(topology, options.select)
    runs = [run[:, atoms] for run in structures.runs]
    return replace(structures, runs=runs, topology=topology.subset(atoms))


def _select_solute(path: str, top: str | None) -> str:
    """The protein's heavy atoms, or if there is no protein, all heavy atoms outside water."""
    topology = load_topology(top, path)
    has_protein = any(residue.is_protein for residue in topology.residues)
    return f"{'protein' if has_protein else 'not water'} and not element H"


def _find_weights(name: str) -> Path:
    path = Path(name).expanduser()
    return path / "weights.npy" if path.is_dir() else path


def _read_weights(path: Path, structures: Structures) -> np.ndarray:
    """Weights from `reweight` or `kinetics` are checked against the runs that they belong to."""
    weights, table_path = np.asarray(load_column(path)), path.with_name("trajectories.csv")
    if path.name == "weights.npy" and table_path.exists():
        with open(table_path, newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        lengths, paths = [int(row["frames"]) for row in rows], [row["file"] for row in rows]
        try:
            match_rows(structures.layout, RunLayout(lengths, paths=paths))
        except ValueError as error:
            raise ValueError(f"{path} does not belong to these trajectories: {error}") from error
    return weights


def _summarize_weights(clipped: Any) -> dict[str, Any]:
    return {
        "clipped_frames": clipped.clipped_count,
        "clipped_fraction": clipped.clipped_fraction,
        "effective_frames": 1 / np.sum(clipped.weights**2),
    }


def _summarize_model(model: Any, validation: Any, atom_names: list[str]) -> dict[str, Any]:
    distances = np.linalg.norm(model.ensemble_mode_, axis=1) * np.ptp(model.response_range_)
    residues = model.residues_
    if residues is None:
        residues = np.array([("", "", index, "atom ") for index in range(len(atom_names))])
    rows = zip(residues, model.residue_importance_, model.residue_importance_std_, strict=True)
    return {
        "frames": len(validation.held_out),
        "atoms": len(atom_names),
        "method": type(model.regressor_).__name__,
        "components": model.regressor_.n_components_,
        "period": model.response_period_,
        "validation": {"frames": len(validation.true), "r": validation.r, "rmse": validation.rmse},
        "movie_range": model.response_range_,
        "moving_most": [
            {"index": atom, "name": atom_names[atom], "distance": distances[atom]}
            for atom in np.argsort(-distances, kind="stable")[:_MAX_LISTED_ROWS]
        ],
        "residues": [
            {
                "chain": chain_name or chain_index,
                "number": int(number),
                "name": f"{name}{number}",
                "importance": importance,
                "std": std,
            }
            for (chain_index, chain_name, number, name), importance, std in rows
        ],
    }


def _draw_figures(model: Any, validation: Any, response_name: str) -> tuple[Any, Any]:
    validation_figure, residue_figure = create_figure(13, 4), create_figure(9, 3.5)
    left, middle, right = validation_figure.subplots(1, 3)
    plot.validation_curve(validation, ax=left)
    plot.predicted_against_true(
        validation.true,
        validation.predicted,
        label=response_name,
        sample_weight=validation.weights,
        ax=middle,
    )
    plot.mode_amplitudes(model, ax=right)
    left.set_title("fit without the held-out frames")
    middle.set_title("held-out frames")
    right.set_title("modes, from all frames")
    plot.residue_importance(model, ax=residue_figure.subplots())
    return validation_figure, residue_figure


def _write_modes(paths: dict[str, Path], model: Any, atom_names: list[str]) -> None:
    vectors = np.hstack([model.mode_, model.ensemble_mode_]).tolist()
    write_csv(
        paths["mode.csv"],
        ["index", "atom", *(f"{mode}_{axis}" for mode in ("mode", "ensemble") for axis in "xyz")],
        ([index, name, *vectors[index]] for index, name in enumerate(atom_names)),
    )
    model.save_movie(paths["mode.pdb"], ensemble=False)
    model.save_movie(paths["ensemble_mode.pdb"])
    model.save(paths["model.sf"])


def format_summary(summary: dict[str, Any]) -> str:
    validation, (low, high) = summary["validation"], summary["movie_range"]
    response = escape_control_characters(summary["response"])
    if summary["period"]:
        response += f", an angle with period {summary['period']:.4g}"
    weighting = ""
    if weights := summary["weights"]:
        weighting = (
            f"\nWith the weights they are worth {weights['effective_frames']:,.0f} frames. "
            f"Clipped to 0: {format_count(weights['clipped_frames'], 'negative weight')}, "
            f"{100 * weights['clipped_fraction']:.2g}% of the total."
        )
    atoms = [
        [atom["name"] or f"atom {atom['index']}", f"{atom['distance']:.3g} nm"]
        for atom in summary["moving_most"]
    ]
    has_chains = len({row["chain"] for row in summary["residues"]}) > 1
    residues = [
        [
            f"{row['chain']}:" * has_chains + row["name"],
            format_estimate(100 * row["importance"], 100 * row["std"]) + "%",
        ]
        for row in sorted(summary["residues"], key=lambda row: -row["importance"])
    ]
    return f"""\
Read {format_count(summary["frames"], "frame")} of {format_count(summary["atoms"], "atom")} in \
{format_count(summary["trajectories"], "trajectory")}.{weighting}
{summary["method"]} with {format_count(summary["components"], "component")} predicts {response}.

On {validation["frames"]:,} held-out frames
  r = {validation["r"]:.3f}, root-mean-square error {validation["rmse"]:.3g}

Atoms that move most as it goes from {low:.4g} to {high:.4g}
{format_table(atoms)}

Residues with the largest fractions of its variance
{format_table(residues[:_MAX_LISTED_ROWS])}

{format_outputs(summary["outputs"])}"""
