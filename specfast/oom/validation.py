"""The Chapman-Kolmogorov test: the model propagated over k lags, beside the observed frequency."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from specfast._core import oom as core
from specfast._errors import InsufficientData
from specfast._runtime.threads import limit_blas_threads
from specfast.oom.model import Model
from specfast.oom.solver.jackknife import assign_blocks, compute_standard_error
from specfast.oom.streaming.executors import LocalExecutor

MAX_SETS = 64
# The index of a frame's set; NO_SET for a frame in none, and GAP for one that is not known.
SetAssignment = Callable[[core.Batch], np.ndarray]
NO_SET, GAP = -1, -2
_DEFAULT_STEPS = 6
# A frame's pattern is a byte with a bit for each of eight steps. This is (steps, patterns).
_BITS = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(float)


@dataclass(frozen=True)
class CKTest:
    """The probability of being in a set some time after being in it.

    Both sides start from the same frames of the runs, so neither assumes equilibrium.

    Attributes
    ----------
    lags : array (n_lags,)
        The times, in frames.
    predicted, observed, observed_std : array (n_lags, n_sets)
        By the model, and by counting in the runs; NaN where no run is in a set early enough.
    """

    lags: np.ndarray
    predicted: np.ndarray
    observed: np.ndarray
    observed_std: np.ndarray

    @property
    def largest_difference(self) -> float:
        """Between prediction and observation, as a probability."""
        return float(np.nanmax(np.abs(self.predicted - self.observed)))

    def __str__(self) -> str:
        lines = ["   lag  set  predicted  observed"]
        for (row, column), predicted in np.ndenumerate(self.predicted):
            observed = f"{self.observed[row, column]:.4f} ± {self.observed_std[row, column]:.4f}"
            lines.append(f"{self.lags[row]:6}{column:5}{predicted:11.4f}  {observed}")
        return "\n".join(lines)


def get_slowest_function(model: Model[Any]) -> np.ndarray:
    """Coefficients of the features whose sign divides the slowest mode."""
    modes = model.solution.modes
    if not modes.is_resolved.any():
        raise InsufficientData("the model has no resolved mode to divide the states by; give sets")
    present = modes.eigenfunctions[:, modes.is_resolved.argmax()]
    largest = int(np.abs(present[1:]).argmax())
    return np.ascontiguousarray((present / present[1 + largest]).real)


def validate_set_indices(values: np.ndarray) -> np.ndarray:
    """What a user's function of frames gave, (n, 1), as indices of sets."""
    members = np.fmin(np.fmax(values[:, 0], NO_SET), MAX_SETS - 1).astype(np.int8)
    if values.shape[1] != 1 or (members != values[:, 0]).any():
        raise ValueError(f"sets must give each frame one index from 0 to {MAX_SETS - 1}, or -1")
    return members


