"""deeptime's Koopman reweighting on specfast's moment engine.

Wu, Nüske, Paul, Klus, Koltai and Noé, J. Chem. Phys. 146, 154104.
"""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from deeptime.covariance import CovarianceModel, KoopmanWeightingModel
from deeptime.covariance import _covariance as original
from deeptime.numeric import ZeroRankError

from specfast._errors import InsufficientData
from specfast._linalg import compute_eigenpairs, compute_whitening, normalize_signs
from specfast._runtime.interrupts import run_interruptibly
from specfast.compat.deeptime._defaults import Unnamed, UnnamedFloat
from specfast.compat.deeptime._pairs import PairSums, accumulate_runs
from specfast.oom.streaming.conversion import as_frames

_EPSILON = UnnamedFloat(1e-6)
# Eigenvalues of a covariance matrix below this fraction of the largest are rounding errors.
_MIN_RELATIVE_VARIANCE = 1e-15
# A feature counts as dropped if the whitening leaves this fraction of its variance unexplained.
_MAX_UNEXPLAINED_FRACTION = 0.01
# Mean absolute deviation over standard deviation. Below this ratio a feature has a small variance
# because it is sparse, like a Gaussian at the edge of a grid, and rescaling it would add noise.
_MIN_DEVIATION_RATIO = 0.3
# A smaller relaxation rate, 1 - eigenvalue, is a rounding error.
_MIN_RATE = 1e-9
# The mean absolute value of a standardized indicator of a set with 10% of the frames.
_MAJOR_MODE_AMPLITUDE = 0.6
# BLAS starts no threads on matrices up to this size, so limiting it would only add overhead.
_MAX_SERIAL_BLAS_SIZE = 16


class KoopmanWeightingEstimator(original.KoopmanWeightingEstimator):
    """deeptime's estimator of frame weights that are linear in the features.

    It returns deeptime's `KoopmanWeightingModel`, equal to deeptime's if every mode is resolved.

    Parameters
    ----------
    lagtime : int
        In frames.
    epsilon : float
        Directions with less variance are removed. Unless it is passed, features with a small scale
        are rescaled instead of removed.
    ncov : int or "inf"
        Has no effect: the accumulated moments have a fixed size.
    """

    # Disables deeptime's write protection, which iterates over all runs. The input is only read.
    _MUTABLE_INPUT_DATA = True

    def __init__(self, lagtime: int, epsilon: float = _EPSILON, ncov: int | str = "inf") -> None:
        self.lagtime = lagtime
        self.epsilon = epsilon
        self.ncov = ncov
        self._sums: PairSums | None = None
        self._model: KoopmanWeightingModel | None = None

    @property
    def lagtime(self) -> int:
        return self._lagtime

    @lagtime.setter
    def lagtime(self, value: int) -> None:
        if value is not None and value < 0:
            raise ValueError(f"lagtime cannot be negative, but is {value}")
        self._lagtime = value

    def fit(self, data: Any, lagtime: int | None = None, **kw: Any) -> Self:
        """Fit to one or several trajectories, discarding earlier data. `lagtime` is optional."""
        lag = self.lagtime if lagtime is None else lagtime
        sums = accumulate_runs(data, lag, has_sample=True)
        self._sums, self._model, self.lagtime = sums, None, lag
        return self

    def partial_fit(self, data: tuple[np.ndarray, np.ndarray]) -> Self:
        """Add frames and the frames `lagtime` later, as `timeshifted_split` yields them."""
        if len(data) != 2:
            raise ValueError("partial_fit takes a pair: frames, and the frames lagtime later")
        x = as_frames(data[0], 0, None if self._sums is None else self._sums.width)
        y = as_frames(data[1], 1, x.shape[1])
        if len(x) != len(y):
            raise ValueError(f"the pair must be of equal length, not {len(x)} and {len(y)} frames")
        if len(x):
            sums = self._sums or PairSums(x[0], has_sample=True)
            sums.add_pairs(x, y, self.lagtime)
            self._sums = sums
        return self

    def fetch_model(self) -> KoopmanWeightingModel:
        """The model of all the data so far."""
        if self._sums is None:
            raise ValueError("there is no model yet: call fit or partial_fit first")
        sums, lag, epsilon = self._sums, self.lagtime, self.epsilon
        solve = partial(
            _build_model, sums.build_covariance_model(lag), sums.count, sums.sample, epsilon
        )
        self._model, messages = (
            solve() if sums.width <= _MAX_SERIAL_BLAS_SIZE else run_interruptibly(solve, sums.width)
        )
        for message in messages:
            warnings.warn(message, stacklevel=2)
        return self._model


