"""Equilibrium histograms of frames, or of functions of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import prod
from numbers import Integral
from typing import Any

import numpy as np

from specfast._core import oom as core
from specfast.oom.features.user_functions import evaluate_observable

MAX_BINS = 1 << 27
_BINS_PER_CHUNK = 1 << 16
_LONG_VALUES = 1 << 13


@dataclass(frozen=True)
class Coordinates:
    """What is binned: some columns, or the values of a function of frames."""

    given: Any
    periods: np.ndarray

    def __post_init__(self) -> None:
        if self.given is None or callable(self.given):
            return
        columns, width = np.atleast_1d(self.given), len(self.periods)
        is_valid = columns.ndim == 1 and columns.size and columns.dtype.kind in "iu"
        if not is_valid or (np.abs(columns + 0.5) > width).any():
            raise ValueError(
                f"coordinates must be a function of frames, or indices of the data's {width} "
                f"columns, not {self.given!r}"
            )

    @property
    def _columns(self) -> Any:
        return slice(None) if self.given is None else np.atleast_1d(self.given)

    def get_values(self, batch: core.Batch) -> np.ndarray:
        if callable(self.given):
            return evaluate_observable(self.given, batch, "coordinates")[0]
        # For long trajectories, selecting a few columns is faster than copying all.
        is_long = batch.rows * batch.width > _LONG_VALUES * len(batch.arrays)
        runs = batch.arrays if is_long else [batch.copy_frames()]
        parts = [run.reshape(-1, batch.width)[:, self._columns] for run in runs]
        return (parts[0] if len(parts) == 1 else np.concatenate(parts)).astype(float, copy=False)

    def get_axis_periods(self, n_axes: int) -> list[float]:
        return [0.0] * n_axes if callable(self.given) else self.periods[self._columns].tolist()


def needs_extent(bins: Any, limits: Any) -> bool:
    """Whether the edges depend on the minimum and maximum of the data."""
    if limits is not None:
        return np.iterable(limits) and any(pair is None for pair in limits)
    return not np.iterable(bins) or any(isinstance(entry, Integral) for entry in bins)


def compute_extent(coordinates: Coordinates, batches: Iterable[core.Batch]) -> np.ndarray | None:
    """(axes, 2), or None without frames."""
    ends = [
        [(column.min(), column.max()) for column in coordinates.get_values(batch).T]
        for batch in batches
    ]
    if not ends:
        return None
    return np.column_stack([np.min(ends, axis=(0, 2)), np.max(ends, axis=(0, 2))])


def compute_histogram(
    weighted: Iterator[tuple[core.Batch, np.ndarray]],
    coordinates: Coordinates,
    bins: Any,
    limits: Any,
    data_extent: np.ndarray | None,
    n_threads: int,
) -> tuple[np.ndarray, list[np.ndarray]]:
    counts = np.zeros(0)
    edges: list[np.ndarray] = []
    for batch, weights in weighted:
        points = coordinates.get_values(batch)
        if not edges:
            edges = _build_edges(bins, limits, points.shape[1], data_extent)
            counts = np.zeros([len(axis) - 1 for axis in edges])
        axes = list(zip(edges, coordinates.get_axis_periods(len(edges)), strict=True))
        core.add_to_histogram(points, weights, axes, counts, n_threads)
    # Empty bins are not written to, so a large histogram takes neither their memory nor their time.
    counts[counts < 0] = 0
    if not counts.any():
        raise ValueError("no frame with a positive weight lies within these bins")
    counts[counts > 0] /= counts.sum()
    return counts, edges


def compute_free_energy(probabilities: np.ndarray, edges: list[np.ndarray]) -> np.ndarray:
    """In units of kT. Bins may differ in size; an unbounded one has the size of its neighbors."""
    widths = [np.diff(axis) for axis in edges]
    for axis in widths:
        is_usable = np.isfinite(axis) & (axis > 0)
        axis[~is_usable] = np.median(axis[is_usable]) if is_usable.any() else 1
    # In chunks and in place, since there may be enough bins to fill the memory and delay Ctrl-C.
    energies = np.empty(probabilities.shape)
    with np.errstate(divide="ignore"):
        for first in range(0, probabilities.size, _BINS_PER_CHUNK):
            chunk = slice(first, first + _BINS_PER_CHUNK)
            energies.ravel()[chunk] = -np.log(probabilities.ravel()[chunk])
    for logs in np.ix_(*map(np.log, widths)):
        energies += logs
    energies -= energies.min()
    return energies


def _build_edges(
    bins: Any, limits: Any, n_axes: int, data_extent: np.ndarray | None
) -> list[np.ndarray]:
    bins = list(bins) if np.iterable(bins) and not isinstance(bins, str) else [bins] * n_axes
    if n_axes == 1 and len(bins) > 1 and not np.iterable(bins[0]):
        bins = [bins]
    if limits is None or (np.iterable(limits) and all(map(np.isscalar, limits))):
        limits = [limits] * n_axes
    for name, value in (("bins", bins), ("range", limits)):
        if not np.iterable(value) or len(list(value)) != n_axes:
            raise ValueError(
                f"{name} must have an entry for each of the {n_axes} coordinates; "
                "choose fewer with coordinates="
            )
    n_bins = prod(int(b) if isinstance(b, Integral) else max(np.size(b) - 1, 1) for b in bins)
    if n_bins > MAX_BINS:
        raise ValueError(
            f"{n_axes} coordinates give {n_bins:.3g} bins, above the limit of {MAX_BINS:,}; "
            "use fewer bins, or choose one or two coordinates with coordinates="
        )
    edges = []
    for axis, (given, pair) in enumerate(zip(bins, limits, strict=True)):
        if isinstance(given, str) or (pair is not None and np.shape(pair) != (2,)):
            raise ValueError("bins must be numbers or edges, and range pairs (low, high)")
        observed = [] if data_extent is None else data_extent[axis]
        edges.append(np.histogram_bin_edges(observed, given, pair).astype(float))
        if len(edges[-1]) < 2 or np.isnan(edges[-1]).any():
            raise ValueError(f"the bins of coordinate {axis} need at least two edges, and no NaN")
    return edges
