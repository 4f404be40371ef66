"""The problems: each draws runs from a system in which one equilibrium population is known.

The "primary" and "tuning" groups were used to choose constants. No constant may be selected by the
errors of the "held_out" group. `protein_problems` adds two more groups.
"""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from benchmarks.accuracy.protein_problems import PROTEIN_PROBLEMS
from benchmarks.accuracy.systems import Problem, System, build_equal_lengths, build_unequal_lengths
from specfast.datasets import DoubleWell, HiddenMarkovChain, TripleWell


def build_sampler(simulator, observe=None, **settings):
    def sample(lengths, rng):
        runs = simulator.simulate(len(lengths), lengths.max(), random_state=rng, **settings)
        runs = observe(runs, rng) if observe else runs
        if lengths.min() == lengths.max():
            return runs
        return [run[:length] for run, length in zip(runs, lengths, strict=True)]

    return sample


LINE, PLANE = DoubleWell(), TripleWell()


def build_line_system(noise=0.0, observe=None, region=lambda x: x[:, 0] < 1, **settings):
    """The 1-D diffusion, and the population of observations left of 1."""
    return System(
        build_sampler(LINE, observe, noise=noise, **settings),
        region,
        lambda: LINE.population(high=1, noise=noise),
        lambda: LINE.timescales()[0],
    )


def build_binned_line_system(width, **settings):
    return build_line_system(
        observe=lambda runs, _: (runs[..., 0].clip(0, 2 - 1e-9) / width).astype(np.int32),
        region=lambda labels: labels < round(1 / width),
        **settings,
    )


def add_noise_columns(runs, rng):
    return np.concatenate([runs, rng.standard_normal((*runs.shape[:2], 3))], axis=-1)


MIXING = np.linalg.qr(np.random.default_rng(0).standard_normal((20, 20)))[0]


def mix_columns(runs, rng):
    """Rotated together with stationary Gaussian processes whose timescale is 3 frames."""
    decay = np.exp(-1 / 3)
    noise = rng.standard_normal((*runs.shape[:2], len(MIXING) - 1))
    noise[:, 1:] *= np.sqrt(1 - decay**2)
    return np.concatenate([runs, lfilter([1], [1, -decay], noise, axis=1)], axis=-1) @ MIXING


def apply_switching(distances):
    """As in a count of contacts."""
    return 1 / (1 + (distances / 0.4) ** 12)


def build_plane_system(observe=None, region=lambda x: PLANE.well(x) == 0, **settings):
    """The 2-D diffusion, and the population of the well in which its runs start."""
    return System(
        build_sampler(PLANE, observe, **settings),
        region,
        lambda: PLANE.populations()[0],
        lambda: PLANE.timescales()[0],
    )


def build_chain_system(chain, n_counted=1, **settings):
    """A hidden Markov chain, and the population of its first `n_counted` labels."""
    return System(
        build_sampler(chain, **settings),
        lambda labels: labels < n_counted,
        lambda: chain.stationary_distribution()[:n_counted].sum(),
        lambda: chain.timescales()[0],
    )


def add_rare_labels(chain, n_rare, mass):
    """Each hidden state gains labels of its own, with probabilities that fall as 1 / rank."""
    tail = 1 / np.arange(10, 10 + n_rare)
    rare = np.kron(np.eye(len(chain.transitions)), mass * tail / tail.sum())
    return HiddenMarkovChain(chain.transitions, np.hstack([(1 - mass) * chain.emissions, rare]))


def build_trap_chain(n_traps):
    """Two main states, and many that are seldom entered and slowly left."""
    rates = np.zeros((2 + n_traps, 2 + n_traps))
    rates[0, 1], rates[1, 0] = 0.015, 0.005
    traps = np.arange(2, 2 + n_traps)
    rates[traps % 2, traps] = 0.002 / max(n_traps, 1)
    rates[traps, traps % 2] = np.geomspace(0.01, 0.2, n_traps)
    return HiddenMarkovChain(rates + np.diag(1 - rates.sum(axis=1)))


@cache
def load_angles(name):
    """Backbone angles of long runs, (runs, frames, angles)."""
    data_directory = Path(os.environ["SPECFAST_DATA"])
    if name == "alanine":
        return np.load(data_directory / "alanine/mdshare_250ns_phipsi.npy")[None]
    with np.load(data_directory / "pentapeptide/pentapeptide_25x500ns_torsions.npz") as file:
        return np.concatenate([file["phi"], file["psi"]], axis=-1)


def is_helical(psi):
    return (psi > np.radians(-120)) & (psi < np.radians(50))


@cache
def find_starts(name, psi_column, inside, length):
    return np.argwhere(is_helical(load_angles(name)[:, : 1 - length, psi_column]) == inside)


