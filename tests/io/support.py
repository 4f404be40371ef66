"""Helpers for the tests of the readers."""

import numpy as np


def collect_runs(source, **options):
    """The trajectories that an equilibrium estimator receives from `source`."""
    runs = []
    for frames, starts_trajectory in source.pieces(**options):
        runs += [[]] if starts_trajectory else []
        runs[-1].append(frames)
    return [np.concatenate(run) for run in runs]


def convert_to_lists(runs):
    return [run.tolist() for run in runs]


def format_rows(rows, separator=" "):
    return "".join(separator.join(map(str, row)) + "\n" for row in np.asarray(rows).tolist())
