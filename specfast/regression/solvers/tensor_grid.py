"""An exact low-rank factor of the Gaussian kernel in few dimensions, from its product structure.

On the bounding box of X, k(x, z) = Π k_d(x_d, z_d), and each k_d equals its Chebyshev interpolant
of m_d nodes to rounding. The features are products of the one-dimensional pivoted Cholesky factors.
A product of two features is then a polynomial of degree below q_d = 2 m_d - 1 in each coordinate,
so its sum over the rows equals a quadrature on a grid of Π q_d Chebyshev nodes, whose weights
follow from the rows' Chebyshev moments. One pass over X computes those moments, and the Lanczos
iteration then works on the grid, at a cost that does not depend on the row count.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from scipy import fft

from specfast._core import regression as core
from specfast._lapack import compute_pivoted_cholesky, invert_lower_triangle
from specfast._runtime.progress import report_progress
from specfast.regression.input_validation import EPSILON, require_finite
from specfast.regression.kernels import Kernel, Points
from specfast.regression.model_selection.row_ranges import count_rows, list_row_indices
from specfast.regression.problem import ComponentPath, RegressionProblem
from specfast.regression.solvers.covariance import solve_on_moments
from specfast.regression.solvers.low_rank import PIVOT_TOLERANCE
from specfast.regression.solvers.moments import Moments

# With more columns, even the smoothest useful kernel exceeds _MAX_GRID_SIZE.
_MAX_DIMENSION = 4
# A million rows then take about 1e12 multiply-adds, and one grid 8 MB.
_MAX_GRID_SIZE = 1 << 20
# Beyond this many nodes on an axis the box is mostly empty, and pivots chosen from X are cheaper.
_MAX_AXIS_NODES = 256
# Polynomial tables of this many entries for each axis stay in cache.
_TABLE_ENTRIES = 1 << 17
# From this dimension on, the products with the tables take longer than sorting the rows does.
_MIN_SORTED_DIMENSION = 3
# Building one entry of a table costs as much as this many multiply-adds of a matrix product.
_TABLE_ENTRY_WORK = 16
# And one product's Python calls as much as this many.
_CALL_WORK = 3e5
# Up to this work, forming a fold's cross-products is faster than the calls of its iteration.
_MAX_EXPLICIT_WORK = 3e7


class _Axis(NamedTuple):
    """The factor of one column, whose interval is mapped to [-1, 1]."""

    midpoint: float
    half_width: float
    pivots: np.ndarray  # (rank,), in the units of X
    pivot_values: np.ndarray  # (rank,): the squared diagonal of the Cholesky factor
    inverse: np.ndarray  # (rank, rank): feature a is `inverse[a] @ k(pivots, x)`
    node_features: np.ndarray  # (m, rank): the features at the interpolation nodes
    grid_features: np.ndarray  # (q, rank): and at the quadrature nodes


class GridFactor(NamedTuple):
    """The products of the axes' features that `is_retained` marks; the others are below rounding.

    The retained set is downward closed and each axis's factor is triangular, so the retained
    features span the kernel functions at the same set of pivot tuples.
    """

    kernel: Kernel
    axes: list[_Axis]
    is_retained: np.ndarray
    pivots: Points
    is_faster_than_dense: bool
    grid_features: np.ndarray | None  # (grid size, rank), if that is small

    def expand_tensor(self, vector: np.ndarray) -> np.ndarray:
        tensor = np.zeros(self.is_retained.shape)
        tensor[self.is_retained] = vector
        return tensor

    def evaluate_on_grid(self, vector: np.ndarray) -> np.ndarray:
        return _multiply_axes(self.expand_tensor(vector), [a.grid_features for a in self.axes])

    def sum_features(self, grid_weights: np.ndarray) -> np.ndarray:
        sums = _multiply_axes(grid_weights, [axis.grid_features.T for axis in self.axes])
        return sums[self.is_retained]

    def convert_to_pivot_basis(self, coefficients: np.ndarray) -> np.ndarray:
        """The same functions as combinations of `k(pivots, x)`, along the last axis."""
        inverses = [axis.inverse.T for axis in self.axes]
        return np.apply_along_axis(
            lambda vector: _multiply_axes(self.expand_tensor(vector), inverses)[self.is_retained],
            -1,
            coefficients,
        )

    def solve_problem(self, X: np.ndarray, problem: RegressionProblem) -> ComponentPath:
        """The directions of the result multiply `k(pivots, x)`."""
        rank = self.pivots.count
        problem = replace(problem, component_count=min(problem.component_count, rank))
        grid_shape = [len(axis.grid_features) for axis in self.axes]
        chunk_size = _TABLE_ENTRIES // max(grid_shape)
        sum_chunk = partial(_sum_chebyshev_moments, self.axes, X, problem)

        def sum_rows(ranges: np.ndarray, advance: Callable[[int], None]) -> Moments:
            indices = list_row_indices(ranges)
            if len(self.axes) >= _MIN_SORTED_DIMENSION:
                indices = indices[np.argsort(X[indices, 0])]
            chunks = np.array_split(indices, len(indices) // chunk_size + 1)
            # `map` yields in order, so the sums do not depend on the thread count.
            parts = executor.map(sum_chunk, chunks[1:], buffersize=problem.thread_count)
            totals = sum_chunk(chunks[0])
            advance(len(chunks[0]))
            for chunk, sums in zip(chunks[1:], parts, strict=True):
                for total, addend in zip(totals, sums, strict=True):
                    total += addend
                advance(len(chunk))
            return _convert_moments(self, *totals)

        def compute_moments(row_sets: list[np.ndarray]) -> list[Moments]:
            with report_progress("Factorizing", sum(map(count_rows, row_sets)), "row") as advance:
                return [sum_rows(ranges, advance) for ranges in row_sets]

        moment_bytes = 8 * (math.prod(grid_shape) + rank * (len(problem.responses) + 1))
        with ThreadPoolExecutor(problem.thread_count) as executor:
            path = solve_on_moments(compute_moments, rank, problem, moment_bytes)
        return path.change_basis(self.convert_to_pivot_basis)


@dataclass
class _GridMoments(Moments):
    """`xx` holds the quadrature weights, which represent the features' cross-products."""

    factor: GridFactor
    is_centered: bool = False

    @property
    def column_squares(self) -> np.ndarray:
        # The quadrature's rounding is relative to a feature's maximum on the box, not on the rows.
        maxima = [np.square(axis.grid_features).max(axis=0) for axis in self.factor.axes]
        return self.weight * reduce(np.multiply.outer, maxima)[self.factor.is_retained]

    def center_products(self) -> tuple[np.ndarray, np.ndarray]:
        self.is_centered = True
        y_means = self.y_sums / self.weight
        self.yx -= y_means[:, None] * self.x_sums
        return self.x_sums / self.weight, y_means

    def multiply_vectors(self, vectors: np.ndarray, thread_count: int = 1) -> np.ndarray:
        if (features := self.factor.grid_features) is None:
            return np.array([self._multiply_vector(vector) for vector in vectors])
        values = vectors @ features.T - self._compute_means(vectors)[:, None]
        return (values * self.xx.ravel()) @ features

    def build_matrix(self) -> core.SymmetricMatrix:
        if self.factor.grid_features is None:
            return core.build_callback_operator(len(self.x_sums), self.multiply_vectors)
        return core.build_stored_operator(self.multiply_vectors(np.eye(len(self.x_sums))))

    def _compute_means(self, vectors: np.ndarray) -> np.ndarray:
        return self.is_centered * (vectors @ self.x_sums) / self.weight

    def _multiply_vector(self, vector: np.ndarray) -> np.ndarray:
        values = self.factor.evaluate_on_grid(vector)
        values -= self._compute_means(vector)
        return self.factor.sum_features(self.xx * values)


