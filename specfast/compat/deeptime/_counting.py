"""deeptime's transition counting, on concatenated trajectories."""

from typing import Any, Self

import numpy as np
from deeptime.markov import TransitionCountModel
from deeptime.markov import _transition_counting as original
from scipy.sparse import csr_array

from specfast._core.oom import MAX_LAG
from specfast._parameter_validation import validate_choice, validate_count
from specfast.compat.deeptime._runs import Runs

_COUNT_MODES = ("sliding", "sliding-effective", "sample", "effective")
# A dense count matrix of this many states takes 32 GiB.
_MAX_DENSE_STATES = 1 << 16


class TransitionCountEstimator(original.TransitionCountEstimator):
    """deeptime's estimator of transition counts, with its parameters and its model class.

    Negative labels are gaps: a transition from or to one is not counted.
    """

    # Disables deeptime's write protection, which iterates over all runs. The input is only read.
    _MUTABLE_INPUT_DATA = True

    def fit(self, data: Any, *args: Any, **kw: Any) -> Self:
        """Count the transitions in one or several discrete trajectories."""
        runs = Runs.from_trajectories(data)
        state_count = max(len(runs.histogram), self.n_states or 0)
        counts = _count_transitions(
            runs, self.count_mode, self.lagtime, state_count, self.sparse, kw.get("n_jobs")
        )
        histogram = runs.histogram
        if state_count > len(histogram):
            histogram = np.pad(histogram, (0, state_count - len(histogram)))
        self._model = TransitionCountModel(counts, self.count_mode, self.lagtime, histogram)
        return self

    @staticmethod
    def count(
        count_mode: str, dtrajs: Any, lagtime: int, sparse: bool = False, n_jobs: int | None = None
    ) -> np.ndarray | csr_array:
        """The count matrix alone."""
        runs = Runs.from_trajectories(dtrajs)
        return _count_transitions(runs, count_mode, lagtime, len(runs.histogram), sparse, n_jobs)


def _count_transitions(
    runs: Runs, mode: str, lagtime: int, state_count: int, is_sparse: bool, n_jobs: int | None
) -> np.ndarray | csr_array:
    validate_choice("count_mode", mode, _COUNT_MODES)
    lag = validate_count("lagtime", lagtime, MAX_LAG)
    if state_count > _MAX_DENSE_STATES and not is_sparse:
        raise ValueError(
            f"a dense count matrix of {state_count:,} states exceeds the limit of "
            f"{_MAX_DENSE_STATES:,}; pass sparse=True, or number the states from 0"
        )
    sampled_runs, step = (runs.subsample(lag), 1) if mode == "sample" else (runs, lag)
    transitions = sampled_runs.extract_transitions(step, step, state_count)
    if len(transitions.origins) == 0:
        raise ValueError(
            f"no transitions at lagtime={lag}: no trajectory has two non-negative labels that far "
            f"apart; the longest has {runs.lengths.max(initial=0)} frames"
        )
    counts = transitions.count_sparse() if is_sparse else transitions.count_dense()
    if mode == "sliding-effective":
        counts /= lag
    elif mode == "effective":
        fractions = transitions.compute_effective_fractions(n_jobs)
        if isinstance(counts, np.ndarray):
            counts *= fractions[:, None]
        else:
            counts.data *= fractions.repeat(np.diff(counts.indptr))
    return counts
