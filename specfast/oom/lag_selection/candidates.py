"""The sequence of lags that are solved and compared."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from specfast.oom.solver.absorption import FillingSets
from specfast.oom.solver.failures import FailureCode
from specfast.oom.solver.regularized import RegularizedSolution
from specfast.oom.solver.solution import Solution
from specfast.oom.solver.thresholds import MAX_LAG_OVER_TIMESCALE, MAX_NOISE_FLOOR


def solve_candidate_lags(
    solve: Callable[[int], Solution], lags: Sequence[int], n_threads: int
) -> list[Solution]:
    """The solutions at increasing `lags`, for as long as the slowest mode outlasts the lag."""
    candidates: list[Solution] = []
    for solution in _iter_solutions(solve, lags, n_threads):
        if candidates and _is_lag_too_long(solution, candidates[-1]):
            break
        candidates.append(solution)
        if (failure := solution.equilibrium_failure) and failure.persists_at_longer_lags:
            break
        if not (outlasts_lag(solution) or _may_detect_faint_mode(solution)):
            break
        # The errors grow with the lag, so they alone would never end the sequence.
        if (
            len(candidates) > 1
            and _exceeds_timescale(candidates[-2], MAX_LAG_OVER_TIMESCALE)
            and _exceeds_timescale(solution, 1)
        ):
            break
    # The past of a longer lag ends earlier, and misses a set that the runs reach late.
    sets = FillingSets.from_modes(candidates[0].modes, 4 * candidates[-1].lag)
    is_filling = all(len(sets.select_slowest(solution.modes)) for solution in candidates)
    return candidates[:1] if is_filling else candidates


def outlasts_lag(solution: Solution) -> bool:
    """Whether twice the lag may still show the slowest mode, and not alias its oscillation."""
    modes, index = solution.modes, solution.modes.dominant_index
    if index is None:
        return False
    eigenvalue = modes.eigenvalues[index]
    is_aliased = eigenvalue.real <= 0 and modes.is_oscillating[index]
    return bool(
        abs(eigenvalue) + 2 * modes.eigenvalue_errors[index] > np.exp(-1) and not is_aliased
    )


def _exceeds_timescale(solution: Solution, fraction: float) -> bool:
    """Whether the lag exceeds `fraction` of the slowest timescale, whatever its error."""
    index = solution.modes.dominant_index
    return index is not None and abs(solution.modes.eigenvalues[index]) < np.exp(-fraction)


def _is_lag_too_long(solution: Solution, previous: Solution) -> bool:
    """Whether every mode has vanished in the noise, after which longer lags find spurious ones, or
    the past ends before the runs have spread as they do at shorter lags."""
    failure = solution.equilibrium_failure
    if failure and failure.code is FailureCode.EXPANDING_ENSEMBLE:
        return True
    return len(solution.modes.eigenvalues) == 0 and previous.modes.dominant_index is not None


def _may_detect_faint_mode(solution: Solution) -> bool:
    """Longer lags average observation noise, but with few windows they find spurious modes."""
    modes = solution.modes
    if modes.dominant_index is not None or not isinstance(solution, RegularizedSolution):
        return False
    return len(modes.eigenvalues) > 0 or solution.canonical.noise_floor < MAX_NOISE_FLOOR


def _iter_solutions(
    solve: Callable[[int], Solution], lags: Sequence[int], n_threads: int
) -> Iterator[Solution]:
    if n_threads == 1 or len(lags) == 1:
        yield from map(solve, lags)
        return
    with ThreadPoolExecutor(n_threads) as pool:
        yield from pool.map(solve, lags, buffersize=n_threads - 1)
