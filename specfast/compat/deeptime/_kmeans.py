"""deeptime's k-means clustering and its assignment on specfast's k-means."""

import math
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np
from deeptime.clustering import ClusterModel, KMeansModel
from deeptime.clustering import _kmeans as original

from specfast._core import kmeans as native
from specfast._parameter_validation import validate_count
from specfast._runtime.threads import get_thread_count
from specfast.oom.streaming.source import Source

type Callback = Callable[[], object] | None

_original_transform = ClusterModel.transform


class KMeans(original.KMeans):
    """deeptime's k-means estimator, with its parameters and its model class.

    `n_jobs=None` uses every CPU, and the result does not depend on `n_jobs`. A `metric` other than
    "euclidean" runs deeptime's code.
    """

    # Disables deeptime's write protection, which iterates over all runs. The input is only read.
    _MUTABLE_INPUT_DATA = True

    def __init__(
        self,
        n_clusters: int,
        max_iter: int = 500,
        metric: str = "euclidean",
        tolerance: float = 1e-5,
        init_strategy: str = "kmeans++",
        fixed_seed: bool | int | None = False,
        n_jobs: int | None = None,
        initial_centers: np.ndarray | None = None,
        progress: Any = None,
    ) -> None:
        super().__init__(
            n_clusters,
            max_iter,
            metric,
            tolerance,
            init_strategy,
            fixed_seed,
            get_thread_count(None) if n_jobs is None else n_jobs,
            initial_centers,
            progress,
        )

    def fit(
        self,
        data: Any,
        initial_centers: np.ndarray | None = None,
        callback_init_centers: Callback = None,
        callback_loop: Callback = None,
        n_jobs: int | None = None,
    ) -> Self:
        """Cluster the frames of one or several trajectories."""
        if self.metric != "euclidean":
            return super().fit(data, initial_centers, callback_init_centers, callback_loop, n_jobs)
        n_threads = get_thread_count(self.n_jobs if n_jobs is None else n_jobs)
        points = _concatenate_frames(data, n_threads)
        if initial_centers is not None:
            self.initial_centers: np.ndarray | None = initial_centers
        if self.initial_centers is None:
            cluster_count = validate_count("n_clusters", self.n_clusters)
            with self._open_progress(
                "KMeans++ initialization", cluster_count, callback_init_centers
            ) as callback:
                self.initial_centers = self._select_initial_centers(points, callback, n_threads)
        points, centers = _convert_to_common_type(points, self.initial_centers)
        with self._open_progress("KMeans iterations", self.max_iter, callback_loop) as callback:
            criterion = _ConvergenceCriterion(self.tolerance, callback)
            native.run_lloyd(points, centers, self.max_iter, criterion, n_threads)
        is_converged = criterion.is_met or self.max_iter <= 0
        if not is_converged:
            warnings.warn(
                f"k-means did not reach tolerance={self.tolerance} in max_iter={self.max_iter} "
                "iterations",
                stacklevel=2,
            )
        inertias = np.array(criterion.inertias, centers.dtype)
        self._model = KMeansModel(centers, self.metric, self.tolerance, inertias, is_converged)
        return self

    def transform(self, data: np.ndarray, **kw: Any) -> np.ndarray:
        """The index of the nearest center for each frame."""
        if self._model is None:
            raise ValueError("there is no model yet: call fit first")
        return assign_clusters(self._model, data, self.n_jobs)

    def _open_progress(
        self, description: str, total: int, callback: Callback
    ) -> AbstractContextManager[Callback]:
        if self.progress is None:
            return nullcontext(callback)
        return original.KMeansCallback(self.progress, description, total, callback)

    def _select_initial_centers(
        self, points: np.ndarray, callback: Callback, n_threads: int
    ) -> np.ndarray:
        if self.n_clusters > len(points):
            raise ValueError(f"n_clusters={self.n_clusters} exceeds the {len(points)} frames")
        if self.init_strategy == "uniform":
            return self._pick_initial_centers(points, "uniform", n_threads)
        uniforms = _draw_seeding_uniforms(self.fixed_seed, self.n_clusters)
        indices = native.seed_centers(points, uniforms, callback, n_threads)
        # With too few distinct frames, deeptime repeats the first frame.
        return points[indices + [0] * (self.n_clusters - len(indices))]


class _ConvergenceCriterion:
    """Records each inertia, and is met once its relative change is at most `tolerance`."""

    def __init__(self, tolerance: float, callback: Callback) -> None:
        self._tolerance, self._callback = tolerance, callback
        self.inertias: list[float] = []
        self.is_met = False

    def __call__(self, inertia: float) -> bool:
        if not math.isfinite(inertia):
            raise ValueError("squared distances overflow, or initial_centers are not finite")
        change = abs(inertia - (self.inertias[-1] if self.inertias else 0))
        self.inertias.append(inertia)
        self.is_met = inertia == 0 or change <= self._tolerance * inertia
        if not self.is_met and self._callback is not None:
            self._callback()
        return self.is_met


def assign_clusters(model: ClusterModel, data: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
    """The index of the nearest center of `model` for each frame; -1 if a frame is not finite.

    `patch` installs this function as `ClusterModel.transform`.
    """
    if model.metric != "euclidean" or not isinstance(data, np.ndarray) or data.size == 0:
        return _original_transform(model, data, n_jobs)
    points, centers = _convert_to_common_type(data, model.cluster_centers)
    return native.assign_points(points, centers, get_thread_count(n_jobs))


def _draw_seeding_uniforms(seed: int, cluster_count: int) -> np.ndarray:
    """The random numbers that deeptime's k-means++ takes from its Mersenne Twister.

    The first center takes one 32-bit word, and each later candidate takes two.
    """
    candidate_count = int(2 + math.log(cluster_count))
    word_count = 1 + 2 * candidate_count * (cluster_count - 1)
    words = np.random.RandomState(seed).randint(2**32, size=word_count, dtype=np.uint32) / 2**32
    uniforms = np.concatenate(
        [words[:1].repeat(candidate_count), words[2::2] + words[1::2] / 2**32]
    )
    return np.sort(uniforms.reshape(cluster_count, candidate_count))


def _concatenate_frames(data: Any, n_threads: int) -> np.ndarray:
    """One finite float32 or float64 array. A single such array is not copied."""
    source = Source(data, labels=False, n_threads=n_threads)
    arrays = [array for batch in source.iter_batches(0) for array in batch.arrays if len(array)]
    if not arrays:
        raise ValueError("the trajectories have no frames")
    if type(data) is np.ndarray and data.ndim == 2 and data.dtype == arrays[0].dtype:
        return np.require(data, requirements="A")
    return np.concatenate([array.reshape(len(array), -1) for array in arrays])


def _convert_to_common_type(points: np.ndarray, centers: np.ndarray) -> tuple[np.ndarray, ...]:
    """`points`, and a contiguous copy of `centers`, both float32 or both float64."""
    dtype = np.result_type(points, centers, np.float32)
    if dtype not in (np.float32, np.float64):
        raise TypeError(f"frames and centers must be convertible to float64, not {dtype}")
    points = np.asarray(points[:, None] if points.ndim == 1 else points, dtype)
    centers = np.array(centers.reshape(len(centers), -1), dtype, order="C")
    return points if points.flags.aligned else points.copy(), centers
