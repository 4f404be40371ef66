"""Inputs of functional mode analysis: structures, with a response, group and weight per frame."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from specfast.io.files import Files, is_universe
from specfast.io.molecular.structures import is_molecular_source
from specfast.io.molecular.unwrapping import unwrap_trajectory
from specfast.io.pairing import match_rows
from specfast.io.paths import is_paths
from specfast.io.runs import RunLayout, Runs
from specfast.io.tables import load_table
from specfast.regression.angles import find_angle_branch
from specfast.regression.equilibrium_weights import ClippedWeights
from specfast.regression.input_validation import validate_sample_weight

# A response is taken for an angle if it comes within this fraction of a period of both ends of a
# conventional range, and unwrapping it at least halves its standard deviation.
_RANGE_END_TOLERANCE = 0.01
_ANGLE_RANGES = ((-180, 180), (0, 360), (-np.pi, np.pi), (0, 2 * np.pi))


@dataclass(frozen=True)
class Structures:
    """Runs of shape (frames, atoms, 3), with their `mdtraj.Topology` if it is known."""

    runs: list[np.ndarray]
    topology: Any
    layout: RunLayout

    @property
    def atom_count(self) -> int:
        return self.runs[0].shape[1]


@dataclass(frozen=True)
class PairedFrames:
    """Structures with one response value, group and weight for each frame."""

    runs: list[np.ndarray]
    topology: Any
    response: np.ndarray
    # The response's period, if its file states one.
    period: float | None
    groups: np.ndarray
    weights: np.ndarray | None

    def select_frames(self, mask: np.ndarray) -> PairedFrames:
        weights = None if self.weights is None else self.weights[mask]
        runs, response = _select_frames(self.runs, mask), self.response[mask]
        return replace(
            self, runs=runs, response=response, groups=self.groups[mask], weights=weights
        )


def load_structures(xyz: Any) -> Structures:
    if isinstance(xyz, Structures):
        return xyz
    xyz = Files(xyz) if is_paths(xyz) or is_universe(xyz) else xyz
    paths = None
    if isinstance(xyz, Files):
        paths = xyz.paths
        xyz = xyz.read() if is_molecular_source(xyz) else list(map(_map_array, xyz.split()))
    if isinstance(xyz, Runs) and xyz.problem and not xyz.problem.is_equilibrium_only:
        raise xyz.problem.build_error()
    is_single_run = hasattr(xyz, "shape") or hasattr(xyz, "xyz") or not np.iterable(xyz)
    items = [xyz] if is_single_run else list(xyz)
    is_frame_list = not (is_single_run or isinstance(xyz, Runs)) and items
    if is_frame_list and not hasattr(items[0], "xyz") and np.ndim(items[0]) == 2:
        items = [np.array(items)]
    runs = list(map(_get_coordinates, items))
    if len(runs) == 1 and runs[0].ndim == 4:
        runs = list(runs[0])
    for run in runs:
        if run.ndim != 3 or run.shape[2] != 3 or run.dtype.kind not in "fiu":
            raise ValueError(
                f"coordinates must be numbers of shape (frames, atoms, 3), not {run.dtype} of "
                f"shape {run.shape}"
            )
        if run.shape[1] != runs[0].shape[1]:
            raise ValueError(f"one run has {runs[0].shape[1]} atoms, and another {run.shape[1]}")
    if not any(map(len, runs)):
        raise ValueError("there are no frames")
    if isinstance(xyz, Runs):
        return Structures(runs, xyz.topology, xyz.layout)
    layout = RunLayout([len(run) for run in runs], paths=paths)
    return Structures(runs, getattr(items[0], "topology", None), layout)


def pair_frames(xyz: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> PairedFrames:
    """Pair run by run, and where both state times, keep the frames whose time is in both."""
    structures = load_structures(xyz)
    runs = structures.runs
    lengths = [len(run) for run in runs]
    if groups is None:
        groups = np.repeat(np.arange(len(runs)), lengths)
    groups = _concatenate_column(groups, lengths, "groups")
    if isinstance(sample_weight, ClippedWeights):
        sample_weight = sample_weight.weights
    if sample_weight is not None:
        sample_weight = _concatenate_column(sample_weight, lengths, "sample_weight")

    table = load_table(y)
    values, period = table.values, (table.schema.periods or [None])[0]
    frame_indices, row_indices = match_rows(structures.layout, table.layout)
    values = values if row_indices is None else values[row_indices]
    if frame_indices is not None:
        mask = np.zeros(len(groups), bool)
        mask[frame_indices] = True
        runs, groups = _select_frames(runs, mask), groups[mask]
        sample_weight = None if sample_weight is None else sample_weight[mask]
    response = _concatenate_column(values, [len(run) for run in runs], "y").astype(float)
    if not np.isfinite(response).all():
        raise ValueError(f"y is NaN or infinite at frame {np.isfinite(response).argmin()}")
    weights = validate_sample_weight(sample_weight, len(response))
    return PairedFrames(runs, structures.topology, response, period, groups, weights)


def infer_period(response: np.ndarray) -> float | None:
    """360 or 2π for values that wrap around the ends of an angle's range; otherwise None."""
    extremes = response.min(), response.max()
    for low, high in _ANGLE_RANGES:
        period = high - low
        if np.allclose(extremes, (low, high), rtol=0, atol=_RANGE_END_TOLERANCE * period):
            unwrapped = find_angle_branch(response, period).unwrap_angles(response)
            return period if unwrapped.std() < response.std() / 2 else None
    return None


def _map_array(file: Files) -> np.ndarray:
    array = file.mapped()
    if array is None or array.ndim != 3:
        raise ValueError(
            f"{file.paths[0]} is neither a molecular trajectory nor a .npy array (frames, atoms, 3)"
        )
    return array


def _get_coordinates(item: Any) -> np.ndarray:
    if not hasattr(item, "xyz"):
        return np.asarray(item)
    if item.topology is None or item.unitcell_lengths is None:
        return item.xyz
    return unwrap_trajectory(item)


def _concatenate_column(values: Any, lengths: list[int], name: str) -> np.ndarray:
    """One value for each frame, from an array or from one array for each run."""
    is_list_of_runs = isinstance(values, list | tuple) and len(values) and np.ndim(values[0]) > 0
    if is_list_of_runs or (len(lengths) > 1 and np.shape(values) == (len(lengths), lengths[0])):
        actual = [len(part) for part in values]
        if len(actual) == len(lengths) > 1 and actual != lengths:
            run = np.argmax(np.not_equal(actual, lengths))
            raise ValueError(f"run {run} has {lengths[run]} frames, and {name} has {actual[run]}")
        values = np.concatenate(list(values))
    values = np.asarray(values)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"{name} must be one column, with a value per frame, not {values.shape}")
    if len(values) != sum(lengths):
        raise ValueError(f"there are {sum(lengths)} frames, and {name} has {len(values)} values")
    return values


def _select_frames(runs: list[np.ndarray], mask: np.ndarray) -> list[np.ndarray]:
    """The frames that `mask` marks, as views wherever they are evenly spaced."""
    selected = []
    boundaries = np.cumsum([len(run) for run in runs])[:-1]
    for run, run_mask in zip(runs, np.split(mask, boundaries), strict=True):
        if len(rows := np.flatnonzero(run_mask)):
            step, *other_steps = np.unique(np.diff(rows)).tolist() or [1]
            selected.append(run[rows] if other_steps else run[rows[0] : rows[-1] + 1 : step])
    return selected
