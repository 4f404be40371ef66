"""An operator's leading eigenpairs, for every fold in the same passes.

This is block Lanczos with thick restarts. A block costs little more than one vector while the
product is memory-bound, and it finds repeated eigenvalues, which a single vector misses.
Small problems first try the single vector, and check that it missed none.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg

from specfast._core import regression as core
from specfast._runtime.interrupts import multiply_matrices, run_interruptibly
from specfast.regression.input_validation import EPSILON
from specfast.regression.solvers.fold_threads import map_folds

_BLOCK_SIZE = 4
# A pair is accepted when its residual is this small relative to its eigenvalue, or is rounding.
_TOLERANCE = 1e-10
_ROUNDING = 4 * EPSILON
_MAX_RESTARTS = 1000
# Up to this size the matrix stays in cache, where a block has no advantage.
_MAX_CACHED_SIZE = 1200
_PROBE_GROWTH = 1e5
_MAX_PROBE_STEPS = 30
# `eigh` takes about as long as this many passes over its matrix.
_EIGH_PASS_COUNT = 32
# Up to this size it takes under 0.2 s, for which Ctrl-C can wait.
_MAX_THREADED_EIGH_SIZE = 1024


def _compute_capacity(count: int) -> int:
    return _BLOCK_SIZE * -(-(2 * count + 80) // _BLOCK_SIZE)


def count_stored_vectors(count: int) -> int:
    return 2 * _compute_capacity(count)


def compute_leading_eigenpairs(
    operator: core.Operator,
    fold_count: int,
    size: int,
    count: int,
    thread_count: int,
    on_step: Callable[[], object] | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Eigenvalues (folds, count), largest first; eigenvectors as rows; their held-out values."""

    def apply_operator(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        images, held_out = operator.apply(
            np.ascontiguousarray(block).reshape(-1, size), thread_count
        )
        if not np.isfinite(images).all():
            raise ValueError("the fit overflowed: the data or the kernel's values are too large")
        if on_step:
            on_step()
        return images.reshape(block.shape), held_out.reshape(*block.shape[:2], -1)

    capacity = _compute_capacity(count)
    if 3 * count + 56 < size <= _MAX_CACHED_SIZE and (
        eigenpairs := _try_single_vector_lanczos(operator, fold_count, size, count, thread_count)
    ):
        return eigenpairs
    if size <= 2 * capacity:
        matrices, held_out = apply_operator(np.tile(np.eye(size), (fold_count, 1, 1)))
        values, vectors = _decompose_symmetric(matrices, count, thread_count)
        return values, vectors, multiply_matrices(vectors, held_out)

    rng = np.random.default_rng(0)
    basis = np.empty((fold_count, capacity + _BLOCK_SIZE, size))
    basis[:, :_BLOCK_SIZE] = _orthonormalize_rows(rng.standard_normal((1, _BLOCK_SIZE, size)))[0]
    projected = np.zeros((fold_count, capacity, capacity))
    held_out_basis = None
    basis_size, next_check, restart_count = 0, count + 6 * _BLOCK_SIZE, 0
    while True:
        end = basis_size + _BLOCK_SIZE
        images, held_out = apply_operator(basis[:, basis_size:end])
        if held_out_basis is None:
            held_out_basis = np.empty((fold_count, capacity, held_out.shape[2]))
        held_out_basis[:, basis_size:end] = held_out
        projected[:, basis_size:end, :end], basis[:, end : end + _BLOCK_SIZE], coupling = (
            _extend_basis(basis, end, images, rng, thread_count)
        )
        basis_size = end
        if basis_size < min(next_check, capacity):
            continue

        retained_count = (
            count
            if basis_size < capacity
            else _BLOCK_SIZE * ((count + capacity) // (2 * _BLOCK_SIZE) - 2)
        )
        values, vectors = _decompose_symmetric(
            projected[:, :basis_size, :basis_size], retained_count, thread_count
        )
        residuals = np.abs(vectors[:, :count, -_BLOCK_SIZE:] @ coupling).sum(axis=2)
        if _has_converged(values[:, :count], residuals):
            vectors = vectors[:, :count]
            return (
                values[:, :count],
                multiply_matrices(vectors, basis[:, :basis_size]),
                multiply_matrices(vectors, held_out_basis[:, :basis_size]),
            )
        if basis_size == capacity:
            if (restart_count := restart_count + 1) > _MAX_RESTARTS:
                raise ValueError(
                    "the leading eigenvalues are too close together to resolve; "
                    "PLS needs no such gaps, and a smaller gamma widens them"
                )
            basis[:, :retained_count] = multiply_matrices(vectors, basis[:, :basis_size])
            basis[:, retained_count : retained_count + _BLOCK_SIZE] = basis[:, basis_size:]
            held_out_basis[:, :retained_count] = multiply_matrices(vectors, held_out_basis)
            projected[:, :retained_count, :retained_count] = values[..., None] * np.eye(
                retained_count
            )
            basis_size = retained_count
        # A check costs an eigenproblem, which only a large product makes negligible.
        next_check = basis_size + max(basis_size // 8, _BLOCK_SIZE * (2 if size > 4000 else 6))


def _has_converged(values: np.ndarray, residuals: np.ndarray) -> bool:
    return bool(
        (residuals <= _TOLERANCE * np.abs(values) + _ROUNDING * np.abs(values[:, :1])).all()
    )


def _try_single_vector_lanczos(
    operator: core.Operator, fold_count: int, size: int, count: int, thread_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Plain Lanczos for a fixed number of steps; None unless that found all the pairs."""
    step_count = 2 * count + 22 + size // 40
    starts, probes = (
        np.random.default_rng(0).standard_normal((2, 1, size)).repeat(fold_count, axis=1)
    )
    basis, held_out, diagonals, off_diagonals = operator.tridiagonalize(
        starts, step_count, thread_count
    )
    if not (np.isfinite(off_diagonals).all() and off_diagonals.all()):
        return None
    pairs = [
        linalg.eigh_tridiagonal(d, off_diagonal[:-1], check_finite=False)
        for d, off_diagonal in zip(diagonals, off_diagonals, strict=True)
    ]
    values, vectors = _select_leading(pairs, count)
    if not _has_converged(values, np.abs(vectors[..., -1]) * off_diagonals[:, -1:]):
        return None
    # The second copy of a repeated eigenvalue lies outside the basis. Its part of a probe would
    # grow by at least `growth` under the power method there, and cannot exceed the probe's norm.
    basis, growth = basis[:, :-1], np.ones(fold_count)
    for step in range(_MAX_PROBE_STEPS):
        probes = probes - (probes[:, None] @ basis.mT @ basis)[:, 0]
        norms = np.maximum(np.sqrt(np.vecdot(probes, probes)), 1e-300)
        growth = growth * values[:, -1] / norms if step else growth
        if (growth > _PROBE_GROWTH).all():
            return (
                values,
                multiply_matrices(vectors, basis),
                multiply_matrices(vectors, held_out[:, :-1]),
            )
        probes = operator.apply(probes / norms[:, None], thread_count)[0]
    return None


def _decompose_symmetric(
    matrices: np.ndarray, count: int, thread_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Reads the lower triangles."""
    size = matrices.shape[-1]
    pairs = map_folds(
        lambda matrix: run_interruptibly(partial(np.linalg.eigh, matrix), size),
        matrices,
        _EIGH_PASS_COUNT * matrices[0].nbytes,
        thread_count if size <= _MAX_THREADED_EIGH_SIZE else 1,
    )
    return _select_leading(pairs, count)


def _select_leading(pairs: list, count: int) -> tuple[np.ndarray, np.ndarray]:
    return (
        np.array([values[::-1][:count] for values, _ in pairs]),
        np.array([vectors.T[::-1][:count] for _, vectors in pairs]),
    )


def _orthonormalize_rows(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`blocks = factor @ rows`, with orthonormal rows."""
    columns, upper = np.linalg.qr(blocks.mT)
    return columns.mT, upper.mT


def _extend_basis(
    basis: np.ndarray,
    basis_size: int,
    images: np.ndarray,
    rng: np.random.Generator,
    thread_count: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`images = overlaps @ basis + coupling @ block`, with a block orthogonal to the basis.

    The basis is the first `basis_size` vectors of each fold. Overwrites `images`.
    """
    overlaps = core.subtract_projections(basis, basis_size, images, thread_count)
    block, coupling = _orthonormalize_rows(images)
    for _ in range(4):
        block = np.ascontiguousarray(block)
        core.subtract_projections(basis, basis_size, block, thread_count)
        products = block @ block.mT
        if np.abs(products - np.eye(_BLOCK_SIZE)).max() < 0.1:
            break
        # The images span no new directions, so the block is completed at random.
        block = _orthonormalize_rows(block + _ROUNDING * rng.standard_normal(block.shape[1:]))[0]
    factor = np.linalg.cholesky(block @ block.mT)
    return overlaps, np.linalg.inv(factor) @ block, coupling @ factor
