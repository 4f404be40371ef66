"""Regression on a dependent Gaussian series."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from specfast._parameter_validation import validate_choice, validate_count, validate_positive
from specfast._runtime.memory import require_memory
from specfast.datasets._sampling import Seed

_AUTOCORRELATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "independent": lambda lags: 1.0 * (lags == 0),
    "autoregressive": lambda lags: 0.9**lags,
    "long_range": lambda lags: (1 + lags) ** -0.25,
}
_BUMP_CENTERS = (-3.0, -1.0, 0.5, 2.5)
_BUMP_HEIGHTS = (0.4, 0.8, -0.6, 0.5)
_X_DEVIATION = 2.0
_PEAK_BYTES_PER_ROW = 100


class BumpRegression:
    """y = f(x) + noise, where x is a stationary Gaussian series and f is four Gaussian bumps.

    x has mean 0 and standard deviation 2. The bumps are `exp(-gamma (x - center)²)`, so f lies in
    the space of the Gaussian kernel with this class's `gamma`.

    Parameters
    ----------
    dependence : {"independent", "autoregressive", "long_range"}
        The autocorrelation of x at lag h: 0, `0.9^h` or `(1 + h)^(-1/4)`.
    noise : float
        Standard deviation of the independent Gaussian noise in y.

    Examples
    --------
    >>> X, y = BumpRegression("long_range").simulate(400)
    >>> X.shape, y.shape
    ((400, 1), (400,))
    """

    gamma = 1.0

    def __init__(
        self,
        dependence: Literal["independent", "autoregressive", "long_range"] = "independent",
        noise: float = 0.25,
    ) -> None:
        validate_choice("dependence", dependence, _AUTOCORRELATIONS)
        validate_positive("noise", noise, allow_zero=True)
        self.dependence = dependence
        self.noise = noise

    def simulate(self, n_rows: int, *, random_state: Seed = 0) -> tuple[np.ndarray, np.ndarray]:
        """Draw X of shape (n_rows, 1) and y of shape (n_rows,), in time order."""
        validate_count("n_rows", n_rows)
        require_memory(_PEAK_BYTES_PER_ROW * int(n_rows), "the simulation")
        rng = np.random.default_rng(random_state)
        # Circulant embedding, which is exact: a convex, falling autocorrelation has no negative
        # frequency.
        half = fft.next_fast_len(n_rows, real=True)
        spectrum = fft.dct(self.autocorrelation(np.arange(half + 1)), type=1).clip(min=0)
        series = fft.irfft(np.sqrt(spectrum) * fft.rfft(rng.standard_normal(2 * half)))
        X = _X_DEVIATION * series[:n_rows, None]
        return X, self.function(X) + self.noise * rng.standard_normal(n_rows)

    def function(self, X: ArrayLike) -> np.ndarray:
        """The true f, of shape (n,), for X of shape (n, 1) or (n,)."""
        x = np.asarray(X, dtype=float)
        if x.shape[1:] not in ((), (1,)):
            raise ValueError(f"X must have one column, not shape {x.shape}")
        return np.exp(-self.gamma * np.square(x.reshape(-1, 1) - _BUMP_CENTERS)) @ _BUMP_HEIGHTS

    def autocorrelation(self, lags: ArrayLike) -> np.ndarray:
        """The correlation between values of x that are `lags` rows apart."""
        return _AUTOCORRELATIONS[self.dependence](np.abs(np.asarray(lags, dtype=float)))

    def squared_error(self, predict: Callable[[np.ndarray], ArrayLike]) -> np.ndarray:
        """The mean of `(predict(x) - f(x))²` over the distribution of x, by quadrature.

        `predict` maps (n, 1) to (n,), or to (k, n) as `predict_path` does, which gives k errors.
        """
        standard = np.linspace(-6, 6, 601)
        weights = np.exp(-0.5 * standard**2)
        X = _X_DEVIATION * standard[:, None]
        predictions = np.asarray(predict(X))
        if predictions.shape[-1:] != standard.shape:
            raise ValueError(f"predict must return shape (n,) or (k, n), not {predictions.shape}")
        return np.square(predictions - self.function(X)) @ weights / weights.sum()