def select_steps(model: Model[Any], times: np.ndarray | None) -> np.ndarray:
    """The times to test, in lags. By default they span half a run, or two timescales."""
    solution = model.solution
    lag = solution.lag
    if times is None:
        max_time = min(
            model.trajectory_lengths.typical_length / 2,
            2 * solution.timescales.values.max(initial=lag),
        )
        max_steps = max(max_time // lag, 1)
        return np.unique(np.geomspace(1, max_steps, _DEFAULT_STEPS).round().astype(int))
    if (times % lag).any() or not times.all():
        raise ValueError(f"lags must be positive multiples of the model's lag, {lag}")
    if times.max() + lag * model.parameters.order >= max(model.trajectory_lengths.lengths):
        raise InsufficientData(
            f"no trajectory is long enough to test a lag of {times.max()}: the longest has "
            f"{max(model.trajectory_lengths.lengths)} frames"
        )
    return np.atleast_1d(times) // lag


def run_ck_test(
    model: Model[Any],
    sets: SetAssignment,
    executor: LocalExecutor,
    steps: np.ndarray,
    n_threads: int,
) -> CKTest:
    """`executor` must repeat enough frames between batches for the longest of the steps."""
    solution = model.solution
    lag, n = solution.lag, len(solution.left)
    # Every window is a start for the time 0.
    times = np.r_[0, steps * lag]
    # By set, from NO_SET on, and by time: starts and stays in each block, and Σ p and Σ f'.
    counts = np.zeros((2, MAX_SETS + 1, len(times), core.JACKKNIFE_BLOCK_COUNT))
    vectors = np.zeros((2, MAX_SETS + 1, len(times), n))
    n_sets = 0
    for batch in executor.iter_nonempty_batches():
        starts = _Starts(model, batch, sets(batch), times.max())
        n_sets = max(n_sets, starts.n_sets)
        for first in range(0, len(times), len(_BITS)):
            time_slice, set_slice = slice(first, first + len(_BITS)), slice(starts.n_sets + 1)
            new_counts, new_vectors = starts.compute_sums(times[time_slice], n_threads)
            counts[:, set_slice, time_slice] += new_counts
            vectors[:, set_slice, time_slice] += new_vectors
    n_windows = counts[0, :, 0].sum()
    if not n_windows or n_sets == 0:
        raise InsufficientData("no window of these trajectories starts in any of the sets")

    (pasts, futures), by_block = vectors[:, 1 : n_sets + 1], counts[:, 1 : n_sets + 1, 1:].T
    n_starts, n_stays = by_block.sum(axis=0).transpose(2, 0, 1)
    with limit_blas_threads(), np.errstate(invalid="ignore", divide="ignore"):
        ends = pasts[:, 0] @ solution.operators.past_basis / n_windows
        predicted = [
            np.vecdot(
                solution.operators.propagate(
                    futures[:, i] @ solution.operators.future_basis, step - 1
                ),
                ends,
            )
            for i, step in enumerate(steps, 1)
        ]
        stds = compute_standard_error((n_stays - by_block[..., 1]) / (n_starts - by_block[..., 0]))
        return CKTest(times[1:], np.clip(predicted / n_starts, 0, 1), n_stays / n_starts, stds)


class _Starts:
    """The frames of a batch from which the test can start."""

    def __init__(
        self, model: Model[Any], batch: core.Batch, members: np.ndarray, longest_time: int
    ) -> None:
        ordinal, first_frame, self._overlap, position = batch.stream_position
        lengths, lag = batch.get_lengths(), model.solution.lag
        self._model, self._half_span = model, model.parameters.order * lag
        self._members = members.astype(np.int8, copy=False)
        self.n_sets = max(int(self._members.max()) + 1, 0)
        # Windows that ended in the batch before may only now have their later frames.
        divisions = lengths if len(batch.arrays) == 1 else None
        self._batch = core.Batch(
            list(batch.arrays), divisions, batch.width, ordinal, first_frame, 0, position
        )
        self._frames_left = np.repeat(lengths.cumsum() - 1, lengths) - np.arange(batch.rows)
        self._has_window = np.ones(batch.rows, bool)
        for offset in range(-self._half_span, self._half_span + 1, lag):
            self._has_window &= np.roll(self._members, -offset) != GAP
        self._has_window &= self._frames_left >= self._half_span
        self._has_window &= np.roll(self._frames_left >= self._half_span, self._half_span)
        self._has_window[: self._half_span] = False
        self._blocks = assign_blocks(
            position, batch.rows, model.trajectory_lengths.n_frames, longest_time
        )

    def compute_sums(self, times: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        """What no earlier batch could add to `counts` and `vectors`, for at most eight times."""
        patterns = np.zeros((2, self._batch.rows), np.uint8)
        for bit, time in enumerate(times.tolist()):
            later = np.roll(self._members, -time)
            starts = self._has_window & (self._frames_left >= time) & (later != GAP)
            starts[: max(self._overlap - max(time, self._half_span), 0)] = False
            patterns[0] += starts * np.uint8(1 << bit)
            patterns[1] += (starts & (later == self._members)) * np.uint8(1 << bit)
        # A gap has no bit set, so it may as well count as in no set.
        codes = (np.maximum(self._members, NO_SET) + np.int16(1)) * 256 + patterns
        shape, bits = (self.n_sets + 1, 256, core.JACKKNIFE_BLOCK_COUNT), _BITS[: len(times)]
        keys = np.multiply(codes, core.JACKKNIFE_BLOCK_COUNT, dtype=np.intp)
        keys += self._blocks
        counts = np.array([np.bincount(row, minlength=prod(shape)) for row in keys])

        # Few patterns occur, so the features are summed once for each, however many the sets.
        used = np.flatnonzero(counts[0].reshape(-1, core.JACKKNIFE_BLOCK_COUNT).any(axis=1))
        classes = np.zeros(shape[0] * 256, np.int32)
        classes[used] = np.arange(len(used))
        by_class = self._model.statistics.sum_by_class(
            self._batch, self._model.solution.lag, classes.take(codes[0]), len(used), n_threads
        )
        is_part = (used // 256 == np.arange(shape[0])[:, None, None]) * bits[:, used % 256]
        with limit_blas_threads():
            return bits @ counts.reshape(2, *shape), is_part @ by_class[:, None]
