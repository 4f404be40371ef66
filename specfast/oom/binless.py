"""The estimator for trajectories of continuous frames."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from specfast._core.oom import Batch
from specfast._parameter_validation import validate_count, validate_function, validate_positive
from specfast.oom import correlations, serialization, validation
from specfast.oom.analysis import averages, histograms, time_correlations
from specfast.oom.analysis.frame_values import FrameValues
from specfast.oom.analysis.observables import ValueReader, estimate_from_frames, estimate_registered
from specfast.oom.base import PYTHON_ROWS, OOMEstimator
from specfast.oom.diagnostics import UnresolvedSet
from specfast.oom.features.factory import FeatureMapFactory
from specfast.oom.features.user_functions import Observable, Shape, evaluate_observable
from specfast.oom.model import Model
from specfast.oom.parameters import MAX_TIME, OOMParameters, validate_times
from specfast.oom.solver.jackknife import compute_standard_error
from specfast.oom.solver.solution import Solution
from specfast.oom.statistics.continuous import ContinuousStatistics
from specfast.oom.streaming.batching import BATCH_VALUES
from specfast.oom.streaming.executors import LocalExecutor
from specfast.oom.streaming.inputs import TrajectoryInput


class BinlessOOM(OOMEstimator[ContinuousStatistics]):
    """Equilibrium and kinetics from continuous trajectories that need not be at equilibrium.

    An observable operator model, learned as in Algorithm 2 of Wu and Noé, "Spectral learning of
    dynamic systems from nonequilibrium data", NIPS 2016. It gives each frame a weight. A 2-D array
    is one trajectory, (frames, columns).

    Parameters
    ----------
    lag : int or "auto"
        Frames between the observations that the model relates. "auto" compares 1, 2, 4, ... in
        the same read of the data.
    order : int
        Frames in the past, and in the future, of a window. Increase it where a single frame says
        little about the slow state.
    rank : int or "auto"
        The model's dimension. "auto" keeps what stands above the sampling noise.
    features : optional
        A map from `specfast.features`; a function from windows (n, order * columns) to (n, k);
        or a pair of those functions, for the past and the future. By default, Gaussians on
        k-means centers.
    period : float, or a float or None for each column, optional
        Marks angles, as in ``2 * pi`` or 360. By default, what the files state.
    observables : dict of functions, optional
        Summed during the fit, so that `expectation(name)` needs no data.
    equilibrium : bool
        False describes the data as they are, like a traditional OOM.
    whiten : bool
        False is the paper's algorithm unmodified, which is sensitive to noise.
    n_jobs : int, optional
        Threads; by default every usable CPU. It does not change the result.
    random_state : int, RandomState, Generator or None
        Seeds the default features.

    Attributes
    ----------
    lag_, rank_ : int
    singular_values_ : array
        Of the whitened matrix of past against present: correlations, the first being 1.
    diagnostics_ : Diagnostics
    n_features_in_ : int
        The data's columns.
    period_ : tuple
        Each column's period, or None.
    """

    _reads_labels = False

    def __init__(
        self,
        lag: int | Literal["auto"] = "auto",
        order: int = 1,
        rank: int | Literal["auto"] = "auto",
        features: Any = None,
        period: float | Sequence[float | None] | None = None,
        observables: Mapping[str, Observable] | None = None,
        equilibrium: bool = True,
        whiten: bool = True,
        *,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.lag = lag
        self.order = order
        self.rank = rank
        self.features = features
        self.period = period
        self.observables = observables
        self.equilibrium = equilibrium
        self.whiten = whiten
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def n_features_in_(self) -> int:
        return len(self._model.statistics.map.periods)

    @property
    def period_(self) -> tuple[float | None, ...]:
        return tuple(period or None for period in self._model.statistics.map.periods.tolist())

    def expectation(
        self,
        g: Observable | str | Sequence[ArrayLike],
        trajs: TrajectoryInput = None,
        return_std: bool = False,
    ) -> Any:
        """The equilibrium mean of an observable; with `return_std`, also its standard error.

        It raises `InsufficientData` if the observable still drifts under the weights. An observable
        that is about the same in all unresolved sets is estimated even where `weights` raises.

        Parameters
        ----------
        g : function, str or list of arrays
            A function from frames (n, columns) to values (n,) or (n, k); the name of one of
            `observables`, which needs no data; or values that were computed elsewhere, as one
            array (n,) or (n, k) for each trajectory.
        trajs : trajectories
            Those that the model was fitted to.
        """
        model = self._model
        if isinstance(g, str):
            mean, std = estimate_registered(model, g)
            return (mean, std) if return_std else mean

        read_values: ValueReader
        if callable(g):
            read_values = partial(_evaluate_function, g)
        else:
            read_values = FrameValues(g, model.trajectory_lengths).read_batch
        if trajs is None:
            raise TypeError(
                "the expectation of a function or of arrays needs the trajectories: pass them too, "
                "or register the function in observables before the fit"
            )
        with self._open_executor(trajs, PYTHON_ROWS) as executor:
            mean, std = estimate_from_frames(model, read_values, executor, self._n_threads)
        return (mean, std) if return_std else mean

    def histogram(
        self,
        trajs: TrajectoryInput,
        bins: Any = 50,
        range: Any = None,
        *,
        coordinates: Any = None,
        reweight: bool = True,
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """The equilibrium probability of each bin, and a list of each coordinate's edges.

        The probabilities are not negative, and sum to 1 over the bins.

        Parameters
        ----------
        trajs : trajectories
            Those that the model was fitted to.
        bins, range
            As for `numpy.histogramdd`, or in one dimension `numpy.histogram`, but not by the
            name of a rule. Angles outside the range are moved into it by whole periods.
        coordinates : indices of columns, or a function of frames, optional
            What to bin; by default every column.
        reweight : bool
            False gives the histogram of the data as they are.
        """
        model, n_threads = self._model, self._n_threads
        if reweight:
            model.require_equilibrium()
        chosen = histograms.Coordinates(coordinates, model.statistics.map.periods)
        needs_extent = histograms.needs_extent(bins, range)
        with self._open_executor(
            trajs, 4 * PYTHON_ROWS, repeats=needs_extent, uses_weights=reweight
        ) as executor:
            extent = (
                histograms.compute_extent(chosen, executor.iter_nonempty_batches())
                if needs_extent
                else None
            )
            weighted = (
                averages.iter_weighted_batches(model, executor, n_threads)
                if reweight
                else averages.iter_unweighted_batches(executor)
            )
            return histograms.compute_histogram(weighted, chosen, bins, range, extent, n_threads)

    def free_energy(
        self,
        trajs: TrajectoryInput,
        bins: Any = 50,
        range: Any = None,
        kT: float = 1,
        *,
        coordinates: Any = None,
        reweight: bool = True,
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """``-kT log`` of the density in each bin, from a minimum of 0, and the edges.

        An empty bin has infinity. The other arguments are those of `histogram`.
        """
        validate_positive("kT", kT)
        shares, edges = self.histogram(
            trajs, bins, range, coordinates=coordinates, reweight=reweight
        )
        return histograms.compute_free_energy(shares, edges) * kT, edges

    def correlation(
        self, g: Observable, h: Observable, trajs: TrajectoryInput, lags: Any
    ) -> np.ndarray:
        """``E[g(x(t)) h(x(t + lag))]`` at equilibrium, for lags that may exceed the runs' length.

        Means are not subtracted. The result has the shape of `lags`, then that of a value of `g`,
        then that of a value of `h`.

        Parameters
        ----------
        g, h : functions of frames
        trajs : trajectories
            Those that the model was fitted to.
        lags : int or array of int
            In frames.
        """
        validate_function("g", g)
        validate_function("h", h)
        times = validate_times(lags, "lags")
        with self._open_executor(trajs, PYTHON_ROWS) as executor:
            return time_correlations.compute_correlation(
                self._model, g, h, executor, times, self._n_threads
            )

    def product(self, functions: Sequence[Observable], trajs: TrajectoryInput, times: Any) -> float:
        """``E[g1(x(t + t1)) g2(x(t + t2)) ...]`` at equilibrium: equation 23 of the paper.

        Parameters
        ----------
        functions : list of functions
            Each gives one number for each frame.
        trajs : trajectories
            Those that the model was fitted to.
        times : array of int
            One for each function, in frames. All but the last are multiples of `lag_` apart.
        """
        times = np.atleast_1d(validate_times(times, "times"))
        if not np.iterable(functions) or len(functions) != len(times):
            raise ValueError("functions must be a list with a function for each of the times")
        for index, function in enumerate(functions):
            validate_function(f"function {index}", function)
        with self._open_executor(trajs, PYTHON_ROWS) as executor:
            return time_correlations.compute_product(
                self._model, functions, executor, times, self._n_threads
            )

    def tica(self, trajs: TrajectoryInput, lag: int) -> correlations.TICA:
        """Time-lagged independent components at equilibrium, for a lag in frames.

        The lag may exceed the runs' length. `trajs` are those that the model was fitted to.
        """
        lag = validate_count("lag", lag, MAX_TIME)
        with self._open_executor(trajs, PYTHON_ROWS) as executor:
            return correlations.compute_tica(self._model, executor, lag, self._n_threads)

    def _get_column_count(self, model: Model[ContinuousStatistics]) -> int:
        return len(model.statistics.map.periods)

    def _plan_fit(self, previous: Model[ContinuousStatistics] | None) -> tuple[int, bool]:
        # Parameters are checked before any data are read: a generator cannot give them again.
        self._check_observables(previous.statistics if previous else None)
        choice = self._build_map_factory()
        rows = 4 * PYTHON_ROWS if self.observables else BATCH_VALUES
        return min(rows, choice.max_rows), choice.is_default

    def _build_map_factory(self) -> FeatureMapFactory:
        return FeatureMapFactory(self.features, self.period, self.random_state)

    def _check_observables(self, previous: ContinuousStatistics | None) -> None:
        observables = {} if self.observables is None else self.observables
        if not isinstance(observables, Mapping) or not all(isinstance(n, str) for n in observables):
            raise TypeError("observables must be a dict from names to functions of frames")
        for name, function in observables.items():
            validate_function(f"the observable {name!r}", function)
        if previous is not None and set(observables) != set(previous.shapes):
            raise ValueError(
                f"partial_fit cannot change the observables from {list(previous.shapes)} to "
                f"{list(observables)}; call fit to start again"
            )

    def _accumulate_statistics(
        self,
        executor: LocalExecutor,
        parameters: OOMParameters,
        previous: ContinuousStatistics | None,
        n_threads: int,
    ) -> ContinuousStatistics:
        observables = dict(self.observables or {})
        if previous is None:
            feature_map = self._build_map_factory().build_map(executor, parameters)
        else:
            feature_map = previous.map
            self._build_map_factory().check_continues(feature_map, executor, parameters)
            observables = {name: observables[name] for name in previous.shapes}
        return executor.run_pass(
            partial(
                ContinuousStatistics.from_batches,
                feature_map=feature_map,
                observables=observables,
                parameters=parameters,
                n_threads=n_threads,
            )
        )

    def _decode_statistics(
        self, state: dict[str, Any], parameters: OOMParameters
    ) -> ContinuousStatistics:
        return serialization.decode_continuous(state, parameters, self.features)

    def _compute_equilibrium(self, solution: Solution) -> tuple[np.ndarray, np.ndarray]:
        means, replicates = solution.feature_means
        return means, compute_standard_error(replicates)

    def _describe_set(self, parts: np.ndarray) -> UnresolvedSet:
        return UnresolvedSet(
            float(parts.sum()),
            location=self._model.statistics.map.get_location(int(parts.argmax())),
        )

    def _build_set_assignment(self, given: Any) -> validation.SetAssignment:
        if given is not None:
            validate_function("sets", given)
            return lambda batch: validation.validate_set_indices(
                evaluate_observable(given, batch, "sets")[0]
            )
        model = self._model
        slowest = validation.get_slowest_function(model)

        def assign_sides(batch: Batch) -> np.ndarray:
            return (
                model.statistics.evaluate_at_frames(batch, slowest, self._n_threads) > 0
            ).astype(np.int8)

        return assign_sides


def _evaluate_function(
    g: Observable, batch: Batch, shape: Shape | None
) -> tuple[np.ndarray, Shape]:
    return evaluate_observable(g, batch, "g", shape)
