"""The public kinetics methods of `DiscreteOOM` and `BinlessOOM`."""

from abc import ABC, abstractmethod
from typing import Any, Literal, overload

import numpy as np

from specfast._core.kinetics import MAX_SET_COUNT
from specfast._parameter_validation import require_parameter, validate_count, validate_count_or_auto
from specfast._runtime.threads import limit_blas_threads
from specfast.oom.analysis.averages import split_by_length
from specfast.oom.kinetics import restarts, state_assignment
from specfast.oom.kinetics.cells import Encoder, build_encoder
from specfast.oom.kinetics.metastable import MetastableStates
from specfast.oom.kinetics.outputs import FrameValues
from specfast.oom.kinetics.slow_modes import compute_slow_modes
from specfast.oom.kinetics.structures import select_molecular_source
from specfast.oom.kinetics.transitions import ExecutorFactory, TransitionAnalysis
from specfast.oom.model import Model
from specfast.oom.statistics.discrete import DiscreteStatistics
from specfast.oom.streaming.executors import LocalExecutor
from specfast.oom.streaming.inputs import TrajectoryInput

# The temporary arrays of a batch then stay in the cache.
_MAX_BATCH_ROWS = 1 << 17
_MAX_COMPONENTS = 128


class KineticsMixin(ABC):
    @overload
    def compute_passage_time(
        self, source: Any, target: Any, trajs: TrajectoryInput, return_std: Literal[False] = False
    ) -> float: ...
    @overload
    def compute_passage_time(
        self, source: Any, target: Any, trajs: TrajectoryInput, return_std: Literal[True]
    ) -> tuple[float, float]: ...
    @limit_blas_threads()
    def compute_passage_time(
        self, source: Any, target: Any, trajs: TrajectoryInput, return_std: bool = False
    ) -> float | tuple[float, float]:
        """The mean first-passage time in frames, from equilibrium in `source` to `target`.

        Parameters
        ----------
        source, target : functions of frames
            Each maps frames (n, columns) to Booleans (n,). `DiscreteOOM` takes lists of labels, or
            functions of labels. The two sets must not overlap.
        trajs : trajectories
            Those that the model was fitted to.
        return_std : bool
            Whether to return the standard error too.
        """
        time = self._analyze_transition(source, target, trajs).estimate_passage_time()
        return (float(time.value), float(time.std)) if return_std else float(time.value)

    @overload
    def compute_rate(
        self, source: Any, target: Any, trajs: TrajectoryInput, return_std: Literal[False] = False
    ) -> float: ...
    @overload
    def compute_rate(
        self, source: Any, target: Any, trajs: TrajectoryInput, return_std: Literal[True]
    ) -> tuple[float, float]: ...
    @limit_blas_threads()
    def compute_rate(
        self, source: Any, target: Any, trajs: TrajectoryInput, return_std: bool = False
    ) -> float | tuple[float, float]:
        """The rate of transition path theory, per frame.

        It is the equilibrium flux from `source` to `target` over the probability that `source` was
        visited more recently than `target`. The arguments are those of `compute_passage_time`.
        """
        rate = self._analyze_transition(source, target, trajs).estimate_rate()
        return (float(rate.value), float(rate.std)) if return_std else float(rate.value)

    @limit_blas_threads()
    def compute_committor(
        self, source: Any, target: Any, trajs: TrajectoryInput
    ) -> list[np.ndarray]:
        """Each frame's probability of reaching `target` before `source`: an array per trajectory.

        It is NaN at a gap, and in a set that the trajectories connect to neither. The arguments
        are those of `compute_passage_time`.
        """
        return self._analyze_transition(source, target, trajs, False).estimate_committor()

    @limit_blas_threads()
    def find_metastable_states(
        self, trajs: TrajectoryInput, n_states: int | Literal["auto"] = "auto"
    ) -> MetastableStates:
        """Metastable states by PCCA+, with their populations and the kinetics between them.

        Parameters
        ----------
        trajs : trajectories
            Those that the model was fitted to.
        n_states : int or "auto"
            "auto" cuts the spectrum at its clearest gap.
        """
        state_count = validate_count_or_auto("n_states", n_states, MAX_SET_COUNT)
        require_parameter(state_count != 1, "n_states", "at least 2", n_states)
        return state_assignment.find_metastable_states(
            self._build_encoder(),
            state_count,
            self._build_executor_factory(trajs, repeats=True),
            self._get_column_names(),
            select_molecular_source(trajs),
        )

    @limit_blas_threads()
    def project(self, trajs: TrajectoryInput, n_components: int = 2) -> list[np.ndarray]:
        """The slow coordinates, slowest first: an array (frames, n_components) per trajectory.

        They are eigenfunctions with mean 0 and variance 1 over the fitted data, and need no
        equilibrium. `trajs` may be new. A component that the features cannot supply is 0, and a
        gap is NaN.
        """
        count = validate_count("n_components", n_components, _MAX_COMPONENTS)
        encoder = self._build_encoder()
        coefficients = compute_slow_modes(self._model, count).coefficients[:, :count]
        coefficients = np.pad(coefficients, ((0, 0), (0, count - coefficients.shape[1])))
        output = FrameValues((count,), float, self._model.trajectory_lengths.n_frames)
        with self._build_executor_factory(trajs, uses_weights=False)(0) as executor:
            for batch in executor.iter_batches():
                values = None
                if batch.rows:
                    values = encoder.evaluate_functions(batch, coefficients).T
                output.add_batch(batch, values, encoder.get_first_new_row(batch))
        return split_by_length(*output.get_values())

    @limit_blas_threads()
    def select_restart_frames(self, trajs: TrajectoryInput, n_frames: int) -> np.ndarray:
        """The frames from which new trajectories would most improve the equilibrium.

        Returns distinct rows (trajectory index, frame index), the most useful first. Sets that
        the data do not connect come first, so this works where the equilibrium raises.
        """
        n_frames = validate_count("n_frames", n_frames)
        open_executor = self._build_executor_factory(trajs, repeats=True, uses_weights=False)
        return restarts.select_restart_frames(self._build_encoder(), n_frames, open_executor)

    def _build_encoder(self) -> Encoder:
        return build_encoder(self._model, self._n_threads)

    def _analyze_transition(
        self, source: Any, target: Any, trajs: TrajectoryInput, uses_weights: bool = True
    ) -> TransitionAnalysis:
        open_executor = self._build_executor_factory(trajs, uses_weights=uses_weights)
        return TransitionAnalysis(self._build_encoder(), source, target, open_executor)

    def _build_executor_factory(
        self, trajs: TrajectoryInput, repeats: bool = False, uses_weights: bool = True
    ) -> ExecutorFactory:
        model_span = self._model.parameters.get_span(self._model.solution.lag)
        return lambda span: self._open_executor(
            trajs, _MAX_BATCH_ROWS, max(span - model_span, 0), repeats, uses_weights
        )

    def _get_column_names(self) -> list[str] | None:
        statistics = self._model.statistics
        if isinstance(statistics, DiscreteStatistics):
            return None
        names = self._require_fit().schema.names
        return list(names or (f"column {index}" for index in range(len(statistics.map.periods))))

    @property
    @abstractmethod
    def _model(self) -> Model[Any]: ...

    @property
    @abstractmethod
    def _n_threads(self) -> int: ...

    @abstractmethod
    def _require_fit(self) -> Any: ...

    @abstractmethod
    def _open_executor(
        self,
        trajs: TrajectoryInput,
        max_rows: int,
        lookahead: int,
        repeats: bool,
        uses_weights: bool,
    ) -> LocalExecutor: ...
