"""scikit-learn's `PLSRegression` computed by specfast's native passes over X."""

import warnings
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.cross_decomposition import _pls
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from specfast._core import regression as core
from specfast._runtime.interrupts import multiply_matrices, run_interruptibly
from specfast._runtime.threads import get_thread_count, limit_blas_threads
from specfast.regression.input_validation import (
    EPSILON,
    NO_VALUES,
    NonFiniteSum,
    ensure_aligned,
    is_native_matrix,
    raise_non_finite,
)
from specfast.regression.solvers.pls2 import fit_joint_components

__all__ = ["PLSRegression"]


class PLSRegression(_pls.PLSRegression):
    """A faster `sklearn.cross_decomposition.PLSRegression`, with its parameters and attributes.

    X is not copied, so `copy=False` saves nothing. Components beyond the rank of X are zero, where
    the original fits rounding errors.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model to X (samples, features) and y (samples,) or (samples, targets)."""
        X, y, input_attributes = self._validate_fit_inputs(X, y)
        Y = y.reshape(len(y), -1)
        if self.n_components > min(X.shape):
            raise ValueError(
                f"`n_components` upper bound is {min(X.shape)}. Got {self.n_components} instead. "
                "Reduce `n_components`."
            )
        with limit_blas_threads(), np.errstate(over="ignore", invalid="ignore"):
            try:
                fit = fit_joint_components(
                    X,
                    Y,
                    self.n_components,
                    self.scale,
                    self.max_iter,
                    self.tol,
                    get_thread_count(None),
                )
            except NonFiniteSum:
                self._raise_non_finite(X)
            y_loadings = fit.y_loadings.T
            if len(y_loadings) == 1:
                y_rotations = y_loadings / (np.vdot(y_loadings, y_loadings) or 1.0)
            else:
                y_rotations = run_interruptibly(
                    partial(_compute_rotations, y_loadings), self.n_components
                )
            coefficients = (
                multiply_matrices(y_loadings, fit.rotations) * fit.y_std[:, None] / fit.x_std
            )

        for _ in range(fit.iteration_counts.count(self.max_iter)):
            warnings.warn("Maximum number of iterations reached", ConvergenceWarning, stacklevel=2)
        if fit.is_y_exhausted:
            warnings.warn(
                f"y residual is constant at iteration {len(fit.iteration_counts)}", stacklevel=2
            )

        if not self.copy:
            for array, mean, std in ((X, fit.x_mean, fit.x_std), (Y, fit.y_mean, fit.y_std)):
                if array.dtype == np.float64 and array.flags.writeable:
                    array -= mean
                    array /= std

        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(input_attributes)
        self._predict_1d, self._norm_y_weights = y.ndim == 1, False
        self._x_mean, self._x_std = fit.x_mean, fit.x_std
        self._y_mean, self._y_std = fit.y_mean, fit.y_std
        self.x_weights_, self.y_weights_ = fit.weights.T, y_loadings.copy()
        self.x_loadings_, self.y_loadings_ = fit.loadings.T, y_loadings
        self.x_rotations_, self.y_rotations_ = fit.rotations.T, y_rotations
        self.x_scores_ = self._x_scores = fit.x_scores.T
        self.y_scores_ = self._y_scores = fit.y_scores.T
        self.coef_, self.intercept_ = coefficients, fit.y_mean
        self.n_iter_ = fit.iteration_counts
        self._n_features_out = self.n_components
        return self

    def predict(self, X: Any, copy: bool = True) -> np.ndarray:
        """Predict the targets of X."""
        if not copy:
            return super().predict(X, copy=False)
        check_is_fitted(self)
        values = self._multiply_centered(X, self.coef_)
        values += self.intercept_
        return values.ravel() if self._predict_1d else values

    def transform(self, X: Any, y: Any = None, copy: bool = True) -> Any:
        """The scores of X; if y is given, the scores of X and of y."""
        if not copy:
            return super().transform(X, y, copy=False)
        check_is_fitted(self)
        scores = self._multiply_centered(X, self.x_rotations_.T / self._x_std)
        if y is None:
            return scores
        y = check_array(y, input_name="y", ensure_2d=False, dtype=np.float64)
        return scores, (y.reshape(len(y), -1) - self._y_mean) / self._y_std @ self.y_rotations_

    def _validate_fit_inputs(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
        """scikit-learn's validation, skipped for native inputs, and the attributes that it sets."""
        is_typical = (
            type(self.n_components) is type(self.max_iter) is int
            and min(self.n_components, self.max_iter) > 0
            and type(self.scale) is type(self.copy) is bool
            and type(self.tol) is float
            and 0 <= self.tol < 1
        )
        if not is_typical:
            self._validate_params()
        if (
            is_native_matrix(X)
            and type(y) is np.ndarray
            and y.ndim in (1, 2)
            and is_native_matrix(y[:, None] if y.ndim == 1 else y)
            and len(y) == len(X) > 1
            and np.isfinite(y).all()
        ):
            return X, y, {"n_features_in_": X.shape[1]}
        check_consistent_length(X, y)
        recorder = PLSRegression()
        X = self._convert_matrix(recorder, X, ensure_min_samples=2)
        y = check_array(y, input_name="y", dtype=np.float64, ensure_2d=False)
        input_attributes = {
            name: value for name, value in vars(recorder).items() if name.endswith("_in_")
        }
        return X, np.require(y, requirements="A"), input_attributes

    @staticmethod
    def _convert_matrix(model: PLSRegression, X: Any, **options: Any) -> np.ndarray:
        dtypes = [np.float64, np.float32]
        X = validate_data(model, X, dtype=dtypes, ensure_all_finite=False, **options)
        return np.require(X, X.dtype.newbyteorder("="), "A")

    def _multiply_centered(self, X: Any, weights: np.ndarray) -> np.ndarray:
        is_typical = is_native_matrix(X) and not hasattr(self, "feature_names_in_")
        if not is_typical or X.shape[1] != self.n_features_in_:
            X = self._convert_matrix(self, X, reset=False)
        rows = core.Rows(X, ensure_aligned(self._x_mean), NO_VALUES)
        values = rows.multiply(ensure_aligned(np.asarray(weights, float)), get_thread_count(None))
        if not np.isfinite(values[0]).all():
            self._raise_non_finite(X)
        return values.T

    def _raise_non_finite(self, X: np.ndarray) -> NoReturn:
        """Raise scikit-learn's own error for NaN or infinity, or else ours for overflow."""
        check_array(X, input_name="X", estimator=self)
        raise_non_finite(X)


def _compute_rotations(loadings: np.ndarray) -> np.ndarray:
    # This is the cut-off of SciPy's pinv, which scikit-learn calls.
    return loadings @ np.linalg.pinv(loadings.T @ loadings, loadings.shape[1] * EPSILON)
