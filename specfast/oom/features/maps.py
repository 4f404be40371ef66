"""A feature map bound to the data's columns, in the form that the core takes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from specfast import features
from specfast._core import oom as core
from specfast._parameter_validation import is_finite_number, require_parameter, validate_positive
from specfast.oom.features.user_functions import as_feature_functions, evaluate_function
from specfast.oom.streaming.batching import BATCH_VALUES
from specfast.oom.streaming.conversion import as_frames
from specfast.oom.streaming.source import locate_row

# "indicator": exactly one feature is 1. "local": peaks of a common height. "positive": none is
# negative, and each has its own units. "signed": anything.
type FeatureKind = Literal["indicator", "local", "positive", "signed"]

MAX_FEATURES = 2048
# From here on, float32 rounding is far below the sampling noise, and the time it saves matters.
_SINGLE_FROM_FRAME = 1 << 18


@dataclass(frozen=True)
class CompiledFeatureMap:
    """`columns` has a row (origin, scale, period or 0) for each column; see feature_map.hpp."""

    kind: Literal["coordinates", "gaussian", "partition"]
    columns: np.ndarray
    order: int
    centers: np.ndarray | None = None
    # Default features may be evaluated in float32.
    is_default: bool = False
    # The largest distance of the fitted data from a center, for default features.
    coverage_radius: float = np.inf
    # For each column, (2, core.WARP_KNOTS): knots and their images, between which the column is
    # interpolated before anything else. Zeros mean no warp.
    warps: np.ndarray | None = None
    # (coordinates, directions): the centers lie among these directions. That hides where in the
    # coordinates they are, so `cell_means` then has the mean of the windows nearest to each.
    projection: np.ndarray | None = None
    cell_means: np.ndarray | None = None

    n_past_features = None
    MAX_ROWS = BATCH_VALUES

    @property
    def periods(self) -> np.ndarray:
        return self.columns[:, 2]

    def get_location(self, feature: int) -> np.ndarray | None:
        """The first frame of a feature's center, in the units of the data."""
        if self.centers is None:
            return None
        origins, scales, periods = self.columns.T
        is_angle = periods > 0
        center = (self.centers if self.cell_means is None else self.cell_means)[feature]
        offsets_by_column = get_coordinate_offsets(is_angle)
        offsets = center[offsets_by_column] / scales
        angles = np.arctan2(
            center[offsets_by_column[is_angle] + 1], center[offsets_by_column[is_angle]]
        )
        offsets[is_angle] = angles * periods[is_angle] / (2 * np.pi)
        return apply_warps(origins + offsets, None if self.warps is None else self.warps[:, ::-1])

    @property
    def moments_kind(self) -> FeatureKind:
        return "signed" if self.kind == "coordinates" else "local"

    def bind_batch(
        self, batch: core.Batch, lag: int, n_fitted: float = 0
    ) -> tuple[core.Batch, core.FeatureMap]:
        is_large = max(n_fitted, batch.position + batch.rows) > _SINGLE_FROM_FRAME
        is_single = self.is_default or (
            self.centers is not None and batch.arrays[0].dtype == np.float32
        )
        return batch, self.build_native(is_large and is_single)

    def build_native(self, single: bool) -> core.FeatureMap:
        return core.FeatureMap(
            self.kind, self.columns, self.order, self.centers, single, self.warps, self.projection
        )


@dataclass
class CallableFeatureMap:
    """Features computed in Python: by one function, or by one each for the past and the future."""

    functions: tuple[Callable[[np.ndarray], Any], ...]
    order: int
    periods: np.ndarray
    # Inferred from the functions' results.
    sizes: list[int] = field(default_factory=list)
    is_positive: bool = True

    is_default = False
    # The features of a batch, and the function's own temporary arrays, should stay small.
    MAX_ROWS = 1 << 14

    @property
    def moments_kind(self) -> FeatureKind:
        return "positive" if self.is_positive else "signed"

    def get_location(self, feature: int) -> None:
        return None

    @property
    def n_past_features(self) -> int | None:
        return self.sizes[0] if len(self.sizes) == 2 else None

    def bind_batch(
        self, batch: core.Batch, lag: int, n_fitted: float = 0
    ) -> tuple[core.Batch, core.FeatureMap]:
        values = self._evaluate_windows(batch, lag)
        bound = core.Batch([values], batch.get_lengths(), values.shape[1], *batch.stream_position)
        row = bound.find_nonfinite_row(1)
        if row is not None:
            trajectory, frame = locate_row(batch, row)
            raise ValueError(
                f"the features of frame {frame} of trajectory {trajectory} hold NaN or infinity"
            )
        self.is_positive = self.is_positive and bool(values.min(initial=0) >= 0)
        plain = np.tile([0.0, 1.0, 0.0], (values.shape[1], 1))
        return bound, core.FeatureMap("coordinates", plain, 1, None, False)

    def _evaluate_windows(self, batch: core.Batch, lag: int) -> np.ndarray:
        windows = batch.copy_frames()
        if self.order > 1:
            # A window that would run past its trajectory is never used; it repeats the last frame.
            lengths = batch.get_lengths()
            last = np.repeat(np.cumsum(lengths) - 1, lengths)[:, None]
            rows = np.minimum(np.arange(batch.rows)[:, None] + lag * np.arange(self.order), last)
            windows = windows[rows].reshape(batch.rows, self.order * batch.width)
        parts = [
            evaluate_function(function, windows.copy(), "features")[0]
            for function in self.functions
        ]
        sizes = [part.shape[1] for part in parts]
        if self.sizes and sizes != self.sizes:
            raise ValueError(f"the features changed in number, from {self.sizes} to {sizes}")
        check_feature_count(sum(sizes))
        self.sizes = sizes
        return parts[0] if len(parts) == 1 else np.hstack(parts)


