"""Standard errors by the delete-a-block jackknife over the cross-validation folds.

A fold omits a contiguous block of time or whole runs, so the spread of the folds' models includes
the dependence between rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from specfast.regression.problem import ComponentPath, sum_components

# Standard errors are scaled so that normal intervals reach this quantile of Student's t.
_CALIBRATED_QUANTILE = 0.975


@dataclass(frozen=True, eq=False)
class Jackknife:
    """Each fold's model minus the full model. The first two axes are fold and response."""

    coefficient_deviations: np.ndarray
    intercept_deviations: np.ndarray
    variance_factors: np.ndarray  # (folds,)
    residual_variances: np.ndarray  # (responses,): held-out mean squared error

    def compute_variance(self, deviations: np.ndarray) -> np.ndarray:
        """The variance of any estimate, from its deviation in each fold along the first axis."""
        return np.einsum("f,f...,f...->...", self.variance_factors, deviations, deviations)


def build_jackknife(
    path: ComponentPath, counts: np.ndarray, residual_variances: np.ndarray | None
) -> Jackknife | None:
    """For the models with `counts` components; None if the folds' paths were not stored."""
    if path.fold_paths is None:
        return None
    problem, fold_count = path.problem, len(path.fold_errors)
    coefficients, intercepts = sum_components(path, counts)
    fold_coefficients, fold_intercepts = sum_components(path.fold_paths, counts)
    # An estimate from a fraction m of the data differs from the full one by (1 - m) / m times the
    # full one's variance.
    train_weights = problem.train_weights[:-1]
    omitted_weights = np.maximum(problem.train_weights[-1] - train_weights, problem.test_weights)
    quantile_ratio = special.stdtrit(fold_count - 1, _CALIBRATED_QUANTILE)
    quantile_ratio /= special.ndtri(_CALIBRATED_QUANTILE)
    if residual_variances is None:
        errors = path.fold_errors[:, np.arange(len(counts)), counts]
        residual_variances = errors.sum(axis=0) / problem.test_weights.sum()
    return Jackknife(
        path.fold_paths.convert_basis(fold_coefficients) - coefficients,
        fold_intercepts - intercepts,
        quantile_ratio**2 * train_weights / omitted_weights / fold_count,
        residual_variances,
    )
