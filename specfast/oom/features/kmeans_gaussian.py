"""The default features: normalized Gaussians on k-means centers of a sample of all the data."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from specfast._core import oom as core
from specfast._runtime.parallel import map_in_threads
from specfast.oom.features.maps import CompiledFeatureMap, apply_warps, compute_coordinates
from specfast.oom.features.sampling import Sample
from specfast.oom.features.tica_projection import find_slow_directions, project_steps
from specfast.oom.features.warping import find_warps

# Three AVX-512 vectors of float32: a 49th center would cost as much as a 64th.
DEFAULT_CENTER_COUNT = 48
_WINDOWS_PER_CENTER = 100
_FRAMES_PER_CENTER = 40
_SEEDING_TRIALS = 3
_ITERATIONS = 6
# Centres lie farther apart in several dimensions than in one, and wide features blur a barrier.
_SHARPENING = 0.6
# The number of frames from which a column's typical range is estimated.
_RANGE_FRAMES = 1000
# Samples of wide data are processed in chunks of this size.
_CHUNK_VALUES = 1 << 17
# partial_fit rejects data of which a larger fraction lies beyond the features' coverage radius.
_MAX_UNCOVERED_FRACTION = 0.05


def get_sample_size(n_centers: int | None) -> int:
    return _WINDOWS_PER_CENTER * max(n_centers or 0, DEFAULT_CENTER_COUNT)


def build_default_map(
    samples: list[Sample],
    periods: np.ndarray,
    n_centers: int | None,
    random: np.random.Generator,
    n_threads: int,
) -> CompiledFeatureMap:
    """The first sample has the model's windows, and any others single steps of longer lags."""
    sample = samples[0]
    width = len(periods)
    frames = sample.windows.reshape(len(sample.windows), -1, width)
    order = sample.order
    _check_radians(frames[:, 0], periods)
    warps = find_warps(frames[:, 0], frames[:, 1], periods > 0)
    starts = apply_warps(frames[:, 0], warps)
    columns = _compute_standardization(
        _clip_outliers(starts, _estimate_outlier_limits(starts)), periods
    )

    def standardize_windows(windows: np.ndarray, thread_count: int = 1) -> np.ndarray:
        result = compute_coordinates(apply_warps(windows, warps), columns, thread_count)
        return result.reshape(len(result), windows.shape[1] // width, -1)

    def project_longer_steps(basis: np.ndarray) -> Iterator[np.ndarray]:
        def project_chunk(windows: np.ndarray) -> np.ndarray:
            return project_steps(_clip_outliers(standardize_windows(windows), limits), basis)

        return (_map_rows(project_chunk, longer.windows, n_threads) for longer in samples[1:])

    standard = standardize_windows(sample.windows, n_threads)
    if n_centers is None:
        n_centers = int(np.clip(len(frames) // _FRAMES_PER_CENTER, 4, DEFAULT_CENTER_COUNT))
    draws = random.random((n_centers, _SEEDING_TRIALS))
    limits = _estimate_outlier_limits(standard[:, :2])
    projection = find_slow_directions(
        _clip_outliers(standard[:, :2], limits), project_longer_steps, n_centers, random
    )
    points = _project_windows(standard[:, :-1], projection)
    centers = core.fit_k_means(points, draws, _ITERATIONS)

    separations = np.sort(cdist(centers, centers, "sqeuclidean"), axis=1)
    variance = np.median(separations[:, min(3, len(centers) - 1)]) or 1.0
    if projection is not None and projection.shape[1] > 1:
        variance *= _SHARPENING
    scale = (2 * variance) ** -0.5
    if projection is None:
        columns[:, 1] *= scale
        cell_means = None
    else:
        projection *= scale
        cell_means = _compute_cell_means(_compute_square_distances(centers, points), standard)
    del standard
    result = CompiledFeatureMap(
        "partition", columns, order, centers * scale, True, np.inf, warps, projection, cell_means
    )
    compute_distances = partial(_compute_nearest_square_distances, result)
    farthest = np.sqrt(_map_rows(compute_distances, sample.windows, n_threads).max())
    return replace(result, coverage_radius=float(farthest) + 0.5**0.5)


def check_coverage(fitted: CompiledFeatureMap, sample: Sample) -> None:
    if len(sample.keys) == 0:
        return
    fraction = np.mean(
        _compute_nearest_square_distances(fitted, sample.windows) > fitted.coverage_radius**2
    )
    if fraction > _MAX_UNCOVERED_FRACTION:
        raise ValueError(
            f"{fraction:.0%} of these frames lie outside the region that the features cover, which "
            "the first data fixed; fit all the data together, start with a sample of all of "
            "them, or give features"
        )


def _compute_nearest_square_distances(
    fitted: CompiledFeatureMap, windows: np.ndarray
) -> np.ndarray:
    """Of each window from the nearest. Directions that the features ignore count too."""
    windows = apply_warps(windows[:, : -len(fitted.columns)], fitted.warps)
    points, projection = compute_coordinates(windows, fitted.columns), fitted.projection
    assert fitted.centers is not None
    if projection is None or fitted.cell_means is None:
        return _compute_square_distances(fitted.centers, points).min(axis=0)
    projected = _project_windows(points.reshape(len(points), fitted.order, -1), projection)
    residual_distances = _compute_square_distances(fitted.cell_means, points) / np.sqrt(
        len(projection)
    )
    return (_compute_square_distances(fitted.centers, projected) + residual_distances).min(axis=0)


def _compute_cell_means(distances: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """The mean of the windows nearest to each center, without their last frames."""
    members = (distances.argmin(axis=0) == np.arange(len(distances))[:, None]).astype(float)
    members /= np.maximum(members.sum(axis=1, keepdims=True), 1)
    return members @ windows.reshape(len(windows), -1)[:, : -windows.shape[2]]


def _project_windows(windows: np.ndarray, projection: np.ndarray | None) -> np.ndarray:
    """(n, order, coordinates) to the rows that centers are compared with."""
    frames = windows.reshape(-1, windows.shape[2])
    frames = np.ascontiguousarray(frames) if projection is None else frames @ projection
    return frames.reshape(len(windows), -1)


def _check_radians(frames: np.ndarray, periods: np.ndarray) -> None:
    indices = np.flatnonzero(np.abs(periods / (2 * np.pi) - 1) <= 1e-2)
    angles = frames.take(indices, axis=1)
    for index, low, high in zip(indices, angles.min(axis=0), angles.max(axis=0), strict=True):
        if high - low > 60 and max(high, -low) <= 360:
            raise ValueError(
                f"column {index} runs from {low:.4g} to {high:.4g}, but its period is 2π; for "
                "degrees use period=360, and wrap radians that count whole turns"
            )


def _estimate_outlier_limits(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each column of (..., columns), one width beyond the range that holds 99% of its values.

    A few outliers would otherwise dominate a column's variance.
    """
    values = frames[:_RANGE_FRAMES].reshape(-1, frames.shape[-1])[:_RANGE_FRAMES].T.copy()
    values.sort(axis=1)
    edge = values.shape[1] // 200
    low, high = values[:, edge], values[:, -1 - edge]
    margin = np.where(high > low, high - low, np.inf)
    return low - margin, high + margin


def _clip_outliers(frames: np.ndarray, limits: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """`np.clip` is five times slower, since it does not vectorize over arrays of limits."""
    clipped = np.maximum(frames, limits[0])
    return np.minimum(clipped, limits[1], out=clipped)


def _map_rows(
    function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, n_threads: int
) -> np.ndarray:
    """`function(rows)` for a function of single rows, in chunks that stay in the cache."""
    chunks = np.array_split(rows, min(1 + rows.size // _CHUNK_VALUES, len(rows)))
    results = map_in_threads(function, chunks, lambda _: 1, min(n_threads, len(chunks)))
    return np.concatenate(list(results))


def _compute_standardization(frames: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Columns of unit variance. Angles stay on their common circle."""
    is_angle = periods > 0
    deviations = frames.T.copy()
    origins = deviations.mean(axis=1)
    deviations -= origins[:, None]
    largest = np.abs(deviations).max(axis=1)
    # A column that varies only by rounding is constant.
    varies = largest > 1e-13 * np.abs(origins) + 1e-300
    largest[~varies] = 1
    spreads = largest * np.sqrt(np.mean((deviations / largest[:, None]) ** 2, axis=1))
    scales = np.divide(1, spreads, out=np.ones_like(spreads), where=varies)
    return np.column_stack(
        [np.where(is_angle, 0, origins), np.where(is_angle, 2**0.5, scales), periods]
    )


def _compute_square_distances(centers: np.ndarray, points: np.ndarray) -> np.ndarray:
    distances = (-2 * centers) @ points.T
    distances += np.einsum("ij,ij->i", centers, centers)[:, None]
    distances += np.einsum("ij,ij->i", points, points)
    return np.maximum(distances, 0, out=distances)