FeatureMap = CompiledFeatureMap | CallableFeatureMap


def check_feature_count(count: int) -> None:
    if count > MAX_FEATURES:
        raise ValueError(f"there are {count:,} features, above the limit of {MAX_FEATURES:,}")


def as_periods(period: Any, width: int) -> np.ndarray:
    """One period for each column, 0 where it is not an angle."""
    entries = list(period) if np.iterable(period) else [period] * width
    if len(entries) != width:
        raise ValueError(f"period has {len(entries)} entries, but the data have {width} columns")
    for entry in entries:
        require_parameter(
            entry is None or is_finite_number(entry, 0),
            "a period",
            "a positive number or None",
            entry,
        )
    return np.array([entry or 0 for entry in entries], float)


def compute_coordinates(windows: np.ndarray, columns: np.ndarray, n_threads: int = 1) -> np.ndarray:
    """Windows (n, order * width) as the coordinates that a native map measures distances in."""
    tiled = np.tile(columns, (windows.shape[1] // len(columns), 1))
    batch = core.Batch([as_frames(windows, 0, len(tiled))], None, len(tiled))
    return core.compute_features(
        batch, core.FeatureMap("coordinates", tiled, 1, None, False), n_threads
    )


def apply_warps(frames: np.ndarray, warps: np.ndarray | None) -> np.ndarray:
    """Frames, or windows of several, after a native map's `warps`."""
    if warps is None:
        return frames
    result = np.array(frames, float)
    for column in np.flatnonzero(warps.any(axis=(1, 2))):
        values = result[..., column :: len(warps)]
        values[...] = np.interp(values, *warps[column])
    return result


def get_coordinate_offsets(is_angle: np.ndarray) -> np.ndarray:
    """Where each column begins among the coordinates, since an angle gives two."""
    return np.cumsum(1 + is_angle) - 1 - is_angle


def build_given_map(
    given: Any, periods: np.ndarray, order: int, first_frame: np.ndarray
) -> FeatureMap:
    """`first_frame` lies among the data, which may be far from 0."""
    if isinstance(given, features.Gaussian):
        return _build_gaussian_map(given, periods, order)
    if isinstance(given, features.Linear):
        check_feature_count(order * (len(periods) + int(np.count_nonzero(periods))))
        columns = np.column_stack([first_frame, np.ones_like(periods), periods])
        return CompiledFeatureMap("coordinates", columns, order)
    return CallableFeatureMap(as_feature_functions(given), order, periods)


def _build_gaussian_map(
    given: features.Gaussian, periods: np.ndarray, order: int
) -> CompiledFeatureMap:
    width = len(periods)
    centers = np.asarray(given.centers, float)
    centers = centers[:, None] if centers.ndim == 1 and order * width == 1 else centers
    if centers.ndim != 2 or centers.shape[1] != order * width or len(centers) == 0:
        raise ValueError(
            f"the centers have the shape {centers.shape}, but windows of order {order} over "
            f"{width} columns need (n_features, {order * width})"
        )
    if not np.isfinite(centers).all():
        raise ValueError("the centers hold NaN or infinity")
    validate_positive("gamma", given.gamma)
    check_feature_count(len(centers))
    scales = np.sqrt(given.gamma) * np.where(periods > 0, periods / (2 * np.pi), 1)
    columns = np.column_stack([centers.reshape(-1, width).mean(axis=0), scales, periods])
    embedded = compute_coordinates(centers, columns)
    return CompiledFeatureMap(
        "partition" if given.normalize else "gaussian", columns, order, embedded
    )
