"""From equilibrium pair counts to a transition matrix with exactly the given populations."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

MAX_STATES = 20_000
# A small weight on each reverse transition and on the diagonal ensures that a solution exists.
_SMOOTHING = 1e-6
_TOLERANCE = 1e-12
_NEWTON_STEPS = 200


def build_transition_matrix(
    pairs: sparse.csr_array, counts: sparse.csr_array, populations: np.ndarray, reversible: bool
) -> np.ndarray:
    """`pairs` holds the weighted transitions and `counts` the raw ones.

    The result is the nearest to `pairs`, in relative entropy, of the matrices that keep
    `populations` stationary. A transition that was observed in neither direction stays impossible.
    """
    populated = np.flatnonzero(populations)
    pi = populations[populated]
    flux = pairs.maximum(0)[populated][:, populated]
    flux /= flux.sum() or 1
    flux = flux + (1 if reversible else _SMOOTHING) * flux.T + sparse.diags_array(_SMOOTHING * pi)
    flux = _scale_to_margins(flux.tocsr(), pi)
    if reversible:
        flux = (flux + flux.T) / 2

    # States without weight are never entered, and keep their observed outgoing probabilities.
    matrix = counts.toarray()
    matrix *= populations > 0
    matrix[~matrix.any(axis=1)] = populations
    matrix[populated] = 0
    entries = flux.tocoo()
    matrix[populated[entries.row], populated[entries.col]] = entries.data
    matrix /= matrix.sum(axis=1, keepdims=True)
    return matrix


def _scale_to_margins(flux: sparse.csr_array, pi: np.ndarray) -> sparse.csr_array:
    """Scale rows and columns until both sum to `pi`.

    Alternating between the two converges only as fast as the system mixes, so the rows are scaled
    exactly, and the logarithms of the columns' factors follow Newton's method.
    """
    rows = np.repeat(np.arange(len(pi)), np.diff(flux.indptr))
    for _ in range(_NEWTON_STEPS):
        flux.data *= (pi / flux.sum(axis=1))[rows]
        inflow = flux.sum(axis=0)
        if np.abs(inflow / pi - 1).max() < _TOLERANCE:
            break
        step = _compute_newton_step(flux, pi, inflow)
        flux.data *= np.exp(step / max(1, np.abs(step).max() / 2))[flux.indices]
    return flux


def _compute_newton_step(flux: sparse.csr_array, pi: np.ndarray, inflow: np.ndarray) -> np.ndarray:
    transposed, shape = flux.T.tocsr(), flux.shape
    # The excess keeps the Hessian definite along factors that change nothing.
    diagonal = inflow * (1 + 1e-10)
    hessian = LinearOperator(shape, lambda v: diagonal * v - transposed @ (flux @ v / pi))
    jacobi = sparse.diags_array(1 / (diagonal - transposed.power(2) @ (1 / pi)))
    return cg(hessian, pi - inflow, rtol=1e-3, maxiter=2 * len(pi) + 20, M=jacobi)[0]
