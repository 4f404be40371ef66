"""`specfast kinetics` beside the same study in MDTraj and deeptime, with Bayesian errors.

Both read XTC files, and write states, passage times with errors, pathways, structures and figures.
The baseline is the usual workflow: TICA, k-means, and Bayesian Markov models with 100 samples each.
Imports are excluded on both sides. The estimators differ, so the populations differ by their noise.
"""

import contextlib
import io
import json
import tempfile
from itertools import permutations
from pathlib import Path

import numpy as np

from benchmarks.timing.cases import BenchmarkPair, register_case
from specfast.cli import main
from specfast.datasets import TripleWell

STATE_COUNT = 3
CENTER_COUNT = 75
CANDIDATE_LAGS = (1, 4, 16, 32, 64)
MODEL_LAG = 16


def write_trajectories(directory, run_count, frame_count, residue_count):
    """A backbone whose bond directions follow a diffusion in three wells, plus fast noise."""
    import mdtraj

    topology = mdtraj.Topology()
    chain = topology.add_chain()
    for _ in range(residue_count):
        residue = topology.add_residue("GLY", chain)
        for name in ("N", "CA", "C"):
            topology.add_atom(name, mdtraj.element.get_by_symbol(name[0]), residue)
    random = np.random.default_rng(0)
    mean_bonds, *motions = random.normal(size=(3, topology.n_atoms, 3))
    for index, run in enumerate(TripleWell().simulate(run_count, 4 * frame_count)[:, ::4]):
        bonds = mean_bonds + 0.2 * np.tensordot(run, motions, 1)
        bonds += 0.05 * random.standard_normal(bonds.shape, np.float32)
        xyz = np.cumsum(0.15 * bonds / np.linalg.norm(bonds, axis=2, keepdims=True), axis=1)
        trajectory = mdtraj.Trajectory(xyz, topology, 10.0 * np.arange(frame_count))
        trajectory.save(directory / f"run{index}.xtc")
    trajectory[0].save(directory / "top.pdb")


def run_specfast_study(directory):
    arguments = [directory / "*.xtc", "--top", directory / "top.pdb", "-o", directory / "specfast"]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = main(["kinetics", *map(str, arguments), "--n-states", str(STATE_COUNT), "--json"])
    assert status == 0
    return [state["population"] for state in json.loads(output.getvalue())["states"]]


def run_deeptime_study(directory):
    import mdtraj
    from deeptime.clustering import KMeans
    from deeptime.decomposition import TICA
    from deeptime.markov import TransitionCountEstimator
    from deeptime.markov.msm import BayesianMSM

    topology = mdtraj.load_topology(directory / "top.pdb")
    runs = [mdtraj.load(path, top=topology) for path in sorted(directory.glob("*.xtc"))]
    features = []
    for run in runs:
        angles = np.hstack([mdtraj.compute_phi(run)[1], mdtraj.compute_psi(run)[1]])
        features.append(np.hstack([np.cos(angles), np.sin(angles)]))
    tica = TICA(MODEL_LAG, dim=2).fit_fetch(features)
    points = np.concatenate([tica.transform(run) for run in features])
    clustering = KMeans(CENTER_COUNT, max_iter=50, fixed_seed=1).fit_fetch(points[::10])
    labels = clustering.transform(points).reshape(len(runs), -1)
    posteriors = []
    for lag in CANDIDATE_LAGS:
        counts = TransitionCountEstimator(lag, "effective").fit_fetch(list(labels))
        posteriors.append(BayesianMSM(n_samples=100).fit_fetch(counts.submodel_largest()))

    posterior = posteriors[CANDIDATE_LAGS.index(MODEL_LAG)]
    pcca = posterior.prior.pcca(STATE_COUNT)
    populations = [
        [sample.stationary_distribution[members].sum() for members in pcca.sets]
        for sample in posterior.samples
    ]
    for source, target in permutations(pcca.sets, 2):
        posterior.gather_stats("mfpt", A=source, B=target)
    _, flux = posterior.prior.reactive_flux(*pcca.sets[:2]).coarse_grain(pcca.sets)
    flux.pathways()
    states = pcca.assignments[
        posterior.prior.count_model.transform_discrete_trajectories_to_submodel(labels.ravel())
    ]
    for state in range(STATE_COUNT):
        indices = np.random.default_rng(0).choice(
            np.argwhere(states.reshape(labels.shape) == state), 10
        )
        structures = mdtraj.join([runs[run][frame] for run, frame in indices])
        structures.superpose(structures).save(directory / f"state_{state}.pdb")
    weights = np.concatenate(posterior.prior.compute_trajectory_weights(list(labels)))
    draw_deeptime_figures(directory, points, weights, states, posteriors, posterior)
    return sorted(np.mean(populations, axis=0), reverse=True)


def draw_deeptime_figures(directory, points, weights, states, posteriors, posterior):
    from deeptime import plots
    from deeptime.util import energy2d
    from deeptime.util.validation import implied_timescales
    from matplotlib.figure import Figure

    figures = [Figure((5.5, 4), dpi=150, layout="constrained") for _ in range(4)]
    axes = [figure.subplots() for figure in figures]
    plots.plot_energy2d(energy2d(*points.T, bins=50, weights=weights), ax=axes[0], levels=12)
    axes[1].scatter(*points[::10].T, s=2, c=states[::10])
    plots.plot_implied_timescales(implied_timescales(posteriors, n_its=4), ax=axes[2])
    # The test reuses the models of the longer lags, which saves the baseline from fitting more.
    test = posterior.ck_test(posteriors[CANDIDATE_LAGS.index(MODEL_LAG) :], STATE_COUNT)
    for values in (test.predictions, test.estimates):
        axes[3].plot(test.lagtimes, np.diagonal(values.real, axis1=1, axis2=2))
    for index, figure in enumerate(figures):
        figure.savefig(directory / f"figure{index}.png")


def register_study(name, run_count, frame_count, residue_count):
    @register_case(
        name,
        f"XTC files to a kinetics report, {run_count} x {frame_count:,} frames of "
        f"{residue_count} residues",
        baseline="MDTraj, deeptime's Bayesian Markov models",
        target=5,
    )
    def prepare_study():
        # The two calls keep the directory alive.
        directory = tempfile.TemporaryDirectory()
        write_trajectories(Path(directory.name), run_count, frame_count, residue_count)
        return BenchmarkPair(
            lambda: run_specfast_study(Path(directory.name)),
            lambda: run_deeptime_study(Path(directory.name)),
            lambda ours, theirs: np.abs(np.subtract(ours, theirs)).max(),
        )


register_study("kinetics-study-from-xtc", 25, 5000, 10)
