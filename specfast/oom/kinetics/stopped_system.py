"""Boundary value problems on stopped windows, corrected for non-Markovianity.

The unknown is h(x) = E[time_reward × stopping time + boundary value of the set entered]. Passage
times have time_reward = 1; committors have time_reward = 0 and the boundary value 1 on one set.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import dijkstra

from specfast._core.oom import JACKKNIFE_BLOCK_COUNT
from specfast.oom.kinetics import thresholds
from specfast.oom.kinetics.counts import StoppedCounts, WindowKind, Windows

SYSTEM_KINDS = WindowKind.PAIR, WindowKind.LINK, WindowKind.PRESENT, WindowKind.FUTURE
# A basis function whose new part is smaller than this fraction of it is linearly dependent.
_DEPENDENCE_TOLERANCE = 1e-6


def _find_reachable(graph: sparse.sparray, is_start: np.ndarray) -> np.ndarray:
    """The nodes of a directed graph that some path from the nodes `is_start` reaches."""
    starts = np.flatnonzero(is_start)
    return np.isfinite(dijkstra(graph, indices=starts, unweighted=True, min_only=True))


def _find_connected(windows: Windows) -> np.ndarray:
    """The cells from which `windows` hold a path to a stopping set."""
    matrix, cell_count = windows.matrix, windows.cell_count
    return _find_reachable(matrix[:, :cell_count].T, matrix[:, cell_count:].sum(axis=1) > 0)


class CorrectedValues(NamedTuple):
    # Replicates of the value of each outcome: the cells, then the sets. A cell's value is meant for
    # use at the end of a window, where the correction holds.
    values: np.ndarray
    # False if the data reject the Markov solution but do not bound its correction.
    is_determined: bool


class StoppedSystem:
    """The Markov equations on the cells for one choice of stopping sets, factorized once.

    `weights` holds replicates of each cell's equilibrium weight per frame.
    """

    def __init__(
        self, counts: StoppedCounts, stopping_sets: Sequence[int], weights: np.ndarray
    ) -> None:
        self.weights = weights
        pairs, links, self._present, self._future = (
            counts.select_windows(kind, stopping_sets) for kind in SYSTEM_KINDS
        )
        self._cell_count, self._set_count = counts.cell_count, counts.set_count
        self._block_count = len(counts.nonempty_blocks)
        # Cells seen only near the ends of trajectories start no long window, which would also cut
        # off those that lead to them. All of these use the short windows.
        is_connected = _find_connected(pairs)
        pairs = pairs.select_records(is_connected[pairs.starts])
        self.pairs = pairs + links.select_records(~is_connected[links.starts])
        self._graph = self.pairs.matrix[:, : self._cell_count]
        self.is_connected = _find_connected(self.pairs)
        self._occupancies = self.pairs.occupancies[0]
        self._masses = weights[0] * self._occupancies * self.is_connected
        if self.is_connected.any():
            self._masses /= self._masses.sum()
            self._factorize_matrix()

    def compute_trapped_fraction(self, is_start: np.ndarray) -> float:
        """Of the weight that paths from the cells `is_start` reach, the part not connected."""
        masses = self.weights[0] * self._occupancies * _find_reachable(self._graph, is_start)
        return float(masses[~self.is_connected].sum() / masses.sum()) if masses.any() else 0.0

    def find_outcomes_leading_to(self, set_index: int) -> np.ndarray:
        """A mask of the outcomes: that set, and the cells from which a path reaches it."""
        is_set = np.arange(self._set_count) == set_index
        enters_set = self.pairs.matrix[:, self._cell_count :] @ is_set > 0
        return np.append(_find_reachable(self._graph.T, enters_set), is_set)

    def solve_corrected(self, boundary: np.ndarray, time_reward: float) -> CorrectedValues:
        """`boundary` has the value of each set."""
        values = self._solve_markov(boundary, time_reward)
        if not values[0, : self._cell_count].any():
            return CorrectedValues(values, True)
        basis = self._build_basis(values[0, : self._cell_count])
        instruments = self.weights[0, :, None] * basis * self.is_connected[:, None]
        basis = np.pad(basis, ((0, self._set_count), (0, 0)))

        def compute_residuals(values: np.ndarray, time_reward: float) -> np.ndarray:
            """Replicates of Σ instrument(past) × (return at the future - return at the present)."""
            future = self._future.sum_returns(values, time_reward)
            return (future - self._present.sum_returns(values, time_reward)) @ instruments

        def repeat_row(values: np.ndarray) -> np.ndarray:
            return np.broadcast_to(values, (1 + JACKKNIFE_BLOCK_COUNT, len(values)))

        residuals = compute_residuals(values, time_reward)
        slopes = -np.stack([compute_residuals(repeat_row(column), 0) for column in basis.T], axis=2)
        # The ridge is the residual's covariance over the blocks: without a signal, no correction.
        fixed = compute_residuals(repeat_row(values[0]), time_reward)
        noise = np.atleast_2d(np.cov(fixed[1:].T)) * JACKKNIFE_BLOCK_COUNT
        # The first basis function is the Markov solution itself.
        residual, slope = residuals[0, 0], slopes[0, 0, 0]
        is_violated = residual > thresholds.VIOLATION_SIGNIFICANCE * np.sqrt(noise[0, 0])
        slope_error = np.sqrt(JACKKNIFE_BLOCK_COUNT) * slopes[1:, 0, 0].std()
        has_slope = slope > thresholds.SLOPE_SIGNIFICANCE * slope_error
        # A fixed prior would bias a correction that is many times the Markov solution.
        prior_variance = thresholds.PRIOR_VARIANCE + ((residual / slope) ** 2 if has_slope else 0)
        normal = slopes @ slopes.mT + noise / prior_variance
        coefficients = slopes.mT @ np.linalg.pinv(normal, hermitian=True) @ residuals[:, :, None]
        corrected = values + coefficients[:, :, 0] @ basis.T
        return CorrectedValues(corrected, has_slope or not is_violated)

    def _solve_markov(self, boundary: np.ndarray, time_reward: float) -> np.ndarray:
        """Replicates of the outcomes' values, each one Newton step from the solution."""
        cells = slice(self._cell_count)
        values = np.tile(
            np.r_[np.zeros(self._cell_count), boundary], (1 + JACKKNIFE_BLOCK_COUNT, 1)
        )
        if not self.is_connected.any():
            return values
        values[:, cells] = self._solve_rows(self.pairs.sum_returns(values, time_reward)[:1])
        returns = self.pairs.sum_returns(values, time_reward)
        residuals = returns - self.pairs.occupancies * values[:, cells]
        retained_fraction = 1 - 1 / max(self._block_count, 2)
        values[1:, cells] += self._solve_rows(residuals[1:]) / retained_fraction
        return values

    def _factorize_matrix(self) -> None:
        """A cell that is not connected takes the mean value of those that lead to it."""
        is_used = self.is_connected | (self._graph.sum(axis=0) > 0)
        self._used_cells = np.flatnonzero(is_used)
        counts = self._graph[self._used_cells][:, self._used_cells].toarray()
        is_connected = self.is_connected[is_used]
        predecessors = counts[:, ~is_connected].T * is_connected
        predecessors[~predecessors.any(axis=1)] = self._masses[is_used]
        counts[~is_connected] = predecessors
        self._row_sums = np.where(is_connected, self._occupancies[is_used], counts.sum(axis=1))
        self._factors = linalg.lu_factor(np.eye(len(counts)) - counts / self._row_sums[:, None])

    def _solve_rows(self, right_sides: np.ndarray) -> np.ndarray:
        """(N - C)⁻¹ applied to each row of `right_sides`, which holds a sum for each cell."""
        scaled = (right_sides * self.is_connected)[:, self._used_cells] / self._row_sums
        used = linalg.lu_solve(self._factors, scaled.T).T
        solutions = np.repeat(used @ self._masses[self._used_cells, None], self._cell_count, axis=1)
        solutions[:, self._used_cells] = used
        return solutions

    def _build_basis(self, solution: np.ndarray) -> np.ndarray:
        """A Krylov basis, orthogonal at equilibrium, with each function the size of `solution`."""
        roots = np.sqrt(self._masses)
        basis = np.empty((self._cell_count, 0))
        candidate = solution
        for index in range(thresholds.CORRECTION_BASIS_SIZE):
            remainder = candidate - basis @ (basis.T @ (self._masses * candidate))
            norm = np.linalg.norm(roots * remainder)
            if norm > _DEPENDENCE_TOLERANCE * np.linalg.norm(roots * candidate):
                basis = np.column_stack([basis, remainder / norm])
            if index == 0:
                candidate = np.ones(self._cell_count)
            else:
                candidate = self._solve_rows(self._occupancies * basis[None, :, -1])[0]
        return basis * np.linalg.norm(roots * solution)


def average_returns(
    windows: Windows, values: np.ndarray, time_reward: float, weights: np.ndarray
) -> np.ndarray:
    """Replicates of the weighted mean return of `windows`; NaN where there are none."""
    totals = (windows.sum_returns(values, time_reward) * weights).sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        return totals / (windows.occupancies * weights).sum(axis=1)
