"""The input and the output of a solver.

A component is a direction, whose values on the training rows (its scores) have weighted norm 1,
and a step. The model with s components is the sum of the first s products of step and direction.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from specfast._runtime.memory import compute_memory_budget, require_memory
from specfast.regression.model_selection.folds import Fold
from specfast.regression.model_selection.row_ranges import sum_weights

type Method = Literal["pls", "cg", "pcr"]
type BasisConversion = Callable[[np.ndarray], np.ndarray]

# Unless standard errors are requested, the folds' paths are stored only up to this size.
_MAX_AUTOMATIC_FOLD_PATH_BYTES = 1 << 28


@dataclass(frozen=True)
class RegressionProblem:
    """What to fit, on which rows, and with which resources."""

    method: Method
    component_count: int
    center: bool
    responses: np.ndarray  # (responses, rows), near zero mean if `center`
    folds: list[Fold]  # the last is the fit itself, and holds out nothing
    thread_count: int
    memory_limit: float | None = None
    needs_residuals: bool = False
    weights: np.ndarray | None = None  # (rows,), non-negative, of mean about 1
    samples_per_weight: float = 1.0  # converts a sum of weights to an effective sample count
    groups: np.ndarray | None = None
    jackknife: bool | Literal["auto"] = False  # whether to return the folds' paths

    @cached_property
    def train_weights(self) -> np.ndarray:
        """The total training weight of each fold, the last included."""
        return np.array([sum_weights(fold.train, self.weights) for fold in self.folds], float)

    @cached_property
    def test_weights(self) -> np.ndarray:
        """The total held-out weight of each fold but the last."""
        return np.array([sum_weights(fold.test, self.weights) for fold in self.folds[:-1]], float)

    def allocate_fold_paths(self, basis_size: int) -> FoldPaths | None:
        """None if they are not needed, or are large and were not requested."""
        shape = (len(self.folds) - 1, len(self.responses), self.component_count)
        byte_count = 8 * shape[0] * shape[1] * shape[2] * basis_size
        if not self.jackknife or shape[0] < 2:
            return None
        if self.jackknife == "auto" and (
            byte_count > _MAX_AUTOMATIC_FOLD_PATH_BYTES
            or compute_memory_budget(4 * byte_count, self.memory_limit) < 4 * byte_count
        ):
            return None
        require_memory(byte_count, f"storing the models of {shape[0]} folds")
        directions = np.empty((*shape, basis_size))
        return FoldPaths(directions, np.empty(shape), np.empty(shape), np.empty(shape[:2]))


class FoldPaths(NamedTuple):
    """The paths fitted on the cross-validation folds. The first two axes are fold and response."""

    directions: np.ndarray
    offsets: np.ndarray
    steps: np.ndarray
    means: np.ndarray
    # Deferred, because only one combination of each path's directions is ever needed.
    convert_basis: BasisConversion = np.asarray

    def store_folds(self, folds: slice, *arrays: np.ndarray) -> None:
        """`arrays` are the folds' directions, offsets, steps and means."""
        for target, values in zip(self[:4], arrays, strict=True):
            target[folds] = values


@dataclass(frozen=True)
class ComponentPath:
    """The first axis is the response, but has length 1 where PCR's components serve them all."""

    problem: RegressionProblem  # as solved
    directions: np.ndarray  # (responses, components, basis size)
    offsets: np.ndarray  # (responses, components): subtracted from the scores to center them
    steps: np.ndarray  # (responses, components)
    means: np.ndarray  # (responses,)
    resolved_counts: np.ndarray  # (responses,): components above rounding; the rest are zero
    residual_norms: np.ndarray  # (responses, components + 1): |XᵀWr|, or sqrt(rᵀWKWr)
    fold_errors: np.ndarray  # (folds, responses, components + 1): held-out sums of squares
    fold_paths: FoldPaths | None = None
    # (responses, components + 1): added to the pooled held-out errors when the count is selected.
    penalties: np.ndarray | None = None
    # Linear fits only: the centered XᵀWX times each direction, and the means of the shifted X.
    direction_images: np.ndarray | None = None
    column_means: np.ndarray | None = None

    def change_basis(self, convert: BasisConversion, shift: np.ndarray | None = None) -> Self:
        """The same functions in another basis. `convert` maps the last axis of coefficients.

        `shift` was subtracted from the old basis functions, and is not from the new ones.
        """
        offsets, fold_paths = self.offsets, self.fold_paths
        if shift is not None:
            offsets = offsets + self.directions @ shift
        if fold_paths is not None:
            fold_shifts = 0.0 if shift is None else fold_paths.directions @ shift
            fold_paths = fold_paths._replace(
                offsets=fold_paths.offsets + fold_shifts, convert_basis=convert
            )
        return replace(
            self,
            directions=convert(self.directions),
            offsets=offsets,
            fold_paths=fold_paths,
            direction_images=None,
            column_means=None,
        )


def sum_components(
    path: ComponentPath | FoldPaths, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients and intercepts of the models with `counts[r]` components for response r."""
    steps = path.steps * (np.arange(path.steps.shape[-1]) < counts[:, None])
    coefficients = (steps[..., None, :] @ path.directions)[..., 0, :]
    return coefficients, path.means - np.vecdot(steps, path.offsets)
