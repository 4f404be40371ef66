"""Kinetics beside the same study in deeptime. Both sides include the fit."""

import numpy as np

import specfast as sf
from benchmarks.timing.cases import BenchmarkPair, register_case
from specfast.datasets import TripleWell

LAG = 50
SAMPLE_COUNT = 100
BAYESIAN = f"deeptime, Bayesian model with {SAMPLE_COUNT} samples"


def simulate_labels(run_count, frame_count, bin_count):
    """The triple well on a grid, and the labels near the centers of two of its wells."""
    system = TripleWell()
    edges = np.linspace(-2, 2, bin_count + 1)[1:-1]

    def assign_labels(points):
        return (np.searchsorted(edges, points) @ [bin_count, 1]).astype(np.int32)

    runs = assign_labels(system.simulate(run_count, frame_count, start="equilibrium"))
    offsets = np.mgrid[-0.3:0.3:3j, -0.3:0.3:3j].reshape(2, -1).T
    return list(runs), *(np.unique(assign_labels(well + offsets)) for well in system.wells[:2])


def fit_markov_models(runs, is_bayesian):
    """The maximum-likelihood model, then any samples. The counts are deeptime's fastest."""
    from deeptime.markov import TransitionCountEstimator
    from deeptime.markov.msm import BayesianMSM, MaximumLikelihoodMSM

    counts = TransitionCountEstimator(LAG, "sliding-effective").fit_fetch(runs).submodel_largest()
    if not is_bayesian:
        return [MaximumLikelihoodMSM().fit_fetch(counts)]
    posterior = BayesianMSM(SAMPLE_COUNT).fit_fetch(counts)
    return [posterior.prior, *posterior.samples]


def register_passage_time_case(name, shape, is_bayesian, target):
    @register_case(
        name,
        "passage time, {:,} x {:,} frames on a grid of {} x {} labels".format(*shape, shape[-1]),
        baseline=BAYESIAN if is_bayesian else "deeptime, without errors",
        target=target,
    )
    def prepare():
        runs, *sets = simulate_labels(*shape)

        def run_deeptime():
            models = fit_markov_models(runs, is_bayesian)
            states = [models[0].count_model.symbols_to_states(labels) for labels in sets]
            return [model.mfpt(*states) for model in models]

        return BenchmarkPair(
            lambda: sf.DiscreteOOM().fit(runs).compute_passage_time(*sets, runs, return_std=True),
            run_deeptime,
            # deeptime misses visits to the target between two lags, so its time is longer.
            lambda ours, theirs: abs(ours[0] / theirs[0] - 1),
        )


register_passage_time_case("kinetics-passage-time", (2000, 400, 12), True, 5)
register_passage_time_case("kinetics-passage-time-without-errors", (2000, 400, 12), False, 1)


@register_case(
    "kinetics-metastable-states",
    "3 states with populations and passage times, 500 x 500 frames of 16 columns",
    baseline=f"TICA, k-means and PCCA+ in {BAYESIAN}",
    target=2,
)
def prepare_metastable_states():
    from deeptime.clustering import KMeans
    from deeptime.decomposition import TICA

    random = np.random.default_rng(0)
    points = TripleWell().simulate(500, 500, start="equilibrium")
    columns = np.tanh(points @ random.normal(size=(2, 16)) / 2)
    runs = list((columns + 0.1 * random.standard_normal(columns.shape)).astype(np.float32))

    def run_deeptime():
        tica = TICA(lagtime=LAG, dim=2).fit_fetch(runs)
        projected = np.concatenate([tica.transform(run) for run in runs])
        clusters = KMeans(100, tolerance=1e-3, fixed_seed=1).fit_fetch(projected[::10])
        models = fit_markov_models(np.split(clusters.transform(projected), len(runs)), True)
        sets = models[0].pcca(3).sets
        times = [[model.mfpt(a, b) for a in sets for b in sets if a is not b] for model in models]
        populations = [[model.stationary_distribution[a].sum() for a in sets] for model in models]
        return np.sort(populations[0])[::-1], np.std(populations, axis=0), np.std(times, axis=0)

    return BenchmarkPair(
        lambda: sf.BinlessOOM().fit(runs).find_metastable_states(runs, 3),
        run_deeptime,
        lambda ours, theirs: np.abs(ours.populations_ - theirs[0]).max(),
    )
