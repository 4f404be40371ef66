"""The defaults on protein spectra with exact equilibria, and on real runs."""

import numpy as np
import pytest

import specfast as sf
from benchmarks.accuracy.problems import PROBLEMS
from specfast.markov import fit_reversible_model

pytestmark = pytest.mark.usefixtures("data_dir")


def test_trpcage_from_folded_starts_is_within_its_errors():
    problem = PROBLEMS["trpcage-20-labels-skewed"]
    system, scores, timescales = problem.system, [], []
    for repeat in range(4):
        runs = problem.draw_runs(repeat)
        assert abs(system.region(runs).mean() - system.truth()) > 0.5
        model = sf.DiscreteOOM().fit(runs)
        population, std = model.expectation(system.region, return_std=True)
        scores.append([abs(population - system.truth()), std])
        timescales.append(model.timescales()[0])
    errors, stds = np.transpose(scores)
    assert (errors < 3 * stds).all()
    assert errors.mean() < 0.15
    assert abs(np.log(np.median(timescales) / system.slowest_timescale())) < 0.4


@pytest.mark.parametrize("name", ["labels100", "labels1000"])
def test_setd8_is_estimated_and_not_faster_than_a_markov_model(data_dir, name):
    with np.load(data_dir / "proteins/setd8_runs.npz") as archive:
        runs = np.split(archive[name].astype(int), archive["lengths"].cumsum()[:-1])
    model = sf.DiscreteOOM().fit(runs)
    assert model.stationary_distribution().sum() == pytest.approx(1)
    counts, lag = np.zeros((1000, 1000)), model.lag_
    for run in runs:
        np.add.at(counts, (run[:-lag], run[lag:]), 1)
    eigenvalue = fit_reversible_model(counts).compute_slow_eigenpairs(1)[0][0]
    assert model.timescales()[0] > 0.6 * -lag / np.log(eigenvalue)
    lower, upper = model.timescale_intervals()
    assert ((lower > 0) & (lower < model.timescales()) & (model.timescales() < upper)).all()


def test_pentapeptide_timescales_change_smoothly_with_the_lag(data_dir):
    with np.load(data_dir / "pentapeptide/pentapeptide_25x500ns_torsions.npz") as archive:
        runs = np.concatenate([archive["phi"], archive["psi"]], axis=-1)
    models = [sf.BinlessOOM(lag, period=2 * np.pi).fit(runs) for lag in (5, 6, 8, 10)]
    slowest = np.array([model.timescales()[0] for model in models])
    assert slowest.max() < 1.6 * slowest.min()
    assert not any(model.diagnostics_.oscillating.any() for model in models)


def test_alanine_errors_change_smoothly_with_the_lag(data_dir):
    angles = np.load(data_dir / "alanine/mdshare_250ns_phipsi.npy")
    models = [sf.BinlessOOM(lag, period=2 * np.pi).fit(angles) for lag in (1, 2, 4, 16)]
    errors = [model.diagnostics_.population_error for model in models]
    assert max(errors) < 1.5 * min(errors)
