"""Algorithm 1 and equation 16 of Wu and Noé, exactly as published."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from specfast.oom.solver.cca import check_rank, compute_canonical_functions
from specfast.oom.solver.modes import RelaxationModes
from specfast.oom.solver.solution import OperatorModel, Solution
from specfast.oom.solver.subspace import find_dominant_subspace, invert_matrix
from specfast.oom.solver.thresholds import MAX_AUTOMATIC_RANK
from specfast.oom.statistics.moments import Moments

_ITERATION_COUNT = 16


class _UnfilteredModes(RelaxationModes):
    @cached_property
    def is_resolved(self) -> np.ndarray:
        """The paper reports every eigenvalue, whatever its error."""
        return np.ones(len(self.eigenvalues), bool)


class UnregularizedSolution(Solution):
    def __init__(self, moments: Moments, rank: int | None, equilibrium: bool) -> None:
        if rank is None:
            canonical = compute_canonical_functions(moments, MAX_AUTOMATIC_RANK - 1)
            rank = min(1 + canonical.significant_count, MAX_AUTOMATIC_RANK)
        singular_values, f1, f2 = _factorize_c12(moments, rank)
        bordered = np.column_stack([moments.constant, f1])
        self._present_sums = moments.project_by_block(moments.past_present, bordered, f2)
        self._future_sums = moments.project_by_block(moments.past_future, bordered, f2)
        self._is_equilibrium = equilibrium

        transfer, sigma = self._future_sums[:, 1:].sum(axis=0), moments.past_mean @ f1
        omega = _solve_initial_state(transfer, sigma, moments.present_mean @ f2, equilibrium)
        rank_cut = float(np.sqrt(np.r_[singular_values, 0][rank - 1 : rank + 1].prod()))
        self._operators = OperatorModel(f1, f2, omega, sigma, transfer, singular_values, rank_cut)
        self.moments, self.left, self.right = moments, f1 @ omega, f2 @ sigma

        residuals = self._future_sums[:, 1:] - self._present_sums[:, 1:] @ transfer
        modes = _UnfilteredModes.from_transfer(moments, f2, transfer, residuals)
        is_decaying = np.arange(rank) != np.abs(1 - modes.eigenvalues).argmin()
        self.modes = replace(
            modes,
            eigenvalues=modes.eigenvalues[is_decaying],
            right_eigenvectors=modes.right_eigenvectors[:, is_decaying],
            left_eigenvectors=modes.left_eigenvectors[is_decaying],
        )

    @property
    def operators(self) -> OperatorModel:
        return self._operators

    @cached_property
    def replicates(self) -> np.ndarray:
        """The same steps without each block, within the span of F1 and F2."""
        moments, f1 = self.moments, self.operators.past_basis
        past_means = moments.past_mean - moments.past_sums[moments.blocks] / moments.count
        lefts = []
        for c12, c13, past_mean in zip(
            moments.compute_replicates(self._present_sums),
            moments.compute_replicates(self._future_sums),
            past_means @ f1,
            strict=True,
        ):
            inverse = invert_matrix(c12[1:])
            omega = _solve_initial_state(
                inverse @ c13[1:], inverse @ past_mean, c12[0], self._is_equilibrium
            )
            lefts.append(f1 @ (omega @ inverse))
        return np.array(lefts)


def _factorize_c12(moments: Moments, rank: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The singular values of C12 ≈ U Σ Vᵀ, and F1 = U Σ⁻¹ and F2 = V, both (n, rank)."""
    rows, columns, c12 = moments.past_features, moments.future_features, moments.c12_sum

    def embed(block: np.ndarray, features: np.ndarray) -> np.ndarray:
        coefficients = np.zeros((len(moments.constant), block.shape[1]))
        coefficients[features] = block
        return coefficients

    def multiply(block: np.ndarray) -> np.ndarray:
        return (c12 @ embed(block / moments.count, columns))[rows]

    def multiply_gram(block: np.ndarray) -> np.ndarray:
        return (c12.T @ embed(multiply(block), rows))[columns]

    subspace = find_dominant_subspace(multiply_gram, len(columns), rank + 16, _ITERATION_COUNT)
    left, values, right = np.linalg.svd(multiply(subspace), full_matrices=False)
    check_rank(rank, int(np.count_nonzero(values > 1e-14 * values[0])))
    f1, f2 = left[:, :rank] / values[:rank], subspace @ right[:rank].T
    return values, embed(f1, rows), embed(f2, columns)


def _solve_initial_state(
    transfer: np.ndarray, sigma: np.ndarray, observed: np.ndarray, equilibrium: bool
) -> np.ndarray:
    if not equilibrium or not sigma.any():
        return observed
    drift = transfer - np.eye(len(sigma))
    # Least squares on the stacked factors solves (A Aᵀ + σσᵀ) u = σ without squaring A.
    stacked = np.vstack([drift.T, sigma])
    u = np.linalg.lstsq(stacked, np.eye(len(stacked))[-1])[0]
    return u / (sigma @ u)
