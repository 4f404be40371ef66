"""Whether a solution at one lag supports an estimate of the equilibrium, and of the timescales."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtr

from specfast.oom.solver.cca import CanonicalFunctions, Whitener
from specfast.oom.solver.failures import CheckFailure, FailureCode
from specfast.oom.solver.jackknife import compute_jackknife_variance
from specfast.oom.solver.modes import RelaxationModes
from specfast.oom.solver.solution import Solution
from specfast.oom.solver.thresholds import (
    MAX_GROWTH_RATE,
    MAX_NOISE_FLOOR,
    MAX_POPULATION_ERROR,
    MAX_RESIDUAL_DRIFT,
    MAX_UNRESOLVED_FRACTION,
    MIN_EXPANSION_FLUX,
    SIGNIFICANT_ERRORS,
)
from specfast.oom.statistics.moments import Moments


class ResidualDrift(NamedTuple):
    """How far the weighted features move in one lag, in standard deviations."""

    size: float
    is_significant: bool


def check_equilibrium(
    solution: Solution, canonical: CanonicalFunctions, drift: ResidualDrift
) -> CheckFailure | None:
    moments, modes, lag = solution.moments, solution.modes, solution.lag
    if failure := _check_features(modes, canonical) or _check_connectivity(modes):
        return failure
    if failure := _check_expansion(moments):
        return failure
    entry_counts = moments.count_net_entries(modes.unresolved_sets > 0)
    # A single exit would multiply a set's fraction of the frames by its entries.
    is_large = entry_counts * modes.unresolved_sets.sum(axis=1) > MAX_UNRESOLVED_FRACTION
    if (entry_count := float(entry_counts[is_large].max(initial=0))) > SIGNIFICANT_ERRORS**2:
        return CheckFailure(FailureCode.ABSORBING_SET, entry_count, SIGNIFICANT_ERRORS**2, lag)
    if MAX_POPULATION_ERROR < (error := _estimate_population_error(solution)) < np.inf:
        return CheckFailure(FailureCode.LARGE_ERROR, error, MAX_POPULATION_ERROR, lag)
    # A drift that no mode accounts for has an unknown rate, so no size is too small to matter.
    limit = MAX_RESIDUAL_DRIFT if len(modes.eigenvalues) else 0.0
    if drift.is_significant and drift.size > limit:
        return CheckFailure(FailureCode.RESIDUAL_DRIFT, drift.size, limit, lag)
    return None


def check_timescales(modes: RelaxationModes, canonical: CanonicalFunctions) -> CheckFailure | None:
    """The first timescale must be that of the slowest process that is not a rare set's."""
    lag, index = modes.moments.lag, modes.dominant_index
    if failure := _check_features(modes, canonical) or _check_connectivity(modes):
        return failure
    if index is None:
        if len(modes.eigenvalues) == 0 and canonical.noise_floor <= MAX_NOISE_FLOOR:
            return None
        return CheckFailure(
            FailureCode.NO_SIGNIFICANT_MODE, canonical.noise_floor, MAX_NOISE_FLOOR, lag
        )
    if modes.is_resolved[index]:
        return None
    modulus, error = abs(modes.eigenvalues[index]), modes.eigenvalue_errors[index]
    return CheckFailure(FailureCode.UNRESOLVED_TIMESCALE, modulus, error, lag)


def measure_residual_drift(moments: Moments, left: np.ndarray, whitener: Whitener) -> ResidualDrift:
    # The past's own features do not describe the present.
    if moments.n_past_features is not None:
        return ResidualDrift(0.0, False)
    parts = whitener.compute_coordinates(moments.compute_drifts_by_block(left).T).T
    square = float(np.square(parts.sum(axis=0)).sum())
    variance = compute_jackknife_variance(moments.compute_replicates(parts)).sum()
    dimension = max(whitener.dimension, 1)
    threshold = chdtri(dimension, 2 * ndtr(-SIGNIFICANT_ERRORS)) / dimension
    return ResidualDrift(square**0.5, bool(square > max(threshold * variance, 1e-20)))


def _estimate_population_error(solution: Solution) -> float:
    """At least the error of an equilibrium run that is as long as the effective sample size.

    The jackknife misses it where the weight lies at the edge of an ensemble that still spreads.
    """
    timescale = solution.modes.timescales.values.max(initial=0)
    min_error = np.sqrt(timescale / (2 * solution.moments.compute_effective_size(solution.left)))
    return float(np.fmax(solution.population_error, min_error))


def _check_features(modes: RelaxationModes, canonical: CanonicalFunctions) -> CheckFailure | None:
    moments, whitener = modes.moments, canonical.past_whitener
    if moments.kind != "indicator" and whitener.size > 1 and whitener.dimension < 1e-6:
        return CheckFailure(FailureCode.CONSTANT_FEATURES, whitener.dimension, 1e-6, moments.lag)
    return None


def _check_expansion(moments: Moments) -> CheckFailure | None:
    """Smooth features blur the edge of a spreading ensemble into a state that seems to relax."""
    if moments.kind in ("indicator", "signed"):
        return None
    past, future = (mean / moments.units for mean in (moments.past_mean, moments.future_mean))
    fluxes = (future - past) / moments.total_mass / (2 * moments.lag)
    is_entered = fluxes > max(MIN_EXPANSION_FLUX, SIGNIFICANT_ERRORS / moments.count)
    masses = past[is_entered] / moments.total_mass + 1 / moments.count
    rate = float((fluxes[is_entered] / masses).max(initial=0))
    if rate <= MAX_GROWTH_RATE or moments.n_past_features is not None:
        return None
    return CheckFailure(FailureCode.EXPANDING_ENSEMBLE, rate, MAX_GROWTH_RATE, moments.lag)


def _check_connectivity(modes: RelaxationModes) -> CheckFailure | None:
    # Signed features mark no regions, so an unresolved mode may separate halves of the data.
    is_signed = modes.moments.kind == "signed"
    fraction = modes.is_unresolved.any() / 2 if is_signed else modes.unresolved_sets.sum()
    if fraction <= MAX_UNRESOLVED_FRACTION:
        return None
    return CheckFailure(
        FailureCode.DISCONNECTED_SETS, float(fraction), MAX_UNRESOLVED_FRACTION, modes.moments.lag
    )
