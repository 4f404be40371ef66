"""PLS on rows whose dependence in time has been filtered out."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from specfast._core import regression as core
from specfast._parameter_validation import is_integer, require_parameter
from specfast._runtime.threads import limit_blas_threads
from specfast.regression.autoregression import fit_whitening_filter
from specfast.regression.docstrings import fill_shared_sections
from specfast.regression.fitted_model import LinearBasis, Solution
from specfast.regression.input_validation import NO_VALUES, require_finite
from specfast.regression.latent_structure import compute_outlier_scores
from specfast.regression.linear import LinearRegressor
from specfast.regression.model_selection.folds import Fold, build_folds, drop_empty_folds
from specfast.regression.model_selection.row_ranges import (
    intersect_ranges,
    list_row_indices,
    slice_ranges,
)
from specfast.regression.parameters import is_auto
from specfast.regression.problem import ComponentPath, RegressionProblem, sum_components
from specfast.regression.solvers.dispatch import compute_shift, solve_linear

MAX_ORDER = 256
# Dropping the filter in error gives spurious coefficients, so the evidence must be strong.
_SIGNIFICANCE_LEVEL = 0.005
# Sums over this many blocks of time are treated as independent.
_TEST_BLOCK_COUNT = 20
# After a regression of one random walk on others, n (1 - ρ) of the residuals seldom exceeds the
# first number plus the second for each component.
_UNIT_ROOT_BASE = 30
_UNIT_ROOT_PER_COMPONENT = 10
# Bounds on the required 1 - ρ. A little white noise on top of a random walk stays below the first.
_DECORRELATION_RANGE = (0.1, 0.5)


@fill_shared_sections
class CorrectedPLS(LinearRegressor):
    """PLS for strongly dependent or drifting series, on which plain PLS finds spurious relations.

    X and y pass through the autoregressive filter that whitens y within each run, and PLS is
    fitted to the filtered rows. Its coefficients apply to X as it is. `groups` marks the runs.

    Parameters
    ----------
    n_components : int or "cv"
        The dimension of the Krylov space, or the rule that selects it. Held-out errors are those
        of the filtered rows.
    order : "auto" or int
        The filter's order. "auto" selects up to 10 by the Bayesian information criterion, or 0
        if the filter amplifies white noise in X so much that plain PLS predicts better.
    {selection}
    {common}

    Attributes
    ----------
    ar_coef_ : ndarray (order,)
        A filtered row is `x[t] - Σ ar_coef_[k - 1] x[t - k]`. Several responses share one filter.
    {coefficients}
    {attributes}
    """

    _method = "pls"

    def __init__(
        self,
        n_components: int | str = "cv",
        *,
        order: int | str = "auto",
        max_components: int | str = "auto",
        cv: Any = 10,
        gap: int | str = "auto",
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
        self.order = order

    @property
    def ar_coef_(self) -> np.ndarray:
        assert self._model.ar_coefficients is not None
        return self._model.ar_coefficients

    def _validate_parameters(self) -> None:
        super()._validate_parameters()
        expected = f"'auto' or an integer from 0 to {MAX_ORDER}"
        require_parameter(
            is_auto(self.order) or is_integer(self.order, 0, MAX_ORDER),
            "order",
            expected,
            self.order,
        )

    def compute_outlier_scores(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Hotelling's T² and the Q residual of the filtered rows of one run.

        Both are NaN for the first `order` rows, which have no filtered value.
        """
        if not (order := len(self.ar_coef_)):
            return super().compute_outlier_scores(X)
        self._require_score_covariances()
        model, X, thread_count = self._prepare_prediction(X)
        scores = np.full((2, len(model.means), len(X)), np.nan)
        if len(X) > order:
            filter_coefficients = _build_filter(self.ar_coef_)
            with limit_blas_threads():
                scores[..., order:] = compute_outlier_scores(
                    model, X, thread_count, filter_coefficients
                )
        return self._arrange_responses(scores[0]), self._arrange_responses(scores[1])

    def _solve_problem(self, X: np.ndarray, problem: RegressionProblem) -> Solution:
        groups = problem.groups
        starts = NO_VALUES if groups is None else 1 + np.flatnonzero(groups[1:] != groups[:-1])
        bounds = np.r_[0, starts, len(X)].astype(np.int64)
        coefficients = fit_whitening_filter(
            problem.responses, bounds, self.order, problem.center, problem.weights
        )
        if not len(coefficients):
            return self._solve_unfiltered(X, problem)
        shift = compute_shift(X, problem)
        rows, filter_coefficients = core.Rows(X, shift, NO_VALUES), _build_filter(coefficients)
        filtered_problem = _filter_problem(problem, bounds, filter_coefficients)
        path, solver_name = solve_linear(X, shift, filtered_problem, filter_coefficients)
        if problem.center:
            path = _restore_level(path, rows, problem)
        solution = Solution(path, LinearBasis(shift), solver_name, ar_coefficients=coefficients)
        if self.order != "auto" and path.fold_paths is None:
            return solution

        predictions, _ = self._predict_training_rows(rows, path)
        residuals = problem.responses - predictions
        variances = np.average(np.square(residuals), axis=1, weights=problem.weights)
        if self.order == "auto" and _has_attenuation(
            predictions, filter_coefficients, filtered_problem
        ):
            plain = self._solve_unfiltered(X, self._ensure_folds(X, problem))
            predictions, counts = self._predict_training_rows(rows, plain.path)
            if _has_lower_error(plain.path, counts, variances) and _is_stationary(
                problem.responses - predictions, counts, bounds, problem.weights
            ):
                return plain
        return solution._replace(residual_variances=variances)

    def _predict_training_rows(
        self, rows: core.Rows, path: ComponentPath
    ) -> tuple[np.ndarray, np.ndarray]:
        """Predictions with the selected component counts, and those counts."""
        counts, _ = self._select_component_counts(path)
        slopes, intercepts = sum_components(path, counts)
        return rows.multiply(slopes, path.problem.thread_count) + intercepts[:, None], counts

    def _solve_unfiltered(self, X: np.ndarray, problem: RegressionProblem) -> Solution:
        return super()._solve_problem(X, problem)._replace(ar_coefficients=NO_VALUES)

    def _ensure_folds(self, X: np.ndarray, problem: RegressionProblem) -> RegressionProblem:
        if len(problem.folds) > 1:
            return problem
        folds = build_folds(
            self.cv, self.gap, X, problem.responses, problem.groups, problem.weights
        )
        return replace(problem, folds=folds + problem.folds)


