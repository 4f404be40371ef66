"""The two passes of `find_metastable_states`.

The first locates the cells in the slow coordinates, which defines the states. The second labels
every frame, and sums all that the populations, passage times, rates and contrasts need.
"""

from typing import Any

import numpy as np

from specfast._core import kinetics as core
from specfast._core.oom import Batch
from specfast._errors import InsufficientData
from specfast.oom.analysis.averages import split_by_length
from specfast.oom.kinetics import equilibrium, estimates, pcca, thresholds
from specfast.oom.kinetics.cells import GAP, Encoder, compute_cell_weights, get_past_weights
from specfast.oom.kinetics.contrasts import ColumnMoments
from specfast.oom.kinetics.counts import WindowKind, build_counters, select_lag
from specfast.oom.kinetics.estimates import Estimate
from specfast.oom.kinetics.metastable import MetastableStates
from specfast.oom.kinetics.outputs import FrameValues
from specfast.oom.kinetics.slow_modes import SlowModes, compute_slow_modes
from specfast.oom.kinetics.transitions import ExecutorFactory
from specfast.oom.model import Model
from specfast.oom.statistics.discrete import DiscreteStatistics

# Rows of the outputs that are reordered at once.
_CHUNK_ROWS = 1 << 16


def find_metastable_states(
    encoder: Encoder,
    state_count: int | None,
    open_executor: ExecutorFactory,
    column_names: list[str] | None,
    molecular_source: Any,
) -> MetastableStates:
    model = encoder.model
    model.require_equilibrium()
    lag = select_lag(model, encoder.history)
    # A window spans two lags, and the averaging of memberships at most one.
    with open_executor(3 * (lag + encoder.history)) as executor:
        sums = encoder.allocate_sums()
        for batch in executor.iter_nonempty_batches():
            encoder.encode_batch(batch, sums=sums)
        modes = _select_modes(encoder, sums, state_count)
        labeler = _StateLabeler(encoder, sums, modes)
        for batch in executor.iter_batches():
            labeler.add_batch(batch)
    return labeler.build_states(column_names, molecular_source)


def _select_modes(encoder: Encoder, sums: np.ndarray, state_count: int | None) -> SlowModes:
    """The modes that define the states, slowest first."""
    model = encoder.model
    modes = compute_slow_modes(model, 2 * max(state_count or 0, thresholds.MAX_AUTO_STATE_COUNT))
    if (state_count or 0) > len(modes.timescales) + 1:
        raise InsufficientData(
            f"n_states is {state_count}, but the features separate at most "
            f"{len(modes.timescales) + 1}"
        )
    frame_counts, points = encoder.compute_cell_means(sums, modes.coefficients)
    transition_counts = pcca.estimate_transition_counts(
        points, frame_counts, np.maximum(modes.timescales, modes.markov_timescales)
    )
    is_sampled = transition_counts >= thresholds.MIN_TRANSITION_COUNT
    # A slow mode that single frames hardly show cannot label them, so rank by Markov timescales.
    ranking = np.lexsort((-modes.markov_timescales, ~is_sampled))
    if state_count is None:
        sampled = ranking[: is_sampled.sum()]
        timescales = modes.markov_timescales[sampled]
        shortest_timescale = max(model.statistics.lags[0] / 2, 1)
        if not timescales.max(initial=0) > shortest_timescale:
            raise InsufficientData(
                "there are no metastable states: no relaxation with at least "
                f"{thresholds.MIN_TRANSITION_COUNT} transitions is slower than "
                f"{shortest_timescale:g} frame(s)"
            )
        state_count = pcca.select_state_count(
            timescales, transition_counts[sampled], shortest_timescale
        )
    return modes.select_modes(np.sort(ranking[: state_count - 1]))


def _select_averaging_width(modes: SlowModes, lag: int) -> int:
    """The number of frames over which memberships are averaged to define the cores."""
    slowest, fastest = modes.timescales.clip(min=1)[[0, -1]]
    # Noise lowers a mode's autocorrelation by twice the probability of misassigning a frame.
    probability = np.clip(modes.noise_fractions.max(), np.finfo(float).eps, 1) / 2
    width = np.ceil(np.log(thresholds.FALSE_TRANSITION_FRACTION / slowest) / np.log(probability))
    low, high = (fraction * fastest for fraction in thresholds.CORE_AVERAGING_FRACTIONS)
    return max(int(min(max(width, low), high, lag / 2)), 1)


