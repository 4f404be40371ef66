"""deeptime's covariance estimator, VAMP and TICA on specfast's moment engine.

Only the moments are replaced. They enter deeptime's own accumulator, so accelerated and
unaccelerated calls can be mixed, and deeptime builds and decomposes the covariance model.
"""

from contextlib import nullcontext
from typing import Any, Self

import numpy as np
from deeptime.basis import Identity
from deeptime.covariance import CovarianceModel, _covariance
from deeptime.covariance.util._running_moments import Moments, RunningCovar
from deeptime.decomposition import _tica, _vamp
from deeptime.util.data import TrajectoriesDataset, TrajectoryDataset
from deeptime.util.types import to_dataset

from specfast._runtime.threads import limit_blas_threads
from specfast.compat.deeptime._pairs import PairSums, accumulate_runs
from specfast.oom.streaming.conversion import as_frames

# With fewer values in an array, deeptime's code is faster than setting up the engine.
_MIN_LAGGED_VALUES = 1 << 13
_MIN_UNLAGGED_VALUES = 1 << 17
# BLAS starts threads for these widths that cost more than they save, and spin after the call.
_SERIAL_DECOMPOSITION_WIDTHS = range(17, 257)


class Covariance(_covariance.Covariance):
    """deeptime's estimator of covariance matrices, with its parameters and its model class.

    `weights`, `column_selection` and `diag_only=True` run deeptime's code.
    """

    # Disables deeptime's write protection, which iterates over all runs. The input is only read.
    _MUTABLE_INPUT_DATA = True
    # Moments that have not yet entered deeptime's accumulator.
    _sums: PairSums | None = None

    lagtime: int | None

    def fit(
        self,
        data: Any,
        lagtime: int | None = None,
        weights: Any = None,
        n_splits: int | None = None,
        column_selection: np.ndarray | None = None,
    ) -> Self:
        """Fit to one or several trajectories, discarding earlier data."""
        lag = self.lagtime if lagtime is None else lagtime
        runs = list(data) if isinstance(data, np.ndarray) and data.ndim == 3 else data
        runs = runs if isinstance(runs, list) else [runs]
        if not (self.is_lagged and lag and self._is_supported(runs, weights, column_selection)):
            self._sums = None
            return super().fit(data, lagtime, weights, n_splits, column_selection)
        if len(runs) == 1 and len(runs[0]) > lag and _is_small(runs[0], _MIN_LAGGED_VALUES):
            self._sums = None
            self._rc.clear()
            self._rc.add(runs[0][:-lag], runs[0][lag:])
        else:
            self._sums = accumulate_runs(runs, lag, has_later_square=True)
            self._rc.clear()
        self.lagtime, self._model, self._dirty = lag, None, True
        return self

    def partial_fit(
        self, data: Any, weights: Any = None, column_selection: np.ndarray | None = None
    ) -> Self:
        """Add frames or, if the estimator is lagged, a pair of frames and later frames."""
        arrays = list(data) if self.is_lagged else [data]
        is_supported = self._is_supported(arrays, weights, column_selection)
        if not is_supported or any(array.shape != arrays[0].shape for array in arrays):
            return super().partial_fit(data, weights, column_selection)
        min_size = _MIN_LAGGED_VALUES if self.is_lagged else _MIN_UNLAGGED_VALUES
        if all(_is_small(array, min_size) for array in arrays):
            return super().partial_fit(data)
        width = None if self._sums is None else self._sums.width
        frames = [as_frames(array, index, width) for index, array in enumerate(arrays)]
        if len(frames[0]):
            sums = self._sums or PairSums(frames[0][0], has_later_square=self.is_lagged)
            if self.is_lagged:
                x, y = frames
                sums.add_pairs(x, y, self.lagtime)
            else:
                sums.add_frames(frames[0])
            self._sums, self._dirty = sums, True
        return self

    def fetch_model(self) -> CovarianceModel | None:
        """The model of all the data so far."""
        if self._sums is not None:
            _store_moments(self._rc, self._sums.count, self._sums.build_covariance_model(None))
            self._sums = None
        return super().fetch_model()

    def _is_supported(self, arrays: list[Any], weights: Any, column_selection: Any) -> bool:
        has_options = weights is not None or column_selection is not None or self.diag_only
        return not has_options and all(
            isinstance(array, np.ndarray) and array.dtype.kind in "biuf" for array in arrays
        )


