"""The coordinates that `specfast reweight` draws, and the populations of basins or labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Any

import numpy as np

from specfast.cli.dataset import Dataset
from specfast.cli.equilibrium import add_populations
from specfast.cli.landscape import (
    Landscape,
    choose_bin_count,
    find_periodic_range,
    fit_slow_tica,
    name_slow_coordinates,
)
from specfast.oom.analysis.basins import find_basins
from specfast.plot.equilibrium import estimate_bin_errors

# Smaller basins are reported together, as "others".
_MAX_NAMED_BASINS = 8


@dataclass(frozen=True)
class Projection:
    names: list[str]
    # Column indices, or a function from frames to points (n, axes).
    coordinates: list[int] | Callable[[np.ndarray], np.ndarray]
    # The range of each axis that covers a full period, and None for the others.
    periodic_ranges: list[tuple[float, float] | None]

    def project_frames(self, frames: np.ndarray) -> np.ndarray:
        return (
            self.coordinates(frames) if callable(self.coordinates) else frames[:, self.coordinates]
        )


def choose_projection(oom: Any, dataset: Dataset, indices: list[int]) -> Projection:
    """The columns at `indices`; by default all, or of more than two, two TICA components."""
    names, periods = dataset.columns.names, dataset.columns.periods
    if not indices and (tica := fit_slow_tica(oom, dataset)):
        axis_count = tica.eigenvectors.shape[1]
        return Projection(name_slow_coordinates(axis_count), tica.transform, [None] * axis_count)
    indices = indices or list(range(min(len(names), 2)))
    ranges = [find_periodic_range(dataset.frames[:, i], periods[i]) for i in indices]
    return Projection([names[i] for i in indices], indices, ranges)


def compute_landscape(
    oom: Any, dataset: Dataset, projection: Projection, bin_count: int | None
) -> Landscape:
    runs, coordinates, ranges = dataset.trajs, projection.coordinates, projection.periodic_ranges
    bin_count = bin_count or choose_bin_count(len(dataset.frames), len(projection.names))
    corrected, edges = oom.histogram(
        runs, bin_count, ranges if any(ranges) else None, coordinates=coordinates
    )
    raw, _ = oom.histogram(runs, edges, coordinates=coordinates, reweight=False)
    std = estimate_bin_errors(oom, runs, edges[0], coordinates) if len(edges) == 1 else None
    return Landscape(projection.names, edges, raw, corrected, std)


def estimate_label_populations(oom: Any) -> list[dict[str, Any]]:
    rows = [{"name": str(label), "label": label} for label in oom.states_]
    raw = oom.counts_ / oom.counts_.sum()
    return add_populations(rows, raw, *oom.stationary_distribution(return_std=True))


def estimate_basin_populations(
    oom: Any, dataset: Dataset, projection: Projection, landscape: Landscape
) -> list[dict[str, Any]]:
    assert landscape.corrected is not None
    periods = [limits and limits[1] - limits[0] for limits in projection.periodic_ranges]
    basins = find_basins(landscape.corrected, landscape.edges, periods, len(dataset.frames))
    named = zip(ascii_uppercase[:_MAX_NAMED_BASINS], basins.minima, strict=False)
    rows: list[dict[str, Any]] = [{"name": name, "centre": minimum} for name, minimum in named]
    if len(basins.minima) > _MAX_NAMED_BASINS:
        rows.append({"name": "others", "centre": None})
    basins = replace(basins, bin_labels=np.minimum(basins.bin_labels, _MAX_NAMED_BASINS))

    def encode_basins(frames: np.ndarray) -> np.ndarray:
        labels = basins.assign_points(projection.project_frames(frames))
        return labels[:, None] == np.arange(len(rows))

    populations, stds = oom.expectation(encode_basins, dataset.trajs, return_std=True)
    raw = np.bincount(basins.bin_labels.ravel(), landscape.raw.ravel())
    return add_populations(rows, raw, populations.clip(0) / populations.clip(0).sum(), stds)
