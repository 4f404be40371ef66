"""Free-energy basins of a histogram, by watershed segmentation."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy import ndimage

# A minimum is merged into its neighbor unless it is this deep (in kT) and has this population and
# number of frames. Sampling noise alone produces smaller ones.
_MIN_DEPTH = 0.5
_MIN_POPULATION = 0.01
_MIN_FRAME_COUNT = 30
# The standard deviation of the Gaussian smoothing kernel is the axis length divided by this.
_KERNEL_WIDTHS_PER_AXIS = 50


@dataclass(frozen=True)
class Basins:
    """A partition of a histogram's bins at the free-energy barriers, by decreasing population.

    Attributes
    ----------
    edges, periods : list
        Each axis's evenly spaced bin edges, and its period or None.
    bin_labels : array of int, with the histogram's shape
        The basin index of each bin.
    minima : array (basins, axes)
        The center of each basin's lowest bin.
    """

    edges: list[np.ndarray]
    periods: list[float | None]
    bin_labels: np.ndarray
    minima: np.ndarray

    def assign_points(self, points: np.ndarray) -> np.ndarray:
        """The basin index of each of `points`, (n, axes)."""
        flat_indices = np.zeros(len(points), np.intp)
        for values, edges, period in zip(points.T, self.edges, self.periods, strict=True):
            offsets, bin_count = values - edges[0], len(edges) - 1
            if period:
                offsets -= period * np.floor(offsets / period)
            indices = (offsets * (bin_count / (edges[-1] - edges[0]))).clip(0, bin_count - 1)
            flat_indices = flat_indices * bin_count + indices.astype(np.intp)
        return self.bin_labels.ravel()[flat_indices]


def find_basins(
    probabilities: np.ndarray,
    edges: list[np.ndarray],
    periods: list[float | None],
    frame_count: int,
) -> Basins:
    """Visit the bins by decreasing density, merging shallow or small basins where they meet."""
    shape, is_periodic = probabilities.shape, list(map(bool, periods))
    modes = ["wrap" if wraps else "nearest" for wraps in is_periodic]
    widths = np.array(shape) / _KERNEL_WIDTHS_PER_AXIS
    smoothed = ndimage.gaussian_filter(probabilities, widths, mode=modes)
    # An empty bin gets minus its distance to the data, so that every bin belongs to a basin.
    distances = ndimage.distance_transform_edt(smoothed <= 0)
    density = np.where(smoothed > 0, smoothed, -distances).ravel()
    neighbors = _list_neighbors(shape, is_periodic)
    min_population = max(_MIN_POPULATION, _MIN_FRAME_COUNT / frame_count)

    # A basin is identified by the flat index of its density maximum. `parents` is a union-find.
    bin_peaks = np.full(probabilities.size, -1)
    parents: dict[int, int] = {}
    populations: dict[int, float] = {}

    def find_root(peak: int) -> int:
        while peak in parents:
            peak = parents[peak]
        return peak

    for index in np.argsort(-density, kind="stable").tolist():
        visited = [other for other in neighbors[index].tolist() if bin_peaks[other] >= 0]
        bin_peaks[index] = bin_peaks[max(visited, key=density.__getitem__)] if visited else index
        adjacent = {find_root(bin_peaks[other]) for other in visited}
        peaks = sorted(adjacent, key=lambda peak: -density[peak])
        for peak in peaks[1:]:
            is_shallow = density[peak] < np.exp(_MIN_DEPTH) * density[index]
            if is_shallow or populations[peak] < min_population:
                parents[peak] = peaks[0]
                populations[peaks[0]] += populations.pop(peak)
        root = find_root(bin_peaks[index])
        populations[root] = populations.get(root, 0) + probabilities.flat[index]

    peaks = sorted(populations, key=lambda peak: -populations[peak])
    labels = {peak: label for label, peak in enumerate(peaks)}
    bin_labels = np.array([labels[find_root(peak)] for peak in bin_peaks.tolist()]).reshape(shape)
    peak_indices = np.unravel_index(peaks, shape)
    minima = [(axis[i] + axis[i + 1]) / 2 for axis, i in zip(edges, peak_indices, strict=True)]
    return Basins(edges, periods, bin_labels, np.stack(minima, axis=1))


def _list_neighbors(shape: tuple[int, ...], is_periodic: list[bool]) -> np.ndarray:
    """For each bin, the flat indices of the bin itself and of the bins that touch it."""
    indices = np.indices(shape).reshape(len(shape), -1)
    modes: Any = tuple("wrap" if wraps else "clip" for wraps in is_periodic)
    shifted = ((indices.T + step).T for step in product((-1, 0, 1), repeat=len(shape)))
    return np.stack([np.ravel_multi_index(each, shape, modes) for each in shifted], axis=1)
