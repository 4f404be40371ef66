"""The deeptime adapters beside the classes that they replace.

Cases on real data are registered only if SPECFAST_DATA is set.
"""

import os
import warnings
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
from scipy.signal import lfilter

import specfast
from benchmarks.timing.cases import BenchmarkPair, register_case
from benchmarks.timing.peers import deeptime_without_slow_spots
from specfast.datasets import DoubleWell

DATA_DIRECTORY = os.environ.get("SPECFAST_DATA")
TUNED_BASELINE = "deeptime with fast effective counts and einsum"


def simulate_labels(run_count, frame_count, state_count):
    """The 1-D diffusion in bins of equal probability."""
    runs = DoubleWell().simulate(run_count, frame_count)[..., 0]
    edges = np.quantile(runs, np.linspace(0, 1, state_count + 1)[1:-1])
    return list(np.searchsorted(edges, runs).astype(np.int32))


def simulate_features(run_count, frame_count, feature_count):
    """Independent autoregressive columns."""
    rng = np.random.default_rng(0)
    return [
        np.ascontiguousarray(
            lfilter([1], [1, -0.9], rng.standard_normal((feature_count, frame_count))).T
        )
        for _ in range(run_count)
    ]


def simulate_points(frame_count, dimension):
    """A mixture of ten overlapping Gaussians."""
    rng = np.random.default_rng(0)
    means = 2 * rng.standard_normal((10, dimension))
    return means[rng.integers(10, size=frame_count)] + rng.standard_normal((frame_count, dimension))


def load_setd8_labels(state_count):
    with np.load(Path(DATA_DIRECTORY, "proteins/setd8_runs.npz")) as file:
        return np.split(
            file[f"labels{state_count}"].astype(np.int32), file["lengths"].cumsum()[:-1]
        )


def load_pentapeptide_features():
    with np.load(Path(DATA_DIRECTORY, "pentapeptide/pentapeptide_25x500ns_torsions.npz")) as file:
        angles = np.concatenate([file["phi"], file["psi"]], axis=-1)
    return list(np.concatenate([np.cos(angles), np.sin(angles)], axis=-1))


def count_transitions(runs, lag, mode):
    from specfast.compat.deeptime import TransitionCountEstimator

    return TransitionCountEstimator(lag, mode).fit_fetch(runs).submodel_largest()


def compute_relative_difference(actual, expected):
    return np.abs(actual - expected).max() / np.abs(expected).max()


def register_class_case(name, description, path, load_data, run, target, is_deterministic=True):
    """Times run(cls, data) for the adapter and for the deeptime class at `path`."""
    class_name = path.rpartition(".")[2]

    @register_case(
        f"deeptime-{name}", f"{class_name}, {description}", baseline="deeptime", target=target
    )
    def prepare():
        adapter, data = getattr(import_module("specfast.compat.deeptime"), class_name), load_data()
        return BenchmarkPair(
            partial(run, adapter, data),
            partial(run, resolve_name(f"deeptime.{path}"), data),
            compute_relative_difference if is_deterministic else None,
        )


def fit_decomposition(cls, runs):
    return cls(5).fit(runs).fetch_model().singular_values


def fit_koopman_weights(cls, runs):
    return cls(5).fit_fetch(runs).weights_input


def stream_koopman_weights(cls, chunks):
    estimator = cls(5)
    for chunk in chunks:
        estimator.partial_fit(chunk)
    return estimator.fetch_model().weights_input


def split_into_chunks(shape):
    from deeptime.util.data import timeshifted_split

    return list(timeshifted_split(simulate_features(*shape), 5))


for name, path, run, shape, target in [
    ("tica", "decomposition.TICA", fit_decomposition, (20, 25_000, 200), 4),
    ("tica-narrow", "decomposition.TICA", fit_decomposition, (2000, 100, 20), 2),
    ("tica-small", "decomposition.TICA", fit_decomposition, (1, 1000, 4), 1),
    ("vamp", "decomposition.VAMP", fit_decomposition, (10, 10_000, 100), 4),
    ("koopman", "covariance.KoopmanWeightingEstimator", fit_koopman_weights, (20, 25_000, 30), 2),
    (
        "koopman-short",
        "covariance.KoopmanWeightingEstimator",
        fit_koopman_weights,
        (2000, 100, 10),
        2,
    ),
    (
        "koopman-wide",
        "covariance.KoopmanWeightingEstimator",
        fit_koopman_weights,
        (4, 5000, 500),
        2,
    ),
    ("koopman-small", "covariance.KoopmanWeightingEstimator", fit_koopman_weights, (5, 200, 4), 2),
]:
    description = "{:,} x {:,} frames, {} features".format(*shape)
    register_class_case(name, description, path, partial(simulate_features, *shape), run, target)

