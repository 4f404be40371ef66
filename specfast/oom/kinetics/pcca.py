"""Metastable states from slow eigenfunctions: their number, and the simplex that they span."""

import numpy as np
from scipy import linalg

from specfast._errors import InsufficientData
from specfast._linalg import compute_whitening
from specfast.oom.kinetics.thresholds import CLEAR_GAP_FRACTION, MAX_AUTO_STATE_COUNT

# The inner simplex algorithm runs on points scaled by these powers of their mass. Power 0 finds
# rare states, and 1/2 ignores the outliers that rarely visited cells are.
_MASS_EXPONENTS = 0, 0.25, 0.5
_MAX_ITERATIONS = 50
# A direction with a smaller relative variance over the cells is rounding error.
_RANK_TOLERANCE = 1e-10


def estimate_transition_counts(
    points: np.ndarray, frame_counts: np.ndarray, timescales: np.ndarray
) -> np.ndarray:
    """How often the data cross each mode in one direction, from each cell's mean of the modes.

    Two states with fractions p and 1 - p of N frames and the timescale t have N p (1 - p) / t
    transitions, and their mode has the kurtosis 1 / (p (1 - p)) - 3.
    """
    second, fourth = (np.average(points**power, 0, frame_counts) for power in (2, 4))
    kurtoses = fourth / np.maximum(second**2, _RANK_TOLERANCE)
    return frame_counts.sum() / ((kurtoses + 3) * timescales.clip(min=1))


def select_state_count(
    timescales: np.ndarray, transition_counts: np.ndarray, shortest_timescale: float
) -> int:
    """One more than the number of modes before the clearest gap in `timescales`.

    A gap is the log ratio of consecutive timescales, less its Poisson error.
    """
    bounded = np.maximum(np.append(timescales, 0), shortest_timescale)[:MAX_AUTO_STATE_COUNT]
    variances = np.append(1 / transition_counts, 0)[:MAX_AUTO_STATE_COUNT]
    gaps = np.log(bounded[:-1] / bounded[1:]) - np.sqrt(variances[:-1] + variances[1:])
    gaps = gaps.clip(min=0)
    return int(np.argmax(gaps >= CLEAR_GAP_FRACTION * gaps.max())) + 2


def fit_simplex(points: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """The matrix A for which [1, ψ] A are memberships, from each cell's mean ψ and its mass.

    The inner simplex algorithm of PCCA+ finds the vertices. Each then moves to the mean of its
    state, so a membership has mean 1 in its own state and 0 in the others, whatever the noise.
    """
    state_count = points.shape[1] + 1
    points, masses = points[masses > 0], masses[masses > 0] / masses.sum()
    centered = points - masses @ points
    whitening = compute_whitening(centered.T @ (masses[:, None] * centered), _RANK_TOLERANCE)
    best_score, best_labels = -np.inf, None
    if whitening.shape[1] == state_count - 1:
        whitened = np.column_stack([np.ones(len(points)), centered @ whitening])
        for exponent in _MASS_EXPONENTS:
            pivots = linalg.qr(whitened.T * masses**exponent, mode="r", pivoting=True)[1]
            score, labels = _refine_vertices(whitened, masses, whitened[pivots[:state_count]])
            if score > best_score:
                best_score, best_labels = score, labels
    if best_labels is None:
        raise InsufficientData(
            f"the slow modes do not separate n_states={state_count} states; ask for fewer"
        )
    bordered = np.column_stack([np.ones(len(points)), points])
    return np.linalg.inv(_compute_state_means(bordered, masses, best_labels))


def _refine_vertices(
    points: np.ndarray, masses: np.ndarray, vertices: np.ndarray
) -> tuple[float, np.ndarray | None]:
    """The variance that the states explain, and each point's state; None if a state is empty."""
    labels = np.empty(0, np.intp)
    for _ in range(_MAX_ITERATIONS):
        assigned = (points @ np.linalg.pinv(vertices)).argmax(axis=1)
        if len(np.unique(assigned)) < len(vertices) or np.array_equal(assigned, labels):
            break
        labels = assigned
        vertices = _compute_state_means(points, masses, labels)
    if not len(labels) or np.linalg.matrix_rank(vertices) < len(vertices):
        return -np.inf, None
    return float(masses @ (vertices**2).sum(axis=1)[labels]), labels


def _compute_state_means(points: np.ndarray, masses: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`points` have a leading 1."""
    sums = (np.eye(points.shape[1])[labels].T * masses) @ points
    return sums / sums[:, :1]