def build_cut_system(name, psi_column, inside=True, observe=lambda angles: angles, region=None):
    """Pieces of long real runs that start inside, or outside, the helical range of one psi."""
    region = region or (lambda angles: is_helical(angles[:, psi_column]))

    def sample(lengths, rng):
        length = int(lengths.max())
        run, frame = rng.choice(find_starts(name, psi_column, inside, length), len(lengths)).T
        return observe(load_angles(name)[run[:, None], frame[:, None] + np.arange(length)])

    def truth():
        return region(np.concatenate(observe(load_angles(name)))).mean()

    return System(
        sample, region, truth, None, 2 * np.pi, lambda: observe(load_angles(name)), needs_data=True
    )


def build_alanine_grid(n, inside):
    """Labels on an n x n grid. The region is the cells from psi = -120° to 60°."""

    def observe(angles):
        cells = ((angles + np.pi) * (n / (2 * np.pi))).astype(np.int32) % n
        return cells[..., 0] * n + cells[..., 1]

    return build_cut_system(
        "alanine", 1, inside, observe, lambda s: (s % n >= n // 6) & (s % n < 2 * n // 3)
    )


ALANINE = build_cut_system("alanine", 1)
ALANINE_OUT = build_cut_system("alanine", 1, inside=False)
ALANINE_PSI = build_cut_system(
    "alanine", 1, observe=lambda x: x[..., 1:], region=lambda x: is_helical(x[:, 0])
)
CHAIN = HiddenMarkovChain.random(3, 6, timescale=50, overlap=0.4, random_state=1)
CURRENT = HiddenMarkovChain.random(4, 8, timescale=30, reversible=False, random_state=2)
BLURRED = HiddenMarkovChain.random(5, 20, timescale=80, overlap=0.7, random_state=3)
TRIANGLE = HiddenMarkovChain.random(3, 3, timescale=20, reversible=False, random_state=4)
FAINT = HiddenMarkovChain.random(2, 4, timescale=100, overlap=0.6, random_state=11)
SEVEN = HiddenMarkovChain.random(7, 21, timescale=45, overlap=0.35, random_state=21)
MURKY = HiddenMarkovChain.random(3, 9, timescale=35, overlap=0.65, random_state=22)
WHEEL = HiddenMarkovChain.random(4, 8, timescale=25, overlap=0.2, reversible=False, random_state=23)
RARE = add_rare_labels(CHAIN, 200, 0.1)
NUISANCE = build_line_system(observe=add_noise_columns)
MIXED = build_line_system(observe=mix_columns, region=lambda x: x @ MIXING[0] < 1)
SWITCH = build_line_system(
    observe=lambda runs, _: apply_switching(runs), region=lambda x: x[:, 0] > apply_switching(1)
)
PLANE_EXP = build_plane_system(
    lambda runs, _: np.exp(2 * runs), lambda x: PLANE.well(np.log(x) / 2) == 0
)
# Its slowest modes are traps that no run leaves, so it is held to the main states' exchange.
TRAPS = replace(
    build_chain_system(build_trap_chain(300)),
    slowest_timescale=lambda: build_trap_chain(0).timescales()[0],
)
PLANE_LABELS = build_plane_system(
    lambda runs, _: PLANE.well(runs).astype(np.int32), lambda labels: labels == 0
)

_TABLE = {
    "primary": [
        ("line", "1-D diffusion", build_line_system(), build_equal_lengths(2000, 50)),
        ("line-longer", "1-D diffusion", build_line_system(), build_equal_lengths(333, 300)),
        ("line-few", "1-D diffusion", build_line_system(), build_equal_lengths(200, 50)),
        (
            "line-wells",
            "1-D, labelled by well",
            build_binned_line_system(1),
            build_equal_lengths(333, 300),
            1,
            3,
        ),
        (
            "line-noise2",
            "1-D with noise of 0.2",
            build_line_system(0.2),
            build_equal_lengths(2000, 50),
        ),
        (
            "line-noise4",
            "1-D with noise of 0.4",
            build_line_system(0.4),
            build_equal_lengths(2000, 50),
        ),
        (
            "line-noise4-order3",
            "1-D with noise of 0.4",
            build_line_system(0.4),
            build_equal_lengths(2000, 50),
            1,
            3,
        ),
        ("alanine", "alanine from the helix", ALANINE, build_equal_lengths(4000, 40)),
        ("alanine-lag5", "alanine from the helix", ALANINE, build_equal_lengths(4000, 40), 5),
        ("alanine-psi", "alanine, psi only", ALANINE_PSI, build_equal_lengths(4000, 40), 2),
        (
            "alanine-grid6",
            "alanine, 6 x 6 grid",
            build_alanine_grid(6, True),
            build_equal_lengths(4000, 40),
            2,
        ),
        ("alanine-few", "alanine from the helix", ALANINE, build_equal_lengths(400, 40), 2),
        (
            "alanine-out",
            "alanine from outside the helix",
            ALANINE_OUT,
            build_equal_lengths(5000, 35),
        ),
        (
            "alanine-out-grid18",
            "the same, 18 x 18",
            build_alanine_grid(18, False),
            build_equal_lengths(5000, 35),
            2,
        ),
        (
            "penta",
            "pentapeptide, second psi helical",
            build_cut_system("penta", 5),
            build_equal_lengths(2000, 20),
        ),
    ],
    "tuning": [
        ("line-one", "1-D, one long run", build_line_system(), build_equal_lengths(1, 100_000)),
        (
            "line-five",
            "1-D with noise of 0.2, a few runs",
            build_line_system(0.2),
            build_equal_lengths(5, 10_000),
        ),
        ("line-some", "1-D diffusion", build_line_system(), build_equal_lengths(25, 400)),
        ("line-brief", "1-D diffusion", build_line_system(), build_equal_lengths(2000, 15)),
        ("line-unequal", "1-D diffusion", build_line_system(), build_unequal_lengths(1000, 3, 400)),
        (
            "line-bins400",
            "1-D in 400 bins",
            build_binned_line_system(0.005),
            build_equal_lengths(2000, 50),
        ),
        (
            "line-settled",
            "1-D, started at equilibrium",
            build_line_system(start="equilibrium"),
            build_equal_lengths(500, 50),
        ),
        ("plane", "2-D diffusion", build_plane_system(), build_equal_lengths(500, 200), 4),
        (
            "chain",
            "hidden chain, 3 states",
            build_chain_system(CHAIN),
            build_equal_lengths(2000, 50),
        ),
        (
            "chain-one",
            "the same, one long run",
            build_chain_system(CHAIN),
            build_equal_lengths(1, 100_000),
        ),
        (
            "chain-rare",
            "the same with 600 rare labels",
            build_chain_system(RARE, 2),
            build_equal_lengths(2000, 50),
        ),
        (
            "current",
            "hidden chain with a current",
            build_chain_system(CURRENT),
            build_equal_lengths(3000, 30),
        ),
        ("traps", "Markov chain with 300 rare traps", TRAPS, build_equal_lengths(2000, 50)),
        (
            "line-nuisance",
            "1-D beside 3 columns of noise",
            NUISANCE,
            build_equal_lengths(1000, 100),
            2,
        ),
        (
            "line-noise3",
            "1-D with noise of 0.3",
            build_line_system(0.3),
            build_unequal_lengths(1000, 10, 300),
            2,
        ),
        ("plane-wells", "2-D, labelled by well", PLANE_LABELS, build_equal_lengths(400, 400), 16),
        (
            "blurred",
            "hidden chain, 5 blurred states",
            build_chain_system(BLURRED, 4),
            build_equal_lengths(2000, 100),
        ),
        (
            "triangle",
            "hidden chain with a current",
            build_chain_system(TRIANGLE),
            build_unequal_lengths(1000, 3, 100),
        ),
        ("line-switch", "1-D through a switching function", SWITCH, build_equal_lengths(2000, 50)),
        ("line-mixed", "1-D mixed with 19 fast columns", MIXED, build_equal_lengths(2000, 50)),
        (
            "faint",
            "hidden chain, 2 faint states",
            build_chain_system(FAINT, 2),
            build_equal_lengths(1000, 100),
        ),
    ],
    "held_out": [
        (
            "line-barrier",
            "1-D, started on the barrier",
            build_line_system(start=1.0),
            build_equal_lengths(3000, 30),
        ),
        ("plane-few", "2-D, a few runs", build_plane_system(), build_equal_lengths(10, 5000), 8),
        (
            "line-noise1",
            "1-D with noise of 0.1",
            build_line_system(0.1),
            build_equal_lengths(600, 80),
        ),
        (
            "line-thirds",
            "1-D in 6 bins",
            build_binned_line_system(1 / 3),
            build_equal_lengths(1500, 60),
        ),
        (
            "plane-exp",
            "2-D, both columns exponentiated",
            PLANE_EXP,
            build_equal_lengths(800, 150),
            2,
        ),
        (
            "seven",
            "hidden chain, 7 states",
            build_chain_system(SEVEN, 5),
            build_equal_lengths(1500, 120),
        ),
        (
            "murky",
            "hidden chain, 3 blurred states",
            build_chain_system(MURKY, 3),
            build_unequal_lengths(2500, 20, 200),
        ),
        (
            "wheel",
            "hidden chain with a current",
            build_chain_system(WHEEL, 2),
            build_equal_lengths(800, 90),
        ),
        (
            "alanine-longer",
            "alanine from outside the helix",
            ALANINE_OUT,
            build_equal_lengths(500, 200),
            4,
        ),
        (
            "penta-out",
            "pentapeptide, third psi outside",
            build_cut_system("penta", 6, False),
            build_equal_lengths(2000, 30),
        ),
    ],
}
PROBLEMS = {
    name: Problem(name, group, *rest) for group, rows in _TABLE.items() for name, *rest in rows
}
PROBLEMS |= {problem.name: problem for problem in PROTEIN_PROBLEMS}
