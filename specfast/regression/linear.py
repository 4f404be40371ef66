"""Linear PLS, CG and PCR."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from specfast._runtime.threads import limit_blas_threads
from specfast.regression.base import KrylovRegressor, require_attribute
from specfast.regression.docstrings import fill_shared_sections
from specfast.regression.fitted_model import LinearBasis, Solution
from specfast.regression.latent_structure import (
    LatentStructure,
    compute_outlier_scores,
    iterate_latent_structures,
)
from specfast.regression.problem import RegressionProblem
from specfast.regression.solvers.covariance import solve_on_moments
from specfast.regression.solvers.dispatch import compute_shift, solve_linear
from specfast.regression.solvers.distributed import RemoteRows, open_remote_table
from specfast.regression.training_data import build_training_data


class LinearRegressor(KrylovRegressor):
    _max_automatic_components = 640

    def __init__(
        self,
        n_components: int | str = "cv",
        *,
        max_components: int | str = "auto",
        cv: Any = 10,
        gap: int | str = "auto",
        fit_intercept: bool = True,
        response_period: Any = None,
        jackknife: bool | str = "auto",
        memory_limit: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.max_components = max_components
        self.cv = cv
        self.gap = gap
        self.fit_intercept = fit_intercept
        self.response_period = response_period
        self.jackknife = jackknife
        self.memory_limit = memory_limit
        self.n_jobs = n_jobs

    def compute_outlier_scores(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Hotelling's T² and the Q residual of each row, both (rows,) or (rows, responses).

        T² is the squared Mahalanobis distance of the row's scores from their training mean. Q is
        the squared distance of the row from its reconstruction by the components.
        """
        self._require_score_covariances()
        model, X, thread_count = self._prepare_prediction(X)
        with limit_blas_threads():
            t_squared, q_residuals = compute_outlier_scores(model, X, thread_count)
        return self._arrange_responses(t_squared), self._arrange_responses(q_residuals)

    @property
    def coef_(self) -> np.ndarray:
        return self._drop_single_response(self._model.coefficients)

    @property
    def intercept_(self) -> float | np.ndarray:
        model = self._model
        assert isinstance(model.basis, LinearBasis)
        intercepts = model.intercepts - np.einsum("rf,f->r", model.coefficients, model.basis.shift)
        return float(intercepts[0]) if model.is_single_response else intercepts

    @property
    def coef_std_(self) -> np.ndarray:
        jackknife = self._get_jackknife(AttributeError)
        variances = jackknife.compute_variance(jackknife.coefficient_deviations)
        return self._drop_single_response(np.sqrt(variances))

    @property
    def x_weights_(self) -> np.ndarray:
        return self._stack_components(lambda structure: structure.weights)

    @property
    def x_rotations_(self) -> np.ndarray:
        return self._stack_components(lambda structure: structure.rotations)

    @property
    def x_loadings_(self) -> np.ndarray:
        return self._stack_components(lambda structure: structure.loadings)

    @property
    def vip_(self) -> np.ndarray:
        self._require_score_covariances()
        with limit_blas_threads():
            scores = [part.compute_vip() for part in iterate_latent_structures(self._model)]
        return self._drop_single_response(np.array(scores))

    def _solve_problem(self, X: Any, problem: RegressionProblem) -> Solution:
        shift = compute_shift(X, problem)
        path, solver_name = solve_linear(X, shift, problem)
        return Solution(path, LinearBasis(shift), solver_name)

    def _require_score_covariances(self) -> None:
        condition = "specfast 0.3 or later; this model was saved by an earlier version"
        require_attribute(self._model.score_covariances, "the latent structure", condition)

    def _stack_components(self, select: Callable[[LatentStructure], np.ndarray]) -> np.ndarray:
        """(responses, features, components), with zero columns beyond a response's count."""
        self._require_score_covariances()
        model = self._model
        stacked = np.zeros((len(model.means), model.feature_count, max(model.score_counts)))
        with limit_blas_threads():
            for target, structure in zip(stacked, iterate_latent_structures(model), strict=True):
                target[:, : len(structure.weights)] = select(structure).T
        return self._drop_single_response(stacked)

    def _drop_single_response(self, values: np.ndarray) -> np.ndarray:
        return values[0] if self._model.is_single_response else values