def build_grid_factor(
    kernel: Kernel, X: np.ndarray, problem: RegressionProblem
) -> GridFactor | None:
    """None if the kernel is not Gaussian, or if its grid on X would be too large."""
    if kernel.name != "rbf" or X.shape[1] > _MAX_DIMENSION:
        return None
    bounds = np.array([(column.min(), column.max()) for column in X.T], float)
    require_finite(bounds)
    midpoints, half_widths = bounds.mean(axis=1), np.diff(bounds)[:, 0] / 2
    gammas = kernel.gamma * np.square(kernel.scale * half_widths)
    node_counts = [_count_nodes(gamma) for gamma in gammas]
    grid_shape = [2 * count - 1 for count in node_counts]
    if max(node_counts) > _MAX_AXIS_NODES or math.prod(grid_shape) > _MAX_GRID_SIZE:
        return None
    axes = list(map(_build_axis, midpoints, half_widths, gammas, node_counts, strict=True))
    is_retained = reduce(np.multiply.outer, [axis.pivot_values for axis in axes]) > PIVOT_TOLERANCE
    indices = np.nonzero(is_retained)
    pivots = np.column_stack([axis.pivots[i] for axis, i in zip(axes, indices, strict=True)])
    is_faster = _estimate_work(node_counts, problem) < estimate_dense_work(problem)
    features = None
    if math.prod(grid_shape) * len(pivots) ** 2 <= _MAX_EXPLICIT_WORK:
        features = reduce(np.kron, [axis.grid_features for axis in axes])[:, is_retained.ravel()]
    points = kernel.pack_rows(pivots, np.float64, 1)
    return GridFactor(kernel, axes, is_retained, points, is_faster, features)


