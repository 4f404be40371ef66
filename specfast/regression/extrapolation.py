"""The error that cross-validation cannot see: that of new rows outside the training range.

A wide Gaussian kernel with many components fits like a polynomial of high degree, which diverges
just outside the training rows. Of n new rows, one is expected farther from the mean than all n
training rows, by a distance that is about exponential in the tail of most distributions. Probe
points at such distances estimate the squared error that this row adds to the held-out sum.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from specfast._core import regression as core
from specfast.regression.fitted_model import Basis
from specfast.regression.input_validation import NO_VALUES, require_finite
from specfast.regression.problem import ComponentPath, RegressionProblem

# Probes lie in the directions of this many outermost rows.
_DIRECTION_COUNT = 16
# The tail's scale is the mean excess of this many outermost rows over the next. A longer tail would
# overstate it for bounded data. The factor covers the estimate's standard error of 40%.
_TAIL_ROW_COUNT = 6
_TAIL_SCALE_FACTOR = 1.5
# Probe distances beyond the outermost row, in units of that scale.
_PROBE_DISTANCES = np.arange(8.0)
# Only predictions this many times y's range outside it count as errors. A growing response, such
# as exp(x), stays within that; with no tolerance its held-out error would rise by 40% or more.
_RANGE_TOLERANCE = 1.0
_MAX_SORTED_ROWS = 4096


class ExtrapolationProbes(NamedTuple):
    points: np.ndarray  # (probes, features)
    weights: np.ndarray  # (probes,), in the units of the problem's row weights
    lower_bounds: np.ndarray  # (responses,): of plausible predictions
    upper_bounds: np.ndarray

    def add_penalties(self, path: ComponentPath, basis: Basis) -> ComponentPath:
        """`path` with the expected squared extrapolation error of each component count."""
        penalties = np.zeros((len(path.steps), path.steps.shape[1] + 1))
        for index, steps in enumerate(path.steps):
            # PCR's directions serve all responses.
            if index < len(path.directions):
                scores = basis.evaluate_functions(
                    self.points,
                    np.ascontiguousarray(path.directions[index]),
                    path.problem.thread_count,
                )
                scores -= path.offsets[index, :, None]
            values = path.means[index] + np.cumsum(steps[:, None] * scores, axis=0)
            excess = values - values.clip(self.lower_bounds[index], self.upper_bounds[index])
            penalties[index, 1:] = np.square(excess) @ self.weights
        return replace(path, penalties=penalties)


def build_extrapolation_probes(X: np.ndarray, problem: RegressionProblem) -> ExtrapolationProbes:
    """Rows of zero weight are ignored, and repeated rows count once."""
    weights = np.ones(len(X)) if problem.weights is None else problem.weights
    thread_count, no_components = problem.thread_count, np.empty((0, X.shape[1]))
    rows = core.Rows(X, np.zeros(X.shape[1]), NO_VALUES)
    mean = rows.multiply_transposed(weights[None], False, thread_count)[0] / weights.sum()
    radii = np.sqrt(
        rows.compute_projection_norms(mean, no_components, no_components, thread_count)[1]
    )
    require_finite(radii.max())
    radii *= weights > 0

    # Partitioning first avoids sorting all rows; the surplus allows for repetitions.
    candidates = np.argpartition(-radii, min(_MAX_SORTED_ROWS, len(X)) - 1)[:_MAX_SORTED_ROWS]
    candidates = candidates[np.unique(radii[candidates], return_index=True)[1]]
    indices = candidates[::-1][:_DIRECTION_COUNT]
    tail = radii[indices[: _TAIL_ROW_COUNT + 1]]
    scale = _TAIL_SCALE_FACTOR * np.sum(tail - tail[-1]) / max(len(tail) - 1, 1)
    directions = (X[indices] - mean) / np.where(radii[indices] > 0, radii[indices], np.inf)[:, None]
    points = mean + (tail[0] + scale * _PROBE_DISTANCES)[:, None, None] * directions
    probabilities = np.repeat(np.exp(-_PROBE_DISTANCES) / len(indices), len(indices))

    is_used = weights > 0
    lowest = problem.responses.min(axis=1, where=is_used, initial=np.inf)
    highest = problem.responses.max(axis=1, where=is_used, initial=-np.inf)
    tolerance = _RANGE_TOLERANCE * (highest - lowest)
    return ExtrapolationProbes(
        points.reshape(-1, X.shape[1]),
        probabilities / problem.samples_per_weight,
        lowest - tolerance,
        highest + tolerance,
    )
