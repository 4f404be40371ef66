"""What the kinetics estimators read from the solution of a fitted model."""

from typing import Any

import numpy as np

from specfast._core.oom import JACKKNIFE_BLOCK_COUNT, Batch
from specfast.oom.kinetics import thresholds
from specfast.oom.model import Model
from specfast.oom.solver.jackknife import compute_standard_error
from specfast.oom.statistics.continuous import ContinuousStatistics


def has_equilibrium(model: Model[Any]) -> bool:
    return not model.solution.equilibrium_failure


def get_max_trapped_fraction(model: Model[Any]) -> float:
    if has_equilibrium(model) and model.parameters.equilibrium:
        return thresholds.MAX_TRAPPED_FRACTION_AT_EQUILIBRIUM
    return thresholds.MAX_TRAPPED_FRACTION


def get_weight_coefficients(model: Model[Any]) -> np.ndarray:
    """Coefficients of a frame's weight, then the same without each jackknife block: (21, n).

    Kinetics need weights only for the distribution within a set. Where the model has no
    equilibrium, or its weights depend on the future too, the sampled distribution is used.
    """
    solution = model.solution
    has_weights = has_equilibrium(model) and solution.right is None
    left = solution.left if has_weights else solution.moments.constant
    coefficients = np.tile(left, (1 + JACKKNIFE_BLOCK_COUNT, 1))
    if has_weights:
        coefficients[1 + solution.moments.blocks] = solution.replicates
    return coefficients


def get_resolved_modes(model: Model[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients (n, m) of the real eigenfunctions that have a timescale, and those."""
    solution = model.solution
    modes = solution.modes
    eigenvalues, eigenfunctions = (
        modes.eigenvalues[modes.is_resolved],
        modes.eigenfunctions[:, modes.is_resolved],
    )
    # A conjugate pair spans the same plane as its real and imaginary parts.
    coefficients = np.where(eigenvalues.imag < 0, eigenfunctions.imag, eigenfunctions.real)
    is_slow = eigenvalues.real > 0
    return coefficients[:, is_slow], solution.timescales.values[is_slow]


def compute_label_populations(
    model: Model[Any], ngram_states: np.ndarray, state_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The equilibrium population of each state, given the state of each n-gram, and its error."""
    means, replicates = model.require_equilibrium().feature_means
    indicators = np.eye(state_count)[ngram_states]
    return means @ indicators, compute_standard_error(replicates @ indicators)


class PopulationAccumulator:
    """The equilibrium populations of states that are assigned frame by frame."""

    def __init__(self, model: Model[ContinuousStatistics], state_count: int, n_threads: int):
        self._model = model
        self._n_threads = n_threads
        self._indicators = np.column_stack([np.eye(state_count), np.ones(state_count)])
        self._sums = model.statistics.allocate_sums(state_count + 1, len(model.solution.left))

    def add_batch(self, batch: Batch, labels: np.ndarray) -> None:
        model, solution = self._model, self._model.solution
        values = self._indicators.take(labels, axis=0)
        if solution.right is not None:
            constant = solution.moments.constant
            factors = model.evaluate_at_windows(batch, constant, solution.right, self._n_threads)
            values *= factors[:, None]
        model.statistics.add_values(
            batch, solution.lag, values, self._n_threads, value_past=self._sums
        )

    def compute_populations(self) -> tuple[np.ndarray, np.ndarray]:
        return self._model.require_equilibrium().compute_mean(self._sums)
