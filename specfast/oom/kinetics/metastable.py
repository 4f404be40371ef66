"""The result of `find_metastable_states`."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from specfast._parameter_validation import is_integer, require_parameter, validate_count
from specfast._runtime.threads import limit_blas_threads
from specfast.oom.kinetics import pathways
from specfast.oom.kinetics.cells import GAP, Encoder
from specfast.oom.kinetics.contrasts import ColumnMoments, FeatureContrast
from specfast.oom.kinetics.estimates import Estimate
from specfast.oom.kinetics.outputs import FrameValues, locate_frames
from specfast.oom.kinetics.structures import save_state_structures
from specfast.oom.kinetics.thresholds import CORE_MEMBERSHIP
from specfast.oom.streaming.source import Source

_MAX_SAMPLED_FRAMES = 1 << 20


@dataclass(frozen=True, eq=False, repr=False)
class MetastableStates:
    """Metastable states, in order of decreasing population. Times are in frames.

    Attributes
    ----------
    n_states_ : int
    populations_, populations_std_ : array (n_states,)
        The equilibrium probability of each label.
    labels_ : list of arrays (frames,)
        Each frame's state, or -1 at a gap.
    memberships_ : list of arrays (frames, n_states)
        Not negative, and summing to 1; NaN at a gap.
    passage_times_, passage_times_std_ : array (n_states, n_states)
        Mean first-passage times from the core of the row's state to that of the column's.
        Infinite where the trajectories hold no path.
    rates_, rates_std_ : array (n_states, n_states)
        Rates of direct transitions, which visit no third core.
    timescales_ : array (n_states - 1,)
        Of the slow modes that define the states.
    label_sets_ : list of arrays, or None
        For `DiscreteOOM`: the labels of the data that belong to each state.
    feature_names_ : list of str, or None
        For `BinlessOOM`: the name of each column of the frames.
    feature_means_, feature_stds_ : array (n_states, columns), or None
        For `BinlessOOM`: each column's mean and standard deviation within each state, which are
        circular for angles.
    """

    populations_: np.ndarray
    populations_std_: np.ndarray
    labels_: list[np.ndarray]
    memberships_: list[np.ndarray]
    passage_times_: np.ndarray
    passage_times_std_: np.ndarray
    timescales_: np.ndarray
    label_sets_: list[np.ndarray] | None
    feature_names_: list[str] | None
    _encoder: Encoder = field(kw_only=True)
    _coefficients: np.ndarray = field(kw_only=True)
    _rates: Estimate = field(kw_only=True)
    _column_moments: ColumnMoments | None = field(kw_only=True)
    _molecular_source: Any = field(kw_only=True)

    @property
    def n_states_(self) -> int:
        return len(self.populations_)

    @property
    def rates_(self) -> np.ndarray:
        return np.fmax(self._rates.value, 0)

    @property
    def rates_std_(self) -> np.ndarray:
        return np.where(np.eye(self.n_states_), 0, self._rates.std)

    @property
    def feature_means_(self) -> np.ndarray | None:
        moments = self._column_moments
        return moments and moments.compute_statistics(np.eye(self.n_states_))[0]

    @property
    def feature_stds_(self) -> np.ndarray | None:
        moments = self._column_moments
        return moments and moments.compute_statistics(np.eye(self.n_states_))[1]

    @limit_blas_threads()
    def predict(self, frames: ArrayLike) -> np.ndarray:
        """The state of each frame of one trajectory; pass this as `sets` to `ck_test`.

        For `DiscreteOOM`, `frames` are labels, and one that is in no label set gives -1.
        """
        if self.label_sets_ is not None:
            is_member = np.array([np.isin(frames, labels) for labels in self.label_sets_])
            return np.where(is_member.any(axis=0), is_member.argmax(axis=0), GAP).astype(np.int8)
        encoder, labels = self._encoder, FrameValues((), np.int8)
        source = Source([frames], labels=False, width=len(self.feature_names_ or ()))
        for batch in source.iter_batches(encoder.history, encoder.model.statistics.max_rows):
            states = None
            if batch.rows:
                states = encoder.evaluate_functions(batch, self._coefficients).argmax(axis=0)
            labels.add_batch(batch, states)
        return labels.get_values()[0]

    def compute_pathways(self, source: int, target: int) -> pathways.Pathways:
        """The net flux and the main pathways from one state index to another."""
        source, target = (
            self._validate_state("source", source),
            self._validate_state("target", target),
        )
        if source == target:
            raise ValueError(f"source and target overlap: both are state {source}")
        return pathways.compute_pathways(self._rates, source, target)

    def find_distinguishing_features(
        self, state: int, n_features: int = 5
    ) -> list[FeatureContrast]:
        """The columns, such as torsions or contacts, that differ most from the other states'."""
        state = self._validate_state("state", state)
        n_features = validate_count("n_features", n_features)
        if self._column_moments is None or self.feature_names_ is None:
            raise TypeError("states of labels have no features; label_sets_ lists their labels")
        return self._column_moments.rank_columns(state, self.feature_names_, n_features)

    def sample_frames(self, n_frames: int, random_state: Any = 0) -> np.ndarray:
        """Random frames of each state's core, (n_states, n_frames, 2): trajectory, frame.

        Frames repeat only if the core has fewer than `n_frames`.
        """
        n_frames = validate_count("n_frames", n_frames, _MAX_SAMPLED_FRAMES)
        random = np.random.default_rng(random_state)
        return np.array(
            [self._sample_core(state, n_frames, random) for state in range(self.n_states_)]
        )

    def save_structures(
        self, output_directory: str | os.PathLike[str], n_frames: int = 10, files: Any = None
    ) -> list[Path]:
        """Write `state_0.pdb`, `state_1.pdb`, ..., each with superposed frames of one state.

        `files` are the molecular trajectories; by default those that the states were found in.
        Returns the paths.
        """
        source = self._molecular_source if files is None else files
        return save_state_structures(source, self.sample_frames(n_frames), output_directory)

    def __repr__(self) -> str:
        populations = ", ".join(
            f"{value:.3g} ± {std:.2g}"
            for value, std in zip(self.populations_, self.populations_std_, strict=True)
        )
        return f"MetastableStates(n_states={self.n_states_}, populations=[{populations}])"

    def _validate_state(self, name: str, state: Any) -> int:
        last = self.n_states_ - 1
        require_parameter(
            is_integer(state, 0, last), name, f"a state index from 0 to {last}", state
        )
        return int(state)

    def _sample_core(self, state: int, count: int, random: np.random.Generator) -> np.ndarray:
        runs = [memberships[:, state] for memberships in self.memberships_]
        threshold = min(CORE_MEMBERSHIP, max(np.fmax.reduce(run, initial=0) for run in runs))
        sizes = np.array([np.count_nonzero(run >= threshold) for run in runs])
        ranks = random.choice(sizes.sum(), count, replace=count > sizes.sum())
        indices = locate_frames(ranks, sizes)
        for trajectory in np.unique(indices[:, 0]):
            is_selected = indices[:, 0] == trajectory
            core_frames = np.flatnonzero(runs[trajectory] >= threshold)
            indices[is_selected, 1] = core_frames[indices[is_selected, 1]]
        return indices
