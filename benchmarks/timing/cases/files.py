"""From files to an estimate, compared with NumPy or MDTraj and deeptime, in the page cache.

The equivalent in deeptime is its OOM for labels, and Koopman weights for frames. Each case is also
compared with a plain Markov model, which corrects less and whose time is mostly parsing.
These are different estimators, so the answers differ by sampling noise.
"""

import glob
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

import specfast as sf
from benchmarks.timing.cases import BenchmarkPair, register_case
from benchmarks.timing.peers import deeptime_without_slow_spots

LAG = 2
CENTER_COUNT = 50
CHUNK_FRAMES = 4096
# A hundredth of deeptime's default.
BOOTSTRAP_COUNT = 100


class TemporaryFiles:
    """Files that exist as long as a benchmark refers to them."""

    def __init__(self, runs, write_file, suffix):
        self._directory = tempfile.TemporaryDirectory()
        self.pattern = f"{self._directory.name}/*{suffix}"
        for number, run in enumerate(runs):
            write_file(Path(self._directory.name, f"{number}{suffix}"), run)

    def list_paths(self):
        return glob.glob(self.pattern)


def write_colvar(path, run):
    table = np.column_stack([0.5 * np.arange(len(run)), run])
    rows = " %.6f %.6f %.6f\n" * len(table) % tuple(table.ravel().tolist())
    path.write_text(f"#! FIELDS time x y\n{rows}")


def write_labels(path, run):
    path.write_text("\n".join(map(str, run.tolist())) + "\n")


def estimate_markov_populations(labels):
    from deeptime.markov import TransitionCountEstimator
    from deeptime.markov.msm import MaximumLikelihoodMSM

    counts = TransitionCountEstimator(LAG, "sliding").fit_fetch(labels)
    model = MaximumLikelihoodMSM(reversible=False).fit_fetch(counts.submodel_largest())
    populations = np.zeros(counts.n_states)
    populations[model.count_model.state_symbols] = model.stationary_distribution
    return populations


def estimate_oom_populations(labels):
    from deeptime.markov.msm import OOMReweightedMSM

    with deeptime_without_slow_spots():
        estimator = OOMReweightedMSM(LAG, reversible=False, nbs=BOOTSTRAP_COUNT)
        return estimator.fit_fetch(labels).stationary_distribution


def fit_clusters(frames):
    from deeptime.clustering import KMeans

    sample = frames[np.random.default_rng(0).integers(len(frames), size=10_000)]
    with warnings.catch_warnings(action="ignore"):
        return KMeans(CENTER_COUNT, max_iter=10, fixed_seed=0).fit_fetch(sample)


def estimate_markov_mean(runs, observable):
    """Labels all frames in one call, and weighs each cluster's mean."""
    frames = np.concatenate(runs)
    labels = fit_clusters(frames).transform(frames)
    populations = estimate_markov_populations(
        np.split(labels, np.cumsum([len(run) for run in runs])[:-1])
    )
    return populations @ (np.bincount(labels, observable(frames)) / np.bincount(labels))


def estimate_koopman_mean(runs, observable):
    """Koopman weights on Gaussians, with the pairs of all runs joined and taken in chunks."""
    from deeptime.covariance import KoopmanWeightingEstimator

    past_frames = np.concatenate([run[:-LAG] for run in runs], dtype=float)
    future_frames = np.concatenate([run[LAG:] for run in runs], dtype=float)
    centers = fit_clusters(past_frames).cluster_centers
    squared = cdist(centers, centers, "sqeuclidean")
    gamma = 0.5 / np.median(np.sort(squared)[:, 3])

    def compute_features(frames):
        values = cdist(frames, centers, "sqeuclidean")
        values *= -gamma
        return np.exp(values, out=values)

    estimator, sums = KoopmanWeightingEstimator(LAG), 0
    values = np.stack([observable(past_frames), np.ones(len(past_frames))])
    for start in range(0, len(past_frames), CHUNK_FRAMES):
        part = slice(start, start + CHUNK_FRAMES)
        past = compute_features(past_frames[part])
        estimator.partial_fit((past, compute_features(future_frames[part])))
        sums += values[:, part] @ past
    # A weight is affine in the features, so a mean's weight is the mean weight.
    counts = values.sum(axis=1)
    weighted = counts * estimator.fetch_model().weights(sums / counts[:, None])
    return weighted[0] / weighted[1]


def is_left(frames):
    return frames[:, 0] < 0


def estimate_oom_mean(source, observable=is_left):
    return sf.BinlessOOM(lag=LAG, observables={"g": observable}).fit(source).expectation("g")


def compute_max_difference(actual, expected):
    return float(np.abs(actual - expected).max())


