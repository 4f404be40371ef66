"""Time-lagged independent component analysis (TICA) under the equilibrium weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from specfast._core import oom as core
from specfast._linalg import compute_whitening, normalize_signs
from specfast._runtime.interrupts import run_interruptibly
from specfast.oom.analysis.time_correlations import compute_bordered_correlation
from specfast.oom.features.maps import compute_coordinates
from specfast.oom.model import Model
from specfast.oom.statistics.continuous import ContinuousStatistics
from specfast.oom.streaming.conversion import as_frames
from specfast.oom.streaming.executors import LocalExecutor

# Directions with less variance than this, relative to the largest, are rounding.
_RANK_TOLERANCE = 1e-10


@dataclass(frozen=True)
class TICA:
    """The slowest linear combinations of the coordinates, at equilibrium.

    The coordinates are the data's columns, with each angle as its cosine and sine.

    Attributes
    ----------
    eigenvalues : array (n_components,)
        Each component's autocorrelation at the lag, largest first.
    eigenvectors : array (n_coordinates, n_components)
        Columns, scaled to unit variance.
    mean : array (n_coordinates,)
    covariance, lagged_covariance : array (n_coordinates, n_coordinates)
    lag : int
    periods : array (n_columns,)
        0 for a column that is not an angle.
    """

    eigenvalues: np.ndarray
    eigenvectors: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    lagged_covariance: np.ndarray
    lag: int
    periods: np.ndarray

    @property
    def timescales(self) -> np.ndarray:
        """In frames."""
        with np.errstate(divide="ignore"):
            return self.lag / np.abs(np.log(np.minimum(np.abs(self.eigenvalues), 1)))

    def transform(self, frames: Any) -> Any:
        """Frames (n, n_columns) as components (n, n_components); or likewise each of many runs."""
        if len(frames) and np.ndim(frames[0]) == 2:
            return [self.transform(run) for run in frames]
        return (_compute_linear_coordinates(frames, self.periods) - self.mean) @ self.eigenvectors


def _compute_linear_coordinates(frames: np.ndarray, periods: np.ndarray) -> np.ndarray:
    frames = as_frames(frames, 0, len(periods))
    if not np.isfinite(frames).all():
        raise ValueError("the frames hold NaN or infinity")
    return compute_coordinates(
        frames, np.column_stack([0 * periods, np.ones_like(periods), periods])
    )


def compute_tica(
    model: Model[ContinuousStatistics], executor: LocalExecutor, lag: int, n_threads: int
) -> TICA:
    periods = model.statistics.map.periods
    first = executor.get_first_frame()
    # Measuring from a frame of the data preserves the precision of coordinates far from 0.
    origin = 0 if first is None else _compute_linear_coordinates(first[None], periods)[0]
    is_angle = periods > 0
    origins = np.where(is_angle, 0, 0 if first is None else first)
    columns = np.column_stack([origins, np.ones_like(periods), periods])
    native = core.FeatureMap("coordinates", columns, 1, None, False)
    # The core cannot subtract from a cosine or a sine.
    angle_origins = origin * np.repeat(is_angle, 1 + is_angle)

    def compute_shifted_coordinates(batch: core.Batch) -> tuple[np.ndarray, np.ndarray]:
        values = core.compute_features(batch, native, n_threads)
        if is_angle.any():
            values -= angle_origins
        return values, values

    instantaneous, lagged = compute_bordered_correlation(
        model, compute_shifted_coordinates, executor, np.array([0, lag]), n_threads
    )
    covariance, lagged_covariance = (
        (centered + centered.T) / 2
        for raw in (instantaneous / instantaneous[0, 0], lagged / lagged[0, 0])
        for centered in [raw[1:, 1:] - np.outer(raw[1:, 0], raw[0, 1:])]
    )
    variances = covariance.diagonal()
    varies = variances > 1e-14 * np.abs(instantaneous.diagonal()[1:])
    scales = np.where(varies, 1 / np.sqrt(np.where(varies, variances, 1)), 0)
    values, vectors = run_interruptibly(
        lambda: _solve_tica(covariance, lagged_covariance, scales), len(scales)
    )
    mean = origin + instantaneous[0, 1:] / instantaneous[0, 0]
    return TICA(values, vectors, mean, covariance, lagged_covariance, lag, periods)


def _solve_tica(
    covariance: np.ndarray, lagged_covariance: np.ndarray, scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Largest eigenvalue first. `scales` standardize the coordinates; 0 excludes one."""
    whitening = compute_whitening(covariance, _RANK_TOLERANCE, scales=scales)
    values, vectors = np.linalg.eigh(whitening.T @ lagged_covariance @ whitening)
    return values[::-1], normalize_signs(whitening @ vectors[:, ::-1])
