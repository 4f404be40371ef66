"""What `DiscreteOOM` and `BinlessOOM` share: fitting, saving, and the common queries."""

from abc import ABC, abstractmethod
from textwrap import indent
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from specfast._errors import InsufficientData
from specfast._runtime.threads import get_object_lock, get_thread_count, limit_blas_threads
from specfast._serialization import Saveable
from specfast.io.schema import Schema
from specfast.io.sources import resolve_trajectories
from specfast.oom import serialization, validation
from specfast.oom.analysis import averages
from specfast.oom.diagnostics import Diagnostics, UnresolvedSet
from specfast.oom.features.sampling import LONGER_LAGS
from specfast.oom.kinetics.mixin import KineticsMixin
from specfast.oom.lags import LagScan
from specfast.oom.model import Model
from specfast.oom.parameters import OOMParameters, validate_times
from specfast.oom.solver.solution import Solution
from specfast.oom.statistics.protocol import SufficientStatistics
from specfast.oom.streaming.batching import BATCH_VALUES
from specfast.oom.streaming.dask_executor import DaskExecutor
from specfast.oom.streaming.executors import LocalExecutor
from specfast.oom.streaming.inputs import TrajectoryInput
from specfast.oom.streaming.source import Source
from specfast.oom.streaming.summary import DataSummary
from specfast.oom.streaming.trajectory_lengths import check_long_enough

# Rows in a batch that Python code processes: its temporary arrays then stay in the cache.
PYTHON_ROWS = 1 << 16


class _Fit[Statistics: SufficientStatistics](NamedTuple):
    """Everything that a fit produces. It is replaced as a whole, so a failure changes nothing."""

    model: Model[Statistics]
    schema: Schema
    summary: DataSummary


