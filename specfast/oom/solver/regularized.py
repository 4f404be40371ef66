"""The default solve at one lag."""

from functools import cached_property, partial

import numpy as np

from specfast._runtime.interrupts import run_interruptibly
from specfast._runtime.threads import limit_blas_threads
from specfast.oom.solver import checks
from specfast.oom.solver.absorption import FillingSets
from specfast.oom.solver.anchor import UniformAnchor, fit_anchor
from specfast.oom.solver.basis import SlowBasis, build_slow_basis
from specfast.oom.solver.cca import CanonicalFunctions, compute_canonical_functions
from specfast.oom.solver.failures import CheckFailure
from specfast.oom.solver.jackknife import encode_systematic_errors
from specfast.oom.solver.modes import RelaxationModes, Timescales
from specfast.oom.solver.solution import OperatorModel, Solution
from specfast.oom.solver.stationarity import WeightEstimate, solve_stationarity
from specfast.oom.solver.thresholds import (
    MAX_AUTOMATIC_RANK,
    MAX_BASIS_SIZE,
    MIN_MARKOV_TIMESCALE_RATIO,
)
from specfast.oom.statistics.moments import Moments


class RegularizedSolution(Solution):
    def __init__(
        self,
        anchor: UniformAnchor,
        canonical: CanonicalFunctions,
        basis: SlowBasis,
        modes: RelaxationModes,
        weights: WeightEstimate,
        is_equilibrium: bool,
        is_truncated: bool,
    ) -> None:
        """`is_truncated` says that significant modes were left out of `basis`."""
        self.anchor, self.canonical, self.basis, self.modes = anchor, canonical, basis, modes
        self.weights, self.is_equilibrium, self.is_truncated = weights, is_equilibrium, is_truncated
        self.moments, self.left = anchor.moments, weights.coefficients

    def replace_estimates(
        self, weights: WeightEstimate, timescales: Timescales, failure: CheckFailure | None
    ) -> RegularizedSolution:
        """The solution in the same basis, with the estimates and the verdict from other lags."""
        solution = RegularizedSolution(
            self.anchor,
            self.canonical,
            self.basis,
            self.modes,
            weights,
            self.is_equilibrium,
            self.is_truncated,
        )
        solution.timescales, solution.equilibrium_failure = timescales, failure
        solution.residual_drift = self.residual_drift
        return solution

    @cached_property
    def sampling_means(self) -> tuple[np.ndarray, np.ndarray]:
        """`feature_means`, with replicates that lack the systematic errors."""
        return self.moments.compute_feature_means(self.left, self.weights.replicates)

    @cached_property
    def replicates(self) -> np.ndarray:
        deviations = self.sampling_means[1] / self.moments.units[1:]
        offsets = encode_systematic_errors(deviations, self.weights.systematic_errors)
        return self.weights.replicates + offsets

    @cached_property
    def residual_drift(self) -> checks.ResidualDrift:
        return checks.measure_residual_drift(self.moments, self.left, self.canonical.past_whitener)

    @cached_property
    def equilibrium_failure(self) -> CheckFailure | None:
        if not self.is_equilibrium:
            return None
        return checks.check_equilibrium(self, self.canonical, self.residual_drift)

    @cached_property
    def timescale_failure(self) -> CheckFailure | None:
        return checks.check_timescales(self.modes, self.canonical)

    @cached_property
    def timescales(self) -> Timescales:
        """Noise in rarely visited states can make the corrected rate too fast, so the slowest
        timescale is kept near or above its variational bound."""
        values, log_errors = map(np.copy, self.modes.timescales)
        with np.errstate(divide="ignore"):
            bound = -MIN_MARKOV_TIMESCALE_RATIO * self.lag / np.log(self.basis.markov_eigenvalue)
        # The bound assumes detailed balance, which an oscillation contradicts.
        if len(values) and values[0] < bound and np.isinf(self.modes.periods).all():
            log_errors[0] = np.hypot(log_errors[0], np.log(bound / values[0]) / 2)
            values[0] = bound
        return Timescales(values, log_errors)

    @cached_property
    def _complete_basis(self) -> tuple[CanonicalFunctions, SlowBasis]:
        """With the significant modes that the weights do not need."""
        if not self.is_truncated:
            return self.canonical, self.basis

        def build() -> tuple[CanonicalFunctions, SlowBasis]:
            canonical = compute_canonical_functions(self.moments, MAX_AUTOMATIC_RANK - 1)
            return canonical, build_slow_basis(
                self.anchor, canonical, MAX_AUTOMATIC_RANK - 1, False
            )

        return run_interruptibly(build, len(self.left))

    @cached_property
    def complete_modes(self) -> RelaxationModes:
        if not self.is_truncated:
            return self.modes
        build = partial(RelaxationModes.from_basis, self._complete_basis[1])
        return run_interruptibly(build, len(self.left))

    @property
    def rank(self) -> int:
        return 1 + self._complete_basis[1].mode_count

    @cached_property
    @limit_blas_threads()
    def operators(self) -> OperatorModel:
        moments, modes, (canonical, basis) = self.moments, self.complete_modes, self._complete_basis
        count = basis.mode_count
        # The constant is the first mode, and the others are centered on the equilibrium.
        future_basis = np.column_stack([moments.constant, modes.present_basis])
        future_basis[0, 1:] -= self.left @ moments.c12_sum @ modes.present_basis / moments.count
        transfer = np.eye(1 + count)
        transfer[1:, 1:] = modes.stable_transfer
        if not self.is_equilibrium:
            transfer[0, 1:] = basis.block_sums[1][:, 0, :count].sum(axis=0)
        past_basis = np.column_stack([self.left, (basis.past / basis.correlations)[:, :count]])
        retained, dropped = np.r_[1, canonical.correlations, 0, 0].take(
            [count, count + 1], mode="clip"
        )
        is_floor_between = dropped <= canonical.noise_floor < retained
        rank_cut = canonical.noise_floor if is_floor_between else float(retained + dropped) / 2
        unit = np.eye(1, 1 + count)[0]
        singular_values = np.r_[1, canonical.correlations]
        return OperatorModel(
            past_basis, future_basis, unit, unit, transfer, singular_values, rank_cut
        )


def solve_regularized(
    moments: Moments, rank: int | None, equilibrium: bool, run_length: float = np.inf
) -> RegularizedSolution:
    """`rank` is None where the data choose it. Without `equilibrium`, the weights are uniform."""
    size = MAX_BASIS_SIZE if rank is None else rank - 1
    anchor = fit_anchor(moments, equilibrium)
    canonical = compute_canonical_functions(moments, size)
    basis = build_slow_basis(anchor, canonical, size, rank is not None)
    modes = RelaxationModes.from_basis(basis)
    if equilibrium:
        weights = solve_stationarity(anchor, basis)
        sets = FillingSets.from_modes(modes, run_length)
        errors = sets.compute_errors(anchor, modes, weights.coefficients)
        weights = weights.add_errors(errors)
    else:
        weights = WeightEstimate.from_anchor(anchor)
    is_truncated = rank is None and basis.mode_count == size
    return RegularizedSolution(anchor, canonical, basis, modes, weights, equilibrium, is_truncated)
