"""The smallest eigenvalues μ of L ψ = μ diag(π) ψ, for the Laplacian L of a reversible flux.

The transition matrix has the same eigenfunctions ψ, with eigenvalues 1 - μ.
"""

import numpy as np

from specfast._core.markov import Laplacian
from specfast._linalg import compute_whitening

# Additional vectors in the block: convergence then depends on the gap to a later eigenvalue.
_GUARD_VECTOR_COUNT = 3
# A spectrum without a gap converges slowly. The Ritz pairs are then returned as they are.
_MAX_ITERATIONS = 300
# Search directions whose Gram matrix has a smaller relative eigenvalue are linearly dependent.
_DEPENDENCE_TOLERANCE = 1e-10
# Relaxation rates below this value are not resolved in double precision.
_MIN_RATE = 1e-12


def solve_dense_eigenproblem(
    transition_matrix: np.ndarray, stationary: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `count` smallest nonzero μ and their ψ, from the symmetric matrix √(pᵢⱼ pⱼᵢ)."""
    roots, symmetric = np.sqrt(stationary), np.sqrt(transition_matrix * transition_matrix.T)
    # Moving the stationary eigenvalue from 1 to -2 separates it from eigenvalues that round to 1.
    eigenvalues, vectors = np.linalg.eigh(symmetric - 3 * np.outer(roots, roots))
    return 1 - eigenvalues[: -count - 1 : -1], vectors[:, : -count - 1 : -1] / roots[:, None]


def solve_sparse_eigenproblem(
    laplacian: Laplacian, stationary: np.ndarray, count: int, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """The same by LOBPCG, the locally optimal block preconditioned conjugate gradient method.

    `tolerance` bounds each residual in the norm of L⁻¹, relative to √μ. SciPy's `lobpcg` bounds
    the absolute residual, which accepts any mixture of modes when μ is small.
    """
    masses = stationary[:, None]
    width = count + _GUARD_VECTOR_COUNT
    directions = np.random.default_rng(0).standard_normal((len(masses), width)) / np.sqrt(masses)
    vectors = products = np.empty((len(masses), 0))
    for _ in range(_MAX_ITERATIONS):
        directions = _orthonormalize_directions(directions, vectors, stationary)
        basis = np.hstack([vectors, directions])
        products = np.hstack([products, laplacian.multiply(directions)])
        rates, coefficients = np.linalg.eigh(basis.T @ products)
        rates, coefficients = rates[:width], coefficients[:, :width]
        updates = directions @ coefficients[vectors.shape[1] :]
        vectors, products = basis @ coefficients, products @ coefficients

        residuals = products - masses * vectors * rates
        corrections = laplacian.precondition(residuals)
        squared_norms = np.vecdot(residuals, corrections, axis=0)
        is_active = squared_norms > tolerance**2 * np.maximum(rates, _MIN_RATE)
        if not is_active[:count].any():
            break
        directions = np.hstack([corrections[:, is_active], updates[:, is_active]])
    return rates[:count], vectors[:, :count]


def _orthonormalize_directions(
    directions: np.ndarray, vectors: np.ndarray, stationary: np.ndarray
) -> np.ndarray:
    """A π-orthonormal basis of `directions`, orthogonal to `vectors` and to the constant."""
    weighted_vectors = stationary[:, None] * vectors
    # The second pass removes the rounding errors that the first one amplifies.
    for _ in range(2):
        directions = directions - stationary @ directions
        directions -= vectors @ (weighted_vectors.T @ directions)
        gram = directions.T @ (stationary[:, None] * directions)
        scales = np.maximum(gram.diagonal(), np.finfo(float).tiny) ** -0.5
        whitening = compute_whitening(gram * scales * scales[:, None], _DEPENDENCE_TOLERANCE)
        directions = directions @ (scales[:, None] * whitening)
    return directions
