"""Kernel PLS, CG and PCR."""

from typing import Any

import numpy as np

from specfast._parameter_validation import (
    is_finite_number,
    is_integer,
    require_parameter,
    validate_choice,
)
from specfast.regression.base import KrylovRegressor, require_attribute
from specfast.regression.docstrings import fill_shared_sections
from specfast.regression.fitted_model import Solution
from specfast.regression.problem import RegressionProblem
from specfast.regression.solvers.kernel_dispatch import KernelParameters, solve_kernel
from specfast.regression.solvers.low_rank import MAX_RANK

_KERNELS = ("rbf", "laplacian", "poly", "polynomial", "linear", "precomputed")
_SOLVERS = ("auto", "dense", "low_rank", "matrix_free", "nystrom")
MAX_DEGREE = 64


class KernelRegressor(KrylovRegressor):
    def __init__(
        self,
        n_components: int | str = "cv",
        *,
        max_components: int | str = "auto",
        cv: Any = 10,
        gap: int | str = "auto",
        kernel: str = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        solver: str = "auto",
        rank: int | None = None,
        random_state: Any = 0,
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
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.solver = solver
        self.rank = rank
        self.random_state = random_state
        self.fit_intercept = fit_intercept
        self.response_period = response_period
        self.jackknife = jackknife
        self.memory_limit = memory_limit
        self.n_jobs = n_jobs

    def mean_gradient(self, X: Any, sample_weight: Any = None) -> np.ndarray:
        """The mean gradient of `predict` over the rows: (features,) or (responses, features)."""
        if self.kernel == "precomputed":
            raise ValueError("a precomputed kernel has no gradient with respect to the features")
        return super().mean_gradient(X, sample_weight)

    @property
    def gamma_(self) -> float:
        return require_attribute(self._model.gamma, "gamma_", "a kernel that has a gamma")

    @property
    def rank_(self) -> int:
        return require_attribute(self._model.rank, "rank_", "the 'low_rank' or 'nystrom' solver")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = isinstance(self.kernel, str) and self.kernel == "precomputed"
        return tags

    def _validate_parameters(self) -> None:
        super()._validate_parameters()
        validate_choice("kernel", self.kernel, _KERNELS)
        validate_choice("solver", self.solver, _SOLVERS)
        is_valid = self.gamma is None or is_finite_number(self.gamma, above=1e-300)
        require_parameter(is_valid, "gamma", "None or a number above 0", self.gamma)
        is_valid = is_integer(self.degree, 1, MAX_DEGREE)
        require_parameter(is_valid, "degree", f"an integer from 1 to {MAX_DEGREE}", self.degree)
        is_polynomial = self.kernel.startswith("poly")
        is_valid = is_finite_number(self.coef0) and (self.coef0 >= 0 or not is_polynomial)
        expected = "at least 0, which keeps the kernel positive semi-definite"
        require_parameter(is_valid, "coef0", expected, self.coef0)
        if self.solver == "nystrom":
            expected = f"an integer from 1 to {MAX_RANK} for 'nystrom'"
            require_parameter(is_integer(self.rank, 1, MAX_RANK), "rank", expected, self.rank)
        else:
            require_parameter(self.rank is None, "rank", "None unless solver='nystrom'", self.rank)
        if self.kernel == "precomputed":
            is_valid = self.solver not in ("low_rank", "nystrom")
            expected = "'auto' or 'dense' for a precomputed kernel"
            require_parameter(is_valid, "solver", expected, self.solver)

    def _can_scale_columns(self) -> bool:
        """An explicit gamma refers to the columns' own units."""
        return self.gamma is None and self.kernel not in ("linear", "precomputed")

    def _get_max_rank(self, row_count: int, feature_count: int) -> int:
        return row_count

    def _solve_problem(self, X: np.ndarray, problem: RegressionProblem) -> Solution:
        parameters = KernelParameters(
            name="poly" if self.kernel == "polynomial" else self.kernel,
            gamma=self.gamma,
            degree=self.degree,
            coef0=self.coef0,
            solver=self.solver,
            rank=self.rank,
            random_state=self.random_state,
            is_cross_validated=self.n_components == "cv",
        )
        return solve_kernel(X, parameters, problem)


class _RegressorWithStoppingRules(KernelRegressor):
    _stopping_rules = ("discrepancy",)

    def __init__(
        self,
        n_components: int | str = "cv",
        *,
        max_components: int | str = "auto",
        cv: Any = 10,
        gap: int | str = "auto",
        kernel: str = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        solver: str = "auto",
        rank: int | None = None,
        random_state: Any = 0,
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
            kernel=kernel,
            gamma=gamma,
            degree=degree,
            coef0=coef0,
            solver=solver,
            rank=rank,
            random_state=random_state,
            fit_intercept=fit_intercept,
            response_period=response_period,
            jackknife=jackknife,
            memory_limit=memory_limit,
            n_jobs=n_jobs,
        )
        self.stopping_params = stopping_params


@fill_shared_sections
class KernelPLS(_RegressorWithStoppingRules):
    """Kernel partial least squares: minimizes `|y - Kα|` over the Krylov space of K and y.

    Parameters
    ----------
    n_components : int, "cv" or "discrepancy"
        The dimension of the space, or the rule that selects it.
    {selection}
    {kernel}
    {stopping}
    {common}

    Attributes
    ----------
    {attributes}
    {kernel_attributes}
    {residuals}
    """

    _method = "pls"


@fill_shared_sections
class KernelCG(_RegressorWithStoppingRules):
    """Kernel conjugate gradient: minimizes `(y - Kα)ᵀ K (y - Kα)` over the same space as PLS.

    Parameters
    ----------
    n_components : int, "cv" or "discrepancy"
        The dimension of the space, or the rule that selects it.
    {selection}
    {kernel}
    {stopping}
    {common}

    Attributes
    ----------
    {attributes}
    {kernel_attributes}
    {residuals}
    """

    _method = "cg"


@fill_shared_sections
class KernelPCR(KernelRegressor):
    """Kernel principal component regression: least squares on the leading eigenvectors of K.

    Parameters
    ----------
    n_components : int or "cv"
        The number of eigenvectors, or the rule that selects it.
    {selection}
    {kernel}
    {common}

    Attributes
    ----------
    {attributes}
    {kernel_attributes}
    """

    _method = "pcr"