register_class_case(
    "koopman-chunks",
    "partial_fit, 20 x 25,000 frames, 30 features",
    "covariance.KoopmanWeightingEstimator",
    partial(split_into_chunks, (20, 25_000, 30)),
    stream_koopman_weights,
    2,
)


def fit_kmeans(cluster_count, cls, points):
    """Twenty iterations after k-means++, on every CPU."""
    with warnings.catch_warnings(action="ignore"):
        estimator = cls(cluster_count, max_iter=20, tolerance=0, fixed_seed=1, n_jobs=-1)
        return estimator.fit_fetch(points).inertia


def register_sklearn_kmeans_case(name, frame_count, dimension, cluster_count):
    description = f"KMeans, {frame_count:,} x {dimension}, {cluster_count} centers, 20 iterations"

    @register_case(f"deeptime-{name}", description, baseline="scikit-learn", target=2)
    def prepare():
        from sklearn import cluster

        from specfast.compat.deeptime import KMeans

        points = simulate_points(frame_count, dimension)
        baseline = cluster.KMeans(cluster_count, max_iter=20, tol=0, random_state=1)
        return BenchmarkPair(
            partial(fit_kmeans, cluster_count, KMeans, points),
            lambda: baseline.fit(points).inertia_,
            compute_relative_difference,
        )


for name, frame_count, cluster_count, target in [
    ("kmeans", 100_000, 200, 6),
    ("kmeans-small", 300, 5, 1),
]:
    register_class_case(
        name,
        f"{frame_count:,} x 5, {cluster_count} centers, 20 iterations",
        "clustering.KMeans",
        partial(simulate_points, frame_count, 5),
        partial(fit_kmeans, cluster_count),
        target,
    )
register_sklearn_kmeans_case("kmeans-sklearn", 100_000, 5, 200)
register_sklearn_kmeans_case("kmeans-sklearn-wide", 50_000, 50, 100)


@register_case(
    "deeptime-assignment",
    "ClusterModel.transform, 500,000 x 5, 200 centers",
    baseline="deeptime",
    target=6,
)
def prepare_assignment():
    from deeptime.clustering import ClusterModel

    from specfast.compat.deeptime._kmeans import assign_clusters

    points = simulate_points(500_000, 5)
    model = ClusterModel(points[:200])
    return BenchmarkPair(
        partial(assign_clusters, model, points),
        partial(model.transform, points, -1),
        compute_relative_difference,
    )


def count_in_mode(mode, cls, runs):
    return cls(5, mode).fit_fetch(runs).count_matrix


def fit_markov_model(cls, counts):
    return cls().fit_fetch(counts).transition_matrix


def sample_posterior(sample_count, cls, counts):
    return cls(sample_count).fit_fetch(counts)


def simulate_counts(*shape):
    return count_transitions(simulate_labels(*shape), 5, "effective")


COUNTER, MLE, BAYESIAN = (
    "markov.TransitionCountEstimator",
    "markov.msm.MaximumLikelihoodMSM",
    "markov.msm.BayesianMSM",
)
for suffix, shape, target in [("", (20, 2000, 50), 3), ("-small", (1, 500, 4), 1)]:
    description = "{:,} x {:,} frames, {} states".format(*shape)
    labels, counts = partial(simulate_labels, *shape), partial(simulate_counts, *shape)
    for mode, count_target in [("sliding", 1), ("effective", target)]:
        run = partial(count_in_mode, mode)
        register_class_case(
            f"counts-{mode}{suffix}", f"{mode}, {description}", COUNTER, labels, run, count_target
        )
    register_class_case(f"msm{suffix}", description, MLE, counts, fit_markov_model, target)
    run = partial(sample_posterior, 100)
    register_class_case(
        f"bayesian{suffix}", f"100 samples, {description}", BAYESIAN, counts, run, target, False
    )


