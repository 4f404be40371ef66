"""An observable operator model's frame weights, for deeptime's `weights` argument."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from deeptime.util.types import ensure_timeseries_data
from numpy.typing import ArrayLike
from sklearn.base import clone

from specfast._parameter_validation import validate_count

if TYPE_CHECKING:
    from specfast.oom.binless import BinlessOOM

# deeptime divides by each chunk's total weight, so a run without a window needs a nonzero weight.
_MIN_WEIGHT = 1e-30


def _hash_frames(frames: ArrayLike) -> np.ndarray:
    """One hash per frame. Integer arithmetic makes it independent of the chunk."""
    array = np.asarray(frames, dtype=float)
    bits = (array[:, None] if array.ndim == 1 else array).view(np.uint64)
    multipliers = np.uint64(0x9E3779B97F4A7C15) ** np.arange(1, bits.shape[1] + 1, dtype=np.uint64)
    return (bits ^ (bits >> np.uint64(32))) @ multipliers


class OOMWeights:
    """Equilibrium weights for the `weights` argument of deeptime's Covariance, TICA and VAMP.

    A frame's weight depends on the frames before it, but deeptime passes chunks without run
    boundaries. This object therefore stores the weights of the given runs, on one common scale,
    and identifies each chunk by its contents.

    Parameters
    ----------
    oom : BinlessOOM
        Fitted to `trajs`.
    trajs : array or list of arrays
        The runs.
    lagtime : int
        The lag time of the deeptime estimator, or 0 if it has none. deeptime starts no pair in the
        last `lagtime` frames of a run, so if that removes frames which `oom` weighs, a copy of
        `oom` is fitted to the rest.
    data : array or list of arrays, optional
        What deeptime's estimator will be fitted to, if not `trajs`: other features of the same
        frames.

    Examples
    --------
    >>> weights = OOMWeights(oom, runs, lagtime=10)
    >>> model = TICA(lagtime=10).fit(runs, weights=weights).fetch_model()
    """

    def __init__(
        self,
        oom: BinlessOOM,
        trajs: np.ndarray | Sequence[np.ndarray],
        lagtime: int,
        data: np.ndarray | Sequence[np.ndarray] | None = None,
    ) -> None:
        validate_count("lagtime", lagtime, minimum=0)
        runs = ensure_timeseries_data(trajs)
        transformed_runs = runs if data is None else ensure_timeseries_data(data)
        if [len(run) for run in runs] != [len(run) for run in transformed_runs]:
            raise ValueError("data and trajs must have the same runs, of the same lengths")
        self.lagtime = lagtime

        weights = oom.weights(runs)
        if (excess := lagtime - oom.order * oom.lag_) > 0:
            refit = clone(oom).set_params(lag=oom.lag_, observables=None)
            weights = refit.fit_weights([run[:-excess] for run in runs])
        ends = [max(0, len(run) - lagtime) for run in runs]
        self._weights = np.concatenate([w[:end] for w, end in zip(weights, ends, strict=True)])
        self._weights *= len(self._weights)
        self._weights[self._weights == 0] = _MIN_WEIGHT
        # The attribute names are keys of released pickles. `_prints` holds the frame hashes.
        self._prints = np.concatenate(
            [_hash_frames(run[:end]) for run, end in zip(transformed_runs, ends, strict=True)]
        )
        self._next = 0

    def weights(self, X: ArrayLike) -> np.ndarray:
        """The weights of consecutive frames. Over all the frames, their mean is 1."""
        hashes = _hash_frames(X)
        # Chunks usually come in order, which also distinguishes identical chunks.
        first = self._next if self._is_match_at(self._next, hashes) else self._find_chunk(hashes)
        self._next = (first + len(hashes)) % len(self._prints)
        return self._weights[first : first + len(hashes)].copy()

    __call__ = weights

    def _is_match_at(self, first: int, hashes: np.ndarray) -> bool:
        return np.array_equal(self._prints[first : first + len(hashes)], hashes)

    def _find_chunk(self, hashes: np.ndarray) -> int:
        for first in map(int, np.flatnonzero(self._prints == hashes[0])):
            if self._is_match_at(first, hashes):
                return first
        raise ValueError(
            "these frames are not a contiguous part of the runs passed to OOMWeights: use the same "
            f"runs and the same lagtime ({self.lagtime}), neither shuffled nor strided, and give "
            "transformed frames as its data argument"
        )
