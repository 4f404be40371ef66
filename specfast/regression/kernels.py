"""Kernel functions with resolved parameters, and the packed points that they act on."""

import math
from typing import NamedTuple

import numpy as np

from specfast._core import regression as core
from specfast._runtime.memory import require_memory
from specfast.regression.input_validation import NO_VALUES, estimate_column_means, require_finite
from specfast.regression.problem import RegressionProblem

# Up to this dimension, exact differences cost little more than inner products.
_MAX_DIRECT_DISTANCE_DIMENSION = 6
# Distances from inner products amplify rounding by gamma |x|². This is its limit, by item size.
_MAX_ERROR_AMPLIFICATION = {4: 16.0, 8: 256.0}
# With fewer columns, K's eigenvalues decay so fast that single precision would end the path early.
_MIN_SINGLE_PRECISION_COLUMNS = 4
_GRADIENT_CHUNK_ENTRIES = 1 << 21
# A SIMD vector that straddles two cache lines loads at half the speed.
_CACHE_LINE_BYTES = 64


class Points(NamedTuple):
    """Rows in the layout of the native kernels: `panels` is (panels, coordinates, panel width)."""

    panels: np.ndarray
    squared_norms: np.ndarray
    count: int  # type: ignore[assignment]


def choose_precision(X: np.ndarray) -> np.dtype:
    """The precision in which a stored or recomputed K is evaluated."""
    return X.dtype if X.shape[1] >= _MIN_SINGLE_PRECISION_COLUMNS else np.dtype(np.float64)


