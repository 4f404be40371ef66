"""A fitted model as a value: its parameters, its statistics, and the cached solution."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from specfast._core.oom import Batch
from specfast._errors import InsufficientData
from specfast._runtime.interrupts import run_interruptibly
from specfast._runtime.threads import limit_blas_threads
from specfast.oom.lag_selection.candidates import outlasts_lag, solve_candidate_lags
from specfast.oom.lag_selection.comparison import LagComparison
from specfast.oom.lag_selection.pooling import pool_solutions
from specfast.oom.lag_selection.relaxation import check_relaxation
from specfast.oom.parameters import OOMParameters
from specfast.oom.solver.regularized import RegularizedSolution, solve_regularized
from specfast.oom.solver.solution import Solution
from specfast.oom.solver.thresholds import MIN_WINDOW_FRACTION
from specfast.oom.solver.unregularized import UnregularizedSolution
from specfast.oom.statistics.discrete import DiscreteStatistics
from specfast.oom.statistics.protocol import SufficientStatistics
from specfast.oom.streaming.trajectory_lengths import TrajectoryLengths, check_long_enough

# Labels are counted so fast that the solves are most of a fit, so lags are solved in parallel.
# With fewer features than these a solve is mostly Python, and with more it takes much memory.
_PARALLEL_SIZES = range(48, 20_001)
_MAX_PARALLEL_LAGS = 4


@dataclass(frozen=True)
class Model[Statistics: SufficientStatistics]:
    parameters: OOMParameters
    trajectory_lengths: TrajectoryLengths
    statistics: Statistics

    def __post_init__(self) -> None:
        check_long_enough(self.parameters, self.trajectory_lengths)
        if not self.statistics.lags:
            raise InsufficientData(
                f"every window has a gap: {self.parameters.describe_window()} with no negative "
                "label among those it uses"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.parameters, self.trajectory_lengths, self.statistics)

    @cached_property
    def candidates(self) -> list[Solution]:
        """The solutions at the lags that are compared."""
        lags = self._lags
        feature_count = len(self.statistics.get_moments(lags[0]).constant)
        n_threads = 1
        if isinstance(self.statistics, DiscreteStatistics) and feature_count in _PARALLEL_SIZES:
            n_threads = min(self.statistics.counts[lags[0]].n_threads, _MAX_PARALLEL_LAGS)
        solve = partial(solve_candidate_lags, self._solve_at_lag, lags, n_threads)
        return run_interruptibly(solve, feature_count)

    def _solve_at_lag(self, lag: int) -> Solution:
        parameters, moments = self.parameters, self.statistics.get_moments(lag)
        if not parameters.whiten:
            return UnregularizedSolution(moments, parameters.rank, parameters.equilibrium)
        run_length = self.trajectory_lengths.typical_length
        solution = solve_regularized(moments, parameters.rank, parameters.equilibrium, run_length)
        solution.equilibrium_failure  # noqa: B018  (computed and cached on this thread)
        return solution

    @cached_property
    def _lags(self) -> list[int]:
        """Those that keep enough of the first lag's windows."""
        lags, lengths = self.statistics.lags, self.trajectory_lengths
        counts = [lengths.count_windows(self.parameters.get_span(lag)) for lag in lags]
        return lags[: sum(count >= MIN_WINDOW_FRACTION * counts[0] for count in counts)]

    @cached_property
    @limit_blas_threads()
    def _selection(self) -> tuple[Solution, bool]:
        """The solution, and whether it still changes at the longest lags."""
        parameters, statistics = self.parameters, self.statistics
        if parameters.lag is not None:
            return self.candidates[0], False
        # A continuous feature of several frames is a different function at each lag.
        is_comparable = parameters.order == 1 or isinstance(statistics, DiscreteStatistics)
        convert = statistics.convert_feature_means if is_comparable else None
        comparison = LagComparison(self.candidates, convert)
        solution, is_mispredicted = pool_solutions(comparison), False
        longest = self._lags[-1]
        # Candidates near the longest lag have made the same test, unless they detect no mode.
        covered_lag = (
            2 * self.candidates[-1].lag if len(solution.modes.eigenvalues) else solution.lag
        )
        if parameters.order == 1 and parameters.equilibrium and longest > covered_lag:
            solution, is_mispredicted = check_relaxation(solution, statistics.get_moments(longest))
        return solution, is_mispredicted or comparison.is_drifting

    @property
    def solution(self) -> Solution:
        return self._selection[0]

    @property
    def is_converged(self) -> bool | None:
        """Whether the estimates no longer change with the lag; None if that was not tested."""
        solution, is_drifting = self._selection
        if self.parameters.lag is not None:
            return None
        if isinstance(solution, RegularizedSolution) and solution.is_equilibrium:
            is_drifting |= solution.residual_drift.is_significant
        if is_drifting or solution.equilibrium_failure or solution.timescale_failure:
            return False
        return None if len(self.candidates) == 1 and outlasts_lag(solution) else True

    def require_equilibrium(self) -> Solution:
        """The solution, if the data support an estimate of the equilibrium."""
        self.solution.require_equilibrium()
        return self.solution

    def evaluate_at_windows(
        self, batch: Batch, left: np.ndarray, right: np.ndarray | None, n_threads: int
    ) -> np.ndarray:
        """(left · p)(right · f') at the center of each of the batch's new windows, else 0."""
        values = np.zeros(batch.rows)
        self.statistics.write_weights(batch, self.solution.lag, left, right, values, n_threads)
        return values