class OOMEstimator[Statistics: SufficientStatistics](KineticsMixin, Saveable, BaseEstimator, ABC):
    lag: int | Literal["auto"]
    order: int
    rank: int | Literal["auto"]
    equilibrium: bool
    whiten: bool
    n_jobs: int | None
    _reads_labels: ClassVar[bool]
    _fit: _Fit[Statistics] | None = None
    # The trajectories that partial_fit skipped before the first one that was long enough.
    _too_short = DataSummary()

    def fit(self, trajs: TrajectoryInput, y: None = None, *, client: Any = None) -> Self:
        """Fit to trajectories, discarding any earlier fit. If that fails, nothing changes.

        Parameters
        ----------
        trajs : array, list or generator of arrays, paths, or `specfast.Files`
            Memory maps, HDF5 and Zarr arrays are read in chunks.
        y : ignored
        client : dask.distributed.Client, optional
            Its workers read the files, and return only sufficient statistics.
        """
        parameters = self._validate_parameters()
        with self._open_fitting_executor(trajs, parameters, None, client) as executor:
            fit = self._build_fit(executor, parameters)
        # The solve is deferred to the first query, unless it has to validate a given rank.
        if parameters.rank is not None:
            fit.model.solution  # noqa: B018
        self._replace_fit(fit)
        return self

    def partial_fit(self, trajs: TrajectoryInput, y: None = None, *, client: Any = None) -> Self:
        """Add whole trajectories to the fit. The arguments are those of `fit`.

        Calls from several threads run one after another.
        """
        with get_object_lock(self):
            parameters, previous = self._validate_parameters(), self._fit
            if previous is not None:
                parameters.check_continues(previous.model.parameters)
            with self._open_fitting_executor(trajs, parameters, previous, client) as executor:
                try:
                    self._fit = self._build_fit(executor, parameters, previous, self._too_short)
                except InsufficientData:
                    window_count = executor.trajectory_lengths.count_windows(parameters.min_span)
                    if previous is not None or window_count or executor.summary is None:
                        raise
                    self._too_short += executor.summary
        return self

    def fit_weights(self, trajs: TrajectoryInput) -> list[np.ndarray]:
        """`fit`, then `weights`, from a single read of the source; it may be a generator."""
        parameters = self._validate_parameters()
        with self._open_fitting_executor(trajs, parameters, None, None, repeats=True) as executor:
            fit = self._build_fit(executor, parameters)
            weights = averages.compute_frame_weights(fit.model, executor, self._n_threads)
        self._replace_fit(fit)
        return weights

    def weights(self, trajs: TrajectoryInput) -> list[np.ndarray]:
        """Each frame's equilibrium weight: one array for each of the fitted trajectories.

        The weights sum to 1 overall. A frame without a full window has 0. Some may be negative,
        and averages need those signs. Other trajectories raise `ValueError`.
        """
        with self._open_executor(trajs) as executor:
            return averages.compute_frame_weights(self._model, executor, self._n_threads)

    def timescales(self, return_std: bool = False) -> Any:
        """The implied timescales that the data resolve, slowest first, in frames.

        With `return_std`, also their standard errors.
        """
        estimate = self._model.solution.require_timescales()
        return (estimate.values, estimate.standard_errors) if return_std else estimate.values

    def timescale_intervals(self) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends of a 95% confidence interval for each of `timescales()`.

        The intervals are symmetric in the logarithm, so both ends are positive.
        """
        return self._model.solution.require_timescales().intervals

    @limit_blas_threads()
    def lag_scan(self) -> LagScan:
        """Implied timescales and equilibrium, with errors, at each lag that was compared."""
        return LagScan.from_model(self._model, self._compute_equilibrium)

    def ck_test(
        self, trajs: TrajectoryInput, sets: Any = None, lags: Any = None
    ) -> validation.CKTest:
        """The Chapman-Kolmogorov test: the model's predictions beside the data, at several lags.

        Parameters
        ----------
        trajs : trajectories
            Those that the model was fitted to.
        sets : function, optional
            Gives each frame the index of its set, or -1 for none. `DiscreteOOM` also takes a
            list of lists of labels. By default, the two sides of the slowest mode.
        lags : array of int, optional
            In frames; multiples of `lag_`.
        """
        model = self._model
        steps = validation.select_steps(
            model, None if lags is None else validate_times(lags, "lags")
        )
        lookahead = int(steps.max()) * self.lag_
        with self._open_executor(trajs, PYTHON_ROWS, lookahead) as executor:
            assign_sets = self._build_set_assignment(sets)
            return validation.run_ck_test(model, assign_sets, executor, steps, self._n_threads)

    @property
    def lag_(self) -> int:
        return self._model.solution.lag

    @property
    def rank_(self) -> int:
        return self._model.solution.rank

    @property
    def singular_values_(self) -> np.ndarray:
        return self._model.solution.operators.singular_values.copy()

    @property
    @limit_blas_threads()
    def diagnostics_(self) -> Diagnostics:
        return Diagnostics.from_model(self._model, self._describe_set)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fit is not None

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        signature = super().__repr__(N_CHAR_MAX)
        if self._fit is None:
            return signature
        try:
            return f"{signature}\n{indent(str(self.diagnostics_), '  ')}"
        except ValueError as error:
            return f"{signature}\n  no solution yet: {error}"

    @property
    def _model(self) -> Model[Statistics]:
        return self._require_fit().model

    def _require_fit(self) -> _Fit[Statistics]:
        if self._fit is None:
            if self._too_short.trajectory_lengths.n_trajectories:
                check_long_enough(self._validate_parameters(), self._too_short.trajectory_lengths)
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self._fit

    def _replace_fit(self, fit: _Fit[Statistics]) -> None:
        """Waits for a running `partial_fit`, which would otherwise overwrite `fit`."""
        with get_object_lock(self):
            self._fit = fit

    @property
    def _n_threads(self) -> int:
        return get_thread_count(self.n_jobs)

    def _validate_parameters(self) -> OOMParameters:
        return OOMParameters.from_values(
            self.lag, self.order, self.rank, self.equilibrium, self.whiten
        )

    def _open_source(self, trajs: TrajectoryInput, fit: _Fit[Statistics] | None) -> Source:
        """The trajectories, with the columns of `fit` if there is one."""
        expected, is_labels = fit.schema if fit else None, self._reads_labels
        trajs, schema = resolve_trajectories(trajs, expected, is_labels, self.n_jobs)
        width = self._get_column_count(fit.model) if fit else None
        return Source(
            trajs, labels=is_labels, width=width, schema=schema, n_threads=self._n_threads
        )

    def _open_fitting_executor(
        self,
        trajs: TrajectoryInput,
        parameters: OOMParameters,
        previous: _Fit[Statistics] | None,
        client: Any,
        repeats: bool = False,
    ) -> LocalExecutor:
        max_rows, needs_sample = self._plan_fit(previous.model if previous else None)
        source = self._open_source(trajs, previous)
        if previous is not None:
            source.start = previous.summary.trajectory_lengths.end
        overlap = max(parameters.max_overlap_frames, LONGER_LAGS[-1] if needs_sample else 0)
        arguments = source, overlap, max_rows, repeats or needs_sample
        return LocalExecutor(*arguments) if client is None else DaskExecutor(*arguments, client)

    def _build_fit(
        self,
        executor: LocalExecutor,
        parameters: OOMParameters,
        previous: _Fit[Statistics] | None = None,
        skipped: DataSummary | None = None,
    ) -> _Fit[Statistics]:
        # Dask already runs one task on each of its threads.
        is_serial = isinstance(executor, DaskExecutor) and self.n_jobs is None
        n_threads = 1 if is_serial else self._n_threads
        accumulated = previous.model.statistics if previous else None
        statistics = self._accumulate_statistics(executor, parameters, accumulated, n_threads)
        summary = executor.summary or DataSummary()
        if previous is not None:
            statistics, summary = previous.model.statistics + statistics, previous.summary + summary
        elif skipped is not None:
            summary = skipped + summary
        model = Model(parameters, summary.trajectory_lengths, statistics)
        return _Fit(model, executor.source.schema, summary)

    def _open_executor(
        self,
        trajs: TrajectoryInput,
        max_rows: int = BATCH_VALUES,
        lookahead: int = 0,
        repeats: bool = False,
        uses_weights: bool = True,
    ) -> LocalExecutor:
        """For reading data under the fitted model, with `lookahead` frames beyond each window.

        Equilibrium weights are valid only for the fitted data: if `uses_weights`, others raise.
        """
        fit = self._require_fit()
        parameters, statistics = fit.model.parameters, fit.model.statistics
        return LocalExecutor(
            self._open_source(trajs, fit),
            parameters.get_span(self.lag_) + lookahead,
            min(max_rows, statistics.max_rows),
            repeats,
            fit.summary if uses_weights and parameters.equilibrium else None,
        )

    def _serialize_state(self) -> dict[str, Any]:
        return {} if self._fit is None else serialization.encode_fit(*self._fit)

    def _restore_state(self, state: dict[str, Any]) -> None:
        if state:
            parameters = serialization.decode_parameters(state)
            statistics = self._decode_statistics(state, parameters)
            summary = serialization.decode_summary(state)
            model = Model(parameters, summary.trajectory_lengths, statistics)
            self._fit = _Fit(model, Schema.decode(state.get("schema")), summary)

    @abstractmethod
    def _get_column_count(self, model: Model[Statistics]) -> int: ...

    @abstractmethod
    def _plan_fit(self, previous: Model[Statistics] | None) -> tuple[int, bool]:
        """The maximum rows in a batch, and whether the fit first draws a sample of the data."""

    @abstractmethod
    def _accumulate_statistics(
        self,
        executor: LocalExecutor,
        parameters: OOMParameters,
        previous: Statistics | None,
        n_threads: int,
    ) -> Statistics:
        """The statistics of the executor's data alone."""

    @abstractmethod
    def _decode_statistics(
        self, state: dict[str, Any], parameters: OOMParameters
    ) -> Statistics: ...

    @abstractmethod
    def _compute_equilibrium(self, solution: Solution) -> tuple[np.ndarray, np.ndarray]:
        """The populations or the features' means, and their standard errors."""

    @abstractmethod
    def _describe_set(self, feature_fractions: np.ndarray) -> UnresolvedSet: ...

    @abstractmethod
    def _build_set_assignment(self, sets: Any) -> validation.SetAssignment: ...
