"""The directions in which default features are placed, and the scale of each.

A few dozen centers cannot fill more than about two dimensions, and a slow motion may be a small
part of every column. So the coordinates are projected on their time-lagged independent components,
and the faster ones are shrunk as diffusion would shrink them, to a low effective dimension.
"""

from collections.abc import Callable, Iterable

import numpy as np

from specfast._linalg import compute_whitening

# Steps (n, 2, coordinates) are the two ends of some time-lagged pairs.
type Steps = np.ndarray

# One AVX-512 vector of float32. Twice as many are evaluated at longer lags.
_MAX_DIRECTIONS = 16
# The effective dimension that 48 centers resolve. It grows with the logarithm of their number.
_DIMENSION_OF_48 = 2
# Of wider input, the most persistent coordinates are searched, and some collective directions.
_MAX_COORDINATES, _COLLECTIVE_DIRECTIONS = 128, 64
_STEPS_PER_COORDINATE = 10
# A direction with a smaller fraction of the largest variance is rounding error.
_MIN_VARIANCE = 1e-7
# A longer lag counts only if some direction keeps this much correlation over it, beyond noise.
_MIN_CORRELATION = 0.15
# The fast directions retain this total scale, in case they separate states nonlinearly.
_MIN_SCALE = 0.2


def find_slow_directions(
    steps: Steps,
    project_longer: Callable[[np.ndarray], Iterable[Steps]],
    n_centers: int,
    random: np.random.Generator,
) -> np.ndarray | None:
    """(coordinates, directions), or None for a single coordinate.

    `steps` may be shifted in place. `project_longer(basis)` yields the steps at ascending longer
    lags, in that basis.
    """
    if steps.shape[2] == 1:
        return None
    directions = _compute_components(steps, random)[:, : 2 * _MAX_DIRECTIONS]
    if directions.size == 0:
        return None
    steps_by_lag = [project_steps(steps, directions)]
    pooled = _compute_correlations(steps_by_lag[0])
    for later in project_longer(directions):
        correlations = _compute_correlations(later)
        if np.linalg.eigvalsh(correlations)[-1] < _MIN_CORRELATION + _estimate_noise(later):
            break
        steps_by_lag.append(later)
        pooled += correlations
    rotation = _compute_sorted_eigenvectors(pooled)[:, :_MAX_DIRECTIONS]
    dimension = max(_DIMENSION_OF_48 * np.log(n_centers) / np.log(48), 1.2)
    return (
        directions
        @ rotation
        * _compute_scales(
            [project_steps(lag_steps, rotation) for lag_steps in steps_by_lag], dimension
        )
    )


def project_steps(steps: Steps, basis: np.ndarray) -> Steps:
    return (steps.reshape(-1, len(basis)) @ basis).reshape(len(steps), 2, -1)


def _compute_mean(values: np.ndarray) -> np.ndarray:
    """Over all but the last axis, along which NumPy's own is slow if it is short."""
    rows = values.reshape(-1, values.shape[-1])
    return np.ones(len(rows)) @ rows / len(rows)


def _estimate_noise(steps: Steps) -> float:
    """The largest correlation that sampling noise gives."""
    return float(np.sqrt(2 * steps.shape[2] / len(steps)) + len(steps) ** -0.5)


