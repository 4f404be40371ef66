"""The sums over windows that a model is solved from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from specfast.oom.features.maps import FeatureKind
from specfast.oom.statistics.count_matrices import (
    TransitionCounts,
    add_pair_counts,
    multiply_blocks,
    project_blocks,
)

# With fewer jackknife blocks, their variance is too noisy to base a decision on.
MIN_BLOCK_COUNT = 10


@dataclass(frozen=True)
class Moments:
    """Sums at one lag of products of the past p, the present f and the future f'.

    Every feature vector has a leading 1, so row and column 0 hold the count and the plain sums.
    Sums per jackknife block are an array (blocks, n, n), or `SparseBlocks`.
    """

    lag: int
    past_present: Any
    past_future: Any
    kind: FeatureKind
    # None for indicators, whose squares are diagonal.
    past_past: np.ndarray | None = None
    present_present: np.ndarray | None = None
    # How many of the features are the past's own, where the rest are the future's.
    n_past_features: int | None = None

    @cached_property
    def c12_sum(self) -> Any:
        return self.past_present.sum(axis=0)

    @cached_property
    def c13_sum(self) -> Any:
        return self.past_future.sum(axis=0)

    @cached_property
    def c11_sum(self) -> np.ndarray | None:
        return None if self.past_past is None else self.past_past.sum(axis=0)

    @cached_property
    def past_sums(self) -> np.ndarray:
        """(blocks, n)"""
        return self.past_present @ self.constant

    @cached_property
    def count(self) -> float:
        return float(self.past_sums[:, 0].sum())

    @cached_property
    def past_mean(self) -> np.ndarray:
        return self.past_sums.sum(axis=0) / self.count

    @cached_property
    def present_mean(self) -> np.ndarray:
        return self.constant @ self.c12_sum / self.count

    @cached_property
    def future_mean(self) -> np.ndarray:
        return self.constant @ self.c13_sum / self.count

    @cached_property
    def units(self) -> np.ndarray:
        """What each feature is divided by to compare it with the others, (n,)."""
        if self.kind in ("indicator", "local"):
            return np.ones(len(self.constant))
        assert self.present_present is not None
        mean, square = self.present_mean, self.present_present.diagonal() / self.count
        if self.kind == "signed":
            units = np.sqrt(np.maximum(square - mean**2, 0))
        else:
            # Its height where it is not 0, so that its mean becomes the fraction that it covers.
            units = square / np.where(mean > 0, mean, 1)
        return np.where(units > 0, units, 1)

    @cached_property
    def total_mass(self) -> float:
        """The sum of the features' means, in their `units`."""
        return float(np.abs(self.present_mean[1:] / self.units[1:]).sum()) or 1.0

    @cached_property
    def is_partition_of_unity(self) -> bool:
        """Whether the features are non-negative and sum to 1 in every frame."""
        if self.present_present is None:
            return True
        if self.kind == "signed" or self.n_past_features is not None:
            return False
        # Their sum has mean 1 and mean square 1, up to the rounding of float32 products.
        mean_square = self.present_present[1:, 1:].sum() / self.count
        return bool(max(abs(self.present_mean[1:].sum() - 1), abs(mean_square - 1)) < 1e-4)

    @cached_property
    def constant(self) -> np.ndarray:
        """The coefficients of the function 1."""
        return np.eye(1, self.past_present[0].shape[0])[0]

    @cached_property
    def blocks(self) -> np.ndarray:
        """The indices of the jackknife blocks that hold any window."""
        return np.flatnonzero(self.past_sums[:, 0])

    @cached_property
    def retained_fractions(self) -> np.ndarray:
        """The fraction of the windows that remains without each of `blocks`."""
        return np.maximum(1 - self.past_sums[self.blocks, 0] / self.count, 1e-3)

    @property
    def n_independent(self) -> float:
        """Windows that do not overlap."""
        return self.count / self.lag

    @property
    def past_features(self) -> np.ndarray:
        return np.arange(1, len(self.constant))[: self.n_past_features]

    @property
    def future_features(self) -> np.ndarray:
        return np.arange(1, len(self.constant))[self.n_past_features :]

    def project_by_block(self, per_block: Any, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Each nonempty block's contribution to leftᵀ mean(product) right."""
        return project_blocks(per_block, self.blocks, left, right / self.count)

    def compute_replicates(self, parts: np.ndarray) -> np.ndarray:
        """The means without each nonempty block, from each block's contribution to the mean."""
        return ((parts.sum(axis=0) - parts).T / self.retained_fractions).T

    def compute_drifts_by_block(self, left: np.ndarray) -> np.ndarray:
        """Each nonempty block's contribution to mean((left · p)(f' - f)), (blocks, n)."""
        lefts = np.tile(left / self.count, (len(self.blocks), 1))
        future = multiply_blocks(self.past_future, self.blocks, lefts)
        return future - multiply_blocks(self.past_present, self.blocks, lefts)

    def compute_drift_replicates(self, lefts: np.ndarray) -> np.ndarray:
        """mean((left · p)(f' - f)) without each nonempty block, for its own row of `lefts`."""
        future = lefts @ self.c13_sum - multiply_blocks(self.past_future, self.blocks, lefts)
        sums = future - self._sum_present_without_blocks(lefts)
        return sums / (self.count * self.retained_fractions[:, None])

    def compute_feature_means(
        self, left: np.ndarray, replicates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean of f under the weights left · p, (n - 1,), and the same for each replicate."""
        total, sums = left @ self.c12_sum, self._sum_present_without_blocks(replicates)
        with np.errstate(invalid="ignore", divide="ignore"):
            return total[1:] / total[0], sums[:, 1:] / sums[:, :1]

    def _sum_present_without_blocks(self, lefts: np.ndarray) -> np.ndarray:
        return lefts @ self.c12_sum - multiply_blocks(self.past_present, self.blocks, lefts)

    def compute_feature_values(self, functions: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Each feature's fraction of the frames, (n - 1,), and the means of `functions` within it.

        Signed features mark no regions, and have no such means.
        """
        masses = self.present_mean[1:]
        fractions = masses / self.units[1:] / self.total_mass
        if self.kind == "signed":
            return fractions, None
        fractions[: self.n_past_features or 0] = 0
        fractions[fractions < 1e-12] = 0
        values = self.multiply_c22(functions)[1:] / np.where(fractions, masses, np.inf)[:, None]
        return fractions / (fractions.sum() or 1), values

    def compute_kurtosis(self, functions: np.ndarray) -> np.ndarray:
        """Of each column. For two sets with the fractions s and 1 - s it is 1 / (s (1 - s)) - 3."""
        fractions, values = self.compute_feature_values(functions)
        if values is None:
            return np.full(functions.shape[1], 3.0)
        squares = np.abs(values - fractions @ values) ** 2
        return (fractions @ squares**2) / np.maximum(fractions @ squares, 1e-100) ** 2

    def count_net_entries(self, is_member: np.ndarray) -> np.ndarray:
        """The transitions into each set of features, (sets, n - 1), less those out of it."""
        growth = (self.future_mean - self.present_mean)[1:] / self.units[1:] / self.total_mass
        return is_member @ growth * self.n_independent

    def build_transition_counts(self) -> TransitionCounts:
        """C12 + C13, for features that are a partition of unity."""
        return add_pair_counts(self.past_present, self.past_future, self.blocks)

    def multiply_c11(self, coefficients: np.ndarray) -> np.ndarray:
        """mean(p pᵀ) @ coefficients, for coefficients (n, m)."""
        if self.c11_sum is None:
            return _multiply_indicator_square(self.past_mean, coefficients)
        return self.c11_sum @ coefficients / self.count

    def compute_effective_size(self, left: np.ndarray) -> float:
        """(Σw)² / Σw² for the weights left · p."""
        mean_square = left @ self.multiply_c11(left[:, None])[:, 0]
        return float(self.count * (left @ self.past_mean) ** 2 / max(mean_square, 1e-300))

    def multiply_c22(self, coefficients: np.ndarray) -> np.ndarray:
        """mean(f fᵀ) @ coefficients, for coefficients (n, m)."""
        if self.present_present is None:
            return _multiply_indicator_square(self.present_mean, coefficients)
        return self.present_present @ coefficients / self.count


def _multiply_indicator_square(mean: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    product = mean[:, None] * (coefficients[0] + coefficients)
    product[0] = mean @ coefficients
    return product
