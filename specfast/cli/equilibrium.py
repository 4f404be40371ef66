"""Results that `reweight` and `kinetics` both report: timescales, weights, typed states."""

import warnings
from argparse import Namespace
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

import specfast as sf
from specfast.cli.argument_types import parse_columns
from specfast.cli.dataset import Columns, Dataset
from specfast.cli.errors import UsageError
from specfast.cli.output import write_csv
from specfast.cli.state_expressions import Bound, Indicator, build_indicator, parse_states


@dataclass(frozen=True)
class ColumnOptions:
    """The options that refer to columns: `--state` and `--plot`."""

    states: dict[str, list[Bound]]
    plotted: list[int | str]

    @classmethod
    def parse_options(cls, options: Namespace) -> ColumnOptions:
        plotted = parse_columns(options.plot) or []
        if len(plotted) > 2:
            raise UsageError(f"--plot takes one or two columns, not {len(plotted)}")
        return cls(parse_states(options.state), plotted)

    def resolve_columns(self, columns: Columns) -> tuple[dict[str, Indicator], list[int]]:
        """Each state's indicator function, and the positions of the plotted columns."""
        indicators = {
            name: build_indicator(name, self.states[name], columns) for name in self.states
        }
        return indicators, list(map(columns.find_index, self.plotted))


def summarize_model(oom: Any, time_step: float | None) -> dict[str, Any]:
    """The entries of summary.json that describe the fit."""
    rows, failure = [], None
    try:
        columns = *oom.timescales(return_std=True), *oom.timescale_intervals()
        keys = "frames", "std", "lower", "upper"
        rows = [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]
    except sf.InsufficientData as error:
        failure = str(error)
    for row in rows if time_step else ():
        row |= {"time": row["frames"] * time_step, "time_std": row["std"] * time_step}
    diagnostics = oom.diagnostics_
    return {
        "lag": oom.lag_,
        "rank": oom.rank_,
        "timescales": rows,
        "timescale_refusal": failure,
        "diagnostics": asdict(diagnostics) | {"text": str(diagnostics)},
    }


def estimate_typed_populations(
    oom: Any, dataset: Dataset, indicators: dict[str, Indicator]
) -> list[dict[str, Any]]:
    """The populations of the states that `--state` defines."""

    def encode_states(frames: np.ndarray) -> np.ndarray:
        return np.stack([is_inside(frames) for is_inside in indicators.values()], axis=1)

    if isinstance(oom, sf.DiscreteOOM):
        raw = oom.counts_ @ encode_states(oom.states_) / oom.counts_.sum()
    else:
        chunks = dataset.split_frames()
        raw = sum(encode_states(chunk).sum(axis=0) for chunk in chunks) / len(dataset.frames)
    for name, fraction in zip(indicators, raw, strict=True):
        if fraction == 0:
            warnings.warn(f"no frame lies in {name!r}; check its units", stacklevel=1)
    populations, stds = oom.expectation(encode_states, dataset.trajs, return_std=True)
    rows = [{"name": name} for name in indicators]
    return add_populations(rows, raw, populations.clip(0, 1), stds)


def add_populations(
    rows: list[dict[str, Any]], raw: np.ndarray, populations: np.ndarray, stds: np.ndarray
) -> list[dict[str, Any]]:
    return [
        row | {"raw": fraction, "population": population, "std": std}
        for row, fraction, population, std in zip(rows, raw, populations, stds, strict=True)
    ]


def write_trajectory_table(path: Path, dataset: Dataset, weights: list[np.ndarray] | None) -> None:
    """Each run's file, its rows in the per-frame arrays, and its total weight."""
    lengths = [len(run) for run in dataset.runs]
    columns = {"file": dataset.run_paths, "first": np.cumsum([0, *lengths[:-1]]), "frames": lengths}
    if weights is not None:
        columns["weight"] = [run.sum() for run in weights]
    write_csv(path, list(columns), zip(*columns.values(), strict=True))
