"""Samples from the posterior of a reversible transition matrix.

With the sparse prior of Trendelkamp-Schroer, Wu, Paul and Noé (J. Chem. Phys. 143, 174101), the
symmetric flux xᵢⱼ, with row sums xᵢ, has the density Π_{i≤j} xᵢⱼ⁻¹ Πᵢⱼ (xᵢⱼ / xᵢ)^cᵢⱼ. Writing each
factor xᵢ^(-cᵢ) as an integral over a rate λᵢ makes every conditional a gamma distribution:

    λᵢ | x ~ Gamma(Σ_{j≠i} cᵢⱼ) / Σ_{j≠i} xᵢⱼ        (with xᵢᵢ integrated out)
    xᵢⱼ | λ ~ Gamma(cᵢⱼ + cⱼᵢ) / (λᵢ + λⱼ)
    xᵢᵢ | λ ~ Gamma(cᵢᵢ) / λᵢ

This Gibbs sampler rejects nothing. The shapes do not depend on the state of the chain, so other
threads generate the variates in advance. Like any sampler that updates single elements, it is slow
to shift weight between metastable sets, so a Metropolis-Hastings move along the slowest
eigenfunctions follows the sweeps of each sample.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched

import numpy as np

from specfast._core import markov as native
from specfast._linalg import compute_whitening
from specfast.markov.reversible import ReversibleModel

# Variates per task: about 5 ms of work, and 1 MB.
_TASK_VARIATE_COUNT = 1 << 17
# More modes lower the acceptance rate, and the sweeps alone mix the faster ones.
_SLOW_MODE_COUNT = 4
# A proposal that changes a log rate by more is rejected, since it could overflow.
_MAX_LOG_CHANGE = 50


def sample_transition_matrices(
    model: ReversibleModel, sample_count: int, sweep_count: int, seed: int | None, n_threads: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Dense transition matrices and their stationary distributions, `sweep_count` sweeps apart.

    The chain starts at `model`, which must have at least two states. A given `seed` yields the
    same samples for every `n_threads`.
    """
    state_count, origins, neighbors = len(model.states), model.edge_origins, model.edge_neighbors
    shapes = np.concatenate([model.exit_counts, model.edge_counts])
    seeds = np.random.SeedSequence(seed)
    generator = np.random.default_rng(seeds)
    sweeps = _generate_variates(shapes, sample_count * sweep_count, seeds, n_threads)
    edge_flux, rates = model.compute_edge_flux(), np.empty(state_count)
    slow_mode_move = _SlowModeMove(model)
    variates = np.empty((0, len(shapes)))
    for _ in range(sample_count):
        remaining_count = sweep_count
        while remaining_count:
            variates = variates if len(variates) else next(sweeps)
            current, variates = variates[:remaining_count], variates[remaining_count:]
            native.run_gibbs_sweeps(model.edge_offsets, neighbors, current, rates, edge_flux)
            remaining_count -= len(current)
        slow_mode_move.apply(rates, edge_flux, generator)
        self_flux = generator.standard_gamma(model.self_counts) / rates
        row_flux = self_flux + np.bincount(origins, edge_flux, state_count)
        row_flux += np.bincount(neighbors, edge_flux, state_count)
        matrix = np.diag(self_flux / row_flux)
        matrix[origins, neighbors] = edge_flux / row_flux[origins]
        matrix[neighbors, origins] = edge_flux / row_flux[neighbors]
        yield matrix, row_flux / row_flux.sum()


class _SlowModeMove:
    """Redraws the components of y = log λ along the slowest eigenfunctions.

    The marginal density of y is exp(-f(y)), with the f that the maximum-likelihood model minimizes.
    The proposal is its Laplace approximation, in which the `_basis` coefficients are independent
    standard normal variables.
    """

    def __init__(self, model: ReversibleModel) -> None:
        self._model = model
        modes = model.compute_slow_eigenpairs(_SLOW_MODE_COUNT)[1]
        products = model.build_hessian().multiply(modes)
        whitening = compute_whitening(modes.T @ products, relative_tolerance=1e-10)
        self._basis, self._dual_basis = modes @ whitening, products @ whitening

    def apply(
        self, rates: np.ndarray, edge_flux: np.ndarray, generator: np.random.Generator
    ) -> None:
        """Update `rates`, and `edge_flux` so that each xᵢⱼ (λᵢ + λⱼ) is unchanged."""
        model = self._model
        current = (np.log(rates) - model.log_ratios) @ self._dual_basis
        proposed = generator.standard_normal(len(current))
        log_changes = self._basis @ (proposed - current)
        if np.abs(log_changes).max() > _MAX_LOG_CHANGE:
            return
        proposed_rates = rates * np.exp(log_changes)
        ratios = proposed_rates[model.edge_origins] + proposed_rates[model.edge_neighbors]
        ratios /= rates[model.edge_origins] + rates[model.edge_neighbors]
        increase = model.edge_counts @ np.log(ratios) - model.exit_counts @ log_changes
        if increase + (current @ current - proposed @ proposed) / 2 < generator.exponential():
            rates[:] = proposed_rates
            edge_flux /= ratios


def _generate_variates(
    shapes: np.ndarray, row_count: int, seeds: np.random.SeedSequence, n_threads: int
) -> Iterator[np.ndarray]:
    """`row_count` rows of standard gamma variates, in blocks."""

    def generate_block(rows: tuple[int, ...], seed: np.random.SeedSequence) -> np.ndarray:
        return np.random.default_rng(seed).standard_gamma(shapes, (len(rows), len(shapes)))

    blocks = list(
        batched(range(row_count), max(1, _TASK_VARIATE_COUNT // len(shapes)), strict=False)
    )
    block_seeds = seeds.spawn(len(blocks))
    if len(blocks) == 1:
        yield generate_block(blocks[0], block_seeds[0])
        return
    with ThreadPoolExecutor(n_threads) as pool:
        yield from pool.map(generate_block, blocks, block_seeds, buffersize=2 * n_threads)
