"""Weighted sums of products of X and the responses, from which a linear fit follows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from specfast._core import regression as core
from specfast.regression.input_validation import NO_VALUES

# One native pass also multiplies the responses with each other, so its cost is quadratic in their
# count. Batches of at least this many keep that waste, and the repeated XᵀX, a constant factor.
_MIN_RESPONSE_BATCH = 64
_CENTERING_BAND_ROWS = 256


@dataclass
class Moments:
    """Sums over a set of rows. Their size is linear in the response count."""

    xx: np.ndarray  # (features, features)
    yx: np.ndarray  # (responses, features)
    yy: np.ndarray  # (responses,)
    x_sums: np.ndarray
    y_sums: np.ndarray
    weight: np.ndarray  # (1,)

    @classmethod
    def create_zeros(cls, feature_count: int, response_count: int) -> Self:
        shapes = ((feature_count,) * 2, (response_count, feature_count), response_count)
        return cls(*map(np.zeros, (*shapes, feature_count, response_count, 1)))

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.xx, self.yx, self.yy, self.x_sums, self.y_sums, self.weight

    @property
    def column_squares(self) -> np.ndarray:
        """The size of each column, to which rounding errors are relative."""
        return self.xx.diagonal().copy()

    def build_matrix(self) -> core.SymmetricMatrix:
        """XᵀWX as an operator. A subclass may represent it in `xx` by any other additive array."""
        return core.build_stored_operator(self.xx)

    def multiply_vectors(self, vectors: np.ndarray, thread_count: int) -> np.ndarray:
        return core.Rows(self.xx, np.zeros(len(self.xx)), NO_VALUES).multiply(vectors, thread_count)

    def copy(self) -> Self:
        return self._replace_arrays(array.copy() for array in self.arrays)

    def _replace_arrays(self, arrays: Iterable[np.ndarray]) -> Self:
        xx, yx, yy, x_sums, y_sums, weight = arrays
        return replace(self, xx=xx, yx=yx, yy=yy, x_sums=x_sums, y_sums=y_sums, weight=weight)

    def __iadd__(self, other: Moments) -> Self:
        for array, addend in zip(self.arrays, other.arrays, strict=True):
            array += addend
        return self

    def __isub__(self, other: Moments) -> Self:
        for array, subtrahend in zip(self.arrays, other.arrays, strict=True):
            array -= subtrahend
        return self

    def __sub__(self, other: Moments) -> Self:
        return self._replace_arrays(map(np.subtract, self.arrays, other.arrays, strict=True))

    def center_products(self) -> tuple[np.ndarray, np.ndarray]:
        """Center `xx` and `yx` in place. Returns the means of X and of the responses."""
        x_means, y_means = self.x_sums / self.weight, self.y_sums / self.weight
        for top in range(0, len(x_means), _CENTERING_BAND_ROWS):
            band = slice(top, top + _CENTERING_BAND_ROWS)
            self.xx[band] -= x_means[band, None] * self.x_sums
        self.yx -= y_means[:, None] * self.x_sums
        return x_means, y_means


# Maps sets of rows, given as row ranges, to their moments.
type MomentSource = Callable[[list[np.ndarray]], list[Moments]]


def compute_moments(
    rows: core.Rows,
    responses: np.ndarray,
    weights: np.ndarray | None,
    ranges: np.ndarray,
    thread_count: int,
) -> Moments:
    """The moments of `ranges` of `rows`. `responses` has a row for each response."""
    width = rows.width
    batch_size = max(_MIN_RESPONSE_BATCH, width)
    parts = []
    for first in range(0, len(responses), batch_size):
        products = rows.compute_cross_products(
            responses[first : first + batch_size],
            NO_VALUES if weights is None else weights,
            ranges,
            thread_count,
        )
        parts.append(
            (
                products[width:-1, :width].copy(),
                products.diagonal()[width:-1].copy(),
                products[-1, width:-1].copy(),
            )
        )
    yx, yy, y_sums = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    return Moments(
        products[:width, :width], yx, yy, products[-1, :width], y_sums, products[-1, -1:]
    )