def _build_filter(ar_coefficients: np.ndarray) -> np.ndarray:
    """The factors of `order + 1` consecutive rows, the oldest first."""
    return np.append(-ar_coefficients[::-1], 1)


def _apply_filter(series: np.ndarray, filter_coefficients: np.ndarray) -> np.ndarray:
    columns = (core.Rows(y[:, None], np.zeros(1), filter_coefficients) for y in series)
    return np.vstack([column.multiply(np.ones((1, 1)), 1) for column in columns])


def _has_attenuation(
    predictions: np.ndarray, filter_coefficients: np.ndarray, filtered_problem: RegressionProblem
) -> bool:
    """Whether white noise in X, which the filter amplifies, may have shrunk the coefficients.

    If the filtered model is correct, its residuals are uncorrelated with the filtered predictions
    of the adjacent rows. A constant model cannot be tested, and is suspect.
    """
    filtered = _apply_filter(predictions, filter_coefficients)
    is_usable = np.zeros(filtered.shape[1], bool)
    is_usable[list_row_indices(filtered_problem.folds[-1].train)] = True
    row_weights = is_usable[:-2] & is_usable[1:-1] & is_usable[2:]
    if filtered_problem.weights is not None:
        row_weights = row_weights * filtered_problem.weights[1:-1]
    if not row_weights.any():
        return False
    residuals = (filtered_problem.responses - filtered)[:, 1:-1]
    residuals -= np.average(residuals, axis=1, weights=row_weights)[:, None]
    products = residuals * (filtered[:, :-2] + filtered[:, 2:]) * row_weights
    block_starts = np.arange(0, products.shape[1], -(-products.shape[1] // _TEST_BLOCK_COUNT))
    block_sums = np.add.reduceat(products, block_starts, axis=1)
    degrees_of_freedom = max(1, len(block_starts) - 1)
    standard_errors = block_sums.std(axis=1) / np.sqrt(degrees_of_freedom)
    critical_value = special.stdtrit(degrees_of_freedom, 1 - _SIGNIFICANCE_LEVEL)
    is_correlated = block_sums.mean(axis=1) > critical_value * standard_errors
    return bool((is_correlated | (np.ptp(predictions, axis=1) == 0)).any())


def _has_lower_error(path: ComponentPath, counts: np.ndarray, variances: np.ndarray) -> bool:
    """Whether the held-out mean squared errors of `path` are on average below `variances`."""
    errors = path.fold_errors[:, np.arange(len(counts)), counts].sum(axis=0)
    ratios = errors / np.maximum(variances * path.problem.test_weights.sum(), 1e-300)
    return bool(len(path.fold_errors) and ratios[variances > 0].sum() < np.sum(variances > 0))


def _is_stationary(
    residuals: np.ndarray, counts: np.ndarray, bounds: np.ndarray, weights: np.ndarray | None
) -> bool:
    """A residual-based cointegration test: a spurious regression leaves a unit root."""
    weights = np.ones(bounds[-1]) if weights is None else weights
    pair_weights = weights[1:] * (weights[:-1] > 0)
    pair_weights[bounds[1:-1] - 1] = 0
    # Half the Durbin-Watson statistic is 1 - ρ, for the lag-1 autocorrelation ρ.
    half_differences = np.square(np.diff(residuals)) @ pair_weights / 2
    critical_values = _UNIT_ROOT_BASE + _UNIT_ROOT_PER_COMPONENT * counts
    thresholds = np.clip(critical_values / np.count_nonzero(pair_weights), *_DECORRELATION_RANGE)
    return bool((half_differences >= thresholds * (np.square(residuals) @ weights)).all())


def _filter_problem(
    problem: RegressionProblem, bounds: np.ndarray, filter_coefficients: np.ndarray
) -> RegressionProblem:
    """Filtered row i ends at row `i + order`, has its weight, and must begin in the same run."""
    order, row_count = len(filter_coefficients) - 1, bounds[-1]
    is_long = np.diff(bounds) > order
    usable = np.stack([bounds[:-1][is_long] + order, bounds[1:][is_long]], axis=1).ravel()
    *folds, full_fold = (
        Fold(*(slice_ranges(intersect_ranges(rows, usable), order, row_count) for rows in fold))
        for fold in problem.folds
    )
    weights = None if problem.weights is None else problem.weights[order:]
    if folds and not (folds := drop_empty_folds(folds, weights)):
        raise ValueError(f"too few runs are longer than order={order} to cross-validate")
    responses = _apply_filter(problem.responses, filter_coefficients)
    return replace(
        problem, responses=responses, folds=[*folds, full_fold], weights=weights, groups=None
    )


def _restore_level(
    path: ComponentPath, rows: core.Rows, problem: RegressionProblem
) -> ComponentPath:
    """A filter with a unit root removes the level, so that comes from the unfiltered rows."""
    row_count = problem.responses.shape[1]
    weights = np.ones(row_count) if problem.weights is None else problem.weights
    fractions = weights[None] / problem.train_weights[-1]
    mean_row = rows.multiply_transposed(fractions, False, problem.thread_count)[0]
    require_finite(mean_row)
    means = np.average(problem.responses, axis=1, weights=problem.weights)
    fold_paths = path.fold_paths and path.fold_paths._replace(
        offsets=path.fold_paths.directions @ mean_row, means=means
    )
    return replace(path, offsets=path.directions @ mean_row, means=means, fold_paths=fold_paths)
