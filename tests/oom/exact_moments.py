"""Moments computed from a chain's probabilities, without sampling."""

import numpy as np

from specfast._core.oom import JACKKNIFE_BLOCK_COUNT
from specfast.oom.statistics.moments import Moments


def build_exact_moments(transitions, emissions, start, lag=1, count=1e12):
    """Of `count` windows whose hidden past is distributed as `start`. All blocks are equal."""
    step = np.linalg.matrix_power(np.asarray(transitions), lag)
    bordered = np.column_stack([np.ones(len(step)), emissions])
    c12, c13 = (bordered.T * start @ power @ bordered for power in (step, step @ step))
    scales = np.full((JACKKNIFE_BLOCK_COUNT, 1, 1), count / JACKKNIFE_BLOCK_COUNT)
    return Moments(lag, scales * c12, scales * c13, "indicator")


def build_reversible_chain(state_count, seed):
    """A metastable transition matrix and its stationary distribution."""
    rng = np.random.default_rng(seed)
    flux = rng.random((state_count, state_count))
    flux = flux + flux.T + np.diag(state_count * rng.uniform(5, 50, state_count))
    return flux / flux.sum(axis=1, keepdims=True), flux.sum(axis=1) / flux.sum()


def compute_timescales(transitions):
    return -1 / np.log(np.sort(np.abs(np.linalg.eigvals(transitions)))[-2::-1])