def pack_points(
    X: np.ndarray, shift: np.ndarray, scale: float, dtype: np.dtype | type, thread_count: int
) -> Points:
    """The rows of `(X - shift) * scale`, which must be finite."""
    width = core.PANEL_BYTES // np.dtype(dtype).itemsize
    panel_count = -(-len(X) // width)
    byte_count = panel_count * X.shape[1] * core.PANEL_BYTES
    require_memory(byte_count, "the model's copy of X")
    buffer = np.empty(byte_count + _CACHE_LINE_BYTES, np.uint8)
    start = -buffer.__array_interface__["data"][0] % _CACHE_LINE_BYTES
    panels = buffer[start : start + byte_count].view(dtype).reshape(panel_count, X.shape[1], width)
    points = Points(panels, np.empty(panel_count * width, dtype), len(X))
    core.pack_points(X, shift, scale, points, thread_count)
    require_finite(points.squared_norms.max())
    return points


def unpack_panels(panels: np.ndarray, count: int) -> np.ndarray:
    """The first `count` points of panels of any width, as rows."""
    return panels.transpose(0, 2, 1).reshape(-1, panels.shape[1])[:count]


class Kernel(NamedTuple):
    """Acts on points `(x - shift) * scale`. The scale is a power of two, and `gamma` undoes it."""

    name: str
    gamma: float
    coef0: float
    degree: int
    scale: float
    shift: np.ndarray

    @property
    def native(self) -> core.Kernel:
        return core.Kernel(self.name, self.gamma, self.coef0, self.degree)

    def pack_rows(self, X: np.ndarray, dtype: np.dtype | type, thread_count: int) -> Points:
        return pack_points(X, self.shift, self.scale, dtype, thread_count)

    def choose_distance_formula(self, points: Points) -> Kernel:
        """The same function, evaluated by inner products if that is accurate for `points`."""
        if self.name != "rbf" or points.panels.shape[1] <= _MAX_DIRECT_DISTANCE_DIMENSION:
            return self
        amplification = self.gamma * float(points.squared_norms.max())
        is_accurate = amplification <= _MAX_ERROR_AMPLIFICATION[points.panels.itemsize]
        return self._replace(name="rbf_by_products") if is_accurate else self

    def compute_diagonal(self, squared_norms: np.ndarray) -> np.ndarray:
        """k(x, x), which is infinite on overflow."""
        if self.name != "poly":
            return np.ones(len(squared_norms))
        with np.errstate(over="ignore"):
            return (self.gamma * squared_norms.astype(float) + self.coef0) ** self.degree

    def compute_matrix(self, a: Points, b: Points, thread_count: int) -> np.ndarray:
        return core.compute_kernel_matrix(self.native, a, b, thread_count)

    def compute_sums(
        self,
        X: np.ndarray,
        centers: Points,
        coefficients: np.ndarray,
        thread_count: int,
        is_triangular: bool = False,
    ) -> np.ndarray:
        """`coefficients @ k(centers, X)`, without storing the kernel matrix."""
        return core.compute_kernel_sums(
            self.native,
            X,
            self.shift,
            self.scale,
            centers,
            coefficients,
            is_triangular,
            thread_count,
        )

    def compute_mean_gradients(
        self,
        X: np.ndarray,
        centers: Points,
        coefficients: np.ndarray,
        weights: np.ndarray | None,
        thread_count: int,
    ) -> np.ndarray:
        """The gradient of each row of `compute_sums`, averaged over X with `weights`."""
        derivative = self
        if self.name == "poly":
            # The native polynomial has no degree 0; the Gaussian with gamma = 0 is that constant.
            constant = self._replace(name="rbf", gamma=0.0)
            derivative = self._replace(degree=self.degree - 1) if self.degree > 1 else constant
        total = np.zeros((len(coefficients), X.shape[1]))
        column_sums = np.zeros(centers.count)
        chunk_size = max(core.TILE_SIDE, _GRADIENT_CHUNK_ENTRIES // centers.count)
        for start in range(0, len(X), chunk_size):
            chunk = slice(start, start + chunk_size)
            points = self.pack_rows(X[chunk], centers.panels.dtype, thread_count)
            values = derivative.compute_matrix(points, centers, thread_count)
            if weights is not None:
                values *= weights[chunk, None]
            column_sums += values.sum(axis=0)
            if self.name == "laplacian":
                total -= [
                    core.compute_weighted_signs(points, centers, values * row, thread_count)
                    for row in coefficients
                ]
            elif self.name != "poly":
                total -= 2 * _combine_points(points, coefficients @ values.T)
        if self.name != "laplacian":
            factor = self.degree if self.name == "poly" else 2
            total += factor * _combine_points(centers, coefficients * column_sums)
        return total * (self.gamma * self.scale / (len(X) if weights is None else weights.sum()))


def _combine_points(points: Points, coefficients: np.ndarray) -> np.ndarray:
    """`coefficients @ rows`, without unpacking the points."""
    panel_count, _, width = points.panels.shape
    padded = np.zeros((len(coefficients), panel_count * width))
    padded[:, : points.count] = coefficients
    return np.einsum("pkw,rpw->rk", points.panels, padded.reshape(-1, panel_count, width))


def count_samples(problem: RegressionProblem) -> int:
    """The number of equally weighted samples that represent the rows: with whole weights, Σw."""
    row_count = problem.responses.shape[1]
    if problem.weights is None:
        return row_count
    sample_count = min(round(row_count * problem.samples_per_weight), 1 << 52)
    return max(sample_count, int(np.count_nonzero(problem.weights)))


def resolve_kernel(
    name: str,
    gamma: float | None,
    degree: int,
    coef0: float,
    X: np.ndarray,
    problem: RegressionProblem,
) -> tuple[Kernel, float]:
    """The kernel for these rows, and its gamma in the units of X."""
    shift = np.zeros(X.shape[1])
    if name in ("rbf", "laplacian") or (name == "linear" and problem.center):
        shift = estimate_column_means(X, problem.weights)
    if gamma is None or name == "linear":
        spread = _measure_spread(name, X, shift, problem)
        require_finite(spread)
        gamma = 1 / spread if spread > 1e-300 else 1.0
    # Points of norm about 1 keep single precision far from underflow and overflow.
    power = 1 if name == "laplacian" else 2
    scale = 2.0 ** round(math.log2(gamma) / power)
    if name == "linear":
        return Kernel("poly", 1.0, 0.0, 1, scale, shift), 1.0
    scaled_gamma = float(gamma) / scale**power
    return Kernel(name, scaled_gamma, float(coef0), int(degree), scale, shift), float(gamma)


def _measure_spread(
    name: str, X: np.ndarray, shift: np.ndarray, problem: RegressionProblem
) -> float:
    """The weighted median distance for a stationary kernel, else the mean of `|x - shift|²`."""
    weights = NO_VALUES if problem.weights is None else problem.weights
    if name in ("rbf", "laplacian"):
        return core.compute_median_distance(
            X, name == "rbf", np.cumsum(weights), count_samples(problem)
        )
    rows = core.Rows(X, shift, NO_VALUES)
    return float(rows.multiply_transposed(np.empty((0, len(X))), True, 1, weights).sum() / len(X))
