"""What the model and the analyses require of discrete and continuous statistics alike."""

from typing import Protocol, Self

import numpy as np

from specfast._core.oom import Batch
from specfast.oom.statistics.moments import Moments


class WindowWeights(Protocol):
    """The part of a solution that statistics read. A window's weight is (left · p)(right · f')."""

    @property
    def lag(self) -> int: ...

    @property
    def left(self) -> np.ndarray: ...

    @property
    def right(self) -> np.ndarray | None:
        """None stands for the factor 1."""

    @property
    def feature_means(self) -> tuple[np.ndarray, np.ndarray]:
        """The weighted means of the features, and their jackknife replicates."""


class SufficientStatistics(Protocol):
    @property
    def lags(self) -> list[int]:
        """The lags that have at least one window, in ascending order."""

    @property
    def max_rows(self) -> int:
        """The largest batch for which features should be evaluated at once."""

    def __add__(self, other: Self) -> Self: ...

    def get_moments(self, lag: int) -> Moments: ...

    def convert_feature_means(self, lag: int, means: np.ndarray) -> np.ndarray:
        """A linear map of the features' means (..., n - 1) to units common to all lags."""

    def write_weights(
        self,
        batch: Batch,
        lag: int,
        left: np.ndarray,
        right: np.ndarray | None,
        weights: np.ndarray,
        n_threads: int,
    ) -> None:
        """Write (left · p)(right · f') at the center of each of the batch's new windows."""

    def sum_by_class(
        self, batch: Batch, lag: int, classes: np.ndarray, n_classes: int, n_threads: int
    ) -> np.ndarray:
        """Σ p and Σ f' over each class of the batch's windows, (2, n_classes, n)."""
