"""The error from rare sets that are still filling when the runs end.

With few exits, the data give a lower bound on the population of such a set but no upper one. A
slower, well-sampled mode suggests a bound, since the set's lifetime is unlikely to exceed that of
every other. Without one, the set may hold most of the equilibrium.
"""

from typing import NamedTuple, Self

import numpy as np

from specfast.oom.solver.anchor import UniformAnchor
from specfast.oom.solver.modes import RelaxationModes
from specfast.oom.solver.thresholds import ABSORBING_WEIGHT_FACTOR, MAX_ABSORBING_ROUND_TRIPS

# Two standard errors of this size cover nearly any population.
_MAX_ERROR = 0.45


class FillingSets(NamedTuple):
    # Each feature's fraction of the frames, or 0 outside the set, (sets, n - 1).
    fractions: np.ndarray
    # The frames observed in each set for each net entry.
    dwell_times: np.ndarray

    @classmethod
    def from_modes(cls, modes: RelaxationModes, max_dwell_time: float) -> Self:
        """A longer dwell time than a run means that runs start in the set, and do not fill it."""
        moments = modes.moments
        no_sets = cls(np.empty((0, len(moments.constant) - 1)), np.empty(0))
        if not moments.is_partition_of_unity or not modes.is_rare.any():
            return no_sets
        # With a larger error, the count reflects observation noise rather than transitions.
        errors = np.minimum(
            modes.eigenvalue_errors / modes.round_trip_rates, MAX_ABSORBING_ROUND_TRIPS
        )
        is_undersampled = modes.is_rare & (
            modes.round_trip_counts - errors < MAX_ABSORBING_ROUND_TRIPS
        )
        # Faster than a well-sampled mode, a rare one hides no slow process.
        is_undersampled &= modes.eigenvalues.real > np.max(
            modes.eigenvalues.real[_is_well_sampled(modes)], initial=0
        )
        if not is_undersampled.any():
            return no_sets
        sets = modes.find_metastable_sets(is_undersampled)[1:]
        entry_counts = moments.count_net_entries(sets > 0)
        dwell_times = sets.sum(axis=1) * moments.count / entry_counts.clip(min=1)
        is_filling = (entry_counts.round() > 0) & (dwell_times <= max_dwell_time)
        return cls(sets[is_filling], dwell_times[is_filling])

    def select_slowest(self, modes: RelaxationModes) -> np.ndarray:
        """The rows of `fractions` for the sets that may outlast every well-sampled mode."""
        if len(self.fractions) == 0:
            return self.fractions
        timescales = modes.timescales.values[_is_well_sampled(modes)[modes.is_resolved]]
        # A run that ends in a set has on average spent half of its stay there.
        return self.fractions[2 * self.dwell_times > timescales.max(initial=0)]

    def compute_errors(
        self, anchor: UniformAnchor, modes: RelaxationModes, weights: np.ndarray
    ) -> np.ndarray:
        """Changes of `weights`, (sets, n), that move one standard error of mass into each set."""
        sets = self.select_slowest(modes)
        inside = anchor.multiply_weights(np.vstack([np.zeros(len(sets)), sets.T > 0])).T
        masses = (inside @ anchor.moments.past_mean)[:, None]
        odds = ABSORBING_WEIGHT_FACTOR * sets.sum(axis=1, keepdims=True) * (masses > 0)
        return _MAX_ERROR * odds / (1 + odds) * (inside / np.where(masses > 0, masses, 1) - weights)


def _is_well_sampled(modes: RelaxationModes) -> np.ndarray:
    errors = modes.eigenvalue_errors / modes.round_trip_rates
    return modes.is_resolved & (modes.round_trip_counts - 2 * errors >= MAX_ABSORBING_ROUND_TRIPS)
