"""Uniform samples of a stream's windows, independent of its batches; see frame_sampler.hpp."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from specfast._core import oom as core
from specfast.oom.parameters import WindowGeometry

# A slow but noisy direction looks faster than a smooth one, until they are compared at such lags.
LONGER_LAGS = (5, 20, 100)
_LONGER_SIZE = 2400


@dataclass(frozen=True)
class Sample:
    """The `size` windows with the smallest keys, in ascending order; each is `order + 1` frames."""

    lag: int
    order: int
    size: int
    keys: np.ndarray
    windows: np.ndarray

    def __add__(self, other: Sample) -> Sample:
        sampler = _BottomKSampler(self.lag, self.order, self.size)
        for part in (self, other):
            sampler.add_windows(part.keys.copy(), part.windows.copy())
        return sampler.get_sample()


class _BottomKSampler:
    """Retains the windows with the smallest keys. A new window overwrites the one it displaces."""

    def __init__(self, lag: int, order: int, size: int) -> None:
        self._lag, self._order, self._size = lag, order, size
        self._keys, self._windows = np.empty(0, np.uint64), np.empty((0, 0))

    def draw_from(self, batch: core.Batch) -> None:
        bound = int(self._keys.max()) if len(self._keys) == self._size else 2**64 - 1
        self.add_windows(
            *core.sample_frames(batch, WindowGeometry(self._lag, self._order), self._size, bound)
        )

    def add_windows(self, keys: np.ndarray, windows: np.ndarray) -> None:
        """At most `size` windows. The sampler may keep the arrays, and write to them."""
        if len(self._keys) == 0:
            self._keys, self._windows = keys, windows
            return
        n_free = min(self._size - len(self._keys), len(keys))
        if n_free:
            self._keys = np.append(self._keys, keys[:n_free])
            self._windows = np.vstack([self._windows, windows[:n_free]])
        if n_free < len(keys):
            keys, windows = keys[n_free:], windows[n_free:]
            last = np.partition(np.append(self._keys, keys), self._size - 1)[self._size - 1]
            is_out, is_in = self._keys > last, keys <= last
            self._keys[is_out], self._windows[is_out] = keys[is_in], windows[is_in]

    def get_sample(self) -> Sample:
        ascending = np.argsort(self._keys)
        return Sample(
            self._lag, self._order, self._size, self._keys[ascending], self._windows[ascending]
        )


@dataclass(frozen=True)
class Samples:
    """One sample at a model's shortest lag and, optionally, single steps of longer lags."""

    by_lag: tuple[Sample, ...]

    @classmethod
    def from_batches(
        cls, batches: Iterable[core.Batch], lag: int, order: int, size: int, with_longer: bool
    ) -> Samples:
        longer = [other for other in LONGER_LAGS if with_longer and other > lag]
        samplers = [
            _BottomKSampler(lag, order, size),
            *(_BottomKSampler(other, 1, _LONGER_SIZE) for other in longer),
        ]
        for batch in batches:
            for sampler in samplers:
                sampler.draw_from(batch)
        # Each sampler is released as soon as it is copied.
        return cls(tuple(samplers.pop(0).get_sample() for _ in range(len(samplers))))

    def __add__(self, other: Samples) -> Samples:
        return Samples(tuple(a + b for a, b in zip(self.by_lag, other.by_lag, strict=True)))