def build_label_pair(populations, file_count, frame_count, write_file, suffix, load_file):
    chain = sf.datasets.HiddenMarkovChain.random(n_hidden=5, n_labels=100, timescale=20)
    files = TemporaryFiles(
        chain.simulate(file_count, frame_count).astype(np.int32), write_file, suffix
    )
    return BenchmarkPair(
        lambda: sf.DiscreteOOM(lag=LAG).fit(files.pattern).stationary_distribution(),
        lambda: populations([load_file(path) for path in files.list_paths()]),
        compute_max_difference,
    )


def build_frame_pair(estimate_mean, file_count, frame_count, write_file, suffix, load_file):
    runs = sf.datasets.TripleWell().simulate(file_count, frame_count, start="equilibrium")
    files = TemporaryFiles(runs, write_file, suffix)
    return BenchmarkPair(
        lambda: estimate_oom_mean(files.pattern),
        lambda: estimate_mean([load_file(path) for path in files.list_paths()], is_left),
        compute_max_difference,
    )


NPY = np.save, ".npy", np.load
COLVAR = write_colvar, ".colvar", partial(np.loadtxt, usecols=(1, 2))
TEXT = write_labels, ".txt", partial(np.loadtxt, dtype=np.int32)
BASELINES = {
    build_label_pair: (
        ("OOM without slow spots", estimate_oom_populations),
        estimate_markov_populations,
    ),
    build_frame_pair: (("Koopman weights", estimate_koopman_mean), estimate_markov_mean),
}

for name, description, build_pair, *arguments in [
    (
        "labels-from-many-npy-files",
        "labels, 10,000 .npy files of 100",
        build_label_pair,
        10_000,
        100,
        *NPY,
    ),
    (
        "labels-from-long-npy-files",
        "labels, 20 .npy files of 500,000",
        build_label_pair,
        20,
        500_000,
        *NPY,
    ),
    (
        "labels-from-text-files",
        "labels, 20 text files of 250,000",
        build_label_pair,
        20,
        250_000,
        *TEXT,
    ),
    (
        "frames-from-many-npy-files",
        "2-D frames, 10,000 .npy files of 100",
        build_frame_pair,
        10_000,
        100,
        *NPY,
    ),
    (
        "frames-from-many-colvar-files",
        "2-D frames, 10,000 COLVAR files of 100",
        build_frame_pair,
        10_000,
        100,
        *COLVAR,
    ),
    (
        "frames-from-long-colvar-files",
        "2-D frames, 20 COLVAR files of 100,000",
        build_frame_pair,
        20,
        100_000,
        *COLVAR,
    ),
]:
    (method, estimate_with_peer), markov = BASELINES[build_pair]
    loader = "np.load" if ".npy" in arguments else "np.loadtxt"
    register_case(name, description, baseline=f"{loader}, deeptime's {method}", target=2)(
        partial(build_pair, estimate_with_peer, *arguments)
    )
    register_case(
        f"{name}-markov", description, baseline=f"{loader}, deeptime's Markov model", target=1
    )(partial(build_pair, markov, *arguments))


def simulate_backbone(frame_count, residue_count):
    """A backbone whose bonds swing slowly, in a periodic box that it never crosses."""
    import mdtraj
    from scipy.signal import lfilter

    topology = mdtraj.Topology()
    chain = topology.add_chain()
    for _ in range(residue_count):
        residue = topology.add_residue("GLY", chain)
        for name in ("N", "CA", "C"):
            topology.add_atom(name, mdtraj.element.get_by_symbol(name[0]), residue)
    topology.create_standard_bonds()
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((frame_count, topology.n_atoms, 3), np.float32)
    bonds = rng.normal(size=noise.shape[1:]) + lfilter([0.1], [1, -0.95], noise, axis=0)
    xyz = np.cumsum(0.15 * bonds / np.linalg.norm(bonds, axis=2, keepdims=True), axis=1)
    box = {
        "unitcell_lengths": np.full((frame_count, 3), 20),
        "unitcell_angles": np.full((frame_count, 3), 90),
    }
    return mdtraj.Trajectory(xyz + 10, topology, np.arange(frame_count), **box)


@register_case(
    "functional-mode-300-atoms",
    "functional mode, 20 components, 20,000 frames of 300 atoms",
    baseline="MDTraj's superpose, ikpls",
    target=2,
)
def build_functional_mode_pair():
    from ikpls.numpy import PLS

    molecule = simulate_backbone(20_000, 100)
    molecule.unitcell_vectors = None
    y = np.sqrt(molecule.xyz.var(axis=1).sum(axis=1))

    def run_specfast():
        return sf.FunctionalModes(sf.PLS(n_components=20)).fit(molecule.xyz, y).mode_

    def run_baseline():
        X = molecule[:].superpose(molecule).xyz.reshape(len(y), -1)
        model = PLS(algorithm=2, scale_X=False, scale_Y=False, dtype=np.float32)
        model.fit(X, y, 20)
        return model.B[-1]

    return BenchmarkPair(run_specfast, run_baseline)