def estimate_dense_work(problem: RegressionProblem) -> float:
    """The multiply-adds of the products with a stored K, of which one costs as much as three."""
    response_count, row_count = problem.responses.shape
    vector_count = max(3, len(problem.folds) * response_count)
    return float(row_count) ** 2 * vector_count * (problem.component_count + 5)


def _estimate_work(node_counts: list[int], problem: RegressionProblem) -> float:
    response_count, row_count = problem.responses.shape
    grid_shape = [2 * count - 1 for count in node_counts]
    grid_size = math.prod(grid_shape)
    row_work = grid_size + response_count * math.prod(node_counts)
    row_work += _TABLE_ENTRY_WORK * (sum(grid_shape) + grid_size / grid_shape[-1])
    # Each component takes two products of each fold, and a product two transforms of the grid.
    product_count = 2 * len(problem.folds) * response_count * problem.component_count
    call_work = _CALL_WORK if len(node_counts) > 1 else 0
    return row_count * row_work + product_count * (4 * grid_size * max(node_counts) + call_work)


def _list_nodes(count: int) -> np.ndarray:
    """The Chebyshev nodes of the first kind, in the order of the discrete cosine transform."""
    return np.cos(np.pi * (np.arange(count) + 0.5) / count)


def _evaluate_gaussian(gamma: float, count: int) -> np.ndarray:
    nodes = _list_nodes(count)
    return np.exp(-gamma * np.square(nodes[:, None] - nodes))


def _count_nodes(gamma: float) -> int:
    """How many nodes interpolate `exp(-gamma (s - t)²)` on [-1, 1] to rounding."""
    # Coefficient j is about exp(-j² / (4 gamma)), so this bound has a margin for every gamma.
    bound = math.ceil(min(12 * math.sqrt(gamma), _MAX_AXIS_NODES)) + 16
    coefficients = fft.dct(_evaluate_gaussian(gamma, bound), axis=0) / bound
    is_significant = np.abs(coefficients).max(axis=1) > PIVOT_TOLERANCE
    return int(np.flatnonzero(is_significant)[-1]) + 1


def _build_axis(midpoint: float, half_width: float, gamma: float, node_count: int) -> _Axis:
    order, factor = compute_pivoted_cholesky(_evaluate_gaussian(gamma, node_count), PIVOT_TOLERANCE)
    node_features = factor[np.argsort(order)]
    coefficients = fft.dct(node_features, axis=0) / (2 * node_count)
    return _Axis(
        midpoint,
        half_width,
        pivots=midpoint + half_width * _list_nodes(node_count)[order[: factor.shape[1]]],
        pivot_values=np.square(factor.diagonal()),
        inverse=invert_lower_triangle(factor),
        node_features=node_features,
        grid_features=fft.dct(coefficients, 3, n=2 * node_count - 1, axis=0),
    )


