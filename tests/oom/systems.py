"""Data that several test files share."""

from functools import cache

import numpy as np

from specfast.datasets import DoubleWell, HiddenMarkovChain

LINE = DoubleWell()
LEFT_SHARE = LINE.population(high=1)
MARKOV = HiddenMarkovChain([[0.9, 0.08, 0.02], [0.04, 0.9, 0.06], [0.03, 0.12, 0.85]])
HIDDEN = HiddenMarkovChain(
    [[0.97, 0.02, 0.01], [0.01, 0.96, 0.03], [0.01, 0.02, 0.97]],
    [[0.7, 0.2, 0.05, 0.05], [0.1, 0.7, 0.1, 0.1], [0.05, 0.05, 0.3, 0.6]],
)


def is_left(frames):
    return frames[:, 0] < 1


@cache
def chain():
    return tuple(MARKOV.simulate(20, 1000, start="equilibrium"))


@cache
def short_runs(n_runs=2000, n_frames=50):
    runs = LINE.simulate(n_runs, n_frames)
    runs.flags.writeable = False
    return runs


def wandering(lengths, width=2, seed=0):
    """Runs of an autoregressive process, started away from its mean."""
    rng = np.random.default_rng(seed)
    runs = [rng.standard_normal((length, width)) * 0.5 for length in lengths]
    for run in runs:
        run[:1] += 1
        for frame in range(1, len(run)):
            run[frame] += 0.85 * run[frame - 1]
    return runs