def _compute_sorted_eigenvectors(symmetric: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(symmetric)
    return vectors[:, np.argsort(-np.abs(values), kind="stable")]


def _compute_covariances(steps: Steps) -> tuple[np.ndarray, np.ndarray]:
    """Of the frames, and of the two ends with each other. A common drift counts as persistence."""
    middles, increments = steps[:, 1] + steps[:, 0], steps[:, 1] - steps[:, 0]
    drift = _compute_mean(increments)
    middles -= _compute_mean(middles)
    increments -= drift
    middle_covariance, increment_covariance = (
        part.T @ part / (4 * len(steps)) for part in (middles, increments)
    )
    middle_covariance += np.outer(drift, drift) / 4
    return middle_covariance + increment_covariance, middle_covariance - increment_covariance


def _compute_correlations(steps: Steps) -> np.ndarray:
    """Of the two ends, for coordinates that are nearly white."""
    covariance, lagged = _compute_covariances(steps)
    scales = np.maximum(covariance.diagonal(), 1e-3) ** -0.5
    return lagged * scales * scales[:, None]


def _compute_components(steps: Steps, random: np.random.Generator) -> np.ndarray:
    """The independent components, of unit variance and slowest first."""
    size = min(
        _MAX_COORDINATES + _COLLECTIVE_DIRECTIONS, max(len(steps) // _STEPS_PER_COORDINATE, 4)
    )
    if steps.shape[2] > size:
        search, steps = _reduce_dimension(steps, size, random)
        return search @ _compute_components(steps, random)
    covariance, lagged = _compute_covariances(steps)
    whitening = compute_whitening(covariance, _MIN_VARIANCE, 1e-20)
    return whitening @ _compute_sorted_eigenvectors(whitening.T @ lagged @ whitening)


def _reduce_dimension(
    steps: Steps, size: int, random: np.random.Generator
) -> tuple[np.ndarray, Steps]:
    """A basis (coordinates, size) likely to hold the slow directions, and the steps in it."""
    steps -= _compute_mean(steps)
    starts, ends = steps[:, 0], steps[:, 1]
    variances = np.einsum("ikj,ikj->j", steps, steps)
    persistence = np.abs(np.einsum("ij,ij->j", starts, ends)) / (variances + 1e-300)
    n_collective = size * _COLLECTIVE_DIRECTIONS // (_MAX_COORDINATES + _COLLECTIVE_DIRECTIONS)
    best = np.argsort(-persistence, kind="stable")[: size - n_collective]
    collective = ends.T @ (starts @ random.standard_normal((starts.shape[1], n_collective)))
    collective /= np.linalg.norm(collective, axis=0) + 1e-300
    basis = np.zeros((starts.shape[1], size))
    basis[best, np.arange(len(best))] = 1
    basis[:, len(best) :] = collective
    return basis, np.concatenate(
        [steps.take(best, axis=2), project_steps(steps, collective)], axis=2
    )


def _compute_scales(steps_by_lag: list[Steps], dimension: float) -> np.ndarray:
    """A factor for each direction, from its steps at the shortest lag and any longer ones."""
    correlations, fractions_by_lag = zip(*map(_compute_persistence, steps_by_lag), strict=True)
    first, dimension_fractions = np.abs(correlations[0]), fractions_by_lag[0]
    # The minimum prevents a vibration from being taken for a slow relaxation.
    last = np.maximum(np.min([first, *correlations[1:]], axis=0), 0)
    slowest = np.argmax(
        np.where(dimension_fractions >= min(0.3, dimension_fractions.max()), last, -1)
    )

    def compute_relative_correlations(correlations: np.ndarray, steps: Steps) -> np.ndarray:
        """Directions that are as near the slowest as noise allows all count in full."""
        best = max(correlations[slowest], 1e-9)
        tolerance = _estimate_noise(steps) * (1 - best) * (1 - correlations)
        return np.clip((correlations + tolerance) / best, 0, 1)

    # No more lags than the slowest direction lasts, or one that is nearly as slow would be lost.
    decay_lags = -1 / np.log(np.clip(last[slowest], 1e-9, 1 - 1e-9))
    n_lags = np.geomspace(0.01, max(decay_lags, 2), 200)[:, None]
    scales = (
        compute_relative_correlations(first, steps_by_lag[0])
        * compute_relative_correlations(last, steps_by_lag[-1]) ** n_lags
    )
    is_low_dimensional = np.append(scales[:-1] ** 2 @ dimension_fractions <= dimension, True)
    return np.maximum(
        scales[is_low_dimensional.argmax()], _MIN_SCALE / np.sqrt(len(dimension_fractions))
    )


def _compute_persistence(steps: Steps) -> tuple[np.ndarray, np.ndarray]:
    """Each direction's autocorrelation or, since states may differ in variance alone, that of its
    size; and how much of a dimension it fills, which is little for that of a rare set."""
    sizes = np.abs(steps - _compute_mean(steps))
    typical = _compute_mean(sizes) ** 2
    variances = np.maximum(_compute_mean(sizes**2), 1e-3)
    shared = _compute_mean(sizes[:, 0] * sizes[:, 1]) - typical
    magnitude_correlations = shared / np.maximum(variances - typical, variances / 10)
    plain = _compute_correlations(steps).diagonal()
    correlations = np.where(magnitude_correlations > np.abs(plain), magnitude_correlations, plain)
    return np.clip(correlations, -1, 1), np.minimum(typical / variances * np.pi / 2, 1)