def _multiply_axes(tensor: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """The Kronecker product of `matrices` times `tensor`, one axis at a time."""
    for matrix in matrices:
        tensor = tensor.reshape(matrix.shape[1], -1).T @ matrix.T
    return tensor.reshape([len(matrix) for matrix in matrices])


def _evaluate_polynomials(values: np.ndarray, polynomial_count: int) -> np.ndarray:
    """The first Chebyshev polynomials at `values` in [-1, 1], as (degree, rows)."""
    table = np.empty((polynomial_count, len(values)))
    table[0] = 1
    table[1:2] = values
    # T(k + j) = 2 T(k) T(j) - T(k - j) doubles the number of known degrees in each step.
    degree = 1
    while (count := min(degree, len(table) - 1 - degree)) > 0:
        new_rows = table[degree + 1 : degree + 1 + count]
        np.multiply(2 * table[degree], table[1 : 1 + count], out=new_rows)
        new_rows -= table[degree - count : degree][::-1]
        degree += count
    return table


def _factorize_polynomials(
    values: np.ndarray, polynomial_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """`_evaluate_polynomials` as a product of coefficients and a table of lower degree.

    The table has the Chebyshev polynomials of the interval that `values` span. On a short interval,
    about a dozen of them represent all the others to rounding.
    """
    midpoint, half_width = (values.max() + values.min()) / 2, np.ptp(values) / 2
    nodes = midpoint + half_width * _list_nodes(polynomial_count)
    coefficients = fft.dct(_evaluate_polynomials(nodes, polynomial_count)) / polynomial_count
    coefficients[:, 0] /= 2
    # The coefficients decay faster than geometrically, down to the polynomials' own rounding error.
    is_significant = np.abs(coefficients).max(axis=0) > polynomial_count * EPSILON
    count = min(int(np.flatnonzero(is_significant)[-1]) + 2, polynomial_count)
    local_values = np.clip((values - midpoint) / (half_width or 1), -1, 1)
    return coefficients[:, :count], _evaluate_polynomials(local_values, count)


def _sum_outer_products(first: np.ndarray, second: np.ndarray, *rest: np.ndarray) -> np.ndarray:
    """The sum over the last axis of the outer product of the tables' columns."""
    if not rest:
        return first @ second.T
    return np.array([_sum_outer_products(row * second, *rest) for row in first])


def _sum_chebyshev_moments(
    axes: list[_Axis], X: np.ndarray, problem: RegressionProblem, indices: np.ndarray
) -> list[np.ndarray]:
    """The moments of the weights, those of the weighted responses, and Σ w y², for these rows."""
    weights = np.ones(len(indices)) if problem.weights is None else problem.weights[indices]
    responses = problem.responses[:, indices]
    weighted_responses = responses * weights
    columns = [
        (column - axis.midpoint) / (axis.half_width or 1)
        for column, axis in zip(X[indices].T.astype(float), axes, strict=True)
    ]
    grid_shape = [len(axis.grid_features) for axis in axes]
    node_counts = [len(axis.node_features) for axis in axes]
    tables = list(map(_evaluate_polynomials, columns[1:], grid_shape[1:], strict=True))
    coefficients = None
    if len(axes) >= _MIN_SORTED_DIMENSION:
        coefficients, first_table = _factorize_polynomials(columns[0], grid_shape[0])
    else:
        first_table = _evaluate_polynomials(columns[0], grid_shape[0])

    def sum_moments(factors: np.ndarray, shape: list[int]) -> np.ndarray:
        rest = [table[:count] for table, count in zip(tables, shape[1:], strict=True)]
        if coefficients is None:
            return _sum_outer_products(factors, first_table[: shape[0]], *rest)
        sums = _sum_outer_products(factors, first_table, *rest)
        return (coefficients[: shape[0]] @ sums.reshape(*sums.shape[:2], -1)).reshape(-1, *shape)

    return [
        sum_moments(weights[None], grid_shape)[0],
        sum_moments(weighted_responses, node_counts),
        np.vecdot(weighted_responses, responses),
    ]


def _convert_moments(
    factor: GridFactor, weight_moments: np.ndarray, response_moments: np.ndarray, yy: np.ndarray
) -> _GridMoments:
    """The type-3 cosine transform maps Chebyshev moments to quadrature weights."""
    grid_weights = fft.dctn(weight_moments, 3) / weight_moments.size
    node_features = [axis.node_features.T for axis in factor.axes]
    yx = [
        _multiply_axes(fft.dctn(moments, 3) / moments.size, node_features)[factor.is_retained]
        for moments in response_moments
    ]
    y_sums = response_moments.reshape(len(yy), -1)[:, 0].copy()
    x_sums, weight = factor.sum_features(grid_weights), weight_moments.flat[:1]
    return _GridMoments(grid_weights, np.array(yx), yy, x_sums, y_sums, weight, factor)
