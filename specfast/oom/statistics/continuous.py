"""The streaming pass of a binless fit: moments of the features and of registered observables."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from specfast._core import oom as core
from specfast.oom.features.maps import CallableFeatureMap, FeatureMap
from specfast.oom.features.user_functions import Observable, check_same_shape, evaluate_observable
from specfast.oom.parameters import OOMParameters, WindowGeometry
from specfast.oom.statistics.moments import Moments
from specfast.oom.statistics.protocol import WindowWeights

_MAX_MOMENT_BYTES = 1 << 33
_PAIRS = ("past_present", "past_future", "past_past", "present_present")


def get_value_layout(parameters: OOMParameters, n: int) -> tuple[str, tuple[int, ...]]:
    """Registered observables need Σ g p or, where weights depend on the future too, Σ g p f'ᵀ."""
    return ("value_past", (n,)) if parameters.whiten else ("value_past_future", (n, n))


def _check_size(n_bytes: float) -> None:
    if n_bytes > _MAX_MOMENT_BYTES:
        raise ValueError(
            f"the moments would take {n_bytes / 2**30:.0f} GiB, above the limit of "
            f"{_MAX_MOMENT_BYTES >> 30}; use fewer features or observables, or give a lag"
        )


def compute_power_sums(values: np.ndarray) -> np.ndarray:
    """The count, the sum and the sum of squares of each column, (3, k)."""
    counts = np.full(values.shape[1], len(values))
    return np.array([counts, np.einsum("ij->j", values), np.einsum("ij,ij->j", values, values)])


def append_increments(columns: np.ndarray, lag: int) -> None:
    """From g(t) in the first half of the columns, write g(t + lag) - g(t) to the second half.

    A row whose later frame is in another trajectory, or beyond the batch, centers no window.
    """
    values, increments = np.hsplit(columns, 2)
    np.subtract(values[lag:], values[:-lag], out=increments[:-lag])


def _add_batch(
    arguments: tuple[core.Batch, core.FeatureMap, WindowGeometry, int],
    arrays: dict[str, np.ndarray],
    values: np.ndarray | None,
    power_sums: np.ndarray | None,
) -> None:
    pairs = [arrays[name] for name in _PAIRS]
    if values is None or "value_past" not in arrays:
        core.add_moments(
            *arguments, pairs, values, value_past_future=arrays.get("value_past_future")
        )
        return
    columns = np.hstack([values, values])
    append_increments(columns, arguments[2].lag)
    block_count, value_count, n = arrays["value_past"].shape
    sums = np.zeros((block_count, 2 * value_count, n))
    core.add_moments(*arguments, pairs, columns, value_past=sums)
    arrays["value_past"] += sums[:, :value_count]
    arrays["value_increment"] += sums[:, value_count:]
    arrays["value_powers"] += power_sums


class ObservableSums(NamedTuple):
    """Of a registered observable at one lag. `values` has the layout of `get_value_layout`."""

    values: np.ndarray
    # Σ (g(t + lag) - g(t)) p, and `compute_power_sums`. The paper's algorithm has neither.
    increments: np.ndarray | None
    powers: np.ndarray | None
    shape: tuple[int, ...]


