"""The source and target sets that a user defines, as a set index for each frame."""

from typing import Any

import numpy as np

from specfast._core.oom import Batch
from specfast.oom.features.user_functions import evaluate_function
from specfast.oom.kinetics.cells import index_labels
from specfast.oom.kinetics.counts import NO_SET
from specfast.oom.model import Model
from specfast.oom.statistics.discrete import DiscreteStatistics
from specfast.oom.streaming.source import locate_row

SOURCE, TARGET = 0, 1
_NAMES = "source", "target"


class SetAssignment:
    """Gives each row of a batch the index `SOURCE`, `TARGET` or `NO_SET`."""

    def __init__(self, model: Model[Any], source: Any, target: Any) -> None:
        self._definitions = source, target
        self._states = None
        self.frame_counts = np.zeros(2, np.int64)
        if isinstance(model.statistics, DiscreteStatistics):
            self._states = model.statistics.states
            self._state_sets = _assign_labels(self._states, source, target)
            return
        for name, definition in zip(_NAMES, self._definitions, strict=True):
            if not callable(definition):
                raise TypeError(
                    f"{name} must be a function of frames that returns True inside the set, not "
                    f"{type(definition).__name__}"
                )

    def assign_batch(self, batch: Batch) -> np.ndarray:
        if self._states is not None:
            sets = self._state_sets.take(index_labels(self._states, batch))
        else:
            in_source, in_target = (
                _evaluate_membership(function, batch.copy_frames(), name)
                for name, function in zip(_NAMES, self._definitions, strict=True)
            )
            if (in_both := in_source & in_target).any():
                trajectory, frame = locate_row(batch, int(in_both.argmax()))
                raise ValueError(
                    f"source and target overlap: frame {frame} of trajectory {trajectory} is in "
                    "both"
                )
            sets = _combine_memberships(in_source, in_target)
        self.frame_counts += [np.count_nonzero(sets[batch.overlap :] == i) for i in range(2)]
        return sets


def _assign_labels(states: np.ndarray, source: Any, target: Any) -> np.ndarray:
    """The set of each of `states`, and a last entry for gaps."""
    in_source, in_target = (
        _find_members(states, definition, name)
        for name, definition in zip(_NAMES, (source, target), strict=True)
    )
    if (in_both := in_source & in_target).any():
        raise ValueError(f"source and target overlap: label {states[in_both][0]} is in both")
    return np.append(_combine_memberships(in_source, in_target), np.int8(NO_SET))


def _find_members(states: np.ndarray, definition: Any, name: str) -> np.ndarray:
    if callable(definition):
        return _evaluate_membership(definition, states.copy(), name)
    labels = np.array(list(definition) if np.iterable(definition) else [definition])
    if labels.size == 0:
        raise ValueError(f"{name} is empty: it lists no label")
    is_whole = labels.dtype.kind in "iu" or (labels.dtype.kind == "f" and (labels % 1 == 0).all())
    if not is_whole:
        raise TypeError(
            f"{name} must be a label, a list of integer labels or a function of labels, but its "
            f"values are of type {labels.dtype}"
        )
    if labels.min() < 0:
        raise ValueError(f"{name} lists {labels.min()}, but a negative label marks a gap")
    return np.isin(states, labels)


def _evaluate_membership(function: Any, frames: np.ndarray, name: str) -> np.ndarray:
    values, shape = evaluate_function(function, frames, name)
    if values.shape[1] != 1:
        raise ValueError(
            f"{name} must return one Boolean for each frame, not values of shape {shape}"
        )
    is_member = values[:, 0] == 1
    if (is_invalid := values[:, 0] != is_member).any():
        raise ValueError(f"{name} must return True or False, not {values[is_invalid][0, 0]:g}")
    return is_member


def _combine_memberships(in_source: np.ndarray, in_target: np.ndarray) -> np.ndarray:
    return in_source.view(np.int8) + 2 * in_target.view(np.int8) + np.int8(NO_SET)
