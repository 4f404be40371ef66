"""How far to trust a fit, as numbers and as text."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from specfast.oom.model import Model
from specfast.oom.solver.modes import RelaxationModes
from specfast.oom.solver.solution import append_fast_modes

# Lines of each kind in the printed form, and labels in each line.
_MAX_PRINTED = 5


@dataclass(frozen=True)
class UnresolvedSet:
    """A metastable set with too few transitions to estimate its population.

    Attributes
    ----------
    share : float
        Its fraction of the frames; NaN where features can be negative, and so mark no regions.
    states : array or None
        Its labels, in a `DiscreteOOM`.
    location : array or None
        A frame typical of it, in a `BinlessOOM` with Gaussian features.
    """

    share: float
    states: np.ndarray | None = None
    location: np.ndarray | None = None

    def __str__(self) -> str:
        if self.states is not None:
            omitted_count = len(self.states) - _MAX_PRINTED
            suffix = f" and {omitted_count} more" * (omitted_count > 0)
            labels = ", ".join(map(str, self.states[:_MAX_PRINTED]))
            members = f"state{'s' * (len(self.states) > 1)} {labels}{suffix}"
        elif self.location is not None:
            suffix = ", ..." * (len(self.location) > _MAX_PRINTED)
            coordinates = ", ".join(f"{x:.3g}" for x in self.location[:_MAX_PRINTED])
            members = f"near ({coordinates}{suffix})"
        else:
            return "a mode of the features"
        return f"{members}, with {100 * self.share:.2g}% of the frames"


@dataclass(frozen=True)
class Diagnostics:
    """How far to trust a fit. Printing it explains each figure.

    Attributes
    ----------
    lag, rank : int
    rank_cut : float
        Singular values below it were dropped as noise.
    n_trajectories, n_frames : int
        All that were read.
    n_skipped : int
        Trajectories too short for a window at this lag.
    effective_sample_size : float
        The number of equally weighted frames that the weighted ones are worth, (Σw)² / Σw². It
        does not allow for correlation in time; the standard errors do.
    negative_weight : float
        The equilibrium mass of the states, or features, that came out below 0. Distributions are
        shown without it.
    population_error : float
        The standard error of about the least certain population; NaN where features can be
        negative, and so mark no regions.
    unresolved : tuple of UnresolvedSet
    oscillating : array of bool
        For each of the timescales, whether its mode oscillates as it decays.
    periods : array
        For each of the timescales, the period of its oscillation in frames, or infinity.
    converged : bool or None
        Whether the estimates no longer change with the lag, no longer drift and pass every
        check; None if the lag was given, or the runs are too short for a second one.
    refusal : str or None
        Why a query about the equilibrium raises `InsufficientData`.
    gap_fraction : float
        The fraction of the windows at the shortest lag that were left out because they hold a
        gap, that is a negative label.
    """

    lag: int
    rank: int
    rank_cut: float
    n_trajectories: int
    n_frames: int
    n_skipped: int
    effective_sample_size: float
    negative_weight: float
    population_error: float
    unresolved: tuple[UnresolvedSet, ...]
    oscillating: np.ndarray
    periods: np.ndarray
    converged: bool | None
    refusal: str | None
    gap_fraction: float = 0.0

    @classmethod
    def from_model(
        cls, model: Model[Any], describe: Callable[[np.ndarray], UnresolvedSet]
    ) -> Diagnostics:
        """`describe` takes each feature's part of a set's fraction of the frames."""
        solution, lengths, statistics = model.solution, model.trajectory_lengths, model.statistics
        moments, modes, failure = solution.moments, solution.modes, solution.equilibrium_failure
        means = statistics.convert_feature_means(solution.lag, solution.feature_means[0])
        periods = append_fast_modes(modes.periods, solution.complete_modes.periods)
        window_count = lengths.count_windows(model.parameters.min_span)
        return cls(
            lag=solution.lag,
            rank=solution.rank,
            rank_cut=solution.operators.rank_cut,
            n_trajectories=lengths.n_trajectories,
            n_frames=lengths.n_frames,
            n_skipped=lengths.count_too_short(model.parameters.get_span(solution.lag)),
            effective_sample_size=moments.compute_effective_size(solution.left),
            negative_weight=0.0 if moments.kind == "signed" else _compute_negative_fraction(means),
            population_error=solution.population_error,
            unresolved=_describe_unresolved_sets(modes, describe),
            oscillating=np.isfinite(periods),
            periods=periods,
            converged=model.is_converged,
            refusal=None if failure is None else str(failure),
            gap_fraction=max(1 - round(model.candidates[0].moments.count) / window_count, 0.0),
        )

    def __str__(self) -> str:
        trend = {
            None: "not checked against longer lags",
            True: "selected; the estimates have converged with the lag",
            False: "selected, but the estimates are still moving with the lag or with time, so "
            "they may be off by more than their errors; longer runs, a higher order or better "
            "coordinates would help",
        }[self.converged]
        if self.refusal and self.converged is not None:
            trend = "selected, but the equilibrium check failed"
        skipped = f" ({self.n_skipped:,} skipped as too short)" * (self.n_skipped > 0)
        lines = [
            f"data: {self.n_frames:,} frames in {self.n_trajectories:,} "
            f"trajector{'y' if self.n_trajectories == 1 else 'ies'}{skipped}"
        ]
        if self.gap_fraction:
            lines.append(
                f"gaps: {100 * self.gap_fraction:.3g}% of the windows hold a negative label and "
                "were left out; if negative labels are states, renumber them from 0"
            )
        lines += [
            f"lag: {self.lag}, {trend}",
            f"rank: {self.rank}, with singular values below {self.rank_cut:.2g} dropped",
            f"effective sample size: {self.effective_sample_size:,.0f} frames",
            f"negative weight removed: {100 * self.negative_weight:.2g}%",
        ]
        if np.isfinite(self.population_error):
            lines.append(f"standard error of populations: up to {self.population_error:.2g}")
        if self.unresolved:
            lines.append("unresolved sets, with too few transitions to estimate a population:")
            lines += [f"  {unresolved}" for unresolved in self.unresolved[:_MAX_PRINTED]]
            if len(self.unresolved) > _MAX_PRINTED:
                lines.append(f"  and {len(self.unresolved) - _MAX_PRINTED} more")
        else:
            lines.append("unresolved sets: none")
        if self.oscillating.any():
            periods = [*dict.fromkeys(f"{period:.3g}" for period in self.periods[self.oscillating])]
            lines.append(
                f"oscillating modes: periods of {', '.join(periods[:_MAX_PRINTED])} frames"
            )
        if self.refusal:
            lines.append(f"no answer about equilibrium: {self.refusal}")
        return "\n".join(lines)


def _compute_negative_fraction(masses: np.ndarray) -> float:
    return float(np.abs(np.minimum(masses, 0).sum()) / (np.maximum(masses, 0).sum() or 1))


def _describe_unresolved_sets(
    modes: RelaxationModes, describe: Callable[[np.ndarray], UnresolvedSet]
) -> tuple[UnresolvedSet, ...]:
    if modes.moments.kind == "signed":
        return (UnresolvedSet(np.nan),) * int(modes.is_unresolved.sum())
    return tuple(map(describe, modes.unresolved_sets))
