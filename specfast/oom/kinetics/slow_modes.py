"""Slow coordinates: the model's eigenfunctions, completed by those that it does not resolve.

The model reports only the modes that have a timescale at its lag. Faster modes come from the
symmetrized correlations at every lag up to that of the kinetics. Where the equilibrium fails, all
modes do: those between disconnected sets are then the slowest.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from specfast._linalg import compute_whitening, normalize_signs
from specfast.oom.kinetics.counts import select_lag
from specfast.oom.kinetics.equilibrium import get_resolved_modes, has_equilibrium
from specfast.oom.kinetics.thresholds import MIN_CORRELATION
from specfast.oom.model import Model
from specfast.oom.statistics.moments import Moments

# Above this many features, the Lanczos method is faster than a dense eigendecomposition.
_MAX_DENSE_SIZE = 400
# Isolated slow modes converge much further than this; the clustered noise modes need not.
_LANCZOS_TOLERANCE = 1e-2
# A direction with a smaller relative variance is rounding error.
_RANK_TOLERANCE = 1e-9


@dataclass(frozen=True)
class SlowModes:
    """Functions of the features with mean 0 and variance 1 over the data, slowest first."""

    coefficients: np.ndarray  # (1 + feature count, modes)
    # The model's for the modes that it resolves, and otherwise the same as `markov_timescales`.
    timescales: np.ndarray
    # Implied by each function's own autocorrelation, so shorter where frames show it less clearly.
    markov_timescales: np.ndarray
    # The part of each function's variance that the shortest lag loses beyond its timescale's decay.
    noise_fractions: np.ndarray

    def select_modes(self, indices: np.ndarray) -> SlowModes:
        return SlowModes(*(getattr(self, field.name)[..., indices] for field in fields(self)))


def compute_slow_modes(model: Model[Any], mode_count: int) -> SlowModes:
    """The model's resolved modes and up to `mode_count` others."""
    lags = [model.solution.lag]
    # Above order 1, each lag has its own features.
    if model.parameters.order == 1:
        lags = [lag for lag in model.statistics.lags if lag <= max(*lags, select_lag(model, 0))]
    pooled = _PooledMoments([model.statistics.get_moments(lag) for lag in lags])
    resolved, resolved_timescales = get_resolved_modes(model)
    if not has_equilibrium(model):
        resolved, resolved_timescales = resolved[:, :0], resolved_timescales[:0]
    resolved = pooled.center_functions(resolved)
    others = _remove_span(
        pooled, _find_eigenfunctions(pooled, mode_count + resolved.shape[1]), resolved
    )
    coefficients = np.column_stack([resolved, others[:, :mode_count]])
    variances = np.einsum("ij,ij->j", coefficients, pooled.multiply_covariance(coefficients))
    coefficients /= np.sqrt(variances)
    correlations = pooled.compute_autocorrelations(coefficients)
    markov_timescales = _estimate_timescales(correlations, np.array(lags))
    timescales = np.r_[resolved_timescales, markov_timescales[resolved.shape[1] :]]
    if coefficients.size:
        coefficients = pooled.center_functions(
            np.vstack([coefficients[:1], normalize_signs(coefficients[1:])])
        )
    noise_fractions = 1 - correlations[0] * np.exp(lags[0] / timescales.clip(min=lags[0]))
    modes = SlowModes(coefficients, timescales, markov_timescales, noise_fractions)
    return modes.select_modes(np.argsort(-timescales, kind="stable"))


class _PooledMoments:
    """The moments of several lags, averaged, and symmetrized between the past and the present."""

    def __init__(self, moments: list[Moments]) -> None:
        self.moments = moments
        self.mean = np.mean([[m.past_mean, m.present_mean] for m in moments], axis=(0, 1))
        # As if each feature had this many more windows, all uncorrelated: a feature that one short
        # segment occupies is then not mistaken for the slowest mode.
        self.ridge = moments[0].units[1:] ** 2 / moments[-1].n_independent

    def center_functions(self, coefficients: np.ndarray) -> np.ndarray:
        return np.vstack([-self.mean[1:] @ coefficients[1:], coefficients[1:]])

    def multiply_covariance(self, centered: np.ndarray) -> np.ndarray:
        products = (m.multiply_c11(centered) + m.multiply_c22(centered) for m in self.moments)
        return sum(products, np.zeros(1)) / (2 * len(self.moments))

    def multiply_lagged(self, centered: np.ndarray) -> np.ndarray:
        products = ((m.c12_sum @ centered + m.c12_sum.T @ centered) / m.count for m in self.moments)
        return sum(products, np.zeros(1)) / (2 * len(self.moments))

    def compute_autocorrelations(self, centered: np.ndarray) -> np.ndarray:
        """(lags, functions)"""
        correlations = []
        for m in self.moments:
            squares = m.multiply_c11(centered) + m.multiply_c22(centered)
            variances = np.einsum("ij,ij->j", centered, squares) / 2
            lagged = np.einsum("ij,ij->j", centered, m.c12_sum @ centered) / m.count
            correlations.append(lagged / np.maximum(variances, _RANK_TOLERANCE))
        return np.array(correlations)


