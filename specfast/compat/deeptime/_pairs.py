"""Running sums over time-lagged pairs of frames."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from deeptime.covariance import CovarianceModel

from specfast._core import oom as core
from specfast._parameter_validation import validate_count
from specfast._runtime.threads import get_thread_count, limit_blas_threads
from specfast.oom.streaming.source import Source

# With more columns the engine's sums exceed the cache, and BLAS is faster.
_MAX_ENGINE_COLUMNS = 768
# A BLAS task has at least this many rows, and at least this many values.
_BLAS_ROWS = 1024
_BLAS_VALUES = 1 << 17
# BLAS starts no threads for a product of at most this many multiplications.
_MAX_SERIAL_PRODUCT = 1 << 18
# Chunks of runs are buffered up to this many values, so that the engine can use its threads.
_BUFFER_VALUES = 1 << 20
_SAMPLE_FRAMES = 256

# Frames and later frames; None for frames without a time lag.
type _Pair = tuple[np.ndarray, np.ndarray | None]


class PairSums:
    """Σ x xᵀ, Σ x yᵀ and optionally Σ y yᵀ over frames x and later frames y.

    Each vector has a leading 1 and is relative to `origin`. The origin is one of the frames, which
    preserves the precision of data with a large offset. With `has_sample`, `sample` holds a few
    hundred evenly spaced frames. The attribute names are keys of released pickles.
    """

    _later: np.ndarray | None = None

    def __init__(
        self, origin: np.ndarray, *, has_later_square: bool = False, has_sample: bool = False
    ) -> None:
        self.width = len(origin)
        self._origin = origin.astype(float)
        self._instant, self._lagged = np.zeros((2, self.width + 1, self.width + 1))
        if has_later_square:
            self._later = np.zeros(self._instant.shape)
        self._waiting = np.empty((0, self.width))
        self._waiting_lengths: list[int] = []
        self._waiting_lag = self._n_waiting = 0
        # The sample has about one frame for every `_stride` pairs; 0 disables it.
        self.sample, self._stride = np.empty((0, self.width)), int(has_sample)

    @property
    def count(self) -> int:
        self._flush_buffer()
        return round(self._instant[0, 0])

    def add_runs(self, batch: core.Batch, lag: int) -> None:
        """Add the pairs `lag` apart."""
        previous_count = self.count
        if self.width > _MAX_ENGINE_COLUMNS:
            self._add_products(_iter_pairs(batch, lag))
        else:
            columns = np.zeros((self.width, 3))
            columns[:, 0], columns[:, 1] = self._origin, 1
            unused = np.zeros(self._lagged.shape)
            core.add_moments(
                batch,
                core.FeatureMap("coordinates", columns, 1, None, False),
                (lag, 1, False),
                get_thread_count(None),
                [
                    self._lagged,
                    unused,
                    self._instant,
                    unused if self._later is None else self._later,
                ],
                n_blocks=1,
                has_future=False,
            )
        self._extend_sample(batch, previous_count)

    def add_frames(self, x: np.ndarray) -> None:
        """Add to Σ x xᵀ alone."""
        _check_finite(x)
        self._add_products([(x, None)])

    def add_pairs(self, x: np.ndarray, y: np.ndarray, lag: int | None) -> None:
        """Add any pairs. The engine takes those that are `lag` apart in one run."""
        if not (lag and len(x) > 2 * lag and _are_equal(x[lag:], y[:-lag])):
            _check_finite(x, y)
            previous_count = self.count
            self._add_products([(x, y)])
            self._extend_sample(core.Batch([x], None, self.width), previous_count)
            return
        _check_finite(x, y[-lag:])
        length = len(x) + lag
        if lag != self._waiting_lag or self._n_waiting + length > len(self._waiting):
            self._flush_buffer()
            if length > len(self._waiting):
                self._waiting = np.empty((max(length, _BUFFER_VALUES // self.width), self.width))
        np.concatenate([x, y[-lag:]], out=self._waiting[self._n_waiting :][:length])
        self._waiting_lengths.append(length)
        self._waiting_lag, self._n_waiting = lag, self._n_waiting + length

    def build_covariance_model(self, lag: int | None) -> CovarianceModel:
        """The means and central moments, without Bessel's correction."""
        count = self.count
        if not np.isfinite(self._instant.trace() + self._lagged.trace()):
            raise ValueError("the squares of the features overflow; rescale the features")
        return CovarianceModel(
            cov_00=_compute_covariance(self._instant, count, is_symmetric=True),
            cov_0t=_compute_covariance(self._lagged, count, is_symmetric=False),
            cov_tt=None if self._later is None else _compute_covariance(self._later, count, True),
            mean_0=self._instant[0, 1:] / count + self._origin,
            mean_t=self._lagged[0, 1:] / count + self._origin,
            bessels_correction=False,
            lagtime=lag,
            data_mean_removed=True,
        )

    def __getstate__(self) -> dict[str, object]:
        self._flush_buffer()
        return vars(self) | {"_waiting": np.empty((0, self.width))}

    def _flush_buffer(self) -> None:
        if self._n_waiting:
            frames, lengths = self._waiting[: self._n_waiting], np.array(self._waiting_lengths)
            self._n_waiting, self._waiting_lengths = 0, []
            self.add_runs(core.Batch([frames], lengths, self.width), self._waiting_lag)

    def _add_products(self, pairs: Iterable[_Pair]) -> None:
        step = max(_BLAS_ROWS, _BLAS_VALUES // self.width)
        chunks = [
            (x[first : first + step], None if y is None else y[first : first + step])
            for x, y in pairs
            for first in range(0, len(x), step)
        ]
        if len(chunks) == 1 and chunks[0][0].size * self.width <= _MAX_SERIAL_PRODUCT:
            self._merge_products(self._compute_products(chunks[0]))
            return
        n_threads = get_thread_count(None)
        with limit_blas_threads(), ThreadPoolExecutor(n_threads) as pool:
            for products in pool.map(self._compute_products, chunks, buffersize=2 * n_threads):
                self._merge_products(products)

    def _compute_products(self, pair: _Pair) -> list[np.ndarray]:
        x, *later = (self._shift_frames(frames) for frames in pair if frames is not None)
        products = [x.T @ x, *(x.T @ y for y in later)]
        return products if self._later is None else [*products, *(y.T @ y for y in later)]

    def _shift_frames(self, frames: np.ndarray) -> np.ndarray:
        vectors = np.empty((len(frames), self.width + 1))
        vectors[:, 0] = 1
        np.subtract(frames, self._origin, out=vectors[:, 1:])
        return vectors

    def _merge_products(self, products: list[np.ndarray]) -> None:
        for total, product in zip(
            (self._instant, self._lagged, self._later), products, strict=False
        ):
            np.add(total, product, out=total)

    def _extend_sample(self, batch: core.Batch, previous_count: int) -> None:
        if not self._stride:
            return
        count = self.count
        while count > 2 * _SAMPLE_FRAMES * self._stride:
            self.sample, self._stride = self.sample[::2], 2 * self._stride
        if size := count // self._stride - previous_count // self._stride:
            rows = np.arange(size) * batch.rows // size
            self.sample = np.concatenate([self.sample, _take_rows(batch, rows)])


def accumulate_runs(trajectories: Any, lagtime: int, **options: bool) -> PairSums:
    """The sums over all pairs `lagtime` apart. `options` are those of `PairSums`."""
    lag, sums = validate_count("lagtime", lagtime, core.MAX_LAG), None
    source = Source(trajectories, labels=False, n_threads=get_thread_count(None))
    for batch in source.iter_batches(lag):
        if batch.rows > lag:
            sums = sums or PairSums(
                next(run for run in batch.arrays if len(run))[:1].ravel(), **options
            )
            sums.add_runs(batch, lag)
    if sums is None or sums.count == 0:
        raise ValueError(f"every trajectory is too short: lagtime {lag} needs {lag + 1} frames")
    return sums


def _compute_covariance(sums: np.ndarray, count: int, is_symmetric: bool) -> np.ndarray:
    moments = sums / count
    covariance = moments[1:, 1:] - moments[1:, :1] * moments[0, 1:]
    return (covariance + covariance.T) / 2 if is_symmetric else covariance


def _are_equal(a: np.ndarray, b: np.ndarray) -> bool:
    """Views of the same memory, as `timeshifted_split` makes them, need not be read."""
    return a.__array_interface__ == b.__array_interface__ or np.array_equal(a, b)


def _check_finite(*arrays: np.ndarray) -> None:
    if core.Batch(list(arrays), None, arrays[0].shape[1]).find_nonfinite_row(1) is not None:
        raise ValueError("the frames contain NaN or infinity")


def _iter_pairs(batch: core.Batch, lag: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Views of long runs, or one gathered copy of the pairs of short runs."""
    lengths, arrays = batch.get_lengths(), batch.arrays
    ends = lengths.cumsum()
    if 2 * batch.rows >= _BLAS_ROWS * len(lengths):
        for run in arrays if len(arrays) > 1 else np.split(arrays[0], ends[:-1]):
            yield run[:-lag], run[lag:]
    else:
        frames = batch.copy_frames()
        firsts = np.flatnonzero(np.arange(lag, lag + batch.rows) < np.repeat(ends, lengths))
        yield frames[firsts], frames[firsts + lag]


def _take_rows(batch: core.Batch, rows: np.ndarray) -> np.ndarray:
    arrays = batch.arrays
    if len(arrays) == 1 or batch.rows * batch.width < 1 << 16:
        return (arrays[0] if len(arrays) == 1 else batch.copy_frames())[rows]
    ends = batch.get_lengths().cumsum()
    runs = np.searchsorted(ends, rows, side="right")
    indices = zip(runs.tolist(), (rows - ends[runs]).tolist(), strict=True)
    return np.array([arrays[run][from_end] for run, from_end in indices])
