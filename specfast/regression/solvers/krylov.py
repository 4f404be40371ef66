"""From an operator to a path of components, for each fold and response."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from specfast._core import regression as core
from specfast._runtime.interrupts import multiply_matrices
from specfast.regression.input_validation import EPSILON, NO_VALUES
from specfast.regression.problem import ComponentPath, FoldPaths, RegressionProblem
from specfast.regression.solvers import eigensolver


class KrylovResult(NamedTuple):
    """The first two axes are fold and response; PCR's second axis has length 1."""

    basis: np.ndarray  # (..., vectors, size)
    held_out: np.ndarray  # (..., vectors, held-out rows + 1), as `Operator.apply` returns them
    coordinates: np.ndarray  # (..., components, components): the directions in the basis
    image_coordinates: np.ndarray  # (..., components, vectors): the operator times each direction
    steps: np.ndarray
    residual_norms: np.ndarray
    resolved_counts: np.ndarray

    def compute_directions(self, folds: slice = slice(None)) -> np.ndarray:
        return multiply_matrices(self.coordinates[folds], self.basis[folds, :, : self._count])

    def compute_offsets(self, folds: slice) -> np.ndarray:
        return np.vecdot(self.coordinates[folds], self.held_out[folds, :, None, : self._count, -1])

    def compute_held_out_predictions(self, folds: slice) -> np.ndarray:
        """Centered predictions (folds, responses, components, held-out rows), padded with zeros."""
        coordinates = np.cumsum(self.steps[folds, ..., None] * self.coordinates[folds], axis=2)
        return multiply_matrices(coordinates, self.held_out[folds, :, : self._count, :-1])

    def extract_last_path(
        self,
        problem: RegressionProblem,
        arrays: Sequence[np.ndarray],
        fold_errors: np.ndarray,
        fold_paths: FoldPaths | None,
        column_means: np.ndarray | None,
    ) -> ComponentPath:
        """`arrays` end with the last fold's directions, offsets, steps and means.

        `column_means` is None in the dual form.
        """
        directions, offsets, steps, means = (a[-1].copy() if len(a) > 1 else a[0] for a in arrays)
        images, is_dual = self.image_coordinates[-1], column_means is None
        return ComponentPath(
            problem,
            directions,
            offsets,
            steps,
            means,
            resolved_counts=self.resolved_counts[-1],
            residual_norms=self.residual_norms[-1],
            fold_errors=fold_errors,
            fold_paths=fold_paths,
            direction_images=None if is_dual else multiply_matrices(images, self.basis[-1]),
            column_means=column_means,
        )

    @property
    def _count(self) -> int:
        return self.steps.shape[-1]


class RoundingScales(NamedTuple):
    """What sets the rounding error of an operator, and so the end of a path.

    The dual form gives the norm of the error in K. The primal form gives the sums of squares of
    X's columns and the norms of the responses.
    """

    kernel_error: float = 0.0
    column_squares: np.ndarray = NO_VALUES
    response_norms: np.ndarray = NO_VALUES

    @property
    def is_dual(self) -> bool:
        return not len(self.column_squares)


def count_operator_products(problem: RegressionProblem, is_dual: bool) -> int:
    needs_extra_product = is_dual and (problem.method == "cg" or problem.needs_residuals)
    return problem.component_count + needs_extra_product


def count_vectors_per_fold(problem: RegressionProblem) -> int:
    """How many vectors of the operator's size the solver stores for each fold."""
    response_count = len(problem.responses)
    if problem.method == "pcr":
        return eigensolver.count_stored_vectors(problem.component_count) + 2 * response_count
    return response_count * (problem.component_count + 5)


def run_krylov_solver(
    operator: core.Operator,
    starts: np.ndarray,
    problem: RegressionProblem,
    scales: RoundingScales,
    on_step: Callable[[], object] | None = None,
) -> KrylovResult:
    """`starts` (folds, responses, size) is √W y in the dual form and XᵀWy in the primal."""
    if problem.method == "pcr":
        return _compute_principal_components(operator, starts, problem, scales, on_step)
    *arrays, counts = operator.solve_krylov(
        starts.reshape(-1, starts.shape[2]),
        problem.component_count,
        count_operator_products(problem, scales.is_dual),
        scales.is_dual,
        problem.method == "cg",
        *scales,
        problem.thread_count,
        on_step,
    )
    return KrylovResult._make(
        array.reshape(starts.shape[:2] + array.shape[1:]) for array in (*arrays, np.array(counts))
    )


def _compute_principal_components(
    operator: core.Operator,
    starts: np.ndarray,
    problem: RegressionProblem,
    scales: RoundingScales,
    on_step: Callable[[], object] | None,
) -> KrylovResult:
    fold_count, response_count, size = starts.shape
    eigenvalues, eigenvectors, held_out = eigensolver.compute_leading_eigenpairs(
        operator, fold_count, size, problem.component_count, problem.thread_count, on_step
    )
    rounding_error = scales.kernel_error + 16 * EPSILON * eigenvalues[:, :1]
    if not scales.is_dual:
        column_error = np.square(eigenvectors) @ scales.column_squares
        rounding_error = rounding_error + 16 * EPSILON * column_error
    is_resolved = np.logical_and.accumulate(eigenvalues > rounding_error, axis=1)
    inverses = is_resolved / np.where(is_resolved, eigenvalues, 1)
    norms = inverses if scales.is_dual else np.sqrt(inverses)
    steps = starts @ eigenvectors.mT * (is_resolved if scales.is_dual else norms)[:, None]
    # An eigenvector's sign is arbitrary: this choice does not depend on the solver.
    signs = np.where(steps[:, :1] < 0, -1.0, 1.0)
    coordinates = (signs * norms[:, None])[..., None] * np.eye(problem.component_count)
    return KrylovResult(
        basis=eigenvectors[:, None],
        held_out=held_out[:, None],
        coordinates=coordinates,
        image_coordinates=coordinates * eigenvalues[:, None, None],
        steps=steps * signs,
        residual_norms=np.empty((fold_count, response_count, 0)),
        resolved_counts=np.repeat(is_resolved.sum(axis=1, keepdims=True), response_count, axis=1),
    )
