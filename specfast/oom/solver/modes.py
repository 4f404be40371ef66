"""The relaxation modes of a model, and how well the data determine each rate."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg
from scipy.sparse.csgraph import connected_components

from specfast._linalg import compute_eigenpairs
from specfast.oom.solver.basis import SlowBasis
from specfast.oom.solver.jackknife import compute_jackknife_variance, compute_standard_error
from specfast.oom.solver.subspace import invert_matrix
from specfast.oom.solver.thresholds import (
    MAX_EIGENVALUE_ERROR,
    MIN_METASTABLE_EIGENVALUE,
    MIN_ROUND_TRIPS,
    RARE_FRACTION,
    SIGNIFICANT_ERRORS,
)
from specfast.oom.statistics.moments import Moments


class Timescales(NamedTuple):
    """Implied timescales in frames, slowest first, and the standard errors of their logarithms."""

    values: np.ndarray
    log_errors: np.ndarray

    @property
    def standard_errors(self) -> np.ndarray:
        """The inverse of a rate errs more upward, so the error is widened toward that side."""
        with np.errstate(invalid="ignore"):
            errors = self.values * self.log_errors * (1 + np.minimum(self.log_errors, 1))
        return np.where(np.isnan(errors), np.inf, errors)

    @property
    def intervals(self) -> tuple[np.ndarray, np.ndarray]:
        """Two standard errors of the logarithm to either side."""
        factors = np.exp(np.minimum(2 * self.log_errors, 100))
        return self.values / factors, np.where(factors < 1e40, self.values * factors, np.inf)


@dataclass(frozen=True)
class RelaxationModes:
    """The eigenpairs of the transfer operator Ξ[1] after the stationary one, slowest first.

    Mode i has the eigenfunction ψ = `present_basis @ right_eigenvectors[:, i]` of the present.
    """

    moments: Moments
    present_basis: np.ndarray
    transfer: np.ndarray
    # Each block's contribution to the error of `transfer`, (blocks, m, m).
    residuals: np.ndarray
    eigenvalues: np.ndarray
    right_eigenvectors: np.ndarray
    left_eigenvectors: np.ndarray

    @classmethod
    def from_basis(cls, basis: SlowBasis) -> Self:
        moments, count = basis.moments, basis.mode_count
        scales = np.r_[1, 1 / basis.correlations[:count]]
        present_sums, future_sums = (
            scales[:, None] * sums[:, : 1 + count, :count] for sums in basis.block_sums
        )
        transfer = future_sums[:, 1:].sum(axis=0)
        residuals = future_sums[:, 1:] - present_sums[:, 1:] @ transfer
        # The functions of the past are centered, so the mean drift contributes no error.
        past_means = moments.past_sums[moments.blocks] @ basis.past[:, :count] / moments.count
        residuals -= (past_means * scales[1:])[:, :, None] * future_sums[:, 0].sum(axis=0)
        return cls.from_transfer(moments, basis.present[:, :count], transfer, residuals)

    @classmethod
    def from_transfer(
        cls, moments: Moments, basis: np.ndarray, transfer: np.ndarray, residuals: np.ndarray
    ) -> Self:
        eigenvalues, vectors = compute_eigenpairs(transfer)
        order = np.argsort(-np.abs(eigenvalues), kind="stable")
        eigenvalues, vectors = eigenvalues[order], np.ascontiguousarray(vectors[:, order])
        return cls(
            moments, basis, transfer, residuals, eigenvalues, vectors, invert_matrix(vectors)
        )

    @cached_property
    def eigenfunctions(self) -> np.ndarray:
        """The coefficients of ψ, (n, modes)."""
        return self.present_basis @ self.right_eigenvectors

    @cached_property
    def stable_transfer(self) -> np.ndarray:
        """With every eigenvalue that noise moved outside the unit circle projected onto it."""
        excess = self.eigenvalues - self.eigenvalues / np.maximum(np.abs(self.eigenvalues), 1)
        return self.transfer - ((self.right_eigenvectors * excess) @ self.left_eigenvectors).real

    @cached_property
    def replicates(self) -> np.ndarray:
        """The eigenvalues without each block, to first order."""
        images = self.residuals @ self.right_eigenvectors
        changes = np.einsum("ij,bji->bi", self.left_eigenvectors, images)
        return self.eigenvalues - changes / self.moments.retained_fractions[:, None]

    @cached_property
    def _feature_values(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Each feature's fraction of the frames, and the mean of ψ within it."""
        fractions, values = self.moments.compute_feature_values(self.present_basis)
        if values is None:
            return fractions, None
        return fractions, (values - fractions @ values) @ self.right_eigenvectors

    @cached_property
    def kurtosis(self) -> np.ndarray:
        return self.moments.compute_kurtosis(self.eigenfunctions)

    @property
    def round_trip_rates(self) -> np.ndarray:
        """What one more transition in each direction would add to 1 - λ."""
        return (self.kurtosis + 3) / self.moments.n_independent

    @cached_property
    def eigenvalue_errors(self) -> np.ndarray:
        variances = np.minimum(compute_jackknife_variance(self.replicates), 1e6)
        # Nearly equal eigenvalues have nearly parallel vectors. First order then overstates how
        # far they can move, which grows only with the square root of the noise.
        gaps = np.abs(self.eigenvalues[:, None] - self.eigenvalues)
        np.fill_diagonal(gaps, np.inf)
        limits = np.sqrt(variances + 1e-300) * gaps.min(axis=1, initial=np.inf)
        conditions = np.maximum(np.linalg.norm(self.left_eigenvectors, axis=1), 1)
        # The jackknife sees no unobserved transition, and no noise of a set within one block.
        unobserved = np.square(self.round_trip_rates / 2)
        return np.sqrt(np.clip(limits, variances / conditions**2, variances) + unobserved)

    @property
    def is_rare(self) -> np.ndarray:
        return self.kurtosis + 3 > 1 / RARE_FRACTION

    @cached_property
    def is_unresolved(self) -> np.ndarray:
        """Whether the data show so few transitions that they cannot weigh the mode's two sides.

        A rate that is merely lost in observation noise does not count: its error covers it.
        """
        limits = MIN_ROUND_TRIPS * self.round_trip_rates
        is_slow = (1 - self.eigenvalues.real < limits) & (
            self.eigenvalues.real > MIN_METASTABLE_EIGENVALUE
        )
        return is_slow & (
            np.maximum(self.eigenvalue_errors, abs(self.eigenvalues.imag)) < 2 * limits
        )

    @property
    def round_trip_counts(self) -> np.ndarray:
        """About how often the data cross each mode in its less frequent direction."""
        return (1 - self.eigenvalues.real) / self.round_trip_rates

    @cached_property
    def is_resolved(self) -> np.ndarray:
        """Whether the mode has a timescale: its decay exceeds its standard error."""
        is_resolved = (1 - np.abs(self.eigenvalues) > self.eigenvalue_errors) & ~self.is_unresolved
        is_resolved &= self.eigenvalue_errors < MAX_EIGENVALUE_ERROR
        fractions, values = self._feature_values
        if self.is_unresolved.any() and values is not None:
            # Motion within a set that may have no weight is not a timescale of the system.
            is_in_largest = self.find_metastable_sets(self.is_unresolved)[0] > 0
            squares = np.abs(values) ** 2
            is_resolved &= 2 * (fractions * is_in_largest) @ squares > fractions @ squares
        return is_resolved

    @property
    def is_oscillating(self) -> np.ndarray:
        """Whether the eigenvalue differs significantly from every positive number."""
        values = self.eigenvalues
        distances = np.where(values.real > 0, np.abs(values.imag), np.abs(values))
        # Noise of size e in each entry of an m x m matrix scatters its eigenvalues by e √m.
        errors = np.sqrt(len(values) * compute_jackknife_variance(self.replicates))
        return self.is_resolved & (distances > SIGNIFICANT_ERRORS * errors)

    @property
    def periods(self) -> np.ndarray:
        """Of each resolved mode's oscillation, in frames, or infinity."""
        angles = np.abs(np.angle(self.eigenvalues)) * self.is_oscillating
        with np.errstate(divide="ignore"):
            return 2 * np.pi * self.moments.lag / angles[self.is_resolved]

    @cached_property
    def dominant_index(self) -> int | None:
        """The slowest mode, other than those of rare, unresolved sets."""
        is_plausible = ~self.is_rare & (self.eigenvalue_errors < MAX_EIGENVALUE_ERROR)
        is_relevant = self.is_resolved | is_plausible
        return int(is_relevant.argmax()) if is_relevant.any() else None

    @cached_property
    def timescales(self) -> Timescales:
        moduli = np.abs(self.eigenvalues[self.is_resolved])
        errors = compute_standard_error(np.abs(self.replicates[:, self.is_resolved]))
        with np.errstate(divide="ignore", invalid="ignore"):
            rates = np.where(moduli < 1 - 1e-13, -np.log(moduli), 0)
            log_errors = np.nan_to_num(errors / moduli / rates, nan=np.inf, posinf=np.inf)
            return Timescales(self.moments.lag / rates, log_errors)

    def find_metastable_sets(self, is_selected: np.ndarray) -> np.ndarray:
        """The sets that the selected modes separate, largest first, (sets, n - 1).

        Each entry is a feature's fraction of the frames, or 0 outside the set. Modes with nearly
        the same rate are arbitrary mixtures, so only their span is used. In it the sets are the
        vertices of a simplex, which a pivoted QR decomposition finds.
        """
        fractions, values = self._feature_values
        assert values is not None
        features = np.flatnonzero(fractions)
        values = values[features][:, is_selected]
        points = np.column_stack([np.ones(len(features)), values.real + values.imag])
        vertices = linalg.qr(points.T, mode="r", pivoting=True)[1][: points.shape[1]]
        nearest = (points @ np.linalg.pinv(points[vertices])).argmax(axis=1)
        sets = np.zeros((len(vertices), len(fractions)))
        sets[nearest, features] = fractions[features]
        sizes = sets.sum(axis=1)
        return sets[np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]]

    @cached_property
    def unresolved_sets(self) -> np.ndarray:
        """`find_metastable_sets` of the unresolved modes, without the largest set."""
        if not self.is_unresolved.any() or self.moments.kind == "signed":
            return np.empty((0, len(self.present_basis) - 1))
        sets = self.find_metastable_sets(self.is_unresolved)[1:]
        # Noise can split a set of few frames, although its parts exchange directly.
        indicators = np.vstack([np.zeros(len(sets)), sets.T > 0])
        counts = indicators.T @ (self.moments.c12_sum @ indicators) / self.moments.lag
        set_count, components = connected_components(counts > MIN_ROUND_TRIPS, connection="strong")
        merged = np.eye(set_count)[components].T @ sets
        return merged[np.argsort(-merged.sum(axis=1), kind="stable")]