def _is_small(frames: np.ndarray, min_size: int) -> bool:
    """Whether to leave `frames` to deeptime. Non-finite frames go to the engine, which raises."""
    return 0 < frames.size < min_size and bool(np.isfinite(frames).all())


def _store_moments(accumulator: RunningCovar, count: int, model: CovarianceModel) -> None:
    """Add `count` pairs with the central moments of `model` to deeptime's accumulator."""
    mean_0, mean_t = model.mean_0, model.mean_t
    cov_00, cov_0t, cov_tt = model.cov_00, model.cov_0t, model.cov_tt
    if accumulator.symmetrize and accumulator.compute_XY:
        # Each pair also counts in reverse order.
        half_drift = (mean_t - mean_0) / 2
        drift_square = half_drift[:, None] * half_drift
        cov_00, cov_0t = (
            (cov_00 + cov_tt) / 2 + drift_square,
            (cov_0t + cov_0t.T) / 2 - drift_square,
        )
        mean_0 = mean_t = mean_0 + half_drift
        count *= 2
    for is_requested, storage, left_mean, right_mean, covariance in (
        (accumulator.compute_XX, accumulator.storage_XX, mean_0, mean_0, cov_00),
        (accumulator.compute_XY, accumulator.storage_XY, mean_0, mean_t, cov_0t),
        (accumulator.compute_YY, accumulator.storage_YY, mean_t, mean_t, cov_tt),
    ):
        if is_requested:
            offset = 0 if accumulator.remove_mean else np.outer(left_mean, right_mean)
            storage.store(
                Moments(count, count * left_mean, count * right_mean, count * (covariance + offset))
            )


class VAMP(_vamp.VAMP):
    """deeptime's VAMP estimator, with its parameters and its model class.

    `weights` run deeptime's code.
    """

    _MUTABLE_INPUT_DATA = True

    @classmethod
    def covariance_estimator(cls, lagtime: int, ncov: float = float("inf")) -> Covariance:
        """An estimator of the covariances that this decomposition needs."""
        is_reversible = issubclass(cls, _tica.TICA)
        return Covariance(
            lagtime,
            compute_c0t=True,
            compute_ctt=not is_reversible,
            remove_data_mean=True,
            reversible=is_reversible,
            bessels_correction=False,
            ncov=ncov,
        )

    def fit_from_timeseries(self, data: Any, weights: Any = None) -> Self:
        """Fit to trajectories, or to a data set of time-lagged pairs."""
        dataset = to_dataset(data, lagtime=self.lagtime)
        is_plain = weights is None and type(self.observable_transform) is Identity
        if not is_plain or type(dataset) not in (TrajectoryDataset, TrajectoriesDataset):
            return super().fit_from_timeseries(dataset, weights)
        # Whole trajectories spare the two concatenated copies that deeptime makes.
        runs = [dataset.trajectory] if type(dataset) is TrajectoryDataset else dataset.trajectories
        covariances = self.covariance_estimator(dataset.lagtime).fit(runs).fetch_model()
        assert covariances is not None
        is_narrow = len(covariances.cov_00) in _SERIAL_DECOMPOSITION_WIDTHS
        with limit_blas_threads() if is_narrow else nullcontext():
            return self.fit_from_covariances(covariances)


class TICA(VAMP, _tica.TICA):
    """deeptime's TICA estimator, with its parameters and its model class.

    `weights` run deeptime's code.
    """