class _DistributedRegressor(LinearRegressor):
    def fit(  # type: ignore[override]
        self, X: Any, y: Any, groups: Any = None, client: Any = None, sample_weight: Any = None
    ) -> Self:
        """Fit every number of components, and select one.

        Parameters
        ----------
        X : array (rows, features), DataFrame, paths, or specfast.Files
            Rows in time order. The array is neither modified nor copied.
        y : array (rows,) or (rows, responses), paths, or specfast.Files
            Each response is fitted separately.
        groups : array (rows,), optional
            Each row's run: cross-validation holds out whole runs. The default is the runs that
            the files hold, or contiguous blocks of time if there is only one.
        client : dask.distributed.Client, optional
            Its workers read the files of X, and return only cross-products.
        sample_weight : array (rows,), or a list with an array for each run, optional
            Non-negative weights. A whole number is equivalent to repeating the row.
        """
        if client is None:
            return super().fit(X, y, groups, sample_weight)
        self._validate_parameters()
        table = open_remote_table(client, X, self)
        data = build_training_data(self, X, table, y, groups, sample_weight)
        self._fitted_model = self._fit_components(data)
        return self

    def _solve_problem(self, X: Any, problem: RegressionProblem) -> Solution:
        if not isinstance(X, RemoteRows):
            return super()._solve_problem(X, problem)
        shift = X.approximate_means if problem.center else np.zeros(X.shape[1])
        path = solve_on_moments(partial(X.compute_moments, shift, problem), X.shape[1], problem)
        return Solution(path, LinearBasis(shift), "covariance")


class _RegressorWithStoppingRules(_DistributedRegressor):
    def __init__(
        self,
        n_components: int | str = "cv",
        *,
        max_components: int | str = "auto",
        cv: Any = 10,
        gap: int | str = "auto",
        stopping_params: dict[str, float] | None = None,
        fit_intercept: bool = True,
        response_period: Any = None,
        jackknife: bool | str = "auto",
        memory_limit: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            n_components,
            max_components=max_components,
            cv=cv,
            gap=gap,
            fit_intercept=fit_intercept,
            response_period=response_period,
            jackknife=jackknife,
            memory_limit=memory_limit,
            n_jobs=n_jobs,
        )
        self.stopping_params = stopping_params


@fill_shared_sections
class PLS(_RegressorWithStoppingRules):
    """Partial least squares: minimizes `|y - Xβ|` over the Krylov space of XᵀX and Xᵀy.

    Parameters
    ----------
    n_components : int, "cv" or "discrepancy"
        The dimension of the space, or the rule that selects it.
    {selection}
    {stopping}
    {common}

    Attributes
    ----------
    {coefficients}
    {attributes}
    {residuals}
    """

    _method = "pls"
    _stopping_rules = ("discrepancy",)


@fill_shared_sections
class CG(_RegressorWithStoppingRules):
    """Conjugate gradient regression: minimizes `|Xᵀ(y - Xβ)|` over the same space as PLS.

    Parameters
    ----------
    n_components : int, "cv", "discrepancy" or "nemirovskii"
        The dimension of the space, or the rule that selects it.
    {selection}
    {stopping}
        For "nemirovskii": `epsilon` and `delta`, the errors of XᵀX/n and of Xᵀy/n, and `tau`.
    {common}

    Attributes
    ----------
    {coefficients}
    {attributes}
    {residuals}
    """

    _method = "cg"
    _stopping_rules = ("discrepancy", "nemirovskii")


@fill_shared_sections
class PCR(_DistributedRegressor):
    """Principal component regression: least squares on the leading eigenvectors of XᵀX.

    Parameters
    ----------
    n_components : int or "cv"
        The number of eigenvectors, or the rule that selects it.
    {selection}
    {common}

    Attributes
    ----------
    {coefficients}
    {attributes}
    """

    _method = "pcr"
