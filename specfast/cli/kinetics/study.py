"""The library calls of `specfast kinetics`, and their results."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np

import specfast as sf
from specfast.cli.dataset import Dataset, build_estimator
from specfast.cli.landscape import (
    Landscape,
    choose_bin_count,
    find_periodic_range,
    fit_slow_tica,
    name_slow_coordinates,
)
from specfast.plot.equilibrium import estimate_bin_errors

# Around slow coordinates, as a fraction of their range: metastable states lie at the extremes.
_AXIS_MARGIN = 0.05


@dataclass(frozen=True)
class Study:
    """What the data support. Where `weights` or `states` is None, `failure` gives the reason."""

    dataset: Dataset
    oom: Any
    # (frames, 1 or 2), for all runs in turn.
    slow_coordinates: np.ndarray
    # (frames, 1 or 2): each frame's position on `landscape`.
    points: np.ndarray
    landscape: Landscape
    # (n, 2): trajectory index and frame index.
    restart_frames: np.ndarray
    weights: list[np.ndarray] | None
    states: Any
    failure: sf.InsufficientData | None


def run_study(options: Namespace, dataset: Dataset, plotted_indices: list[int]) -> Study:
    runs = dataset.trajs
    oom = build_estimator(options, dataset).fit(runs)
    weights = states = failure = None
    try:
        weights = oom.weights(runs)
        states = oom.find_metastable_states(runs, options.n_states)
    except sf.InsufficientData as error:
        failure = error
    slow_coordinates = _compute_slow_coordinates(oom, dataset, weights is not None)
    if not options.labels and len(dataset.columns.names) <= 2:
        plotted_indices = plotted_indices or list(range(len(dataset.columns.names)))
    if plotted_indices:
        points, ranges = _select_columns(dataset, plotted_indices)
        names = [dataset.columns.names[index] for index in plotted_indices]
    else:
        points, names = slow_coordinates, name_slow_coordinates(slow_coordinates.shape[1])
        margins = _AXIS_MARGIN * np.ptp(points, axis=0)
        ranges = list(zip(points.min(axis=0) - margins, points.max(axis=0) + margins, strict=True))

    bin_count = options.bins or choose_bin_count(len(points), len(names))
    counts, edges = np.histogramdd(points, bin_count, ranges)
    corrected = std = None
    if weights is not None:
        corrected = np.histogramdd(points, edges, weights=np.concatenate(weights))[0].clip(0)
        corrected /= corrected.sum()
        if len(plotted_indices) == 1:
            std = estimate_bin_errors(oom, runs, edges[0], plotted_indices)
    landscape = Landscape(names, list(edges), counts / counts.sum(), corrected, std)
    restart_frames = oom.select_restart_frames(runs, min(options.restart_frames, len(points)))
    return Study(
        dataset, oom, slow_coordinates, points, landscape, restart_frames, weights, states, failure
    )


def _compute_slow_coordinates(oom: Any, dataset: Dataset, has_equilibrium: bool) -> np.ndarray:
    """TICA is preferred because it spreads each state out, where eigenfunctions give it a point."""
    if has_equilibrium and (tica := fit_slow_tica(oom, dataset)):
        return np.concatenate(list(map(tica.transform, dataset.split_frames())))
    coordinates = np.concatenate(oom.project(dataset.trajs, 2))
    return coordinates if coordinates[:, 1].any() else coordinates[:, :1]


def _select_columns(dataset: Dataset, indices: list[int]) -> tuple[np.ndarray, list[Any]]:
    """The columns' values, with angles wrapped, and the range of each that covers a period."""
    points = dataset.frames[:, indices].astype(float)
    ranges = []
    for values, index in zip(points.T, indices, strict=True):
        ranges.append(limits := find_periodic_range(values, dataset.columns.periods[index]))
        if limits:
            values[:] = limits[0] + (values - limits[0]) % (limits[1] - limits[0])
    return points, ranges


def locate_states(study: Study) -> np.ndarray:
    """(states, axes): the center of the bin that contains most frames of each state."""
    assignments, edges = np.concatenate(study.states.labels_), study.landscape.edges
    centers = []
    for state in range(study.states.n_states_):
        counts, _ = np.histogramdd(study.points[assignments == state], edges)
        indices = np.unravel_index(counts.argmax(), counts.shape)
        centers.append([axis[i : i + 2].mean() for axis, i in zip(edges, indices, strict=True)])
    return np.array(centers)
