"""The mean and spread of each column in each state, and the columns that distinguish a state."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class FeatureContrast:
    """How one column of the frames differs between a state and all the other states.

    `effect_size` is the difference of the two means over their pooled standard deviation.
    """

    column: int
    name: str
    mean: float
    other_mean: float
    effect_size: float


class ColumnMoments:
    """Weighted sums by state: of x and x² about a first frame, or of an angle's sine and cosine."""

    def __init__(self, periods: np.ndarray, state_count: int) -> None:
        self._is_angle = periods > 0
        self._periods = periods[self._is_angle]
        self._origins: np.ndarray | None = None
        self.weights = np.zeros(state_count)
        self.sums = np.zeros((state_count, 2, len(periods)))

    def add_frames(self, frames: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        if not len(frames):
            return
        if self._origins is None:
            self._origins = np.where(self._is_angle, 0, frames[0])
        state_weights = (labels == np.arange(len(self.weights))[:, None]) * weights
        self.weights += state_weights.sum(axis=1)
        if not self._is_angle.all():
            offsets = (frames - self._origins).astype(float, copy=False)
            for power in range(2):
                sums = state_weights @ (offsets * offsets if power else offsets)
                self.sums[:, power] += sums * ~self._is_angle
        if self._is_angle.any():
            angles = (frames[:, self._is_angle] * (2 * np.pi / self._periods)).astype(np.float32)
            for index, function in enumerate((np.sin, np.cos)):
                self.sums[:, index, self._is_angle] += state_weights @ function(angles)

    def reorder_states(self, order: np.ndarray) -> None:
        self.weights, self.sums = self.weights[order], self.sums[order]

    def compute_statistics(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Means and standard deviations in each union of states; `groups` is (unions, states)."""
        weights = np.maximum(groups @ self.weights, np.finfo(float).tiny)
        first, second = np.einsum("gs,spc->pgc", groups, self.sums) / weights[:, None]
        means = self._origins + first
        stds = np.sqrt(np.maximum(second - first**2, 0))
        sines, cosines = first[:, self._is_angle], second[:, self._is_angle]
        resultants = np.hypot(sines, cosines).clip(np.finfo(float).tiny, 1)
        scales = self._periods / (2 * np.pi)
        means[:, self._is_angle] = scales * np.arctan2(sines, cosines)
        stds[:, self._is_angle] = scales * np.sqrt(2 * np.log(1 / resultants))
        return means, stds

    def rank_columns(self, state: int, names: list[str], count: int) -> list[FeatureContrast]:
        is_state = np.arange(len(self.weights)) == state
        (means, other_means), stds = self.compute_statistics(np.array([is_state, ~is_state], float))
        differences = np.abs(means - other_means)
        angle_differences = differences[self._is_angle]
        differences[self._is_angle] = np.minimum(
            angle_differences, self._periods - angle_differences
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            sizes = np.where(differences > 0, differences / np.sqrt((stds**2).mean(axis=0)), 0)
        return [
            FeatureContrast(i, names[i], float(means[i]), float(other_means[i]), float(sizes[i]))
            for i in np.argsort(-sizes, kind="stable")[:count].tolist()
        ]
