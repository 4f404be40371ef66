"""The partition of frames into the cells that kinetics are solved on, and functions of frames.

A frame's features are those of the n-gram that starts at it: `order` frames, one lag of the model
apart. Where that would run past the end of the trajectory, the last complete n-gram is used.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.cluster.vq import vq

from specfast._core import oom as core
from specfast._core.kinetics import encode_frames
from specfast.oom.features.maps import CallableFeatureMap, FeatureMap
from specfast.oom.kinetics import thresholds
from specfast.oom.kinetics.equilibrium import get_weight_coefficients
from specfast.oom.kinetics.slow_modes import compute_slow_modes
from specfast.oom.model import Model
from specfast.oom.statistics.discrete import DiscreteStatistics
from specfast.oom.streaming.source import copy_rows, locate_row

GAP = -1
_K_MEANS_ITERATIONS = 5
# Labels below this are looked up in a table; larger ones by binary search.
_MAX_TABLE_SIZE = 1 << 20


def build_encoder(model: Model[Any], n_threads: int) -> Encoder:
    is_discrete = isinstance(model.statistics, DiscreteStatistics)
    return (LabelEncoder if is_discrete else FrameEncoder)(model, n_threads)


class Encoder(ABC):
    """Assigns the rows of batches to cells, and evaluates functions of their features.

    Functions are given as `coefficients` (1 + features, functions), the first row a constant.
    """

    def __init__(self, model: Model[Any], n_threads: int) -> None:
        self.model = model
        self.n_threads = n_threads
        self.history = (model.parameters.order - 1) * model.solution.lag
        self._feature_count = len(model.solution.left) - 1

    @property
    @abstractmethod
    def cell_count(self) -> int: ...

    @abstractmethod
    def evaluate_functions(self, batch: core.Batch, coefficients: np.ndarray) -> np.ndarray:
        """(functions, rows); NaN at a gap."""

    @abstractmethod
    def encode_batch(
        self,
        batch: core.Batch,
        coefficients: np.ndarray | None = None,
        sums: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's cell or `GAP`, and `evaluate_functions`. Adds the new rows to `sums`."""

    @abstractmethod
    def allocate_sums(self) -> np.ndarray:
        """Zeros for the sums of the features over each cell."""

    def compute_cell_means(
        self, sums: np.ndarray, coefficients: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's frame count, and the functions' means in it, (cells, functions)."""
        totals = self._sum_functions(sums, np.c_[np.eye(len(coefficients), 1), coefficients])
        return totals[:, 0], totals[:, 1:] / np.maximum(totals[:, :1], 1)

    def select_new_rows(self, batch: core.Batch) -> np.ndarray:
        """The rows that start a complete n-gram whose last frame is new in the batch."""
        is_new = np.ones(batch.rows, bool)
        if self.history:
            lengths = batch.get_lengths()
            is_new = np.arange(batch.rows) + self.history < np.repeat(np.cumsum(lengths), lengths)
        is_new[: self.get_first_new_row(batch)] = False
        return is_new

    def get_first_new_row(self, batch: core.Batch) -> int:
        return max(batch.overlap - self.history, 0)

    @abstractmethod
    def _sum_functions(self, sums: np.ndarray, coefficients: np.ndarray) -> np.ndarray: ...

    def _compute_slow_coefficients(self, count: int) -> np.ndarray:
        return compute_slow_modes(self.model, count).coefficients[:, :count]

    def _build_ngram_rows(self, batch: core.Batch) -> np.ndarray:
        """The rows of each row's n-gram, (rows, order)."""
        lengths = batch.get_lengths()
        ends = np.repeat(np.cumsum(lengths), lengths)
        first_rows = ends - np.repeat(lengths, lengths)
        starts = np.maximum(np.minimum(np.arange(batch.rows), ends - 1 - self.history), first_rows)
        offsets = np.arange(0, self.history + 1, self.model.solution.lag)
        return np.minimum(starts[:, None] + offsets, ends[:, None] - 1)


class LabelEncoder(Encoder):
    """Each n-gram is a cell or, if they are too many, part of a k-means cluster."""

    @property
    def cell_count(self) -> int:
        return int(self._ngram_cells.max()) + 1

    def evaluate_functions(self, batch: core.Batch, coefficients: np.ndarray) -> np.ndarray:
        return self._look_up_values(self._index_ngrams(batch), coefficients)

    def encode_batch(
        self,
        batch: core.Batch,
        coefficients: np.ndarray | None = None,
        sums: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        indices = self._index_ngrams(batch)
        if sums is not None:
            new_indices = indices[self.select_new_rows(batch)]
            sums += np.bincount(new_indices + 1, minlength=len(sums) + 1)[1:]
        cells = np.append(self._ngram_cells, np.int16(GAP)).take(indices)
        if coefficients is None:
            return cells, np.empty(0)
        return cells, self._look_up_values(indices, coefficients)

    def allocate_sums(self) -> np.ndarray:
        return np.zeros(self._feature_count)

    def _sum_functions(self, sums: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        entries = sums, (self._ngram_cells, np.arange(len(sums)))
        return sparse.csr_array(entries) @ (coefficients[0] + coefficients[1:])

    def _look_up_values(self, indices: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        table = np.vstack([coefficients[0] + coefficients[1:], coefficients[0] * np.nan])
        return table.T.take(indices, axis=1)

    @cached_property
    def _ngram_cells(self) -> np.ndarray:
        if self._feature_count <= thresholds.MAX_CELL_COUNT:
            return np.arange(self._feature_count, dtype=np.int16)
        points = self._compute_slow_coefficients(thresholds.CLUSTERED_MODE_COUNT)[1:].copy()
        draws = np.random.default_rng(0).random((thresholds.MAX_CELL_COUNT, 1))
        return vq(points, core.fit_k_means(points, draws, _K_MEANS_ITERATIONS))[0].astype(np.int16)

    def _index_ngrams(self, batch: core.Batch) -> np.ndarray:
        statistics = self.model.statistics
        states = index_labels(statistics.states, batch)
        if not self.history:
            return states
        ngrams = states[self._build_ngram_rows(batch)]
        known = statistics.counts[self.model.solution.lag].ngrams
        # Big-endian bytes sort as the rows do. An n-gram that the fit did not count is replaced by
        # a neighbor in that order, with the same first label if there is one.
        keys, known_keys = (
            rows.astype(">u2", order="C").view(f"S{2 * rows.shape[1]}")[:, 0]
            for rows in (ngrams, known)
        )
        indices = known_keys.searchsorted(keys).clip(max=len(known) - 1)
        indices -= (known[indices, 0] != ngrams[:, 0]) & (indices > 0)
        return np.where((ngrams == GAP).any(axis=1), GAP, indices)


class FrameEncoder(Encoder):
    """A frame's cell is its largest feature or, unless those are localized, a grid cell."""

    @property
    def cell_count(self) -> int:
        if self._is_localized:
            return self._feature_count
        return int(np.prod([len(edges) + 1 for edges in thresholds.GRID_EDGES]))

    def evaluate_functions(self, batch: core.Batch, coefficients: np.ndarray) -> np.ndarray:
        cells = np.zeros(batch.rows, np.int16)
        return self._run_native(self._bind_batch(batch), coefficients, cells, False)

    def encode_batch(
        self,
        batch: core.Batch,
        coefficients: np.ndarray | None = None,
        sums: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        bound, cells = self._bind_batch(batch), np.zeros(batch.rows, np.int16)
        if not self._is_localized:
            coordinates = self._run_native(bound, self._grid_coefficients, cells, False)
            for values, edges in zip(coordinates, thresholds.GRID_EDGES, strict=False):
                cells = cells * (len(edges) + 1) + np.digitize(values, edges).astype(np.int16)
        if coefficients is None:
            coefficients = np.empty((1 + self._feature_count, 0))
        is_summed = None if sums is None else self.select_new_rows(batch)
        return cells, self._run_native(
            bound, coefficients, cells, self._is_localized, is_summed, sums
        )

    def allocate_sums(self) -> np.ndarray:
        return np.zeros((self.cell_count, 1 + self._feature_count))

    def _sum_functions(self, sums: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        return sums @ coefficients

    @property
    def _is_localized(self) -> bool:
        return bool(self.model.statistics.map.moments_kind == "local")

    @cached_property
    def _grid_coefficients(self) -> np.ndarray:
        return self._compute_slow_coefficients(len(thresholds.GRID_EDGES))

    def _bind_batch(self, batch: core.Batch) -> tuple[core.Batch, core.FeatureMap]:
        if self.history:
            ngrams = batch.copy_frames()[self._build_ngram_rows(batch)].reshape(batch.rows, -1)
            batch = core.Batch(
                [ngrams], batch.get_lengths(), ngrams.shape[1], *batch.stream_position
            )
        feature_map = _flatten_map(self.model.statistics.map)
        return feature_map.bind_batch(batch, 1, self.model.trajectory_lengths.n_frames)

    def _run_native(
        self,
        bound: tuple[core.Batch, core.FeatureMap],
        coefficients: np.ndarray,
        cells: np.ndarray,
        finds_cells: bool,
        is_summed: np.ndarray | None = None,
        sums: np.ndarray | None = None,
    ) -> np.ndarray:
        values = np.empty((coefficients.shape[1], len(cells)))
        functions = np.ascontiguousarray(coefficients.T)
        encode_frames(
            *bound, functions, values, cells, finds_cells, is_summed, sums, self.n_threads
        )
        return values


def index_labels(states: np.ndarray, batch: core.Batch) -> np.ndarray:
    """The index in `states` of each row's label, or `GAP`."""
    labels = copy_rows(batch)
    unknown = len(states)
    if states[-1] < _MAX_TABLE_SIZE:
        table = np.full(states[-1] + 2, unknown, np.int32)
        table[states] = np.arange(len(states))
        indices = table.take(labels, mode="clip")
    else:
        indices = states.searchsorted(labels)
        indices[states.take(indices, mode="clip") != labels] = unknown
    indices[labels < 0] = GAP
    if indices.max() == unknown:
        row = int(indices.argmax())
        trajectory, frame = locate_row(batch, row)
        raise ValueError(
            f"label {labels[row]} at frame {frame} of trajectory {trajectory} was not in the "
            "fitted data"
        )
    return indices


def _flatten_map(feature_map: FeatureMap) -> FeatureMap:
    """The same features as a map of order 1, for rows that hold a whole n-gram."""
    order = feature_map.order
    if isinstance(feature_map, CallableFeatureMap):
        return replace(feature_map, order=1)
    warps, projection = feature_map.warps, feature_map.projection
    return replace(
        feature_map,
        order=1,
        columns=np.tile(feature_map.columns, (order, 1)),
        warps=None if warps is None else np.tile(warps, (order, 1, 1)),
        projection=None if projection is None else np.kron(np.eye(order), projection),
    )


def shift_to_ngram_ends(batch: core.Batch, values: np.ndarray, history: int) -> np.ndarray:
    """For each row, the value of the n-gram that ends at it, or else of the trajectory's first.

    Unlike the n-gram that starts at a row, this one is complete in the batch where the row is new.
    """
    if not history:
        return values
    lengths = batch.get_lengths()
    first_rows = np.repeat(np.cumsum(lengths) - lengths, lengths)
    return values.take(np.maximum(np.arange(batch.rows) - history, first_rows))


def get_past_weights(
    batch: core.Batch, cells: np.ndarray, weights: np.ndarray, rows: np.ndarray, offset: int
) -> np.ndarray:
    """For each of `rows`, the weight of the cell `offset` frames earlier; about 0 if there is none.

    A frame's own cell would not do: weights also vary with the noise that a lag forgets.
    """
    lengths = batch.get_lengths()
    has_past = rows - offset >= np.repeat(np.cumsum(lengths) - lengths, lengths)[rows]
    past_cells = np.where(has_past, cells.take(rows - offset, mode="clip"), GAP)
    return np.append(weights, thresholds.MIN_WEIGHT)[past_cells]


def compute_cell_weights(encoder: Encoder, sums: np.ndarray) -> np.ndarray:
    """Replicates of the mean equilibrium weight of each cell's frames, (21, cells)."""
    means = encoder.compute_cell_means(sums, get_weight_coefficients(encoder.model).T)[1]
    return means.T.clip(min=thresholds.MIN_WEIGHT)
