"""Counterparts of Figures 2 to 4 of Wu and Noé's paper on learning from nonequilibrium data.

The paper is "Spectral learning of dynamic systems from nonequilibrium data", NIPS 2016. The systems
and settings here are ours, made to resemble its own. As there, the equilibrium OOM (EQ-OOM) stands
beside the plain average, a traditional OOM and a hidden Markov model, which comes from hmmlearn and
takes nearly all of the time. Error bars are standard deviations over the repeats.

Figure 4 needs the alanine data that alanine_short_runs.py describes.
"""

import argparse
import logging
import os
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from hmmlearn.hmm import CategoricalHMM, GaussianHMM
from scipy.linalg import eigh
from tqdm import tqdm

import specfast as sf
from specfast.datasets import DoubleWell, TripleWell

STYLES = {
    "Empirical": {"color": "tab:gray", "marker": "s"},
    "OOM": {"color": "tab:green", "marker": "v"},
    "HMM": {"color": "tab:orange", "marker": "^"},
    "EQ-OOM": {"color": "tab:blue", "marker": "o"},
}
TRUTH = {"color": "black", "linestyle": "--", "linewidth": 1, "label": "True"}
TICA_LAG = 100


@dataclass(frozen=True)
class Effort:
    repeats: int
    em_steps: int
    is_quick: bool

    def sizes(self, *sizes):
        return sizes[-2:] if self.is_quick else sizes


def fit_hmm(runs, n_hidden, effort):
    """Expectation maximisation from a metastable guess. The runs' start is learnt too."""
    settings = {
        "n_iter": effort.em_steps,
        "tol": 0.1,
        "random_state": 0,
        "implementation": "scaling",
    }
    if runs.ndim == 2:
        hmm = CategoricalHMM(n_hidden, init_params="", **settings)
        in_second_well = np.linspace(0.01, 0.99, n_hidden)
        hmm.emissionprob_ = np.column_stack([1 - in_second_well, in_second_well])
    else:
        hmm = GaussianHMM(n_hidden, "diag", init_params="mc", **settings)
    hmm.startprob_ = np.full(n_hidden, 1 / n_hidden)
    hmm.transmat_ = 0.9 * np.eye(n_hidden) + 0.1 / n_hidden
    return hmm.fit(*hmm_input(runs))


def hmm_input(runs):
    n_runs, n_frames = runs.shape[:2]
    return runs.reshape(n_runs * n_frames, -1), [n_frames] * n_runs


def hmm_weights(runs, n_hidden, effort):
    """Frame weights that give each hidden state its stationary probability."""
    hmm = fit_hmm(runs, n_hidden, effort)
    memberships = hmm.predict_proba(*hmm_input(runs))
    return memberships @ (hmm.get_stationary_distribution() / memberships.sum(axis=0))


def compare(ax, sizes, estimates, effort):
    """Plot `estimates(size, seed)`, a value for each method. A refusal is NaN, and is counted."""
    trials = [(size, seed) for size in sizes for seed in range(effort.repeats)]
    results = [estimates(*trial) for trial in tqdm(trials, leave=False, disable=None)]
    for method in results[0]:
        values = np.ma.masked_invalid([result[method] for result in results])
        values = values.reshape(len(sizes), effort.repeats)
        refused = np.ma.count_masked(values)
        label = method + f" ({refused} of {values.size} refused)" * bool(refused)
        means, deviations = values.mean(axis=1), values.std(axis=1)
        ax.errorbar(sizes, means, deviations, label=label, capsize=3, **STYLES[method])
        print(f"  {label}:", *(f"{m:.3f}" for m in means.filled(np.nan)))


def or_nan(answer):
    try:
        return answer()
    except sf.InsufficientData:
        return np.nan


