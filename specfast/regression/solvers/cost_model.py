"""Selection of the fastest linear solver that fits in memory."""

from typing import Literal

import numpy as np

from specfast._runtime.memory import compute_memory_budget
from specfast.regression.problem import RegressionProblem

type LinearSolverName = Literal["covariance", "gram", "rows"]

_MAX_CACHED_ELEMENTS = 1 << 21
# Matrices up to this dimension are used whatever the memory limit.
_SMALL_DIMENSION = 256


def select_linear_solver(
    X: np.ndarray, problem: RegressionProblem, allow_gram: bool
) -> LinearSolverName:
    """Costs are in multiplications of a matrix product, fitted to timings of the three solvers."""
    row_count, width = X.shape
    fold_count, step_count = len(problem.folds), problem.component_count
    vector_count = len(problem.responses)
    if problem.method == "pcr":
        step_count, vector_count = 20 + step_count // 2, 4
    vectors_per_pass = fold_count * vector_count
    read_cost = 16 if row_count * width > _MAX_CACHED_ELEMENTS else 8
    if isinstance(X, np.memmap) and compute_memory_budget(X.nbytes, None) < X.nbytes:
        read_cost = 500  # Every pass would read from the disk.
    rows_cost = row_count * (width + 20) * (step_count + 1) * max(read_cost, 4 * vectors_per_pass)

    name: LinearSolverName
    if width <= row_count:
        name, dimension, matrix_count = "covariance", width, 6
        entry_cost = fold_count * (step_count * (6 + 2 * vector_count) + 150)
        entry_cost += 300 * (fold_count - 1)
    elif allow_gram:
        name, dimension, matrix_count = "gram", row_count, 2
        entry_cost = step_count * (6 + 2 * vectors_per_pass)
    else:
        return "rows"
    if row_count * width * (dimension / 2 + 16) + dimension**2 * entry_cost > rows_cost:
        return "rows"
    byte_count = 8 * dimension**2 * matrix_count
    fits_in_memory = (
        dimension <= _SMALL_DIMENSION
        or compute_memory_budget(byte_count, problem.memory_limit) == byte_count
    )
    return name if fits_in_memory else "rows"