def _build_model(
    covariances: CovarianceModel, count: int, sample: np.ndarray, epsilon: float
) -> tuple[KoopmanWeightingModel, list[str]]:
    """The model and its warning messages."""
    whitening = _compute_feature_whitening(covariances, epsilon, sample)
    operator = np.eye(whitening.shape[1] + 1)
    operator[:-1, :-1] = whitening.T @ covariances.cov_0t @ whitening
    operator[-1, :-1] = (covariances.mean_t - covariances.mean_0) @ whitening
    independent_count = count / (covariances.lagtime or 1)
    slopes = _solve_if_all_modes_resolved(operator, independent_count)
    messages: list[str] = []
    if slopes is None:
        sample = (sample - covariances.mean_0) @ whitening
        slopes, messages = _solve_resolved_modes(operator, independent_count, sample)
    slopes = whitening @ slopes
    constant = 1 - covariances.mean_0 @ slopes
    return KoopmanWeightingModel(slopes, constant, operator, whitening, covariances), messages


def _compute_feature_whitening(
    covariances: CovarianceModel, epsilon: float, sample: np.ndarray
) -> np.ndarray:
    """deeptime's whitening, after rescaling features that the default epsilon would drop."""
    covariance = covariances.cov_00
    whitening = _compute_ordered_whitening(covariance, epsilon)
    # At full rank and a condition number below 1e12, no feature can have been dropped.
    is_full_rank = whitening.shape[1] == len(covariance) and covariance.trace() < 1e12 * epsilon
    if isinstance(epsilon, Unnamed) and not is_full_rank:
        variances = covariance.diagonal().clip(min=0)
        deviations = np.sqrt(variances)
        explained = np.square(covariance @ whitening).sum(axis=1)
        is_dropped = np.abs(variances - explained) > _MAX_UNEXPLAINED_FRACTION * variances
        is_dropped &= deviations > 1e-13 * np.abs(covariances.mean_0)
        is_dropped &= (
            np.abs(sample - covariances.mean_0).mean(axis=0) > _MIN_DEVIATION_RATIO * deviations
        )
        if is_dropped.any():
            scales = np.where(is_dropped, deviations, deviations.clip(min=min(deviations.max(), 1)))
            whitening = (
                _compute_ordered_whitening(covariance / np.outer(scales, scales), epsilon)
                / scales[:, None]
            )
    if whitening.shape[1] == 0:
        raise ZeroRankError(f"no direction has a variance above epsilon={epsilon:g}")
    return whitening


def _compute_ordered_whitening(covariance: np.ndarray, epsilon: float) -> np.ndarray:
    """The whitening matrix in deeptime's convention: descending variance, canonical signs."""
    whitening = compute_whitening(covariance, _MIN_RELATIVE_VARIANCE, epsilon)
    return normalize_signs(whitening[:, ::-1])


def _solve_if_all_modes_resolved(
    operator: np.ndarray, independent_count: float
) -> np.ndarray | None:
    """The stationary weight coefficients, or None unless a bound shows all modes are resolved."""
    identity = np.eye(len(operator) - 1)
    rates = identity - operator[:-1, :-1]
    try:
        slopes = np.linalg.solve(rates.T, operator[-1, :-1])
        # The smallest eigenvalue of the symmetric part bounds the real part of every rate from
        # below, and |slopes| bounds every correction from above.
        min_rate = max(slopes @ slopes / independent_count, _MIN_RATE)
        np.linalg.cholesky((rates + rates.T) / 2 - min_rate * identity)
    except np.linalg.LinAlgError:
        return None
    return slopes


def _solve_resolved_modes(
    operator: np.ndarray, independent_count: float, sample: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """The coefficients mode by mode, with no correction along unresolved modes of small sets.

    A mode's correction is its drift over its rate, and n · rate / correction² is about eight times
    the number of returns from its undersampled side.
    """
    eigenvalues, modes = compute_eigenpairs(operator[:-1, :-1])
    rates, drifts = 1 - eigenvalues, operator[-1, :-1] @ modes
    is_decaying = rates.real > _MIN_RATE
    is_resolved = is_decaying & (independent_count * np.abs(rates) ** 3 > np.abs(drifts) ** 2)
    is_major = np.abs(sample @ modes).mean(axis=0) > _MAJOR_MODE_AMPLITUDE
    if np.any(is_major & ~is_decaying):
        raise InsufficientData(
            "no stationary weights exist: a mode has an eigenvalue of 1 or more, so large sets of "
            "frames never exchange or drift apart. Add trajectories that cross in both directions"
        )
    messages = []
    if np.any(is_major & ~is_resolved):
        messages.append(
            "a slow mode has few or no return transitions, so the weights have a high variance"
        )
    if minor_mode_count := np.count_nonzero(~is_major & ~is_resolved):
        messages.append(
            f"{minor_mode_count} small set(s) of frames are absorbing or unreachable; "
            "they retain their empirical weight"
        )
    corrections = np.divide(drifts, rates, out=np.zeros_like(drifts), where=is_resolved | is_major)
    return np.linalg.solve(modes.T, corrections).real, messages
