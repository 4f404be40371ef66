"""The default of our OOMReweightedMSM beside deeptime's: python -m benchmarks.accuracy.drop_in

Both fit the same pieces of long real runs. The truth is the Markov model of the whole runs.
"""

import argparse
import os
import warnings

import numpy as np
from deeptime.markov import TransitionCountEstimator
from deeptime.markov.msm import MaximumLikelihoodMSM, OOMReweightedMSM
from joblib import Memory

from benchmarks.accuracy import measure
from benchmarks.accuracy.baselines import DEEPTIME_RESAMPLES
from benchmarks.accuracy.problems import build_alanine_grid, build_cut_system, is_helical
from benchmarks.accuracy.systems import Problem, build_equal_lengths
from benchmarks.accuracy.tables import print_head, print_row
from benchmarks.timing.peers import deeptime_without_slow_spots
from specfast.compat import deeptime as ours


def assign_penta_labels(angles):
    """81 states: each of the four psi is below 0°, up to 50°, or above."""
    psi = angles[..., 4:]
    return (is_helical(psi) * (1 + (psi > 0))) @ 3 ** np.arange(4)


def build_penta_system(inside):
    return build_cut_system(
        "penta", 5, inside, assign_penta_labels, lambda labels: labels // 3 % 3 > 0
    )


PROBLEMS = [
    Problem(name, "drop-in", "", system, lengths, lag)
    for name, system, lengths, lag in [
        (
            "alanine 6 x 6, from the helix",
            build_alanine_grid(6, True),
            build_equal_lengths(4000, 40),
            2,
        ),
        ("alanine 6 x 6, lag 5", build_alanine_grid(6, True), build_equal_lengths(4000, 40), 5),
        ("alanine 6 x 6, 400 runs", build_alanine_grid(6, True), build_equal_lengths(400, 40), 2),
        (
            "alanine 6 x 6, from outside",
            build_alanine_grid(6, False),
            build_equal_lengths(5000, 35),
            2,
        ),
        (
            "alanine 6 x 6, 20 long runs",
            build_alanine_grid(6, True),
            build_equal_lengths(20, 2000),
            10,
        ),
        ("alanine 12 x 12, lag 1", build_alanine_grid(12, True), build_equal_lengths(4000, 40), 1),
        (
            "alanine 12 x 12, lag 10",
            build_alanine_grid(12, True),
            build_equal_lengths(1000, 100),
            10,
        ),
        (
            "alanine 18 x 18, from outside",
            build_alanine_grid(18, False),
            build_equal_lengths(5000, 35),
            2,
        ),
        (
            "pentapeptide, from the helix",
            build_penta_system(True),
            build_equal_lengths(2000, 20),
            1,
        ),
        ("pentapeptide, from outside", build_penta_system(False), build_equal_lengths(2000, 20), 2),
        (
            "pentapeptide, 200 longer runs",
            build_penta_system(False),
            build_equal_lengths(200, 200),
            5,
        ),
    ]
]


def compute_estimates(problem, model, n_labels):
    """The region's population, that of every label, and the mean time to leave the region."""
    symbols = model.count_model.state_symbols
    inside = problem.system.region(symbols)
    populations = np.bincount(symbols, model.stationary_distribution, n_labels)
    time = np.nan
    if 0 < inside.sum() < len(inside):
        time = model.mfpt(np.flatnonzero(inside), np.flatnonzero(~inside))
    return model.stationary_distribution @ inside, populations, time


def measure_errors(problem, estimator, repeats):
    """Root-mean-square errors of the three answers, and the fraction of fits that gave none."""
    whole = list(problem.system.whole_runs())
    n_labels = np.max(whole) + 1
    counts = TransitionCountEstimator(problem.lag, "sliding").fit_fetch(whole)
    reference = MaximumLikelihoodMSM().fit_fetch(counts.submodel_largest())
    fraction, populations, time = compute_estimates(problem, reference, n_labels)
    rows = np.full((repeats, 3), np.nan)
    for repeat, row in enumerate(rows):
        np.random.seed(repeat)  # noqa: NPY002  (deeptime resamples with the global generator)
        try:
            estimates = compute_estimates(
                problem, estimator.fit_fetch(list(problem.draw_runs(repeat))), n_labels
            )
        except IndexError, ValueError:
            continue
        row[:] = (
            estimates[0] - fraction,
            np.abs(estimates[1] - populations).sum() / 2,
            np.log(estimates[2] / time),
        )
    return *map(measure.compute_rms, rows.T), np.isnan(rows[:, 0]).mean()


@Memory(os.environ.get("SPECFAST_BASELINE_CACHE"), verbose=0).cache
def measure_deeptime_errors(index, repeats):
    problem = PROBLEMS[index]
    with deeptime_without_slow_spots():
        return measure_errors(
            problem, OOMReweightedMSM(problem.lag, nbs=DEEPTIME_RESAMPLES), repeats
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=50)
    repeats = parser.parse_args().repeats
    warnings.simplefilter("ignore")
    titles = "Population", "All labels", "Passage time", "Raised"
    print_head(*(f"{title}, deeptime / specfast" for title in titles))
    for index, problem in enumerate(PROBLEMS):
        both = zip(
            measure_deeptime_errors(index, repeats),
            measure_errors(problem, ours.OOMReweightedMSM(problem.lag), repeats),
            (".3f", ".3f", ".2f", ".0%"),
            strict=True,
        )
        print_row(problem.name, *(f"{a:{style}} / {b:{style}}" for a, b, style in both))


if __name__ == "__main__":
    main()
