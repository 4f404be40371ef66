"""The immutable result of a fit."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from specfast._core import regression as core
from specfast.io.schema import Schema
from specfast.regression.angles import AngleBranch
from specfast.regression.input_validation import NO_VALUES, ensure_aligned, raise_non_finite
from specfast.regression.problem import ComponentPath
from specfast.regression.uncertainty import Jackknife


class Basis(Protocol):
    """The functions of a row that a model's coefficients multiply."""

    def evaluate_functions(
        self, X: np.ndarray, coefficients: np.ndarray, thread_count: int
    ) -> np.ndarray:
        """The linear combinations with these coefficients on X, as (functions, rows)."""

    def compute_mean_gradients(
        self, X: np.ndarray, coefficients: np.ndarray, weights: np.ndarray | None, thread_count: int
    ) -> np.ndarray:
        """Their gradients (functions, features), averaged over the rows of X with `weights`."""


class LinearBasis(NamedTuple):
    """The columns of `X - shift`."""

    shift: np.ndarray

    def evaluate_functions(
        self, X: np.ndarray, coefficients: np.ndarray, thread_count: int
    ) -> np.ndarray:
        rows = core.Rows(X, ensure_aligned(self.shift), NO_VALUES)
        return rows.multiply(coefficients, thread_count)

    def compute_mean_gradients(
        self, X: np.ndarray, coefficients: np.ndarray, weights: np.ndarray | None, thread_count: int
    ) -> np.ndarray:
        return coefficients.copy()


class Solution(NamedTuple):
    """What an estimator's `_solve_problem` returns: a path, and the basis of its directions."""

    path: ComponentPath
    basis: Basis
    solver_name: str
    gamma: float | None = None
    rank: int | None = None
    ar_coefficients: np.ndarray | None = None
    # Of new observations, where the held-out errors are those of filtered rows.
    residual_variances: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class FittedRegression:
    """Arrays are laid out as in `ComponentPath`, but scores have mean square 1, not norm 1."""

    basis: Basis
    directions: np.ndarray
    offsets: np.ndarray
    steps: np.ndarray
    means: np.ndarray
    component_counts: np.ndarray
    coefficients: np.ndarray  # (responses, basis size): the sum of the selected components
    intercepts: np.ndarray
    path_length: int
    is_single_response: bool
    feature_count: int
    feature_names: np.ndarray | None
    schema: Schema
    response_schema: Schema
    solver_name: str
    cv_rmse: np.ndarray | None = None  # (responses, path_length + 1)
    residual_norms: np.ndarray | None = None
    gamma: float | None = None
    rank: int | None = None
    ar_coefficients: np.ndarray | None = None
    jackknife: Jackknife | None = None
    # Linear models: Cov(score, X) of the selected components, and the means of `X - shift`.
    score_covariances: np.ndarray | None = None
    column_means: np.ndarray | None = None
    angle_branches: tuple[tuple[int, AngleBranch], ...] = ()  # by response index

    @property
    def score_counts(self) -> list[int]:
        """The number of columns that `transform` returns for each set of directions."""
        counts = np.maximum(self.component_counts, 1).tolist()
        return counts if len(counts) == len(self.directions) else [max(counts)]

    def evaluate_functions(
        self, X: np.ndarray, coefficients: np.ndarray, thread_count: int
    ) -> np.ndarray:
        """The last axis of `coefficients` is replaced by one for the rows of X."""
        flat_coefficients = ensure_aligned(coefficients).reshape(-1, coefficients.shape[-1])
        values = self.basis.evaluate_functions(X, flat_coefficients, thread_count)
        if not np.isfinite(values[-1]).all():
            raise_non_finite(X)
        return values.reshape(*coefficients.shape[:-1], -1)

    def compute_scores(self, X: np.ndarray, count: int, thread_count: int) -> np.ndarray:
        """(responses, count, rows), where the first axis has length 1 for PCR."""
        scores = self.evaluate_functions(X, self.directions[:, :count], thread_count)
        scores -= self.offsets[:, :count, None]
        return scores

    def compute_predictions(self, X: np.ndarray, thread_count: int) -> np.ndarray:
        """(responses, rows)."""
        values = self.evaluate_functions(X, self.coefficients, thread_count)
        values += self.intercepts[:, None]
        return self._wrap_angles(values)

    def compute_predictions_with_std(
        self, X: np.ndarray, jackknife: Jackknife, thread_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Both (responses, rows), from one evaluation of the basis."""
        coefficients = np.concatenate([self.coefficients[None], jackknife.coefficient_deviations])
        values = self.evaluate_functions(X, coefficients, thread_count)
        deviations = values[1:]
        deviations += jackknife.intercept_deviations[..., None]
        variances = jackknife.compute_variance(deviations) + jackknife.residual_variances[:, None]
        return self._wrap_angles(values[0] + self.intercepts[:, None]), np.sqrt(variances)

    def compute_prediction_path(self, X: np.ndarray, thread_count: int) -> np.ndarray:
        """(responses, path_length, rows)."""
        response_count, count = self.steps.shape
        path = self.compute_scores(X, count, thread_count)
        if len(path) != response_count:
            path = path.repeat(response_count, 0)
        # In place and one component at a time, because the path may be far larger than X.
        for index in range(count):
            path[:, index] *= self.steps[:, index, None]
            path[:, index] += path[:, index - 1] if index else self.means[:, None]
        if self.path_length > count:
            path = path[:, np.minimum(np.arange(self.path_length), count - 1)]
        return self._wrap_angles(path)

    def _wrap_angles(self, values: np.ndarray) -> np.ndarray:
        for index, branch in self.angle_branches:
            values[index] = branch.wrap_angles(values[index])
        return values
