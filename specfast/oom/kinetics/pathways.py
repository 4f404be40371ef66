"""Transition path theory on the network of metastable states."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from specfast._errors import InsufficientData
from specfast.oom.kinetics.estimates import Estimate
from specfast.oom.kinetics.thresholds import LISTED_FLUX_FRACTION


@dataclass(frozen=True)
class Pathways:
    """The reactive flux from one metastable state to another. Fluxes and rates are per frame.

    Attributes
    ----------
    net_flux : array (n_states, n_states)
        From the state of the row to that of the column.
    total_flux, total_flux_std : float
        Transitions from the source to the target at equilibrium.
    rate, rate_std : float
        `total_flux` over the probability that the source was visited after the target.
    committor : array (n_states,)
        The probability of reaching the target before the source.
    paths : list of tuples of state indices
        The main pathways, the one with the largest bottleneck first.
    fractions, fractions_std : array (len(paths),)
        Each pathway's part of `total_flux`.
    """

    net_flux: np.ndarray
    total_flux: float
    total_flux_std: float
    rate: float
    rate_std: float
    committor: np.ndarray
    paths: list[tuple[int, ...]]
    fractions: np.ndarray
    fractions_std: np.ndarray


def compute_pathways(rates: Estimate, source: int, target: int) -> Pathways:
    results = [_compute_reactive_flux(variant, source, target) for variant in rates.variants]
    net_fluxes, committors, source_fractions = map(np.array, zip(*results, strict=True))
    total_flux = Estimate(net_fluxes[:, source].sum(axis=1))
    paths, path_fluxes = _decompose_flux(net_fluxes, source, target)
    if not paths:
        raise InsufficientData(
            f"the trajectories hold no equilibrium flux from state {source} to state {target}"
        )
    with np.errstate(invalid="ignore", divide="ignore"):
        rate = Estimate(total_flux.variants / source_fractions)
        fractions = Estimate(path_fluxes / total_flux.variants[:, None])
    return Pathways(
        net_fluxes[0],
        float(total_flux.value),
        float(total_flux.std),
        float(rate.value),
        float(rate.std),
        committors[0],
        paths,
        fractions.value,
        fractions.std,
    )


def _compute_reactive_flux(
    rates: np.ndarray, source: int, target: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """The net flux, the committor, and the probability of having come from the source."""
    rates = np.nan_to_num(rates).clip(min=0)
    scaled = rates / (rates.max() or 1)
    balance = np.vstack([scaled.T - np.diag(scaled.sum(axis=1)), np.ones(len(rates))])
    stationary = np.linalg.lstsq(balance, np.eye(len(balance))[-1])[0].clip(min=0)
    flux = stationary[:, None] * rates
    forward = _solve_committor(rates, source, target)
    backward = _solve_committor(flux.T, target, source)
    gross = backward[:, None] * flux * forward
    return (gross - gross.T).clip(min=0), forward, float(stationary @ backward)


def _solve_committor(rates: np.ndarray, source: int, target: int) -> np.ndarray:
    totals = rates.sum(axis=1, keepdims=True)
    jumps = rates / np.where(totals > 0, totals, 1)
    jumps[[source, target]] = 0
    identity = np.eye(len(rates))
    committor = np.linalg.lstsq(identity - jumps, identity[target])[0].clip(0, 1)
    committor[[source, target]] = 0, 1
    return committor


def _decompose_flux(
    net_fluxes: np.ndarray, source: int, target: int
) -> tuple[list[tuple[int, ...]], np.ndarray]:
    """Remove the widest path of the first variant from every variant, until little is left."""
    remaining = net_fluxes.copy()
    unlisted_flux = (1 - LISTED_FLUX_FRACTION) * remaining[0, source].sum()
    paths, fluxes = [], []
    while remaining[0, source].sum() > unlisted_flux:
        path = _find_widest_path(remaining[0], source, target)
        if path is None:
            break
        origins, destinations = np.array(list(pairwise(path))).T
        bottlenecks = remaining[:, origins, destinations].min(axis=1)
        remaining[:, origins, destinations] -= bottlenecks[:, None]
        paths.append(path)
        fluxes.append(bottlenecks)
    return paths, np.array(fluxes).T


def _find_widest_path(flux: np.ndarray, source: int, target: int) -> tuple[int, ...] | None:
    widths = flux.copy()
    for middle in range(len(flux)):
        widths = np.maximum(widths, np.minimum(widths[:, [middle]], widths[middle]))
    if not widths[source, target] > 0:
        return None
    predecessors = breadth_first_order(flux >= widths[source, target], source)[1]
    path = [target]
    while path[-1] != source:
        path.append(int(predecessors[path[-1]]))
    return tuple(reversed(path))
