"""One solution from several lags: weights calibrated to their average, and pooled timescales."""

from dataclasses import replace

import numpy as np

from specfast.oom.lag_selection.comparison import LagComparison, MeanConverter
from specfast.oom.solver.jackknife import compute_jackknife_variance
from specfast.oom.solver.modes import Timescales
from specfast.oom.solver.regularized import RegularizedSolution
from specfast.oom.solver.solution import Solution
from specfast.oom.solver.stationarity import WeightEstimate
from specfast.oom.solver.thresholds import RATE_TREND_FACTOR


def pool_solutions(comparison: LagComparison) -> Solution:
    selected = comparison.candidates[comparison.selected_index]
    if not isinstance(selected, RegularizedSolution):
        return selected
    weights = selected.weights
    if selected.is_equilibrium and comparison.convert and len(selected.basis.correlations):
        weights = _calibrate_weights(comparison, selected, comparison.convert)
    timescales = _pool_timescales(comparison, selected)
    return selected.replace_estimates(weights, timescales, selected.equilibrium_failure)


def _calibrate_weights(
    comparison: LagComparison, selected: RegularizedSolution, convert: MeanConverter
) -> WeightEstimate:
    """Move the weights within their basis, so that their means match the average over the lags."""
    moments, basis, lag_weights = selected.moments, selected.basis, comparison.lag_weights
    responses = convert(selected.lag, (basis.past.T @ moments.c12_sum)[:, 1:] / moments.count)
    metric = np.ones(responses.shape[1])
    if moments.kind != "signed":
        masses = convert(selected.lag, (basis.base_weights @ moments.c12_sum)[1:] / moments.count)
        metric /= np.abs(masses) + 1 / moments.count
    # The ridge keeps functions that are only noise from receiving large coefficients.
    ridge = np.eye(len(responses)) / moments.n_independent
    gain = np.linalg.solve(responses * metric @ responses.T + ridge, responses * metric).T

    def calibrate(mean_changes: np.ndarray) -> np.ndarray:
        return mean_changes @ gain @ basis.past.T

    factors = lag_weights - np.eye(len(lag_weights))[comparison.selected_index]
    shift = calibrate(factors @ comparison.means)
    deviations = comparison.select_blocks(selected, factors @ comparison.deviations)
    replicates = selected.weights.replicates + shift + calibrate(deviations)
    weights = replace(selected.weights, coefficients=selected.left + shift, replicates=replicates)
    return weights.add_errors(calibrate(_estimate_lag_errors(comparison, selected, convert)))


def _estimate_lag_errors(
    comparison: LagComparison, selected: Solution, convert: MeanConverter
) -> np.ndarray:
    """Two errors of the averaged means, (2, features), that its dependence on the lag shows."""
    lag_weights, signs = comparison.lag_weights, comparison.signs
    # The change from halving every lag estimates a bias that is proportional to 1 / lag.
    halving = lag_weights[1:] @ np.diff(comparison.means, axis=0)
    # Its own noise is no bias.
    noise = compute_jackknife_variance(np.diff(comparison.population.deviations) @ lag_weights[1:])
    square = (halving @ signs) ** 2
    halving *= np.sqrt(1 - noise / square) if square > noise else 0

    # A rate that still falls means that the correction is incomplete, by a similar relative change
    # in the odds of the least certain set.
    means = lag_weights @ comparison.means
    direction = means - convert(selected.lag, selected.moments.present_mean[1:])
    sensitivity = abs(direction @ signs)
    if selected.moments.kind != "signed":
        masses = np.abs(means)
        inside, outside = masses * (signs > 0), masses * (signs <= 0)
        if inside.any() and outside.any():
            direction = inside / inside.sum() - outside / outside.sum()
            sensitivity = inside.sum() * outside.sum() / masses.sum()
    # A population that no lag has changed does not depend on the rate, as at equilibrium.
    observed_change = np.abs(comparison.population.values - means @ signs).max()
    size = min(RATE_TREND_FACTOR * comparison.rate_trend * sensitivity, observed_change)
    # Each lag also has errors of its own that no block shows. Those of `selected` are counted.
    variances = [_compute_systematic_variance(s, convert, signs) for s in comparison.candidates]
    size = np.sqrt(size**2 + max(lag_weights @ variances - variances[comparison.selected_index], 0))
    return np.array([halving, size * direction / (abs(direction @ signs) or np.inf)])


def _compute_systematic_variance(
    solution: Solution, convert: MeanConverter, signs: np.ndarray
) -> float:
    assert isinstance(solution, RegularizedSolution)
    moments = solution.moments
    changes = (solution.weights.systematic_errors @ moments.c12_sum)[:, 1:] / moments.count
    return float(np.square(convert(solution.lag, changes) @ signs).sum())


def _pool_timescales(comparison: LagComparison, selected: Solution) -> Timescales:
    """The geometric mean over the lags that resolve each mode, with that mode's own weights.

    Its error includes the change from halving those lags.
    """
    values = selected.timescales.values
    if len(values) == 0:
        return selected.timescales
    logs, errors = np.full((2, len(comparison.candidates), len(values)), np.nan)
    mode_indices = np.full(logs.shape, -1)
    for row, solution in enumerate(comparison.candidates):
        other = solution.timescales
        count = min(len(values), len(other.values))
        # Modes are matched by rank, unless a lag resolves one that another does not. The slowest
        # is first at every lag, however much it changes.
        with np.errstate(invalid="ignore"):
            is_matched = np.abs(np.log(other.values[:count] / values[:count])) < np.log(2)
        is_matched[:1] = True
        is_matched &= solution.timescale_failure is None
        ranks = np.flatnonzero(is_matched | (solution is selected))
        logs[row, ranks], errors[row, ranks] = np.log(other.values[ranks]), other.log_errors[ranks]
        mode_indices[row, ranks] = np.flatnonzero(solution.modes.is_resolved)[ranks]
    rates = comparison.build_rate_series(mode_indices)
    weights = rates.weights * (mode_indices >= 0)
    weights /= weights.sum(axis=0)
    pooled = np.exp(np.nansum(weights * logs, axis=0))
    lag_dependence = np.hypot(
        np.nansum(weights[1:] * np.diff(logs, axis=0), axis=0), (weights * rates.biases).sum(axis=0)
    )
    pooled_errors = np.hypot(np.where(weights > 0, weights * errors, 0).sum(axis=0), lag_dependence)
    return Timescales(np.minimum.accumulate(pooled), pooled_errors)
