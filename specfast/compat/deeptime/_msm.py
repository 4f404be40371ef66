"""deeptime's OOM-reweighted Markov state model on specfast's counts."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from deeptime.markov.msm import KoopmanReweightedMSM
from deeptime.markov.msm import _koopman_reweighted_msm as original

from specfast._core.oom import MAX_LAG
from specfast._errors import InsufficientData
from specfast._parameter_validation import validate_count
from specfast._runtime.threads import limit_blas_threads
from specfast.compat.deeptime import _rank
from specfast.compat.deeptime._defaults import Unnamed, UnnamedFloat, UnnamedInt, UnnamedStr
from specfast.compat.deeptime._runs import Counts, Runs
from specfast.compat.deeptime._solves import (
    Equilibrium,
    select_connected_set,
    solve_at_rank,
    solve_default,
)

_NBS, _RANK_MODE, _TOL_RANK = UnnamedInt(10_000), UnnamedStr("bootstrap_counts"), UnnamedFloat(10)
_MAX_LISTED_STATES = 8


class OOMReweightedMSM(original.OOMReweightedMSM):
    """deeptime's estimator of a Markov state model from runs that are not in equilibrium.

    It takes deeptime's parameters and returns deeptime's `KoopmanReweightedMSM`. By default the
    weights come from the solve of `specfast.DiscreteOOM`. Passing `nbs`, `rank_mode` or `tol_rank`,
    even at its default value, selects deeptime's own rank rule and solve.

    Parameters
    ----------
    lagtime : int
        In frames.
    reversible : bool
        Whether the transition matrix obeys detailed balance.
    count_mode : {"sliding", "sample"}
        Whether a window starts at every frame, or at every `lagtime`-th.
    sparse : bool
        Whether the count model holds sparse matrices.
    time_unit : str
        Stored, and not used.
    nbs : int
        The maximum number of bootstrap resamples. Resampling stops once the rank is determined.
    rank_mode : {"bootstrap_counts", "bootstrap_trajs"}
        Whether that rule resamples effective counts or whole runs.
    tol_rank : float
        The minimum ratio of a singular value to its standard deviation that the rule accepts.
    connectivity_threshold : float or "1/n"
        The minimum count that connects two states.
    """

    # Disables deeptime's write protection, which iterates over all runs. The input is only read.
    _MUTABLE_INPUT_DATA = True

    def __init__(
        self,
        lagtime: int,
        reversible: bool = True,
        count_mode: str = "sliding",
        sparse: bool = False,
        time_unit: str = "1 step",
        nbs: int = _NBS,
        rank_mode: str = _RANK_MODE,
        tol_rank: float = _TOL_RANK,
        connectivity_threshold: float | str = "1/n",
    ) -> None:
        super().__init__(
            lagtime,
            reversible,
            count_mode,
            sparse,
            time_unit,
            nbs,
            rank_mode,
            tol_rank,
            connectivity_threshold,
        )
        # sklearn.clone requires the identical object, and deeptime stores a lower-case copy.
        if self.count_mode == count_mode:
            self.count_mode: str = count_mode

    def fit(self, dtrajs: Any, **kw: Any) -> Self:
        """Estimate the model from discrete trajectories. Negative labels are gaps."""
        lag = validate_count("lagtime", self.lagtime, MAX_LAG)
        runs = Runs.from_trajectories(dtrajs)
        histogram, max_length = runs.histogram, runs.lengths.max(initial=0)
        runs, step = (runs.subsample(lag), 1) if self._is_strided() else (runs, lag)
        counts = runs.count_windows(step) if max_length > 2 * lag else None
        if counts is None:
            raise ValueError(
                f"at lagtime {lag} a window needs {2 * lag + 1} frames with no gap among the three "
                f"that it uses, and no trajectory has one; the longest has {max_length} frames"
            )
        with limit_blas_threads():
            equilibrium = self._solve(runs, counts, step)
        _warn_excluded_states(counts, equilibrium.states)
        states, matrix = _build_transition_matrix(equilibrium, self.reversible)
        self._model = KoopmanReweightedMSM(
            matrix,
            twostep_count_matrices=counts.build_twostep_matrices(len(histogram)),
            oom_components=equilibrium.components,
            count_model=counts.build_count_model(
                states, histogram, lag, self.count_mode, self.sparse
            ),
            oom_eigenvalues=equilibrium.eigenvalues,
            oom_evaluator=equilibrium.sigma,
            oom_information_state_vector=equilibrium.omega,
        )
        return self

    def _is_strided(self) -> bool:
        if self.count_mode not in ("sliding", "sample"):
            raise ValueError(f"count_mode must be 'sliding' or 'sample', not {self.count_mode!r}")
        return self.count_mode == "sample"

    def _solve(self, runs: Runs, counts: Counts, lag: int) -> Equilibrium:
        requested = self.connectivity_threshold
        threshold = 1 if requested == "1/n" else max(float(requested), 1)
        edges, masses = counts.pairs >= threshold, counts.pairs.sum(axis=1)
        is_default = all(isinstance(v, Unnamed) for v in (self.nbs, self.rank_mode, self.tol_rank))
        if is_default and threshold == 1:
            return solve_default(counts, edges, self.reversible)
        states = select_connected_set(edges, masses, by_size=not is_default)
        if is_default:
            # States that only sub-threshold transitions connect must not enter the solve.
            restricted_counts = runs.renumber(counts.symbols[states]).count_windows(lag)
            if restricted_counts is None:
                raise InsufficientData(
                    f"no window lies within the connected set at connectivity_threshold={requested}"
                )
            equilibrium = solve_default(
                restricted_counts, edges[np.ix_(states, states)], self.reversible
            )
            return replace(equilibrium, states=states[equilibrium.states])
        resample_count = validate_count("nbs", self.nbs, 10**9)
        renumbered_runs = runs.renumber(counts.symbols)
        transitions = renumbered_runs.extract_transitions(lag, 2 * lag, len(counts.symbols))
        is_retained = _rank.select_singular_values(
            transitions, states, self.rank_mode, resample_count, self.tol_rank
        )
        return solve_at_rank(counts, states, is_retained)


def _warn_excluded_states(counts: Counts, states: np.ndarray) -> None:
    """Warn if states outside the model have transitions among themselves."""
    is_excluded = np.ones(len(counts.symbols), bool)
    is_excluded[states] = False
    internal_counts = counts.pairs[np.ix_(is_excluded, is_excluded)].sum(axis=1)
    if internal_counts.sum() > 1:
        labels, fraction = (
            counts.symbols[is_excluded][internal_counts > 0],
            internal_counts.sum() / counts.pairs.sum(),
        )
        label_list = ", ".join([*map(str, labels[:_MAX_LISTED_STATES]), "..."][: len(labels)])
        warnings.warn(
            f"the model excludes the states {label_list}, with {fraction:.2%} of the counts: they "
            "are not strongly connected to the other states",
            stacklevel=3,
        )


def _build_transition_matrix(
    equilibrium: Equilibrium, reversible: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The states that stay connected at equilibrium, and their transition matrix."""
    pairs = equilibrium.pairs + equilibrium.pairs.T if reversible else equilibrium.pairs
    retained = select_connected_set(pairs > 0, pairs.sum(axis=1), by_size=True)
    if len(retained) < len(pairs):
        warnings.warn(
            "Caution: Re-estimation of count matrix resulted in reduction of the active set.",
            stacklevel=3,
        )
        pairs = pairs[np.ix_(retained, retained)]
    return equilibrium.states[retained], pairs / pairs.sum(axis=1, keepdims=True)