class _StateLabeler:
    """Defines the states from the sums of the first pass, and accumulates the second."""

    def __init__(self, encoder: Encoder, sums: np.ndarray, modes: SlowModes) -> None:
        model, state_count = encoder.model, len(modes.timescales) + 1
        self._encoder = encoder
        self._timescales = modes.timescales
        self._weights = compute_cell_weights(encoder, sums)
        frame_counts, points = encoder.compute_cell_means(sums, modes.coefficients)
        simplex = pcca.fit_simplex(points, self._weights[0] * frame_counts)
        constant = np.eye(len(modes.coefficients), 1)
        self._coefficients = np.hstack([constant, modes.coefficients]) @ simplex
        frame_count = model.trajectory_lengths.n_frames
        self._labels = FrameValues((), np.int8, frame_count)
        self._memberships = FrameValues((state_count,), np.float32, frame_count)
        self._counts = build_counters(
            model, encoder.history, encoder.cell_count, state_count, WindowKind
        )
        width = _select_averaging_width(modes, self._counts[0].lag)
        # The counts at half the lag have twice the width, so the errors include its effect too.
        self._averaging_widths = [width, 2 * width][: len(self._counts)]
        self._populations, self._column_moments = None, None
        if not isinstance(model.statistics, DiscreteStatistics):
            self._populations = equilibrium.PopulationAccumulator(
                model, state_count, encoder.n_threads
            )
            self._column_moments = ColumnMoments(model.statistics.map.periods, state_count)

    def add_batch(self, batch: Batch) -> None:
        if not batch.rows:
            self._labels.add_batch(batch, None)
            self._memberships.add_batch(batch, None)
            return
        encoder = self._encoder
        cells, coordinates = encoder.encode_batch(batch, self._coefficients)
        labels, memberships = core.label_states(coordinates, encoder.n_threads)
        self._labels.add_batch(batch, labels, encoder.get_first_new_row(batch))
        self._memberships.add_batch(batch, memberships, encoder.get_first_new_row(batch))
        for counts, width in zip(self._counts, self._averaging_widths, strict=True):
            arguments = encoder.history, width, thresholds.CORE_MEMBERSHIP, encoder.n_threads
            cores = core.assign_cores(batch, coordinates, *arguments)
            counts.add_batch(batch, cells, cores, encoder.n_threads)
        if self._populations and self._column_moments:
            self._populations.add_batch(batch, labels)
            # Frames closer together than a stride add little to a mean within a state.
            stride = min(self._counts[0].stride, self._averaging_widths[0])
            rows = np.arange(-batch.position % stride, batch.rows, stride)
            rows = rows[encoder.select_new_rows(batch)[rows]]
            offset = encoder.model.solution.lag + encoder.history
            weights = get_past_weights(batch, cells, self._weights[0], rows, offset)
            self._column_moments.add_frames(batch.copy_frames()[rows], labels[rows], weights)

    def build_states(
        self, column_names: list[str] | None, molecular_source: Any
    ) -> MetastableStates:
        model, weights = self._encoder.model, self._weights
        states = range(len(self._timescales) + 1)
        label_sets = None
        if self._populations:
            populations, population_stds = self._populations.compute_populations()
        else:
            ngram_states = (self._coefficients[0] + self._coefficients[1:]).argmax(axis=1)
            populations, population_stds = equilibrium.compute_label_populations(
                model, ngram_states, len(states)
            )
            label_sets = _group_labels(model, ngram_states, len(states))
        limit = equilibrium.get_max_trapped_fraction(model)
        by_target = [
            estimates.estimate_passage_times(self._counts, target, weights, limit)
            for target in states
        ]
        times = Estimate(np.stack([estimate.variants for estimate in by_target], axis=2))
        rates = estimates.estimate_rates(self._counts, weights)

        order = np.argsort(-populations, kind="stable")
        rows, columns = np.ix_(order, order)
        labels, lengths = self._labels.get_values()
        memberships = self._memberships.get_values()[0]
        _reorder_states(labels, memberships, order)
        if self._column_moments:
            self._column_moments.reorder_states(order)
        populations = populations[order].clip(min=0)
        return MetastableStates(
            populations / populations.sum(),
            population_stds[order],
            split_by_length(labels, lengths),
            split_by_length(memberships, lengths),
            np.where(np.isnan(times.value), np.inf, times.value)[rows, columns],
            np.where(rows == columns, 0, times.std[rows, columns]),
            self._timescales,
            label_sets and [label_sets[state] for state in order],
            column_names,
            _encoder=self._encoder,
            _coefficients=self._coefficients[:, order],
            _rates=Estimate(rates.variants[:, rows, columns]),
            _column_moments=self._column_moments,
            _molecular_source=molecular_source,
        )


def _group_labels(
    model: Model[DiscreteStatistics], ngram_states: np.ndarray, state_count: int
) -> list[np.ndarray]:
    """Each label belongs to the state that most of the n-grams that begin with it belong to."""
    counts = model.statistics.counts[model.solution.lag]
    occurrences = counts.moments.present_mean[1:] + np.finfo(float).eps
    votes = counts.sum_by_first_state(np.eye(state_count)[ngram_states].T * occurrences)
    return [model.statistics.states[votes.argmax(axis=0) == state] for state in range(state_count)]


def _reorder_states(labels: np.ndarray, memberships: np.ndarray, order: np.ndarray) -> None:
    new_labels = np.append(np.argsort(order), GAP).astype(np.int8)
    for start in range(0, len(labels), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        labels[rows] = new_labels.take(labels[rows])
        memberships[rows] = memberships[rows].take(order, axis=1)
