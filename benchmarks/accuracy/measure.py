"""Errors over repeated draws of a problem. An exception or a crash is NaN, and is counted apart."""

import os

import numpy as np
from joblib import Memory
from threadpoolctl import threadpool_limits

import specfast as sf
from benchmarks.accuracy.baselines import BASELINES, Data
from benchmarks.accuracy.problems import PROBLEMS

MARKOV = ("Markov model", "Koopman")
LONGEST_FIXED_LAG = 64
# A fixed lag that raises more often than this is not a candidate for the best one.
MAX_FAILURE_FRACTION = 0.1


def compute_rms(errors):
    finite = np.asarray(errors)[~np.isnan(errors)]
    return float(np.sqrt(np.mean(finite**2))) if len(finite) else np.nan


def compute_geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(ratios))))


def fit_model(problem, runs, lag):
    """specfast's estimator for the runs, with its defaults but for the lag, order and period."""
    if runs[0].ndim == 1:
        return sf.DiscreteOOM(lag=lag, order=problem.order).fit(runs)
    observables = {"population": lambda frames: 1.0 * problem.system.region(frames)}
    return sf.BinlessOOM(
        lag=lag, order=problem.order, period=problem.system.period, observables=observables
    ).fit(runs)


def estimate_population(problem, model, return_std=False):
    observable = "population" if isinstance(model, sf.BinlessOOM) else problem.system.region
    return model.expectation(observable, return_std=return_std)


def measure_errors(problem, repeats, lag):
    errors = np.full(repeats, np.nan)
    for repeat in range(repeats):
        try:
            errors[repeat] = estimate_population(
                problem, fit_model(problem, problem.draw_runs(repeat), lag)
            )
        except sf.InsufficientData:
            continue
    return errors - problem.system.truth()


# The baselines' errors never change with specfast, so whoever tunes it may keep them on disk.
@Memory(os.environ.get("SPECFAST_BASELINE_CACHE"), verbose=0).cache
def _compute_baseline_estimates(name, repeats, baselines):
    problem = PROBLEMS[name]
    estimates = np.empty((repeats, len(baselines)))
    with threadpool_limits(1):
        for repeat in range(repeats):
            data = Data(problem.draw_runs(repeat), problem.system.region, problem.system.period)
            estimates[repeat] = [BASELINES[baseline](data, problem.lag) for baseline in baselines]
    return estimates


def measure_baseline_errors(problem, repeats, baselines):
    errors = (
        _compute_baseline_estimates(problem.name, repeats, tuple(baselines))
        - problem.system.truth()
    )
    return dict(zip(baselines, errors.T, strict=True))


def get_markov_error(errors):
    """What the targets divide by: the better of the Markov model and Koopman reweighting."""
    return min(compute_rms(errors[baseline]) for baseline in MARKOV)


def find_best_fixed_lag(problem, repeats):
    """The lag among 1, 2, 4, ... with the least error in hindsight, and that error."""
    longest = min(problem.lengths.max() // (4 * problem.order), LONGEST_FIXED_LAG)
    errors = {
        2**k: measure_errors(problem, repeats, 2**k) for k in range(int(longest).bit_length())
    }
    lag = min(
        errors,
        key=lambda k: (np.isnan(errors[k]).mean() > MAX_FAILURE_FRACTION, compute_rms(errors[k])),
    )
    return lag, compute_rms(errors[lag])


def measure_defaults(problem, repeats, baselines=()):
    """At `lag="auto"`: the lags, the (errors, stds) of the population and of the slowest
    timescale, and the errors of `baselines` on the same draws."""
    rows = np.full((repeats, 5), np.nan)
    estimates = np.empty((repeats, len(baselines)))
    for repeat, row in enumerate(rows):
        runs = problem.draw_runs(repeat)
        if baselines:
            data = Data(runs, problem.system.region, problem.system.period)
            estimates[repeat] = [BASELINES[name](data, problem.lag) for name in baselines]
        try:
            model = fit_model(problem, runs, "auto")
            row[:3] = model.lag_, *estimate_population(problem, model, return_std=True)
            timescales, stds = model.timescales(return_std=True)
        except sf.InsufficientData:
            continue
        if len(timescales):
            row[3:] = timescales[0], stds[0]
    lags, populations, population_stds, times, time_stds = rows.T
    slowest = problem.system.slowest_timescale() if problem.system.slowest_timescale else np.nan
    return (
        lags,
        (populations - problem.system.truth(), population_stds),
        (times / slowest - 1, time_stds / slowest),
        estimates.T - problem.system.truth(),
    )


def compute_coverage(errors, stds):
    """How often two standard errors cover the truth, and the median one over the true error."""
    known = ~np.isnan(errors + stds)
    if not known.any():
        return np.nan, np.nan
    errors, stds = errors[known], stds[known]
    return float(np.mean(np.abs(errors) <= 2 * stds)), float(np.median(stds) / compute_rms(errors))
