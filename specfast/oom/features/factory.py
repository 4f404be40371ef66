"""Construction of the feature map from the estimator's parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from specfast._parameter_validation import validate_count
from specfast._runtime.threads import limit_blas_threads
from specfast.features import Gaussian, KMeansGaussian, Linear
from specfast.oom.features import kmeans_gaussian
from specfast.oom.features.maps import (
    MAX_FEATURES,
    CallableFeatureMap,
    CompiledFeatureMap,
    FeatureMap,
    as_periods,
    build_given_map,
)
from specfast.oom.features.sampling import Sample, Samples
from specfast.oom.features.user_functions import as_feature_functions
from specfast.oom.parameters import OOMParameters
from specfast.oom.streaming.batching import BATCH_VALUES
from specfast.oom.streaming.executors import LocalExecutor
from specfast.oom.streaming.trajectory_lengths import TrajectoryLengths, check_long_enough

_MIN_WINDOW_FRACTION = 0.4


@dataclass(frozen=True)
class FeatureMapFactory:
    """Three of `BinlessOOM`'s parameters. The constructor validates them."""

    features: Any
    period: float | Sequence[float | None] | None
    random_state: Any

    def __post_init__(self) -> None:
        as_periods(self.period, len(np.array(self.period, object, ndmin=1)))
        if self._n_centers is not None:
            validate_count("n_centers", self._n_centers, MAX_FEATURES)
        if not self._is_native:
            as_feature_functions(self.features)
        self._create_generator()

    @property
    def is_default(self) -> bool:
        return self.features is None or isinstance(self.features, KMeansGaussian)

    @property
    def max_rows(self) -> int:
        return BATCH_VALUES if self._is_native else CallableFeatureMap.MAX_ROWS

    def build_map(self, executor: LocalExecutor, parameters: OOMParameters) -> FeatureMap:
        first = executor.get_first_frame()
        if first is None:
            executor.run_pass(TrajectoryLengths.from_batches)
            check_long_enough(parameters, executor.trajectory_lengths)
        assert first is not None
        periods = as_periods(
            executor.source.schema.periods if self.period is None else self.period, len(first)
        )
        if not self.is_default:
            return build_given_map(self.features, periods, parameters.order, first)
        shortest, *longer = _draw_samples(executor, parameters, self._n_centers, len(periods) > 1)
        check_long_enough(parameters, executor.trajectory_lengths)
        # A lag that few trajectories are long enough for gives a biased sample.
        min_window_count = _MIN_WINDOW_FRACTION * executor.trajectory_lengths.count_windows(
            shortest.lag
        )
        samples = [
            shortest,
            *(
                s
                for s in longer
                if executor.trajectory_lengths.count_windows(s.lag) >= min_window_count
            ),
        ]
        with limit_blas_threads():
            return kmeans_gaussian.build_default_map(
                samples,
                periods,
                self._n_centers,
                self._create_generator(),
                executor.source.n_threads,
            )

    def check_continues(
        self, fitted: FeatureMap, executor: LocalExecutor, parameters: OOMParameters
    ) -> None:
        """Check that the map of an earlier fit matches the parameters, and covers these data."""
        periods = fitted.periods
        if self.period is not None and (as_periods(self.period, len(periods)) != periods).any():
            raise ValueError("partial_fit cannot change period; call fit to start again")
        is_same = self.is_default == fitted.is_default
        if is_same and not fitted.is_default:
            given = build_given_map(self.features, periods, fitted.order, np.zeros(len(periods)))
            is_same = all(
                np.array_equal(getattr(given, name, ()), getattr(fitted, name, ()))
                for name in ("kind", "centers")
            )
        if not is_same:
            raise ValueError("partial_fit cannot change features; call fit to start again")
        if isinstance(fitted, CompiledFeatureMap) and fitted.is_default:
            kmeans_gaussian.check_coverage(
                fitted, _draw_samples(executor, parameters, None, False)[0]
            )

    @property
    def _is_native(self) -> bool:
        return self.is_default or isinstance(self.features, Gaussian | Linear)

    @property
    def _n_centers(self) -> int | None:
        return self.features.n_centers if isinstance(self.features, KMeansGaussian) else None

    def _create_generator(self) -> Any:
        seed = self.random_state
        if isinstance(seed, np.random.Generator | Integral):
            return np.random.default_rng(seed)
        return check_random_state(seed)


def _draw_samples(
    executor: LocalExecutor, parameters: OOMParameters, n_centers: int | None, with_longer: bool
) -> tuple[Sample, ...]:
    lag, order, size = (
        parameters.lags[0],
        parameters.order,
        kmeans_gaussian.get_sample_size(n_centers),
    )
    sample = partial(Samples.from_batches, lag=lag, order=order, size=size, with_longer=with_longer)
    return executor.run_pass(sample).by_lag
