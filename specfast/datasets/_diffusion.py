"""Brownian dynamics, dx = -∇V dt + √(2/β) dW, in a reflecting box.

Runs are Euler steps on tabulated forces. The exact answers are those of the continuous process,
from its generator on a fine grid.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import eigsh, expm_multiply
from scipy.special import logsumexp, ndtr

from specfast import _core
from specfast._linalg import compute_eigenpairs
from specfast._parameter_validation import validate_count, validate_positive
from specfast.datasets._sampling import Seed, allocate_runs, iter_frame_blocks


class _Diffusion(ABC):
    n_dimensions: int
    beta: float
    time_step: float
    box: tuple[float, float]
    _start_box: tuple[float, float]
    _steps_per_frame: int
    _force_points: int  # per axis, in the table of forces
    _cells: int  # per axis, in the grid of the exact answers

    @abstractmethod
    def _compute_energy(self, points: np.ndarray) -> np.ndarray:
        """The potential at points of shape (..., n_dimensions)."""

    def simulate(
        self,
        n_runs: int,
        n_frames: int,
        *,
        start: ArrayLike | Literal["equilibrium"] | None = None,
        noise: float = 0.0,
        random_state: Seed = 0,
    ) -> np.ndarray:
        """Draw independent runs.

        Parameters
        ----------
        n_runs, n_frames : int
            How many runs, and the length of each.
        start : array or "equilibrium", optional
            The first frame: one point for all runs, or one row per run. By default it is uniform
            on the system's starting region, far from equilibrium.
        noise : float
            Standard deviation of Gaussian noise added to each frame. It does not feed back into
            the motion, so the noisy frames are not Markovian.
        random_state : int or numpy.random.Generator

        Returns
        -------
        ndarray of shape (n_runs, n_frames, n_dimensions)
        """
        validate_count("n_runs", n_runs)
        validate_count("n_frames", n_frames)
        validate_positive("noise", noise, allow_zero=True)
        rng = np.random.default_rng(random_state)
        runs = allocate_runs((n_runs, n_frames, self.n_dimensions), float)
        positions = self._draw_starts(start, n_runs, rng)
        steps = self._steps_per_frame
        increment_std = np.sqrt(2 * self.time_step / steps / self.beta)
        for block in iter_frame_blocks(runs, steps * positions.size):
            increments = increment_std * rng.standard_normal(steps * block.size)
            frames = block.reshape(n_runs, -1)
            _core.datasets.simulate_diffusion(
                self._drift, *self.box, positions, increments, steps, frames
            )
        if noise:
            for block in iter_frame_blocks(runs, positions.size):
                block += noise * rng.standard_normal(block.shape)
        return runs

    def timescales(self, k: int = 3) -> np.ndarray:
        """The `k` slowest relaxation times, in frames."""
        validate_count("k", k)
        ones = np.ones(self._generator.shape[0])
        rates = eigsh(-self._generator, k + 1, sigma=-1e-3, v0=ones, return_eigenvectors=False)
        return 1 / np.sort(rates)[1:]

    def _draw_starts(
        self, start: ArrayLike | None, n_runs: int, rng: np.random.Generator
    ) -> np.ndarray:
        shape = (n_runs, self.n_dimensions)
        if start is None:
            return rng.uniform(*self._start_box, shape)
        if isinstance(start, str):
            if start != "equilibrium":
                raise ValueError(f"start must be points, 'equilibrium' or None, not {start!r}")
            centers = rng.choice(self._centers, n_runs, p=self._masses)
            return centers + self._cell_width * rng.uniform(-0.5, 0.5, shape)
        points = np.asarray(start, dtype=float)
        if points.size not in (self.n_dimensions, n_runs * self.n_dimensions):
            raise ValueError(f"start must be one point or have shape {shape}, not {points.shape}")
        if not np.all((points >= self.box[0]) & (points <= self.box[1])):
            raise ValueError(f"start must lie between {self.box[0]} and {self.box[1]}")
        return np.broadcast_to(points.reshape(-1, self.n_dimensions), shape).copy()

    def _build_grid(self, axis: np.ndarray) -> np.ndarray:
        return np.stack(np.meshgrid(*[axis] * self.n_dimensions, indexing="ij"), axis=-1)

    @cached_property
    def _drift(self) -> np.ndarray:
        points = self._build_grid(np.linspace(*self.box, self._force_points))
        h = 1e-6
        forces = [
            (self._compute_energy(points - shift) - self._compute_energy(points + shift)) / (2 * h)
            for shift in h * np.eye(self.n_dimensions)
        ]
        return np.stack(forces, axis=-1) * self.time_step / self._steps_per_frame

    @property
    def _cell_width(self) -> float:
        return (self.box[1] - self.box[0]) / self._cells

    @cached_property
    def _centers(self) -> np.ndarray:
        axis = self.box[0] + self._cell_width * (np.arange(self._cells) + 0.5)
        return self._build_grid(axis).reshape(-1, self.n_dimensions)

    @cached_property
    def _log_partition(self) -> float:
        volume = self._cell_width**self.n_dimensions
        return float(logsumexp(-self.beta * self._compute_energy(self._centers), b=volume))

    def _compute_density(self, points: np.ndarray) -> np.ndarray:
        inside = np.all((points >= self.box[0]) & (points <= self.box[1]), axis=-1)
        return inside * np.exp(-self.beta * self._compute_energy(points) - self._log_partition)

    @cached_property
    def _masses(self) -> np.ndarray:
        return self._compute_density(self._centers) * self._cell_width**self.n_dimensions

    @cached_property
    def _generator(self) -> sparse.csc_array:
        """Rates per frame between neighboring cells, D √(mass ratio) / width², symmetrized."""
        line = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(self._cells, self._cells))
        neighbors = line if self.n_dimensions == 1 else sparse.kronsum(line, line)
        roots = np.sqrt(self._masses)
        leaving = sparse.diags_array(neighbors @ roots / roots)
        rate = self.time_step / self.beta / self._cell_width**2
        return sparse.csc_array(rate * (neighbors - leaving))


class DoubleWell(_Diffusion):
    """Diffusion on [0, 2] with a shallow well left of x = 1 and a deep one right of it.

    β is 0.3 and frames are 0.002 apart. Runs start uniformly on [0, 0.2], so short ones stay
    mostly in the left well, which holds 23.6% of the equilibrium.

    Examples
    --------
    >>> system = DoubleWell()
    >>> system.simulate(2000, 50).shape
    (2000, 50, 1)
    >>> round(system.population(high=1), 4)
    0.2362
    """

    n_dimensions = 1
    beta = 0.3
    time_step = 0.002
    box = (0.0, 2.0)
    _start_box = (0.0, 0.2)
    _steps_per_frame = 10
    _force_points = 4000
    _cells = 2000

    def potential(self, x: ArrayLike) -> np.ndarray:
        """V at each position."""
        return self._compute_energy(np.asarray(x, dtype=float)[..., None])

    def density(self, x: ArrayLike, noise: float = 0.0) -> np.ndarray:
        """The equilibrium density at each position, of frames with this much added noise."""
        validate_positive("noise", noise, allow_zero=True)
        points = np.asarray(x, dtype=float)[..., None]
        if not noise:
            return self._compute_density(points)
        half = self._cell_width / 2
        return self._compute_probability(points - half, points + half, noise) / self._cell_width

    def population(self, low: float = -np.inf, high: float = np.inf, noise: float = 0.0) -> float:
        """The equilibrium probability between `low` and `high`, with this much added noise."""
        validate_positive("noise", noise, allow_zero=True)
        if not low <= high:
            raise ValueError(f"low must not exceed high, but they are {low} and {high}")
        return float(self._compute_probability(low, high, noise))

    def _compute_probability(self, low: ArrayLike, high: ArrayLike, noise: float) -> np.ndarray:
        def compute_fractions_below(edge: ArrayLike) -> np.ndarray:
            offsets = np.asarray(edge) - self._centers[:, 0]
            return ndtr(offsets / noise) if noise else (offsets / self._cell_width + 0.5).clip(0, 1)

        return (compute_fractions_below(high) - compute_fractions_below(low)) @ self._masses

    def _compute_energy(self, points: np.ndarray) -> np.ndarray:
        weights = (np.abs(points - [-0.3, 0.5, 1.0, 1.5, 2.3]) + 0.001) ** -2
        return weights @ [21.0, 4.0, 8.0, -1.0, 20.0] / weights.sum(axis=-1)


class TripleWell(_Diffusion):
    """Diffusion in the plane, in minus the logarithm of a mixture of three Gaussians.

    β is 2 and frames are 0.01 apart. Runs start uniformly on [-2, 0]², around the first of the
    `wells`. The walls at ±3.5 are too far out to matter.
    """

    n_dimensions = 2
    beta = 2.0
    time_step = 0.01
    box = (-3.5, 3.5)
    wells = ((-1.0, -1.0), (-0.7, 0.9), (1.2, 0.2))
    _start_box = (-2.0, 0.0)
    _steps_per_frame = 4
    _force_points = 281
    _cells = 100

    def potential(self, points: ArrayLike) -> np.ndarray:
        """V at points of shape (..., 2)."""
        return self._compute_energy(self._as_points(points))

    def density(self, points: ArrayLike) -> np.ndarray:
        """The equilibrium density at points of shape (..., 2)."""
        return self._compute_density(self._as_points(points))

    def well(self, points: ArrayLike) -> np.ndarray:
        """The index of the nearest of the `wells`, for points of shape (..., 2)."""
        return np.square(self._as_points(points)[..., None, :] - self.wells).sum(-1).argmin(-1)

    def populations(self) -> np.ndarray:
        """The equilibrium fraction of frames nearest to each of the `wells`."""
        return np.bincount(self.well(self._centers), self._masses)

    def covariance(self, lag: int = 0) -> np.ndarray:
        """The equilibrium covariance between frames `lag` apart."""
        if not lag >= 0:
            raise ValueError(f"lag cannot be {lag!r}")
        centered = self._centers - self._masses @ self._centers
        weighted = np.sqrt(self._masses)[:, None] * centered
        return weighted.T @ expm_multiply(lag * self._generator, weighted)

    def tica_vector(self, lag: int = 100) -> np.ndarray:
        """The slowest linear coordinate at `lag`: of unit length, its largest entry positive."""
        validate_count("lag", lag)
        values, vectors = compute_eigenpairs(
            np.linalg.solve(self.covariance(), self.covariance(lag))
        )
        slowest = vectors[:, values.argmax()]
        return slowest * np.sign(slowest[np.abs(slowest).argmax()])

    @staticmethod
    def _as_points(points: ArrayLike) -> np.ndarray:
        array = np.asarray(points, dtype=float)
        if array.shape[-1:] != (2,):
            raise ValueError(f"points must have shape (..., 2), not {array.shape}")
        return array

    def _compute_energy(self, points: np.ndarray) -> np.ndarray:
        widths = np.array([[0.6, 0.65], [0.6, 0.65], [0.6, 0.75]])
        exponents = -0.5 * np.square((points[..., None, :] - self.wells) / widths).sum(axis=-1)
        return -logsumexp(exponents, b=[0.27, 0.28, 0.45] / (2 * np.pi * widths.prod(1)), axis=-1)
