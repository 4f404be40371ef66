"""The reasons for which data cannot support an estimate, and their messages."""

from dataclasses import dataclass
from enum import Enum

_MORE_DATA = "More or longer runs would help"
_IF_NOISY = "and so may a longer lag or a higher order if the observations are noisy"
_NOT_STATIONARY = "stationarity check failed at lag={lag}: "
_NOT_REACHED = ". The runs may not reach the regions that matter at equilibrium. " + _MORE_DATA


class FailureCode(Enum):
    """Each value is the template of the message."""

    CONSTANT_FEATURES = "the features do not vary over these data; choose some that cover them"
    DISCONNECTED_SETS = (
        "at lag={lag} the data fall into metastable sets with too few crossings between them to "
        "estimate their populations or their exchange: unresolved_fraction={value:.2g} of the "
        "frames exceeds the limit of {threshold:g}. More or longer runs, or runs started between "
        "the sets, would help. A column that only grows, such as time, has the same effect"
    )
    ABSORBING_SET = (
        "at lag={lag} about {value:.0f} runs enter a set that almost none leaves, so its "
        "equilibrium population is unknown. Longer runs, or runs started in that set, would help"
    )
    EXPANDING_ENSEMBLE = (
        _NOT_STATIONARY + "the runs are still spreading into a region when they end: its "
        "occupancy grows by growth_rate={value:.2g} per frame, above the limit of {threshold:g}. "
        "Longer runs, or runs started in that region, would help"
    )
    LARGE_ERROR = (
        "at lag={lag} a population has a standard error of {value:.2g}, above the limit of "
        f"{{threshold:g}}. {_MORE_DATA}, {_IF_NOISY}"
    )
    RESIDUAL_DRIFT = (
        _NOT_STATIONARY
        + "the weighted features drift by {value:.2g} standard deviations per lag"
        + _NOT_REACHED
    )
    MISPREDICTED_RELAXATION = (
        "over {lag} frames the runs do not relax as the model predicts: misplaced_fraction="
        "{value:.2g} exceeds the limit of {threshold:g}. Single frames hide part of the state, "
        "such as a velocity; a higher order would help"
    )
    DRIFTING_OBSERVABLE = (
        _NOT_STATIONARY + "the observable still drifts under the weights, by {value:.3g} standard "
        "errors (limit {threshold:.3g}). It depends on a slow coordinate that the features do not "
        "resolve; adding that coordinate to the data, or a higher order, would help"
    )
    UNRESOLVED_TIMESCALE = (
        "at lag={lag} the slowest mode decays too little to estimate its timescale: its "
        f"eigenvalue is {{value:.4g}} ± {{threshold:.2g}}. {_MORE_DATA}, {_IF_NOISY}"
    )
    NO_SIGNIFICANT_MODE = (
        "at lag={lag} no timescale stands out from the noise: noise_floor={value:.2g} for the "
        "canonical correlations. More data or a shorter lag would help"
    )


@dataclass(frozen=True)
class CheckFailure:
    """A failed check: the statistic, its limit, and the lag in frames at which it was computed."""

    code: FailureCode
    value: float
    threshold: float
    lag: int

    @property
    def is_limited_to_slow_modes(self) -> bool:
        """Whether the weights within each metastable set are still valid."""
        return self.code in (
            FailureCode.DISCONNECTED_SETS,
            FailureCode.ABSORBING_SET,
            FailureCode.LARGE_ERROR,
        )

    @property
    def persists_at_longer_lags(self) -> bool:
        """Whether transitions are missing. A longer lag has no more of them, but may hide that."""
        return self.code in (
            FailureCode.DISCONNECTED_SETS,
            FailureCode.ABSORBING_SET,
            FailureCode.EXPANDING_ENSEMBLE,
        )

    def __str__(self) -> str:
        return self.code.value.format(value=self.value, threshold=self.threshold, lag=self.lag)
