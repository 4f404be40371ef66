"""Feature maps for `BinlessOOM`.

A map sees a *window*: `order` frames a lag apart, side by side, so ``order * columns`` numbers.
These classes run in the C++ core. Any function from windows ``(n, order * columns)`` to features
``(n, k)`` serves as a map too.
"""

import numpy as np
from numpy.typing import ArrayLike

from specfast._serialization import Saveable

__all__ = ["Gaussian", "KMeansGaussian", "Linear"]


class Gaussian(Saveable):
    """``exp(-gamma * |window - center|²)`` for each of the centers.

    Parameters
    ----------
    centers : array (n_features, order * columns)
        In the units of the data. Along an angle, distance is the chord of the circle, which
        equals the difference of the angles where that is small.
    gamma : float
    normalize : bool
        Divide each window's features by their sum.
    """

    def __init__(self, centers: ArrayLike, gamma: float, normalize: bool = False) -> None:
        self.centers = centers
        self.gamma = gamma
        self.normalize = normalize

    def __repr__(self) -> str:
        return f"Gaussian(<{len(np.atleast_1d(self.centers))} centers>, gamma={self.gamma})"


class KMeansGaussian(Saveable):
    """The default: normalized Gaussians on k-means centers of the standardized windows.

    Parameters
    ----------
    n_centers : int, optional
        By default 48, or fewer for little data.
    """

    def __init__(self, n_centers: int | None = None) -> None:
        self.n_centers = n_centers

    def __repr__(self) -> str:
        return f"KMeansGaussian(n_centers={self.n_centers})"


class Linear(Saveable):
    """The window itself, with each angle as its cosine and sine."""

    def __repr__(self) -> str:
        return "Linear()"
