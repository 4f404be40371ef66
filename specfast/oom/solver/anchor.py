"""The reversible Markov model that supplies base weights and slow eigenfunctions.

Features that sum to 1 are memberships in states, so C12 + C13 is a matrix of (soft) transition
counts. Other features define no Markov model, and their base weights are uniform.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from specfast.markov import ReversibleModel, fit_reversible_model
from specfast.oom.statistics.count_matrices import TransitionCounts
from specfast.oom.statistics.moments import Moments

# The Newton, Hessian and eigenvector iterations stop far below the sampling noise.
_TOLERANCE = 1e-3


@dataclass(frozen=True)
class UniformAnchor:
    """Base weights u = 1. Functions are coefficient vectors, as in `Moments`."""

    moments: Moments

    @property
    def weights(self) -> np.ndarray:
        """The coefficients of u, whose mean over the windows is 1."""
        return self.moments.constant

    def multiply_weights(self, functions: np.ndarray) -> np.ndarray:
        """The products of u with the columns of `functions`."""
        return functions

    def compute_covariances(
        self, past: np.ndarray, present: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weighted second moments of functions of the past, and of functions of the present."""
        moments = self.moments
        return past.T @ moments.multiply_c11(past), present.T @ moments.multiply_c22(present)

    def compute_replicates(self, weights: np.ndarray) -> np.ndarray:
        """`weights` (n,) with u replaced by its estimate without each block, (blocks, n)."""
        return np.tile(weights, (len(self.moments.blocks), 1))

    def compute_eigenpairs(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """At most `count` of the slowest eigenvalues at one lag, and eigenfunctions (n, count)."""
        return np.empty(0), np.empty((len(self.moments.constant), 0))


@dataclass(frozen=True)
class MarkovAnchor(UniformAnchor):
    """Base weights u = π / occupancy of each state, from the maximum-likelihood model."""

    counts: TransitionCounts
    model: ReversibleModel
    # False keeps u = 1, for a description of the data as they are.
    is_reweighting: bool

    @cached_property
    def weights(self) -> np.ndarray:
        """States outside the connected set keep their frames, unless they only drain into it."""
        states, weights = self.model.states, np.ones(self.model.total_state_count)
        if self.is_reweighting:
            weights[states] = self._normalize(-self.model.log_ratios)
        if self.is_reweighting and len(states) < len(weights):
            counts = sparse.csr_array(self.counts.total)
            is_transient = np.zeros(len(weights), bool)
            is_transient[breadth_first_order(counts.T, states[0], return_predecessors=False)] = True
            is_transient[states] = False
            # One return is imputed. A transition adds `lag` counts to C12, and twice that to C13.
            exit_count = is_transient @ counts @ ~is_transient / (3 * self.moments.lag)
            weights[is_transient] = 1 / (1 + exit_count)
        return np.r_[0, weights / (weights @ self.moments.past_mean[1:])]

    def multiply_weights(self, functions: np.ndarray) -> np.ndarray:
        return self.weights[:, None] * (functions[0] + functions)

    def compute_covariances(
        self, past: np.ndarray, present: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Exact for indicators. For smooth features, weights are taken as constant within each."""
        moments = self.moments
        masses = np.maximum(self.weights @ moments.c12_sum / moments.count, 0)
        present_weights = masses / np.maximum(moments.present_mean, 1e-12)
        present_weights[0] = 0
        return super().compute_covariances(
            np.sqrt(self.weights)[:, None] * (past[0] + past),
            np.sqrt(present_weights)[:, None] * (present[0] + present),
        )

    def compute_replicates(self, weights: np.ndarray) -> np.ndarray:
        """Removing a block moves the model by one Newton step with the same Hessian."""
        moments, model = self.moments, self.model
        replicates = super().compute_replicates(np.r_[0, weights[0] + weights[1:]])
        if not self.is_reweighting or len(model.states) < 2:
            return replicates
        gradients = np.concatenate(
            [np.atleast_2d(model.compute_gradient(part)) for part in self.counts.by_block]
        )
        steps = model.solve_hessian(gradients, _TOLERANCE) / moments.retained_fractions[:, None]
        steps -= (steps @ model.stationary_distribution)[:, None]
        ratios = self._normalize(-model.log_ratios - steps) / self._normalize(-model.log_ratios)
        replicates[:, 1 + model.states] *= ratios
        return replicates

    def compute_eigenpairs(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        values, vectors = self.model.compute_slow_eigenpairs(count, _TOLERANCE)
        # The counts are at one lag and at two, so the model's eigenvalue is (λ + λ²) / 2.
        eigenvalues = (np.sqrt(1 + 8 * values.clip(min=0)) - 1) / 2
        return eigenvalues, np.vstack([np.zeros(len(values)), self.model.expand(vectors)])

    def _normalize(self, log_weights: np.ndarray) -> np.ndarray:
        """Weights on the connected set that preserve its fraction of the windows."""
        occupancies = self.moments.past_mean[1 + self.model.states] + 1e-300
        weights = np.exp((log_weights - log_weights.max(axis=-1, keepdims=True)).clip(min=-50))
        return weights * (occupancies.sum() / (weights @ occupancies))[..., None]


def fit_anchor(moments: Moments, is_reweighting: bool) -> UniformAnchor:
    if not moments.is_partition_of_unity:
        return UniformAnchor(moments)
    counts = moments.build_transition_counts()
    model = fit_reversible_model(counts.total, tolerance=_TOLERANCE, n_threads=counts.n_threads)
    return MarkovAnchor(moments, counts, model, is_reweighting)