def register_oom_case(name, shape, target, baseline, **options):
    mode = options.get("rank_mode", "default arguments")
    description = "OOMReweightedMSM, {}, {:,} x {:,} frames, {} states".format(mode, *shape)

    @register_case(f"deeptime-{name}", description, baseline=baseline, target=target)
    def prepare():
        from deeptime.markov import msm

        from specfast.compat.deeptime import OOMReweightedMSM

        runs = simulate_labels(*shape)

        def fit_baseline():
            with deeptime_without_slow_spots() if baseline == TUNED_BASELINE else nullcontext():
                return msm.OOMReweightedMSM(5, **options).fit_fetch(runs).transition_matrix

        return BenchmarkPair(
            lambda: OOMReweightedMSM(5, **options).fit_fetch(runs).transition_matrix,
            fit_baseline,
            compute_relative_difference if options else None,
        )


for size, shape in {"": (2000, 100, 50), "-small": (100, 100, 5)}.items():
    for suffix, baseline in {"": "deeptime", "-tuned": TUNED_BASELINE}.items():
        is_primary = not size and not suffix
        register_oom_case(f"oom{size}{suffix}", shape, 500 if is_primary else 2, baseline)
        for mode in ("counts", "trajs"):
            name, target = f"oom-bootstrap-{mode}{size}{suffix}", 10 if is_primary else 2
            register_oom_case(name, shape, target, baseline, rank_mode=f"bootstrap_{mode}")


def run_analysis(runs):
    """TICA, k-means, implied timescales, a Bayesian model with errors, PCCA+ and a passage time."""
    from deeptime.clustering import KMeans
    from deeptime.decomposition import TICA
    from deeptime.markov import TransitionCountEstimator
    from deeptime.markov.msm import BayesianMSM, MaximumLikelihoodMSM
    from deeptime.util.validation import implied_timescales

    tica = TICA(lagtime=5, dim=4).fit_fetch(runs)
    projections = [tica.transform(run) for run in runs]
    clustering = KMeans(100, fixed_seed=1, n_jobs=-1).fit_fetch(np.concatenate(projections)[::2])
    labels = [clustering.transform(projection) for projection in projections]
    models = [MaximumLikelihoodMSM(lagtime=lag).fit_fetch(labels) for lag in (1, 2, 5, 10, 20, 50)]
    scan = implied_timescales(models, n_its=3)
    counts = TransitionCountEstimator(5, "sliding-effective").fit_fetch(labels).submodel_largest()
    posterior = BayesianMSM(n_samples=100).fit_fetch(counts)
    posterior.gather_stats("timescales", k=3)
    source, *_, target = posterior.prior.pcca(3).sets
    posterior.prior.mfpt(source, target)
    return scan.timescales_for_process(0)


def run_patched_analysis(runs):
    specfast.patch()
    try:
        return run_analysis(runs)
    finally:
        specfast.unpatch()


def register_script_case(name, description, load_runs):
    @register_case(
        f"deeptime-{name}",
        f"a whole analysis under patch(), {description}",
        baseline="deeptime",
        target=5,
    )
    def prepare():
        runs = load_runs()
        return BenchmarkPair(
            partial(run_patched_analysis, runs),
            partial(run_analysis, runs),
            compute_relative_difference,
        )


register_script_case(
    "script", "10 x 10,000 frames, 60 features", partial(simulate_features, 10, 10_000, 60)
)

if DATA_DIRECTORY:
    register_script_case(
        "script-pentapeptide", "25 x 5,001 frames, 16 features", load_pentapeptide_features
    )
    register_class_case(
        "counts-setd8",
        "sliding, SETD8, 5,019 runs, 1,000 labels",
        COUNTER,
        partial(load_setd8_labels, 1000),
        partial(count_in_mode, "sliding"),
        3,
    )
    register_class_case(
        "msm-setd8",
        "SETD8, 829 states",
        MLE,
        lambda: count_transitions(load_setd8_labels(1000), 8, "sliding"),
        fit_markov_model,
        20,
    )
    register_class_case(
        "bayesian-setd8",
        "100 samples, SETD8, 100 labels",
        BAYESIAN,
        lambda: count_transitions(load_setd8_labels(100), 10, "effective"),
        partial(sample_posterior, 100),
        3,
        is_deterministic=False,
    )
