"""Equilibrium models from window counts: specfast's default solve, and deeptime's algorithm."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from specfast._errors import InsufficientData
from specfast._linalg import compute_eigenpairs
from specfast._runtime.interrupts import run_interruptibly
from specfast.compat.deeptime._runs import Counts
from specfast.oom.analysis.transition_matrix import build_transition_matrix
from specfast.oom.solver.regularized import solve_regularized
from specfast.oom.solver.solution import Solution

# A connected set with a smaller fraction of the counts is negligible, whatever its size.
_MIN_COUNT_FRACTION = 0.1
# deeptime retains eigenvalues up to this modulus.
_MAX_EIGENVALUE = 1.01
# The minimum weight of an observed transition, so that negative weights disconnect no state.
_MIN_WEIGHT = 1e-3
# A timescale of three lags.
_SLOW_EIGENVALUE = np.exp(-1 / 3)
# With fewer windows a failed check raises; with more it warns.
_MIN_WINDOW_COUNT = 1000


@dataclass(frozen=True)
class Equilibrium:
    """An observable operator model on a subset of the states, with its pair probabilities."""

    states: np.ndarray
    pairs: np.ndarray
    components: np.ndarray
    omega: np.ndarray
    sigma: np.ndarray
    eigenvalues: np.ndarray


def select_connected_set(
    edges: np.ndarray, masses: np.ndarray, by_size: bool = False
) -> np.ndarray:
    """The strongly connected set with the largest mass or, as in deeptime, the most states."""
    sets = connected_components(sparse.csr_array(edges), connection="strong")[1]
    set_masses = np.bincount(sets, masses * (edges & (sets[:, None] == sets)).any(axis=1))
    largest = np.bincount(sets).argmax()
    if not by_size or set_masses[largest] < _MIN_COUNT_FRACTION * set_masses.sum():
        largest = set_masses.argmax()
    if not set_masses[largest] > 0:
        raise InsufficientData(
            "no equilibrium can be estimated: the count matrix has no cycle. "
            "Use longer trajectories, fewer states or a lower connectivity_threshold"
        )
    return np.flatnonzero(sets == largest)


def solve_default(counts: Counts, edges: np.ndarray, reversible: bool) -> Equilibrium:
    """The windows weighted by their past, on the connected set with the largest weight."""
    solution = solve_regularized(counts.words.moments, None, True)
    n, words = len(counts.symbols), counts.words
    cells = words.steps[0].astype(np.intp) * n + words.steps[1]
    pairs = np.bincount(cells, words.compute_word_weights(solution.left, None), n * n).reshape(n, n)
    masses = np.maximum(pairs.sum(axis=1), _MIN_WEIGHT * counts.pairs.sum(axis=1))
    states = select_connected_set(edges, masses)
    pairs = np.maximum(pairs, _MIN_WEIGHT * counts.pairs)[np.ix_(states, states)]
    _check_support(solution, pairs, counts.pairs[states].sum() / solution.moments.count)
    if not reversible:
        # Row normalization alone would change the regularized stationary distribution.
        populations, flux = masses[states] / masses[states].sum(), sparse.csr_array(pairs)
        pairs = populations[:, None] * build_transition_matrix(flux, flux, populations, reversible)
    past, future = (
        basis[0] + basis[1:]
        for basis in (solution.operators.past_basis, solution.operators.future_basis)
    )
    return Equilibrium(
        states,
        pairs,
        counts.compute_components(past / solution.moments.count, future, states),
        solution.operators.omega,
        solution.operators.sigma,
        np.r_[1 + 0j, solution.complete_modes.eigenvalues],
    )


def _check_support(solution: Solution, pairs: np.ndarray, connected_fraction: float) -> None:
    """Raise or warn on a failed check, since deeptime's model carries no standard errors."""
    failure = solution.equilibrium_failure or solution.timescale_failure
    if failure is None or not (solution.equilibrium_failure or _has_slow_mode(pairs)):
        return
    is_split = solution.equilibrium_failure and connected_fraction < 1 - _MIN_COUNT_FRACTION
    if is_split or solution.moments.count < _MIN_WINDOW_COUNT:
        raise InsufficientData(f"{failure}. To get deeptime's estimate anyway, pass rank_mode")
    # Long runs with few transitions over one barrier still determine all other quantities.
    warnings.warn(str(failure), stacklevel=5)


def _has_slow_mode(pairs: np.ndarray) -> bool:
    symmetric_flux = pairs + pairs.T
    roots = np.sqrt(symmetric_flux.sum(axis=1))
    eigenvalues = run_interruptibly(
        lambda: np.linalg.eigvalsh(symmetric_flux / np.outer(roots, roots)), len(pairs)
    )
    return len(pairs) > 1 and eigenvalues[-2] > _SLOW_EIGENVALUE


def solve_at_rank(counts: Counts, states: np.ndarray, is_retained: np.ndarray) -> Equilibrium:
    """Nüske et al.'s estimate on `states`, from the singular values marked `is_retained`."""
    if not is_retained.any():
        raise InsufficientData(
            "no singular value of the count matrix exceeds tol_rank standard deviations; "
            "add data, lower tol_rank, or pass none of rank_mode, nbs and tol_rank"
        )
    active = counts.pairs[np.ix_(states, states)]
    left, values, right = run_interruptibly(lambda: np.linalg.svd(active), len(active))
    past, future = np.zeros((2, len(counts.symbols), np.count_nonzero(is_retained)))
    past[states] = left[:, is_retained] / np.sqrt(values[is_retained])
    future[states] = right[is_retained].T / np.sqrt(values[is_retained])
    components = counts.compute_components(past, future, states)
    sigma = active.sum(axis=1) @ past[states]

    eigenvalues, vectors = run_interruptibly(
        lambda: compute_eigenpairs(components.sum(axis=1).T), len(sigma)
    )
    valid_indices = np.flatnonzero(
        (np.abs(eigenvalues) <= _MAX_EIGENVALUE) & (eigenvalues.real >= 0)
    )
    valid_indices = valid_indices[np.argsort(np.abs(eigenvalues[valid_indices]))[::-1]]
    if len(valid_indices) == 0 or (scale := vectors[:, valid_indices[0]].real @ sigma) == 0:
        raise InsufficientData(
            "at this rank the model has no stationary state; add data, or pass none of rank_mode, "
            "nbs and tol_rank"
        )
    omega = vectors[:, valid_indices[0]].real / scale
    pairs = (np.tensordot(omega, components, 1) @ (components @ sigma)).clip(min=0)
    return Equilibrium(states, pairs, components, omega, sigma, eigenvalues[valid_indices] + 0j)
