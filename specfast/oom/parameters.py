"""The validated parameters that both estimators share, and the windows that they imply."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from specfast._core.oom import MAX_LAG, MAX_ORDER
from specfast._parameter_validation import (
    require_parameter,
    validate_count,
    validate_count_or_auto,
    validate_flag,
)

# The lags that lag="auto" compares. The longest bounds the overlap between batches.
CANDIDATE_LAGS = tuple(2**exponent for exponent in range(13))
# The solve holds two square matrices of this size for each jackknife block.
MAX_GIVEN_RANK = 2048
# Times in frames stay exact in float64, and their sums in int64.
MAX_TIME = 1 << 50


class WindowGeometry(NamedTuple):
    """A window is 2 * order + 1 frames, `lag` apart. Thinning skips windows that overlap most."""

    lag: int
    order: int
    is_thinned: bool = False


@dataclass(frozen=True)
class OOMParameters:
    """`lag` and `rank` are None where they are selected from the data."""

    lag: int | None
    order: int
    rank: int | None
    equilibrium: bool
    whiten: bool

    @classmethod
    def from_values(
        cls, lag: Any, order: Any, rank: Any, equilibrium: Any, whiten: Any
    ) -> OOMParameters:
        return cls(
            validate_count_or_auto("lag", lag, MAX_LAG),
            validate_count("order", order, MAX_ORDER),
            validate_count_or_auto("rank", rank, MAX_GIVEN_RANK),
            validate_flag("equilibrium", equilibrium),
            validate_flag("whiten", whiten),
        )

    def with_lag(self, lag: int) -> OOMParameters:
        return replace(self, lag=lag)

    def check_continues(self, previous: OOMParameters) -> None:
        """`rank` and `equilibrium` may change, since the statistics do not depend on them."""
        for name in ("lag", "order", "whiten"):
            if getattr(self, name) != getattr(previous, name):
                raise ValueError(f"partial_fit cannot change {name}; call fit to start again")

    def describe_window(self) -> str:
        lag, frame_count = self.lags[0], self.min_span + 1
        return f"a window at lag {lag} and order {self.order} needs {frame_count} frames"

    @property
    def lags(self) -> tuple[int, ...]:
        return CANDIDATE_LAGS if self.lag is None else (self.lag,)

    @property
    def min_span(self) -> int:
        return self.get_span(self.lags[0])

    @property
    def max_overlap_frames(self) -> int:
        return self.get_span(self.lags[-1])

    def get_span(self, lag: int) -> int:
        """The distance from a window's first frame to its last."""
        return 2 * self.order * lag

    def get_windows(self, lag: int) -> WindowGeometry:
        """The windows that a fit sums over: thinned if there are several lags, otherwise all."""
        return WindowGeometry(lag, self.order, self.lag is None)


def validate_times(times: Any, name: str) -> np.ndarray:
    array = np.asarray(times)
    is_valid = (
        array.size > 0
        and array.ndim <= 1
        and array.dtype.kind in "iuf"
        and ((array >= 0) & (array < MAX_TIME) & (array == np.floor(array))).all()
    )
    require_parameter(bool(is_valid), name, "whole numbers of frames, at least 0", times)
    return array.astype(np.int64)
