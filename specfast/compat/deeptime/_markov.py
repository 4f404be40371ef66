"""deeptime's maximum-likelihood and Bayesian Markov state models on `specfast.markov`."""

from collections.abc import Callable
from math import isqrt
from typing import Any, Self

import numpy as np
from deeptime.markov import TransitionCountModel
from deeptime.markov.msm import MarkovStateModel, _bayesian_msm, _maximum_likelihood_msm
from deeptime.markov.tools.estimation import transition_matrix as _original_transition_matrix
from scipy.sparse import csr_array, issparse

from specfast._parameter_validation import validate_count
from specfast._runtime.threads import get_thread_count
from specfast.compat.deeptime._counting import TransitionCountEstimator
from specfast.markov import ReversibleModel, fit_reversible_model
from specfast.markov.posterior import sample_transition_matrices

_DEFAULT_MAX_ITERATIONS = 1_000_000


class MaximumLikelihoodMSM(_maximum_likelihood_msm.MaximumLikelihoodMSM):
    """deeptime's maximum-likelihood estimator, with its parameters and its model class.

    The reversible estimate is computed by Newton's method, which reaches the optimum whatever
    `maxiter` and `maxerr` are. `reversible=False`, `stationary_distribution_constraint` and
    `allow_disconnected=True` run deeptime's code.
    """

    # Disables deeptime's write protection, which iterates over all runs. The input is only read.
    _MUTABLE_INPUT_DATA = True

    def fit_from_discrete_timeseries(
        self, discrete_timeseries: Any, lagtime: int, count_mode: str = "sliding"
    ) -> Self:
        """Count the transitions in discrete trajectories, and fit the model to them."""
        counts = TransitionCountEstimator(lagtime, count_mode).fit_fetch(discrete_timeseries)
        return self.fit_from_counts(counts)

    def _fit_connected(self, counts: TransitionCountModel) -> tuple[Any, Any, Any]:
        model = None if self.allow_disconnected else _fit_if_supported(self, counts)
        if model is None:
            return super()._fit_connected(counts)
        matrix = _build_matrix(model, is_sparse=self.sparse and issparse(counts.count_matrix))
        return matrix, model.stationary_distribution, counts


class BayesianMSM(_bayesian_msm.BayesianMSM):
    """deeptime's Bayesian estimator, with its parameters and its model class.

    Reversible transition matrices come from a Gibbs sampler of the same posterior, `n_steps`
    sweeps apart. `reversible=False` and `stationary_distribution_constraint` run deeptime's code.
    """

    _MUTABLE_INPUT_DATA = True

    def fit_from_discrete_timeseries(
        self,
        discrete_timeseries: Any,
        lagtime: int | None = None,
        count_mode: str = "effective",
        callback: Callable[[], object] | None = None,
        **kw: Any,
    ) -> Self:
        """Count transitions in discrete trajectories, and sample on the largest connected set."""
        estimator = TransitionCountEstimator(lagtime, count_mode, sparse=self.sparse)
        counts = estimator.fit_fetch(discrete_timeseries).submodel_largest()
        return self.fit_from_counts(counts, callback, **kw)

    def fit_from_counts(
        self, counts: Any, callback: Callable[[], object] | None = None, **kw: Any
    ) -> Self:
        """Fit the maximum-likelihood model to `counts`, and sample around it."""
        estimator = MaximumLikelihoodMSM(
            self.reversible,
            self.stationary_distribution_constraint,
            self.sparse,
            maxiter=self.maxiter,
            maxerr=self.maxerr,
        )
        return self.fit_from_msm(estimator.fit_fetch(counts), callback, **kw)

    def sample(
        self,
        prior: MarkovStateModel,
        n_samples: int,
        n_steps: int | None = None,
        callback: Callable[[], object] | None = None,
    ) -> list[MarkovStateModel]:
        """`n_samples` models from the posterior for the counts of `prior`."""
        model = _fit_if_supported(self, prior.count_model)
        if model is None or len(model.states) == 1:
            return super().sample(prior, n_samples, n_steps, callback)
        sweep_count = isqrt(prior.count_model.n_states_full) if n_steps is None else int(n_steps)
        samples: list[MarkovStateModel] = []
        for matrix, stationary in sample_transition_matrices(
            model,
            validate_count("n_samples", n_samples, minimum=0),
            validate_count("n_steps", sweep_count),
            None,
            get_thread_count(None),
        ):
            samples.append(
                _build_sample(matrix, stationary, prior, samples[0] if samples else None)
            )
            if callback is not None:
                callback()
        return samples


def fit_transition_matrix(
    C: Any,
    reversible: bool = False,
    mu: np.ndarray | None = None,
    method: str = "auto",
    maxiter: int = _DEFAULT_MAX_ITERATIONS,
    maxerr: float = 1e-8,
    rev_pisym: bool = False,
    return_statdist: bool = False,
    warn_not_converged: bool = True,
) -> Any:
    """deeptime's `transition_matrix`, with the reversible estimate of `MaximumLikelihoodMSM`.

    Options that select or truncate deeptime's iteration, `method` and a lower `maxiter`, run it.
    """
    is_default = method == "auto" and maxiter >= _DEFAULT_MAX_ITERATIONS and not rev_pisym
    if reversible and mu is None and is_default and (isinstance(C, np.ndarray) or issparse(C)):
        model = fit_reversible_model(C)
        if _is_complete(model) and model.row_counts.any():
            matrix = _build_matrix(model, issparse(C))
            return (matrix, model.stationary_distribution) if return_statdist else matrix
    return _original_transition_matrix(
        C, reversible, mu, method, maxiter, maxerr, rev_pisym, return_statdist, warn_not_converged
    )


def _fit_if_supported(estimator: Any, counts: TransitionCountModel) -> ReversibleModel | None:
    """The unconstrained reversible model, or None if the case is left to deeptime."""
    if not estimator.reversible or estimator.stationary_distribution_constraint is not None:
        return None
    model = fit_reversible_model(counts.count_matrix)
    if not model.row_counts.any():
        raise ValueError("the states have no transitions among themselves")
    return model if _is_complete(model) else None


def _is_complete(model: ReversibleModel) -> bool:
    return model.is_converged and len(model.states) == model.total_state_count


def _build_matrix(model: ReversibleModel, is_sparse: bool) -> np.ndarray | csr_array:
    return model.build_transition_matrix() if is_sparse else model.build_dense_transition_matrix()


def _build_sample(
    matrix: np.ndarray,
    stationary: np.ndarray,
    prior: MarkovStateModel,
    template: MarkovStateModel | None,
) -> MarkovStateModel:
    """deeptime's model of one sample. An earlier sample as `template` avoids the constructor.

    The constructor's check that the matrix is stochastic takes longer than sampling it.
    """
    if template is None:
        return MarkovStateModel(
            matrix,
            stationary,
            reversible=True,
            count_model=prior.count_model,
            transition_matrix_tolerance=prior.transition_matrix_tolerance,
        )
    sample = object.__new__(MarkovStateModel)
    vars(sample).update(
        vars(template), _transition_matrix=matrix, _stationary_distribution=stationary
    )
    return sample