def figure_2(effort):
    system = DoubleWell()
    figure, axes = plt.subplots(2, 2, figsize=(10, 7.5), layout="constrained")
    (potential, from_wells), (from_positions, histogram) = axes
    x = np.linspace(0, 2, 400)
    potential.plot(x, system.potential(x), color="black")
    potential.axvspan(0, 0.2, color="0.9", label="where the runs start")
    potential.set(title="(a) Potential", xlabel="$x$", ylabel="$V(x)$")
    potential.text(0.5, 6.5, "I", ha="center", size="x-large")
    potential.text(1.5, 6.5, "II", ha="center", size="x-large")
    potential.legend()
    n_frames = 10_000 if effort.is_quick else 100_000

    def simulate(length, seed):
        return system.simulate(n_frames // length, length, random_state=seed)

    def signs(frames):
        return np.where(frames.ravel() < 1, -1, 1)

    def by_well(length, seed):
        wells = (simulate(length, seed)[..., 0] >= 1).astype(int)

        def oom(**settings):
            model = sf.DiscreteOOM(order=3, **settings).fit(wells)
            return or_nan(lambda: model.expectation(signs))

        return {
            "OOM": oom(lag=1, equilibrium=False),
            "HMM": hmm_weights(wells, 2, effort) @ signs(wells),
            "EQ-OOM": oom(),
        }

    def by_position(length, seed):
        runs = simulate(length, seed)
        return {
            "Empirical": signs(runs).mean(),
            "HMM": hmm_weights(runs, 4, effort) @ signs(runs),
            "EQ-OOM": or_nan(lambda: sf.BinlessOOM().fit(runs).expectation(signs, runs)),
        }

    for ax, title, estimates in (
        (from_wells, "(b) Seeing only the well", by_well),
        (from_positions, "(c) Seeing the position", by_position),
    ):
        print(title)
        compare(ax, effort.sizes(50, 100, 300, 500, 1000), estimates, effort)
        ax.axhline(1 - 2 * system.population(high=1), **TRUTH)
        ax.set(title=title, xlabel="trajectory length", ylabel="Prob(II) $-$ Prob(I)", ylim=(-1, 1))
        ax.legend(loc="lower right")

    runs, edges = simulate(50, 0), np.linspace(0, 2, 101)
    populations = {
        "Empirical": np.histogram(runs, edges)[0] / runs.size,
        "HMM": np.histogram(runs.ravel(), edges, weights=hmm_weights(runs, 4, effort))[0],
        "EQ-OOM": sf.BinlessOOM().fit(runs).histogram(runs, edges)[0],
    }
    for method, population in populations.items():
        histogram.stairs(
            population, edges, label=method, color=STYLES[method]["color"], linewidth=1.3
        )
    histogram.plot(x, system.density(x) * edges[1], **TRUTH)
    histogram.set(title="(d) From runs of 50 frames", xlabel="$x$", ylabel="probability of a bin")
    histogram.set_ylim(0, 1.3 * max(population.max() for population in populations.values()))
    histogram.legend(ncols=4, loc="upper center", fontsize="small")
    return figure


def slowest_direction(covariance, lagged):
    return eigh(lagged + lagged.T, covariance)[1][:, -1]


def empirical_direction(runs):
    centred = runs - runs.mean(axis=(0, 1))
    now, later = centred[:, :-TICA_LAG].reshape(-1, 2), centred[:, TICA_LAG:].reshape(-1, 2)
    return slowest_direction(now.T @ now + later.T @ later, now.T @ later)


def hmm_direction(hmm):
    stationary = hmm.get_stationary_distribution()
    means = hmm.means_ - stationary @ hmm.means_
    weighted = stationary * means.T
    covariance = weighted @ means + np.tensordot(stationary, hmm.covars_, 1)
    lagged = weighted @ np.linalg.matrix_power(hmm.transmat_, TICA_LAG) @ means
    return slowest_direction(covariance, lagged)


def figure_3(effort):
    system = TripleWell()
    truth = system.tica_vector(TICA_LAG)
    figure, (potential, errors) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    grid = np.stack(np.meshgrid(*[np.linspace(-2.5, 2.5, 100)] * 2), axis=-1)
    energy = system.potential(grid)
    filled = potential.contourf(*grid.T, (energy - energy.min()).T, np.linspace(0, 4, 17))
    figure.colorbar(filled, label="$V$")
    potential.add_patch(plt.Rectangle((-2, -2), 2, 2, fill=False, color="tab:red", linewidth=1.5))
    potential.arrow(0, 0, *truth, color="white", width=0.03)
    potential.set(xlabel="coordinate 1", ylabel="coordinate 2", aspect="equal")
    potential.set_title("(a) Potential, starts and $w_{TICA}$")
    n_frames = 20_000 if effort.is_quick else 100_000

    def error(direction):
        unit = direction / np.linalg.norm(direction)
        return np.linalg.norm(unit * np.sign(unit @ truth) - truth)

    def estimates(length, seed):
        runs = system.simulate(n_frames // length, length, random_state=seed)
        oom = sf.BinlessOOM().fit(runs)
        return {
            "Empirical": error(empirical_direction(runs)),
            "HMM": error(hmm_direction(fit_hmm(runs, 3, effort))),
            "EQ-OOM": or_nan(lambda: error(oom.tica(runs, TICA_LAG).eigenvectors[:, 0])),
        }

    print(title := f"(b) The first independent component at lag {TICA_LAG}")
    compare(errors, effort.sizes(200, 500, 1000, 1500, 2500), estimates, effort)
    errors.set(title=title, xlabel="trajectory length", ylabel="error of $w_{TICA}$", ylim=0)
    errors.legend()
    return figure


def alanine_states(angles):
    """The two halves of the sheet region, the two of the helix, and all of phi > 0."""
    phi, psi = np.moveaxis(np.degrees(angles), -1, 0)
    is_helix = (psi > -120) & (psi < 50)
    return np.where((phi > 0) & (phi < 120), 4, 2 * is_helix + ((phi > -110) & (phi <= 0)))


def figure_4(effort):
    path = Path(os.environ.get("SPECFAST_DATA", "."), "alanine/mdshare_250ns_phipsi.npy")
    if not path.exists():
        print(f"Left out, since {path} is missing")
        return None
    angles = np.load(path).astype(float)
    states = alanine_states(angles)
    truth = np.bincount(states) / len(states)
    figure, (landscape, errors) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    counts, *edges = np.histogram2d(*np.degrees(angles.T), 60, [(-180, 180)] * 2)
    mesh = landscape.pcolormesh(*edges, -np.ma.log(counts.T / counts.max()))
    figure.colorbar(mesh, label="free energy / $kT$")
    places = (-150, 150), (-70, 150), (-145, 0), (-72, -20), (55, 30)
    for name, place in zip(["I", "II", "III", "IV", "V"], places, strict=True):
        landscape.text(*place, name, color="white", ha="center", va="center", weight="bold")
    landscape.set(title="(a) The whole 250 ns run", xlabel=r"$\phi$ (°)", ylabel=r"$\psi$ (°)")
    length = 50  # frames, which are 1 ps apart
    starts = np.flatnonzero(states[:-length] == 3)

    def indicators(frames):
        return np.eye(5)[alanine_states(frames)]

    def estimates(nanoseconds, seed):
        first = np.random.default_rng(seed).choice(starts, 1000 * nanoseconds // length)
        runs = angles[first[:, None] + np.arange(length)]
        members = indicators(runs.reshape(-1, 2))
        # The HMM's Gaussians know no period, so each circle is cut where few frames lie.
        unrolled = (runs - np.radians([120, -120])) % (2 * np.pi)
        oom = sf.BinlessOOM(period=2 * np.pi).fit(runs)
        populations = {
            "Empirical": members.mean(axis=0),
            "HMM": hmm_weights(unrolled, 5, effort) @ members,
            "EQ-OOM": or_nan(lambda: oom.expectation(indicators, runs)),
        }
        return {method: np.linalg.norm(found - truth) for method, found in populations.items()}

    print(title := f"(b) From runs of {length} ps that start in IV")
    compare(errors, (5, 10) if effort.is_quick else (15, 30, 60, 100, 150), estimates, effort)
    errors.set(title=title, xlabel="simulation time (ns)", ylabel=r"error of $\pi$", ylim=0)
    errors.legend()
    return figure


def main():
    figures = {2: figure_2, 3: figure_3, 4: figure_4}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--figure", type=int, choices=figures, help="draw only this one")
    parser.add_argument("--repeats", type=int, default=10, help="the paper has 30")
    parser.add_argument("--quick", action="store_true", help="little data: only shows that it runs")
    arguments = parser.parse_args()
    effort = Effort(1, 3, True) if arguments.quick else Effort(arguments.repeats, 30, False)
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    for number in [arguments.figure] if arguments.figure else figures:
        print(f"Figure {number}")
        if figure := figures[number](effort):
            figure.savefig(name := f"oom_figure_{number}.png", dpi=130)
            print(f"Wrote {name}")


if __name__ == "__main__":
    main()
