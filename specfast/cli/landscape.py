"""The free-energy landscape that `reweight` and `kinetics` draw and tabulate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from specfast import plot
from specfast.cli.dataset import Dataset
from specfast.cli.output import create_figure, write_csv
from specfast.oom.analysis.histograms import compute_free_energy

# In kJ/(mol K).
_GAS_CONSTANT = 8.314462618e-3
# The cost of TICA grows with the square of the number of columns.
_MAX_TICA_COLUMNS = 2000


class EnergyScale(NamedTuple):
    kT: float
    unit: str


@dataclass(frozen=True)
class Landscape:
    """Histograms along one or two coordinates. `corrected` is None without an equilibrium."""

    names: list[str]
    edges: list[np.ndarray]
    raw: np.ndarray
    corrected: np.ndarray | None
    # The standard error of each bin of `corrected`, along a single coordinate.
    std: np.ndarray | None = None


def get_energy_scale(temperature: float | None) -> EnergyScale:
    if temperature is None:
        return EnergyScale(1, "kT")
    return EnergyScale(_GAS_CONSTANT * temperature, "kJ/mol")


def choose_bin_count(frame_count: int, axis_count: int) -> int:
    """Bins along each axis, few enough that a typical bin's count is well above its noise."""
    return int(np.clip(frame_count ** (1 / (axis_count + 1.3)) / 0.8, 10, 80))


def find_periodic_range(values: np.ndarray, period: float | None) -> tuple[float, float] | None:
    """A full period, for an angle that covers at least half of one."""
    if not period or (high := values.max()) - (low := values.min()) < period / 2:
        return None
    return (0, period) if low >= 0 and high <= period else (-period / 2, period / 2)


def fit_slow_tica(oom: Any, dataset: Dataset) -> Any:
    """The two slowest TICA components at equilibrium; None for too few or too many columns."""
    if not 2 < len(dataset.columns.names) <= _MAX_TICA_COLUMNS:
        return None
    tica = oom.tica(dataset.trajs, oom.lag_)
    return replace(tica, eigenvectors=tica.eigenvectors[:, :2])


def name_slow_coordinates(count: int) -> list[str]:
    return [f"slow coordinate {index + 1}" for index in range(count)]


def draw_landscape(landscape: Landscape, scale: EnergyScale, minima: Mapping[str, Any]) -> Any:
    panel_count = 2 if len(landscape.names) == 2 and landscape.corrected is not None else 1
    figure = create_figure(9 if panel_count == 2 else 5.5, 4)
    plot.histograms(
        landscape.raw,
        landscape.corrected,
        landscape.edges,
        std=landscape.std,
        labels=landscape.names,
        minima=minima,
        ax=figure.subplots(1, panel_count, sharex=True, sharey=True),
        **scale._asdict(),
    )
    return figure


def draw_label_energies(oom: Any, scale: EnergyScale) -> Any:
    figure = create_figure(5.5, 4)
    plot.state_free_energies(oom, ax=figure.subplots(), **scale._asdict())
    return figure


def write_landscape(path: Path, landscape: Landscape, scale: EnergyScale) -> None:
    centers = [(axis[1:] + axis[:-1]) / 2 for axis in landscape.edges]
    _write_energies(path, landscape, centers, scale)


def write_label_energies(path: Path, oom: Any, scale: EnergyScale) -> None:
    labels, raw, corrected = (
        oom.states_,
        oom.counts_ / oom.counts_.sum(),
        oom.stationary_distribution(),
    )
    landscape = Landscape(["state"], [np.arange(len(labels) + 1.0)], raw, corrected)
    _write_energies(path, landscape, [labels], scale)


def _write_energies(
    path: Path, landscape: Landscape, positions: list[np.ndarray], scale: EnergyScale
) -> None:
    by_prefix = {"raw ": landscape.raw, "": landscape.corrected}
    histograms = {prefix: values for prefix, values in by_prefix.items() if values is not None}
    columns = {f"{prefix}probability": values for prefix, values in histograms.items()}
    for prefix, values in histograms.items():
        energies = scale.kT * compute_free_energy(values, landscape.edges)
        columns[f"{prefix}free energy ({scale.unit})"] = energies
    points = product(*(axis.tolist() for axis in positions))
    rows = np.column_stack([values.ravel() for values in columns.values()]).tolist()
    heading = [*landscape.names, *columns]
    write_csv(path, heading, ([*point, *row] for point, row in zip(points, rows, strict=True)))