@dataclass
class ContinuousStatistics:
    """The state of a binless fit. `arrays` holds the core's outputs for each lag."""

    map: FeatureMap
    arrays: dict[int, dict[str, np.ndarray]] = field(default_factory=dict)
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)

    @classmethod
    def from_batches(
        cls,
        batches: Iterable[core.Batch],
        feature_map: FeatureMap,
        observables: Mapping[str, Observable],
        parameters: OOMParameters,
        n_threads: int,
    ) -> ContinuousStatistics:
        sums = cls(copy.copy(feature_map))
        for batch in batches:
            longest = batch.get_lengths().max()
            lags = [lag for lag in parameters.lags if parameters.get_span(lag) < longest]
            values = power_sums = None
            if lags and observables:
                values = sums._evaluate_observables(observables, batch)
                power_sums = compute_power_sums(values[batch.overlap :])
            for lag in lags:
                if lag == lags[0] or parameters.order > 1:
                    bound, native = sums.map.bind_batch(batch, lag)
                if lag not in sums.arrays:
                    sums._allocate_moments(lags, native.n_features + 1, values, parameters)
                arguments = bound, native, parameters.get_windows(lag), n_threads
                _add_batch(arguments, sums.arrays[lag], values, power_sums)
        if not all(np.isfinite(arrays["present_present"]).all() for arrays in sums.arrays.values()):
            raise ValueError("the features are so large that their squares overflow; scale them")
        return sums

    def _evaluate_observables(
        self, observables: Mapping[str, Observable], batch: core.Batch
    ) -> np.ndarray:
        columns = []
        for name, function in observables.items():
            title, known = f"the observable {name!r}", self.shapes.get(name)
            values, self.shapes[name] = evaluate_observable(function, batch, title, known)
            columns.append(values)
        return columns[0] if len(columns) == 1 else np.hstack(columns)

    @staticmethod
    def allocate_sums(
        n_values: int, *sizes: int, n_blocks: int = core.JACKKNIFE_BLOCK_COUNT
    ) -> np.ndarray:
        """Zeros for sums of values times one or two vectors of features."""
        _check_size(8.0 * n_blocks * n_values * np.prod(sizes, dtype=float))
        return np.zeros((n_blocks, n_values, *sizes))

    def _allocate_moments(
        self, lags: list[int], n: int, values: np.ndarray | None, parameters: OOMParameters
    ) -> None:
        _check_size(8.0 * len(lags) * 3 * core.JACKKNIFE_BLOCK_COUNT * n * n)
        for lag in lags:
            if lag in self.arrays:
                continue
            arrays = {name: np.zeros((core.JACKKNIFE_BLOCK_COUNT, n, n)) for name in _PAIRS[:3]}
            arrays["present_present"] = np.zeros((n, n))
            if values is not None:
                name, sizes = get_value_layout(parameters, n)
                _check_size(
                    8.0 * len(lags) * core.JACKKNIFE_BLOCK_COUNT * values.shape[1] * np.prod(sizes)
                )
                arrays[name] = self.allocate_sums(values.shape[1], *sizes)
                if parameters.whiten:
                    arrays["value_increment"] = np.zeros_like(arrays[name])
                    arrays["value_powers"] = np.zeros((3, values.shape[1]))
            self.arrays[lag] = arrays

    def __add__(self, other: ContinuousStatistics) -> ContinuousStatistics:
        total = ContinuousStatistics(other.map if other.arrays else self.map, {}, dict(self.shapes))
        if isinstance(total.map, CallableFeatureMap):
            is_positive = self.map.moments_kind == other.map.moments_kind == "positive"
            total.map = replace(total.map, is_positive=is_positive)
        for name, shape in other.shapes.items():
            check_same_shape(
                f"the observable {name!r}", total.shapes.setdefault(name, shape), shape
            )
        for lag in sorted(self.arrays | other.arrays):
            first, second = self.arrays.get(lag), other.arrays.get(lag)
            if first and second:
                # A model saved in format version 1 or 2 lacks the sums that check observables.
                names = [name for name in first if name in second]
                total.arrays[lag] = {name: first[name] + second[name] for name in names}
            else:
                total.arrays[lag] = first or second or {}
        return total

    @property
    def lags(self) -> list[int]:
        return [lag for lag, sums in self.arrays.items() if sums["present_present"][0, 0] > 0]

    @property
    def max_rows(self) -> int:
        return self.map.MAX_ROWS

    def convert_feature_means(self, lag: int, means: np.ndarray) -> np.ndarray:
        return means / self._first_moments.units[1:]

    @cached_property
    def _first_moments(self) -> Moments:
        return self.get_moments(self.lags[0])

    def get_moments(self, lag: int) -> Moments:
        present, future, past_past, present_present = (self.arrays[lag][name] for name in _PAIRS)
        kind = self.map.moments_kind
        return Moments(
            lag, present, future, kind, past_past, present_present, self.map.n_past_features
        )

    def get_observable_sums(self, lag: int, name: str) -> ObservableSums:
        if name not in self.shapes:
            raise ValueError(
                f"no observable {name!r} was registered; this model has {list(self.shapes)}"
            )
        sizes, index = list(map(prod, self.shapes.values())), list(self.shapes).index(name)
        columns = slice(sum(sizes[:index]), sum(sizes[: index + 1]))
        sums = {key: array[:, columns] for key, array in self.arrays[lag].items()}
        values = sums["value_past" if "value_past" in sums else "value_past_future"]
        return ObservableSums(
            values, sums.get("value_increment"), sums.get("value_powers"), self.shapes[name]
        )

    def _bind_batch(
        self, batch: core.Batch, lag: int
    ) -> tuple[core.Batch, core.FeatureMap, WindowGeometry]:
        """The core's first arguments, for all of the batch's windows."""
        n_fitted = self.arrays[self.lags[0]]["present_present"][0, 0]
        return *copy.copy(self.map).bind_batch(batch, lag, n_fitted), WindowGeometry(
            lag, self.map.order
        )

    def write_weights(
        self,
        batch: core.Batch,
        lag: int,
        left: np.ndarray,
        right: np.ndarray | None,
        weights: np.ndarray,
        n_threads: int,
    ) -> None:
        core.write_frame_weights(*self._bind_batch(batch, lag), left, right, weights, n_threads)

    def evaluate_at_frames(
        self, batch: core.Batch, coefficients: np.ndarray, n_threads: int
    ) -> np.ndarray:
        """coefficients · z for each row, z being the features of a window that stays at it."""
        order, frames = self.map.order, batch.copy_frames()
        # In one long run, each frame is the past of the window whose center is `order` rows on.
        repeated = np.repeat(frames, order, axis=0) if order > 1 else frames
        run = np.concatenate([repeated, np.repeat(frames[-1:], order + 1, axis=0)])
        values = np.zeros(len(run))
        windows = core.Batch([run], None, batch.width)
        self.write_weights(windows, 1, coefficients, None, values, n_threads)
        return values[order:-1:order]

    def add_values(
        self, batch: core.Batch, lag: int, values: np.ndarray, n_threads: int, **sums: Any
    ) -> None:
        """Add values (rows, k) times features to `sums`, named as in the core's moments.hpp."""
        n_blocks = len(next(iter(sums.values())))
        core.add_moments(
            *self._bind_batch(batch, lag), n_threads, None, values, n_blocks=n_blocks, **sums
        )

    def add_two_time_sums(
        self,
        batch: core.Batch,
        solution: WindowWeights,
        values: Sequence[np.ndarray],
        times: Sequence[np.ndarray],
        sums: Sequence[np.ndarray],
        n_threads: int,
    ) -> None:
        """`values`, `times` and `sums` are those of TwoTimeSums, in the core's moments.hpp."""
        bound = self._bind_batch(batch, solution.lag)
        core.add_two_time_sums(
            *bound, solution.left, solution.right, values, times, sums, n_threads
        )

    def sum_by_class(
        self, batch: core.Batch, lag: int, classes: np.ndarray, n_classes: int, n_threads: int
    ) -> np.ndarray:
        """Σ p and Σ f' over each class of the batch's windows, (2, n_classes, n)."""
        totals = np.zeros((2, n_classes, len(self.arrays[lag]["present_present"])))
        core.add_class_sums(*self._bind_batch(batch, lag), classes, totals[0], totals[1], n_threads)
        return totals
