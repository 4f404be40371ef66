"""The estimator for trajectories of labels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from specfast._core.oom import Batch
from specfast._runtime.threads import limit_blas_threads
from specfast.oom import serialization, validation
from specfast.oom.analysis import transition_matrix as transitions
from specfast.oom.analysis.frame_values import FrameValues
from specfast.oom.analysis.observables import estimate_from_frames, estimate_from_states
from specfast.oom.base import PYTHON_ROWS, OOMEstimator
from specfast.oom.diagnostics import UnresolvedSet
from specfast.oom.features.user_functions import evaluate_function
from specfast.oom.model import Model
from specfast.oom.parameters import OOMParameters
from specfast.oom.solver.jackknife import compute_standard_error
from specfast.oom.solver.solution import Solution
from specfast.oom.statistics.discrete import DiscreteStatistics
from specfast.oom.streaming.batching import BATCH_VALUES
from specfast.oom.streaming.conversion import as_labels
from specfast.oom.streaming.executors import LocalExecutor
from specfast.oom.streaming.inputs import TrajectoryInput
from specfast.oom.streaming.source import copy_rows


class DiscreteOOM(OOMEstimator[DiscreteStatistics]):
    """Equilibrium and kinetics from trajectories of labels that need not be at equilibrium.

    An observable operator model, learned as in Algorithm 1 and equation 16 of Wu and Noé,
    "Spectral learning of dynamic systems from nonequilibrium data", NIPS 2016. Labels are integers
    of any size, and a negative one is a gap. The rows of a 2-D array are trajectories.

    Parameters
    ----------
    lag : int or "auto"
        Frames between the observations that the model relates. "auto" compares 1, 2, 4, ... in
        the same read of the data.
    order : int
        Observations in the past, and in the future, of a window. Increase it where there are fewer
        labels than slow states.
    rank : int or "auto"
        The model's dimension. "auto" keeps what stands above the sampling noise.
    equilibrium : bool
        False describes the data as they are, like a traditional OOM.
    whiten : bool
        False is the paper's algorithm unmodified, which is sensitive to noise.
    n_jobs : int, optional
        Threads; by default every usable CPU. It does not change the result.

    Attributes
    ----------
    states_ : array
        Every label seen, sorted.
    counts_ : array
        The windows centered on each of `states_`: the data before reweighting.
    lag_, rank_ : int
    singular_values_ : array
        Of the whitened matrix of past against present: correlations, the first being 1.
    diagnostics_ : Diagnostics
    """

    _reads_labels = True

    def __init__(
        self,
        lag: int | Literal["auto"] = "auto",
        order: int = 1,
        rank: int | Literal["auto"] = "auto",
        equilibrium: bool = True,
        whiten: bool = True,
        *,
        n_jobs: int | None = None,
    ) -> None:
        self.lag = lag
        self.order = order
        self.rank = rank
        self.equilibrium = equilibrium
        self.whiten = whiten
        self.n_jobs = n_jobs

    @property
    def states_(self) -> np.ndarray:
        return self._model.statistics.states.copy()

    @property
    def counts_(self) -> np.ndarray:
        counts = self._model.statistics.counts[self.lag_]
        moments = counts.moments
        return counts.sum_by_first_state((moments.constant @ moments.c12_sum)[1:])

    @limit_blas_threads()
    def stationary_distribution(self, return_std: bool = False) -> Any:
        """The equilibrium population of each of `states_`; with `return_std`, also its error."""
        populations, stds = self._compute_equilibrium(self._model.require_equilibrium())
        return (populations, stds) if return_std else populations

    def expectation(
        self,
        g: Callable[[np.ndarray], Any] | Sequence[ArrayLike],
        trajs: TrajectoryInput = None,
        return_std: bool = False,
    ) -> Any:
        """The equilibrium mean of an observable; with `return_std`, also its standard error.

        That is the way to get the error for a set of several states. It raises `InsufficientData`
        if the observable still drifts under the weights. An observable that is about the same in
        all unresolved sets is estimated even where `stationary_distribution` raises.

        Parameters
        ----------
        g : function or list of arrays
            A function from labels (n,) to values (n,) or (n, k); or values that were computed
            elsewhere, as one array (n,) or (n, k) for each trajectory.
        trajs : trajectories
            Those that the model was fitted to. They are read only if `g` holds arrays.
        """
        if callable(g):
            mean, std = self._average_over_states(g)
            return (mean, std) if return_std else mean
        model = self._model
        if trajs is None:
            raise TypeError(
                f"g must be a function of labels, not {type(g).__name__}; arrays of values need "
                "the trajectories too"
            )
        values = FrameValues(g, model.trajectory_lengths)
        with self._open_executor(trajs, 4 * PYTHON_ROWS) as executor:
            mean, std = estimate_from_frames(model, values.read_batch, executor, self._n_threads)
        return (mean, std) if return_std else mean

    def _average_over_states(self, g: Callable[[np.ndarray], Any]) -> tuple[Any, Any]:
        values, shape = evaluate_function(g, self.states_, "g")
        if not np.isfinite(values).all():
            label = self.states_[np.isfinite(values).all(axis=1).argmin()]
            raise ValueError(f"g is NaN or infinite at the label {label}")
        mean, std = estimate_from_states(self._model, values)
        return mean.reshape(shape)[()], std.reshape(shape)[()]

    @limit_blas_threads()
    def probability(self, labels: ArrayLike) -> float:
        """The probability of seeing these labels in turn, `lag_` frames apart.

        It is 0 if any was never seen. A negative label stands for any state.
        """
        model = self._model
        solution = model.require_equilibrium()
        labels = as_labels(np.atleast_1d(labels), 0, 0, None).astype(np.int64)
        if not np.isin(labels[labels >= 0], model.statistics.states).all():
            return 0.0
        counts, state = model.statistics.counts[solution.lag], solution.operators.omega
        for label, index in zip(
            labels, np.searchsorted(model.statistics.states, labels), strict=True
        ):
            if label < 0:
                state = solution.operators.propagate(state, 1)
            else:
                state = (
                    counts.apply_operator(solution.operators.past_basis @ state, index)
                    @ solution.operators.future_basis
                )
        probability = float(state @ solution.operators.sigma)
        return probability if solution.right is not None else min(max(probability, 0.0), 1.0)

    @limit_blas_threads()
    def transition_matrix(self, reversible: bool = False) -> np.ndarray:
        """Equilibrium probabilities of going from each of `states_` to each other in `lag_` frames.

        Rows sum to 1, and `stationary_distribution()` is stationary. Unless the labels are
        Markovian at this lag, its timescales are shorter than those of `timescales()`.

        Parameters
        ----------
        reversible : bool
            Whether to impose detailed balance.
        """
        solution = self._model.require_equilibrium()
        counts = self._model.statistics.counts[solution.lag]
        if counts.n_states > transitions.MAX_STATES:
            raise ValueError(
                f"a transition matrix over {counts.n_states:,} states is above the limit of "
                f"{transitions.MAX_STATES:,}"
            )
        pairs, raw = (
            sparse.csr_array((weights, counts.steps), shape=(counts.n_states,) * 2)
            for weights in (
                counts.compute_word_weights(solution.left, solution.right),
                counts.words.counts,
            )
        )
        if not self._model.parameters.equilibrium and not reversible:
            matrix = pairs.maximum(0).toarray()
            matrix[np.diag_indices_from(matrix)] += ~matrix.any(axis=1)
            return matrix / matrix.sum(axis=1, keepdims=True)
        return transitions.build_transition_matrix(
            pairs, raw, self._compute_equilibrium(solution)[0], reversible
        )

    def _get_column_count(self, model: Model[DiscreteStatistics]) -> int:
        return 1

    def _plan_fit(self, previous: Model[DiscreteStatistics] | None) -> tuple[int, bool]:
        return BATCH_VALUES, False

    def _accumulate_statistics(
        self,
        executor: LocalExecutor,
        parameters: OOMParameters,
        previous: DiscreteStatistics | None,
        n_threads: int,
    ) -> DiscreteStatistics:
        return executor.run_pass(
            partial(DiscreteStatistics.from_batches, parameters=parameters, n_threads=n_threads)
        )

    def _decode_statistics(
        self, state: dict[str, Any], parameters: OOMParameters
    ) -> DiscreteStatistics:
        return serialization.decode_discrete(state, parameters, self._n_threads)

    def _compute_equilibrium(self, solution: Solution) -> tuple[np.ndarray, np.ndarray]:
        populations, replicates = self._model.statistics.compute_populations(solution)
        populations = np.maximum(populations, 0)
        return populations / populations.sum(), compute_standard_error(replicates)

    def _describe_set(self, parts: np.ndarray) -> UnresolvedSet:
        counts = self._model.statistics.counts[self.lag_]
        totals = counts.sum_by_first_state(counts.moments.present_mean[1:])
        return UnresolvedSet(
            float(parts.sum()), states=self.states_[counts.sum_by_first_state(parts) > totals / 2]
        )

    def _build_set_assignment(self, given: Any) -> validation.SetAssignment:
        states = self.states_
        if given is None:
            counts = self._model.statistics.counts[self.lag_]
            slowest = validation.get_slowest_function(self._model)
            sums = counts.moments.multiply_c22(slowest[:, None])[1:, 0]
            indices = (counts.sum_by_first_state(sums) > 0).astype(int)
        elif callable(given):
            indices = validation.validate_set_indices(evaluate_function(given, states, "sets")[0])
        else:
            indices = np.full(len(states), validation.NO_SET)
            for index, labels in enumerate(given):
                is_member = np.isin(states, list(labels) if np.iterable(labels) else labels)
                if not is_member.any() or (indices[is_member] != validation.NO_SET).any():
                    raise ValueError(f"set {index} holds no label seen, or one of an earlier set")
                indices[is_member] = index
            indices = validation.validate_set_indices(indices[:, None])

        return partial(_assign_sets, states, indices.astype(np.int8))


def _assign_sets(states: np.ndarray, sets: np.ndarray, batch: Batch) -> np.ndarray:
    """The set of each frame, from that of each state. An unknown label raises later."""
    labels = copy_rows(batch)
    if states[-1] < len(labels):
        by_label = np.zeros(states[-1] + 1, np.int8)
        by_label[states] = sets
        members = by_label.take(labels, mode="clip")
    else:
        members = sets.take(states.searchsorted(labels), mode="clip")
    members[labels < 0] = validation.GAP
    return members
