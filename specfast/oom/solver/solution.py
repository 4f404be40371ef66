"""What the default solve and the paper's algorithm both provide."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from specfast._errors import InsufficientData
from specfast._runtime.threads import limit_blas_threads
from specfast.oom.solver.failures import CheckFailure
from specfast.oom.solver.jackknife import compute_standard_error
from specfast.oom.solver.modes import RelaxationModes, Timescales
from specfast.oom.statistics.moments import Moments


@dataclass(frozen=True)
class OperatorModel:
    """The model in the paper's form, with the operators Ξ[g] = past_basisᵀ C13[g] future_basis."""

    past_basis: np.ndarray
    future_basis: np.ndarray
    omega: np.ndarray
    sigma: np.ndarray
    # Ξ[1]
    transfer: np.ndarray
    singular_values: np.ndarray
    # Lies between the singular values that were retained and those that were dropped.
    rank_cut: float

    @property
    def rank(self) -> int:
        return len(self.sigma)

    def propagate(self, states: np.ndarray, steps: int) -> np.ndarray:
        """Row vectors of the model's state, `steps` lags later."""
        return states @ np.linalg.matrix_power(self.transfer, steps)


class Solution(ABC):
    """A model at one lag. A window's weight is (left · p)(right · f'); no `right` means 1."""

    moments: Moments
    modes: RelaxationModes
    left: np.ndarray
    right: np.ndarray | None = None

    @property
    @abstractmethod
    def replicates(self) -> np.ndarray:
        """`left` without each of `moments.blocks`. Their jackknife gives the whole error."""

    @property
    @abstractmethod
    def operators(self) -> OperatorModel: ...

    @property
    def equilibrium_failure(self) -> CheckFailure | None:
        return None

    @property
    def timescale_failure(self) -> CheckFailure | None:
        return None

    @property
    def timescales(self) -> Timescales:
        """Of the resolved modes."""
        return self.modes.timescales

    @property
    def lag(self) -> int:
        return self.moments.lag

    @property
    def rank(self) -> int:
        return self.operators.rank

    def require_equilibrium(self) -> None:
        if self.equilibrium_failure is not None:
            raise InsufficientData(str(self.equilibrium_failure))

    @cached_property
    def complete_modes(self) -> RelaxationModes:
        """`modes`, and any faster ones that `operators` has."""
        return self.modes

    @limit_blas_threads()
    def require_timescales(self) -> Timescales:
        """Of every resolved mode, if the data support an estimate of the slowest."""
        if self.timescale_failure is not None:
            raise InsufficientData(str(self.timescale_failure))
        slow, complete = self.timescales, self.complete_modes.timescales
        values, log_errors = map(append_fast_modes, slow, complete, strict=True)
        return Timescales(np.minimum.accumulate(values), log_errors)

    @cached_property
    def feature_means(self) -> tuple[np.ndarray, np.ndarray]:
        """The weighted means of the present's features, (n - 1,), and their replicates."""
        return self.moments.compute_feature_means(self.left, self.replicates)

    @cached_property
    def population_error(self) -> float:
        """The largest standard error of a set of features; NaN for signed features."""
        moments = self.moments
        if moments.kind == "signed":
            return np.nan
        means, replicates = self.feature_means
        deviations = (replicates - means) / moments.units[1:] / moments.total_mass
        return float(compute_standard_error(deviations @ find_least_certain_set(deviations)))

    def compute_mean_replicates(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Weighted means and their replicates, from Σ g p, (blocks, k, n), whose last g is 1."""
        total = sums.sum(axis=0)
        # The fit may have skipped windows that fill other blocks; those change no weight.
        lefts = np.tile(self.left, (len(sums), 1))
        lefts[self.moments.blocks] = self.replicates
        is_filled = sums[:, -1, 0] != 0
        weighted = total @ self.left
        replicates = np.matvec(total - sums[is_filled], lefts[is_filled])
        with np.errstate(invalid="ignore", divide="ignore"):
            return weighted[:-1] / weighted[-1], replicates[:, :-1] / replicates[:, -1:]

    def compute_mean(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`compute_mean_replicates`, with standard errors in place of the replicates."""
        means, replicates = self.compute_mean_replicates(sums)
        return means, compute_standard_error(replicates)


def append_fast_modes(slow: np.ndarray, complete: np.ndarray) -> np.ndarray:
    """Extend values for the resolved `modes` with those for the resolved `complete_modes`."""
    return np.r_[slow, complete[len(slow) :]]


def find_least_certain_set(deviations: np.ndarray) -> np.ndarray:
    """±1/2 for each column, such that the signed sums of the rows have about the largest norm."""
    deviations = np.nan_to_num(deviations, posinf=0, neginf=0)
    direction = deviations[np.abs(deviations).sum(axis=1).argmax()]
    for _ in range(3):
        direction = deviations @ np.sign(direction) @ deviations
    return np.sign(direction) / 2
