"""The base class of the regressors: the steps of a fit, and prediction."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    MultiOutputMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import r2_score
from sklearn.utils.validation import validate_data

from specfast._errors import ParameterHint, add_hint
from specfast._parameter_validation import (
    validate_flag,
)
from specfast._runtime.threads import get_thread_count, limit_blas_threads
from specfast._serialization import Saveable
from specfast.io.pairing import match_rows
from specfast.io.tables import Table, load_response_table, load_table
from specfast.regression.column_scaling import ScaledBasis, find_column_scales, scale_columns
from specfast.regression.fitted_model import FittedRegression, Solution
from specfast.regression.fitting import (
    build_fitted_model,
    compute_unexplained_fraction,
    select_by_cross_validation,
    select_by_stopping_rule,
)
from specfast.regression.input_validation import (
    NonFiniteSum,
    raise_non_finite,
    validate_matrix,
    validate_sample_weight,
)
from specfast.regression.model_selection.folds import build_folds, build_full_fold
from specfast.regression.model_selection.stopping_rules import validate_rule_parameters
from specfast.regression.parameters import is_auto, validate_common_parameters
from specfast.regression.problem import ComponentPath, Method, RegressionProblem
from specfast.regression.serialization import decode_fitted_model, encode_fitted_model
from specfast.regression.training_data import (
    TrainingData,
    build_training_data,
    exclude_rows,
    find_dominant_rows,
    load_matrix_table,
    load_sample_weight,
)
from specfast.regression.uncertainty import Jackknife

# With max_components="auto": the first path's length, and the factor by which a path is extended.
_INITIAL_PATH_LENGTH = 40
_PATH_GROWTH_FACTOR = 4
# Standardized columns must reduce the held-out error to this fraction, which noise does not.
_MAX_SCALED_ERROR_RATIO = 0.9


class _Selection(NamedTuple):
    solution: Solution
    counts: np.ndarray
    path_length: int
    is_truncated: bool


class KrylovRegressor(
    Saveable,
    ClassNamePrefixFeaturesOutMixin,
    MultiOutputMixin,
    RegressorMixin,
    TransformerMixin,
    BaseEstimator,
):
    """A subclass supplies `_solve_problem`. All fitted state is in one `FittedRegression`."""

    _method: ClassVar[Method]
    _stopping_rules: ClassVar[tuple[str, ...]] = ()
    _max_automatic_components: ClassVar[int] = _INITIAL_PATH_LENGTH

    n_components: int | str
    max_components: int | str
    cv: Any
    gap: int | str
    fit_intercept: bool
    response_period: Any
    jackknife: Any
    stopping_params: dict[str, float] | None
    memory_limit: float | None
    n_jobs: int | None
    _fitted_model: FittedRegression | None = None

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Fit every number of components, and select one.

        Parameters
        ----------
        X : array (rows, features), DataFrame, paths, or specfast.Files
            Rows in time order. The array is neither modified nor, in a linear fit, copied.
        y : array (rows,) or (rows, responses), paths, or specfast.Files
            Each response is fitted separately.
        groups : array (rows,), optional
            Each row's run: cross-validation holds out whole runs. The default is the runs that
            the files hold, or contiguous blocks of time if there is only one.
        sample_weight : array (rows,), or a list with an array for each run, optional
            Non-negative weights. A whole number is equivalent to repeating the row.
        """
        self._validate_parameters()
        data = build_training_data(self, X, load_matrix_table(X, self), y, groups, sample_weight)
        self._fitted_model = self._fit_components(data)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predictions (rows,) or (rows, responses), with `n_components_` components.

        With `return_std`, also the standard deviation of a new observation around each. It
        combines the held-out error with the jackknife error of the model at that row.
        """
        model, X, thread_count = self._prepare_prediction(X)
        if not validate_flag("return_std", return_std):
            return self._arrange_responses(model.compute_predictions(X, thread_count))
        jackknife = self._get_jackknife(ValueError)
        predictions, stds = model.compute_predictions_with_std(X, jackknife, thread_count)
        return self._arrange_responses(predictions), self._arrange_responses(stds)

    def predict_path(self, X: Any) -> np.ndarray:
        """Predictions (components, rows) or (components, rows, responses); row s - 1 has s.

        The path runs to `n_components` if that is a number, and otherwise over all counts that
        were compared. Beyond the rank of the data, the last model repeats.
        """
        model, X, thread_count = self._prepare_prediction(X)
        return self._arrange_responses(model.compute_prediction_path(X, thread_count))

    def transform(self, X: Any) -> np.ndarray:
        """Scores (rows, components), each with mean square 1 on the training rows.

        There is always at least one column. The scores of several responses are concatenated,
        except in PCR, whose components serve them all.
        """
        model, X, thread_count = self._prepare_prediction(X)
        counts = model.score_counts
        scores = model.compute_scores(X, max(counts), thread_count)
        if len(scores) == 1:
            return scores[0].T
        return np.concatenate([part[:n] for part, n in zip(scores, counts, strict=True)]).T

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R². Errors of angles are taken along the circle."""
        model = self._model
        table = self._load_matching_table(X)
        y_table = load_response_table(y, model.response_schema)
        x_rows, y_rows = match_rows(table.layout, y_table.layout)
        weights = load_sample_weight(sample_weight, len(table.values), x_rows)
        X, y = table.take_rows(x_rows).values, y_table.take_rows(y_rows).values
        predicted = model.compute_predictions(X, get_thread_count(self.n_jobs)).T
        if branches := model.angle_branches:
            y, predicted = (np.array(a, float).reshape(len(a), -1) for a in (y, predicted))
            for index, branch in branches:
                y[:, index] = branch.unwrap_angles(y[:, index])
                predicted[:, index] = branch.align_angles(predicted[:, index], y[:, index])
        return float(r2_score(y, predicted, sample_weight=weights))

    def mean_gradient(self, X: Any, sample_weight: Any = None) -> np.ndarray:
        """The mean gradient of `predict` over the rows: (features,) or (responses, features)."""
        model, X, thread_count = self._prepare_prediction(X)
        weights = validate_sample_weight(sample_weight, len(X))
        try:
            gradients = model.basis.compute_mean_gradients(
                X, model.coefficients, weights, thread_count
            )
        except NonFiniteSum:
            raise_non_finite(X)
        return gradients[0] if model.is_single_response else gradients

    @property
    def n_components_(self) -> int | np.ndarray:
        counts = self._model.component_counts
        return int(counts[0]) if self._model.is_single_response else counts

    @property
    def n_features_in_(self) -> int:
        return self._model.feature_count

    @property
    def feature_names_in_(self) -> np.ndarray:
        return require_attribute(self._model.feature_names, "feature_names_in_", "a DataFrame")

    @property
    def solver_(self) -> str:
        return self._model.solver_name

    @property
    def cv_rmse_(self) -> np.ndarray:
        curves = require_attribute(self._model.cv_rmse, "cv_rmse_", "n_components='cv'")
        return self._arrange_responses(curves)

    @property
    def residual_norms_(self) -> np.ndarray:
        curves = require_attribute(self._model.residual_norms, "residual_norms_", "a stopping rule")
        return self._arrange_responses(curves)

    @property
    def _model(self) -> FittedRegression:
        if self._fitted_model is None:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with "
                "appropriate arguments before using this estimator."
            )
        return self._fitted_model

    @property
    def _n_features_out(self) -> int:
        return sum(self._model.score_counts)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted_model is not None

    def _solve_problem(self, X: Any, problem: RegressionProblem) -> Solution:
        raise NotImplementedError

    def _can_scale_columns(self) -> bool:
        return False

    def _get_max_rank(self, row_count: int, feature_count: int) -> int:
        return min(row_count, feature_count)

    def _validate_parameters(self) -> None:
        validate_common_parameters(self, self._stopping_rules)

    def _fit_components(self, data: TrainingData) -> FittedRegression:
        # Non-finite sums are detected afterwards, and reported with their cause.
        with limit_blas_threads(), np.errstate(over="ignore", invalid="ignore"):
            try:
                selection = self._select_model(data)
                if self.n_components == "cv" and not selection.counts.all():
                    data, selection = self._refit_without_outliers(data, selection)
            except NonFiniteSum:
                raise_non_finite(data.X)
            solution, counts, path_length, is_truncated = selection
            model = build_fitted_model(
                data, solution, counts, path_length, self.n_components == "cv"
            )
        if is_truncated:
            cause = "the held-out error is still falling"
            if self.n_components != "cv":
                cause = "the stopping rule was not met"
            _warn_caller(
                f"{cause} at max_components={path_length}; increase it", ConvergenceWarning
            )
        return model

    def _select_model(self, data: TrainingData) -> _Selection:
        """Solve and select the counts. An automatic path is extended while that improves it."""
        max_rank = self._get_max_rank(*data.X.shape)
        if not isinstance(self.n_components, str):
            path_length = max_length = max(int(self.n_components), 1)
        elif isinstance(self.max_components, str):
            path_length = min(_INITIAL_PATH_LENGTH, max_rank)
            max_length = min(self._max_automatic_components, max_rank)
        else:
            path_length = max_length = min(int(self.max_components), max_rank)
        problem = self._build_problem(data, min(path_length, max_rank))
        while True:
            solution, counts, is_truncated = self._solve_in_best_scaling(data.X, problem)
            is_truncated &= solution.path.problem.component_count == path_length < max_rank
            if not is_truncated or path_length >= max_length:
                return _Selection(solution, counts, path_length, is_truncated)
            del solution  # Frees its basis before a longer one is allocated.
            path_length = min(_PATH_GROWTH_FACTOR * path_length, max_length)
            problem = replace(problem, component_count=path_length)

    def _solve_in_best_scaling(
        self, X: Any, problem: RegressionProblem
    ) -> tuple[Solution, np.ndarray, bool]:
        """If a few columns dominate X, keep standardized columns where they predict far better."""
        solution = self._solve_problem(X, problem)
        counts, is_truncated = self._select_component_counts(solution.path)
        if self.n_components == "cv" and self._can_scale_columns():
            max_error = _MAX_SCALED_ERROR_RATIO * compute_unexplained_fraction(
                solution.path, counts
            )
            if (scales := find_column_scales(X, problem.weights)) is not None:
                scaled = self._solve_problem(scale_columns(X, scales), problem)
                scaled_counts, is_scaled_truncated = self._select_component_counts(scaled.path)
                if compute_unexplained_fraction(scaled.path, scaled_counts) < max_error:
                    basis = ScaledBasis(scaled.basis, scales)
                    return scaled._replace(basis=basis), scaled_counts, is_scaled_truncated
        return solution, counts, is_truncated

    def _refit_without_outliers(
        self, data: TrainingData, selection: _Selection
    ) -> tuple[TrainingData, _Selection]:
        """One value of y can be so large that no least-squares model is better than a constant."""
        if not (rows := find_dominant_rows(data, np.flatnonzero(selection.counts == 0))):
            return data, selection
        reduced_data = exclude_rows(data, rows, bool(self.fit_intercept))
        reduced = self._select_model(reduced_data)
        if np.count_nonzero(reduced.counts) <= np.count_nonzero(selection.counts):
            return data, selection
        _warn_caller(
            f"y at row {', '.join(map(str, rows))} has a larger square than all other rows "
            "together, and was given zero weight",
            UserWarning,
        )
        return reduced_data, reduced

    def _build_problem(self, data: TrainingData, component_count: int) -> RegressionProblem:
        folds = []
        if self.n_components == "cv" or (self.jackknife and not is_auto(self.jackknife)):
            # Splitters read only the length of X, which may be on a cluster.
            X = data.X if isinstance(data.X, np.ndarray) else np.broadcast_to(0.0, data.X.shape)
            folds = build_folds(self.cv, self.gap, X, data.responses, data.groups, data.weights)
        return RegressionProblem(
            method=self._method,
            component_count=component_count,
            center=bool(self.fit_intercept),
            responses=data.responses,
            folds=[*folds, build_full_fold(data.X.shape[0])],
            thread_count=get_thread_count(self.n_jobs),
            memory_limit=self.memory_limit,
            needs_residuals=self.n_components in self._stopping_rules,
            weights=data.weights,
            samples_per_weight=data.samples_per_weight,
            groups=data.groups,
            jackknife=self.jackknife,
        )

    def _select_component_counts(self, path: ComponentPath) -> tuple[np.ndarray, bool]:
        """Each response's count, and whether the path is too short for one of them."""
        if not isinstance(self.n_components, str):
            return np.minimum(path.resolved_counts, self.n_components), False
        if self.n_components == "cv":
            return select_by_cross_validation(path)
        parameters = validate_rule_parameters(self.n_components, self.stopping_params)
        return select_by_stopping_rule(path, self.n_components, parameters)

    def _prepare_prediction(self, X: Any) -> tuple[FittedRegression, np.ndarray, int]:
        """The model, X as a matrix with its columns, and the thread count."""
        return self._model, self._load_matching_table(X).values, get_thread_count(self.n_jobs)

    def _load_matching_table(self, X: Any) -> Table:
        """Named columns are matched to those of the fit; scikit-learn checks all other input."""
        model = self._model
        values, layout = load_table(X, model.schema)
        matrix = validate_matrix(values, self)
        is_matched = layout.schema.names or (matrix is values and model.feature_names is None)
        if not is_matched or matrix.shape[1] != model.feature_count:
            validate_data(self, values, reset=False, skip_check_array=True)
        return Table(matrix, layout)

    def _arrange_responses(self, values: np.ndarray) -> np.ndarray:
        """Move the leading response axis to the end, or drop it if y was one-dimensional."""
        return values[0] if self._model.is_single_response else np.moveaxis(values, 0, -1)

    def _get_jackknife(self, error_type: type[Exception]) -> Jackknife:
        if (jackknife := self._model.jackknife) is None:
            raise add_hint(
                error_type(
                    "standard errors need the models of 2 or more folds, and none is stored"
                ),
                ParameterHint("jackknife", True, "and fit again"),
            )
        return jackknife

    def _serialize_state(self) -> dict[str, Any]:
        return {} if self._fitted_model is None else encode_fitted_model(self._fitted_model)

    def _restore_state(self, state: dict[str, Any]) -> None:
        if state:
            self._fitted_model = decode_fitted_model(state)


def require_attribute[Value](value: Value | None, name: str, condition: str) -> Value:
    """For a fitted attribute that exists only after some fits."""
    if value is None:
        raise AttributeError(f"{name} exists only after a fit with {condition}")
    return value


def _warn_caller(message: str, category: type[Warning]) -> None:
    warnings.warn(message, category, skip_file_prefixes=(str(Path(__file__).parent),))
