import numpy as np
import pytest
from deeptime.clustering import ClusterModel
from deeptime.clustering import KMeans as Original
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from specfast.compat.deeptime import KMeans
from specfast.compat.deeptime._kmeans import assign_clusters


def draw_blobs(frame_count, dimension, seed=0):
    rng = np.random.default_rng(seed)
    means = 3 * rng.standard_normal((6, dimension))
    return means[rng.integers(6, size=frame_count)] + rng.standard_normal((frame_count, dimension))


@pytest.mark.parametrize("strategy", ["kmeans++", "uniform"])
@pytest.mark.parametrize(("dimension", "cluster_count"), [(1, 1), (2, 7), (5, 30), (19, 10)])
def test_kmeans_with_fixed_seed_matches_deeptime(strategy, dimension, cluster_count, isa):
    points = draw_blobs(4500, dimension)
    actual, expected = (
        cls(cluster_count, fixed_seed=dimension, init_strategy=strategy).fit(points)
        for cls in (KMeans, Original)
    )
    assert type(actual.model) is type(expected.model)
    assert actual.model.converged
    assert_array_equal(actual.initial_centers, expected.initial_centers)
    assert_allclose(actual.model.cluster_centers, expected.model.cluster_centers, atol=1e-11)
    assert_allclose(actual.model.inertias, expected.model.inertias, rtol=1e-11)
    assert_array_equal(actual.transform(points), expected.transform(points))


def test_kmeans_in_single_precision_matches_deeptime(isa):
    points = draw_blobs(3000, 4).astype(np.float32)
    actual, expected = (
        cls(6, initial_centers=points[:6], tolerance=0).fit_fetch(points)
        for cls in (KMeans, Original)
    )
    assert actual.cluster_centers.dtype == np.float32
    assert_allclose(actual.cluster_centers, expected.cluster_centers, atol=1e-4)


def test_kmeans_is_independent_of_thread_count_and_layout():
    points = draw_blobs(20_000, 4)
    expected = KMeans(20, fixed_seed=1, n_jobs=1).fit_fetch(points)
    for data in (points, np.asfortranarray(points), [points[:5], points[:0], points[5:]]):
        actual = KMeans(20, fixed_seed=1, n_jobs=3).fit_fetch(data)
        assert_array_equal(actual.cluster_centers, expected.cluster_centers)


def test_kmeans_is_invariant_to_offset():
    points = draw_blobs(2000, 3)
    centers = [KMeans(8, fixed_seed=2).fit_fetch(points + x).cluster_centers - x for x in (0, 1e9)]
    assert_allclose(*centers, atol=1e-4)


def test_kmeans_with_too_few_distinct_frames_repeats_centers():
    model = KMeans(5).fit_fetch(np.tile(np.array([1, 2, 4], np.uint8), 10))
    assert model.n_clusters == 5
    assert set(model.cluster_centers.ravel()) == {1, 2, 4}
    assert model.inertia == 0


def test_kmeans_calls_callbacks_and_warns_at_max_iter():
    events = []
    with pytest.warns(UserWarning, match="max_iter=2"):
        model = KMeans(3, max_iter=2, tolerance=0).fit_fetch(
            draw_blobs(500, 2),
            callback_init_centers=lambda: events.append("center"),
            callback_loop=lambda: events.append("iteration"),
        )
    assert events == ["center"] * 3 + ["iteration"] * 2
    assert not model.converged


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.array([[0, np.nan], [1, 1]]), {}, "NaN"),
        (np.ones((1, 2)), {}, "exceeds the 1 frames"),
        (np.ones((0, 2)), {}, "no frames"),
        (np.eye(3), {"initial_centers": np.eye(2)}, "number of columns"),
        (1e200 * np.eye(3), {}, "overflow"),
    ],
)
def test_kmeans_rejects_invalid_input(data, options, message):
    with pytest.raises(ValueError, match=message):
        KMeans(2).fit(data, **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_assignment_selects_first_nearest_center(dtype, isa):
    rng = np.random.default_rng(0)
    points, centers = (rng.integers(5, size=(n, 3)).astype(dtype) for n in (2100, 37))
    labels = assign_clusters(ClusterModel(centers), points[::-1])
    assert labels.dtype == np.int32
    assert_array_equal(labels, cdist(points[::-1], centers).argmin(axis=1))


def test_assignment_marks_non_finite_frames_as_deeptime_does():
    model, points = ClusterModel(np.array([0.0, 1])), np.array([0.9, np.nan, np.inf, 0.1])
    assert_array_equal(assign_clusters(model, points), model.transform(points))
    assert assign_clusters(model, points[:0]).shape == (0,)
