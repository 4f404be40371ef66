"""The steps of a fit that follow the solver: selecting component counts and building the model."""

import numpy as np

from specfast.regression.fitted_model import FittedRegression, Solution
from specfast.regression.model_selection import stopping_rules
from specfast.regression.model_selection.cross_validation import (
    is_error_still_falling,
    select_count_by_error,
)
from specfast.regression.problem import ComponentPath, sum_components
from specfast.regression.training_data import TrainingData
from specfast.regression.uncertainty import build_jackknife


def select_by_cross_validation(path: ComponentPath) -> tuple[np.ndarray, bool]:
    """Each response's count, and whether a longer path would give one of them a better model."""
    problem = path.problem
    counts, is_truncated = np.zeros_like(path.resolved_counts), False
    for index, resolved_count in enumerate(path.resolved_counts):
        fold_errors = path.fold_errors[:, index, : resolved_count + 1]
        counts[index] = select_count_by_error(
            fold_errors,
            problem.test_weights,
            problem.samples_per_weight,
            None if path.penalties is None else path.penalties[index],
        )
        if resolved_count == problem.component_count and not is_truncated:
            is_truncated = is_error_still_falling(fold_errors.sum(axis=0), counts[index])
    return counts, is_truncated


def select_by_stopping_rule(
    path: ComponentPath, rule: str, parameters: dict[str, float]
) -> tuple[np.ndarray, bool]:
    """Each response's count, and whether the path ended before the rule was met for one."""
    problem = path.problem
    total_weight = problem.train_weights[-1]
    counts, is_truncated = path.resolved_counts.copy(), False
    for index in np.flatnonzero(counts):
        residual_norms = path.residual_norms[index] / total_weight
        if rule == "discrepancy":
            is_met = stopping_rules.evaluate_discrepancy_rule(
                residual_norms,
                problem.method,
                total_weight * problem.samples_per_weight,
                parameters,
            )
        else:
            coefficients = np.cumsum(path.steps[index, :, None] * path.directions[index], axis=0)
            norms = np.append(0, np.linalg.norm(coefficients, axis=1))
            is_met = stopping_rules.evaluate_nemirovskii_rule(residual_norms, norms, parameters)
        if is_met[1 : counts[index] + 1].any():
            counts[index] = 1 + is_met[1:].argmax()
        elif counts[index] == problem.component_count:
            is_truncated = True
    return counts, is_truncated


def compute_unexplained_fraction(path: ComponentPath, counts: np.ndarray) -> float:
    """The held-out error over that of the mean, averaged over the responses."""
    errors = path.fold_errors.sum(axis=0)
    selected_errors = errors[np.arange(len(counts)), counts]
    return float(np.mean(selected_errors / np.where(errors[:, 0] > 0, errors[:, 0], np.inf)))


def build_fitted_model(
    data: TrainingData,
    solution: Solution,
    counts: np.ndarray,
    path_length: int,
    is_cross_validated: bool,
) -> FittedRegression:
    path, problem = solution.path, solution.path.problem
    total_weight = problem.train_weights[-1]
    score_scale = np.sqrt(total_weight)
    cv_rmse = score_covariances = None
    if is_cross_validated:
        columns = np.minimum(np.arange(path_length + 1), problem.component_count)
        errors = path.fold_errors.sum(axis=0)[:, columns]
        cv_rmse = np.sqrt(errors / (problem.test_weights.sum() or np.nan))
    if path.direction_images is not None:
        score_covariances = path.direction_images[:, : max(counts.max(), 1)] / score_scale
    coefficients, intercepts = sum_components(path, counts)
    jackknife = build_jackknife(path, counts, solution.residual_variances)
    # In place, because the directions of a kernel model are as large as its Lanczos basis.
    path.directions[...] *= score_scale
    return FittedRegression(
        basis=solution.basis,
        directions=path.directions,
        offsets=path.offsets * score_scale,
        steps=path.steps / score_scale,
        means=path.means + data.response_shifts,
        component_counts=counts,
        coefficients=coefficients,
        intercepts=intercepts + data.response_shifts,
        path_length=path_length,
        is_single_response=data.is_single_response,
        feature_count=data.X.shape[1],
        feature_names=data.feature_names,
        schema=data.schema,
        response_schema=data.response_schema,
        solver_name=solution.solver_name,
        cv_rmse=cv_rmse,
        residual_norms=path.residual_norms / total_weight if problem.needs_residuals else None,
        gamma=solution.gamma,
        rank=solution.rank,
        ar_coefficients=solution.ar_coefficients,
        jackknife=jackknife,
        score_covariances=score_covariances,
        column_means=path.column_means,
        angle_branches=data.angle_branches,
    )