def _estimate_timescales(correlations: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """Each function's longest implied timescale over the lags: a variational lower bound."""
    decays = -np.log(correlations.clip(MIN_CORRELATION, 1 - np.finfo(float).eps))
    # What is left after the first decay by 1/e may be an admixture of slower modes.
    is_reliable = correlations > np.maximum(correlations[0] / np.e, MIN_CORRELATION)
    return np.asarray((lags[:, None] / decays * is_reliable).max(axis=0))


def _find_eigenfunctions(pooled: _PooledMoments, count: int) -> np.ndarray:
    """Centered coefficients of the `count` functions with the largest autocorrelation."""
    size, whiten, whiten_transposed = _build_whitening(pooled)

    def expand_vectors(vectors: np.ndarray) -> np.ndarray:
        return pooled.center_functions(np.pad(whiten(vectors.reshape(size, -1)), ((1, 0), (0, 0))))

    def multiply_vectors(vectors: np.ndarray) -> np.ndarray:
        products = pooled.multiply_lagged(expand_vectors(vectors))
        return whiten_transposed(products[1:] - np.outer(pooled.mean[1:], products[0]))

    if size <= max(_MAX_DENSE_SIZE, 2 * count):
        vectors = np.linalg.eigh(multiply_vectors(np.eye(size)))[1]
    else:
        operator = LinearOperator((size, size), multiply_vectors, dtype=float)
        start = np.random.default_rng(0).standard_normal(size)
        vectors = eigsh(operator, count + 1, which="LA", v0=start, tol=_LANCZOS_TOLERANCE)[1]
    # One direction may be the constant, which centering has turned into 0.
    return expand_vectors(vectors[:, ::-1][:, : count + 1])


type _Product = Callable[[np.ndarray], np.ndarray]


def _build_whitening(pooled: _PooledMoments) -> tuple[int, _Product, _Product]:
    """The size of the whitened space, and the products with the whitening and its transpose."""
    if pooled.moments[0].kind == "indicator":
        scales = (pooled.mean[1:] + pooled.ridge)[:, None] ** -0.5
        return len(scales), lambda vectors: scales * vectors, lambda vectors: scales * vectors
    identity = pooled.center_functions(
        np.eye(len(pooled.mean))[:, 1:] / pooled.moments[0].units[1:]
    )
    covariance = identity.T @ pooled.multiply_covariance(identity)
    covariance += np.diag(pooled.ridge / pooled.moments[0].units[1:] ** 2)
    whitening = identity[1:] @ compute_whitening(covariance, _RANK_TOLERANCE)
    return whitening.shape[1], whitening.__matmul__, whitening.T.__matmul__


def _remove_span(pooled: _PooledMoments, functions: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The part of the span of `functions` that is uncorrelated with `known`, slowest first."""
    covariance = functions.T @ pooled.multiply_covariance(functions)
    functions = functions @ compute_whitening(covariance, _RANK_TOLERANCE, _RANK_TOLERANCE)
    overlaps = known.T @ pooled.multiply_covariance(functions)
    functions = functions @ np.linalg.svd(overlaps)[2][known.shape[1] :].T
    ridged = np.eye(functions.shape[1]) + functions[1:].T @ (pooled.ridge[:, None] * functions[1:])
    functions = functions @ np.linalg.inv(np.linalg.cholesky(ridged)).T
    return functions @ np.linalg.eigh(functions.T @ pooled.multiply_lagged(functions))[1][:, ::-1]
