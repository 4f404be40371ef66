"""The sums over windows of frames, and the test built on them, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import specfast as sf
from specfast._core import oom as core
from specfast.oom.features.maps import CompiledFeatureMap, apply_warps, compute_coordinates
from specfast.oom.streaming import batching as trajectories
from tests.oom import reference
from tests.oom.systems import HIDDEN, wandering
from tests.oom.test_definitions import assert_moments_match, bordered

# Chains of one, two and three windows have ends that overlap.
LENGTHS = [1500, 7, 8, 9, 11, 14, 0, 333]


@pytest.mark.parametrize("n_features", [1, 7, 8, 9, 25, 33, 100, 170])
@pytest.mark.parametrize(("lag", "order"), [(1, 1), (3, 1), (1, 3)])
def test_both_triangles_at_any_size(n_features, lag, order, isa):
    runs = wandering(LENGTHS)
    centers = np.random.default_rng(0).standard_normal((n_features, 2 * order))
    model = sf.BinlessOOM(lag, order, features=sf.features.Gaussian(centers, 0.2)).fit(runs)
    actual = reference.windows(runs, lag, order)[0]
    assert_moments_match(model, actual, order, reference.gaussians(centers, 0.2), rtol=1e-14)


@pytest.mark.parametrize(("lag", "order"), [(1, 1), (3, 1), (2, 2)])
@pytest.mark.parametrize("single", [False, True])
def test_sums_at_two_times_and_sums_by_class(lag, order, single, isa):
    rng, runs = np.random.default_rng(0), wandering(LENGTHS)
    centers, left = rng.standard_normal((21, 2 * order)), rng.standard_normal(22)
    native = core.FeatureMap("gaussian", np.tile([0.0, 1, 0], (2, 1)), order, centers, single)
    bound = core.Batch(runs, None, 2), native, (lag, order, False)
    actual, window_centers = reference.windows(runs, lag, order)
    p, _, later = map(bordered, reference.sides(actual, order, reference.gaussians(centers, 1)))
    rows = np.array([sum(LENGTHS[:run]) + frame for run, frame in window_centers])
    tolerance = 1e-6 if single else 1e-14

    g, h = rng.standard_normal((sum(LENGTHS), 9)), rng.standard_normal((3, sum(LENGTHS))).T
    for values, times, right in [
        ((g, h), ([0, lag], [1]), left[::-1].copy()),
        ((h, g[:, 2:3]), ([], [0, lag]), None),
        ((g, g), ([0], [0]), None),
    ]:
        a = bordered(values[0][rows]) * (p @ left)[:, None]
        direct, shifted = (
            np.column_stack([p[:, 0], *(values[1][rows + time] for time in some)])
            * (1 if right is None else later @ right[:, None])
            for some in times
        )
        expected = [a.T @ direct, a.T @ later, shifted.T @ p]
        sums = [np.zeros(array.shape) for array in expected]
        times = [np.array(some, np.int64) for some in times]
        core.add_two_time_sums(*bound, left, right, values, times, sums, 2)
        for computed, theirs in zip(sums, expected, strict=True):
            assert_allclose(computed, theirs, rtol=0, atol=tolerance * len(rows))
    with pytest.raises(ValueError, match="exceeds the lag"):
        core.add_two_time_sums(*bound, left, None, values, [times[0] + lag + 1] * 2, sums, 2)

    classes, totals = rng.integers(-1, 6, len(g), np.int32), np.zeros((2, 5, 22))
    core.add_class_sums(*bound, classes, *totals, 2)
    expected = (classes[rows] == np.arange(5)[:, None]) @ np.array([p, later])
    assert_allclose(totals, expected, rtol=0, atol=tolerance * len(rows))


def chapman_kolmogorov(model, runs, features, set_of, n_sets, times):
    solution, lag, order = model._model.solution, model.lag, model.order
    actual, window_centers = reference.windows(runs, lag, order)
    p, _, later = map(bordered, reference.sides(actual, order, features(actual)))
    members = [set_of(run) for run in runs]
    own = np.array([members[run][frame] for run, frame in window_centers])
    predicted, observed = np.zeros((2, len(times), n_sets))
    for row, time in enumerate(times):
        padded = [np.r_[run, [-2] * time] for run in members]
        then = np.array([padded[run][frame + time] for run, frame in window_centers])
        steps = np.linalg.matrix_power(solution.operators.transfer, time // lag - 1)
        for index in range(n_sets):
            starts = (own == index) & (then != -2)
            state = later[starts].mean(axis=0) @ solution.operators.future_basis
            predicted[row, index] = (
                state @ steps @ ((own == index) @ p @ solution.operators.past_basis)
            )
            observed[row, index] = np.mean(then[starts] == index)
    return np.clip(predicted / len(p), 0, 1), observed


@pytest.mark.parametrize("batch_values", [300, 1 << 22])
@pytest.mark.parametrize(("lag", "order"), [(1, 1), (2, 2)])
@pytest.mark.parametrize("labels", [False, True])
def test_ck_test_is_its_definition(labels, lag, order, batch_values, monkeypatch):
    times = lag * np.array([3, 1, 2, 4, 5, 6, 8, 9, 12, 20])
    if labels:
        runs = [HIDDEN.simulate(1, n + 1, random_state=n)[0][:-1] for n in LENGTHS]
        runs[0][::37] = -1
        model, sets = sf.DiscreteOOM(lag, order), [[0], [3], [2]]

        def set_of(run):
            return np.array([0, -1, 2, 1, -2])[run]

        def features(actual):
            return reference.indicators(actual, order)
    else:
        runs = wandering(LENGTHS)
        centers = np.random.default_rng(1).standard_normal((12, 2 * order))
        model = sf.BinlessOOM(lag, order, features=sf.features.Gaussian(centers, 0.4))

        def set_of(run):
            return np.digitize(run[:, 0], [-0.5, 0, 0.5]) - 1

        def features(actual):
            return reference.gaussians(centers, 0.4)

        sets = set_of

    predicted, observed = chapman_kolmogorov(model.fit(runs), runs, features, set_of, 3, times)
    monkeypatch.setattr(trajectories, "BATCH_VALUES", batch_values)
    test = model.ck_test(runs, sets, times)
    assert_allclose(test.observed, observed, rtol=1e-12)
    assert_allclose(test.predicted, predicted, rtol=1e-9)


@pytest.mark.parametrize("order", [1, 3])
def test_function_at_frames_is_that_of_a_still_window(order):
    rng, runs = np.random.default_rng(0), wandering(LENGTHS)
    centers, coefficients = rng.standard_normal((9, 2 * order)), rng.standard_normal(10)
    model = sf.BinlessOOM(2, order, features=sf.features.Gaussian(centers, 0.4)).fit(runs)
    features = reference.gaussians(centers, 0.4)(np.tile(np.concatenate(runs), order))
    values = model._model.statistics.evaluate_at_frames(core.Batch(runs, None, 2), coefficients, 1)
    assert_allclose(values, bordered(features) @ coefficients, atol=1e-13)


def test_partial_fit_rejects_another_normalization():
    runs, centers = wandering(LENGTHS), np.eye(2)
    model = sf.BinlessOOM(1, features=sf.features.Gaussian(centers, 0.4)).fit(runs)
    model.set_params(features=sf.features.Gaussian(centers, 0.4, normalize=True))
    with pytest.raises(ValueError, match="cannot change features"):
        model.partial_fit(runs)


@pytest.mark.parametrize("period", [None, [None, 5.0]])
def test_tica_is_made_of_the_coordinates_correlations(period):
    runs = [np.add(run, [1e3, 0]) for run in wandering([3000] * 4)]
    model = sf.BinlessOOM(3, period=period).fit(runs)

    def coordinates(x):
        angles = 2 * np.pi * x[:, 1] / 5
        others = [np.cos(angles), np.sin(angles)] if period else [x[:, 1]]
        return np.column_stack([np.ones(len(x)), x[:, 0] - 1e3, *others])

    mean = model.expectation(coordinates, runs)
    assert_allclose(model.expectation(coordinates, runs, return_std=True)[0], mean, rtol=1e-10)
    for lag in (2, 3, 20):
        tica = model.tica(runs, lag)
        assert_allclose(tica.mean[1:], mean[2:], rtol=1e-10)
        assert_allclose(tica.mean[0] - 1e3, mean[1], rtol=1e-9)
        raws = model.correlation(coordinates, coordinates, runs, [0, lag])
        for raw, computed in zip(raws, (tica.covariance, tica.lagged_covariance), strict=True):
            centred = (raw - np.outer(raw[:, 0], raw[0]))[1:, 1:]
            assert_allclose(computed, (centred + centred.T) / 2, atol=1e-10)


@pytest.mark.parametrize("period", [0, 7.0])
@pytest.mark.parametrize("dtype", [np.float32, float])
def test_warps_are_numpys_interpolation(period, dtype, isa):
    rng = np.random.default_rng(0)
    warps = np.sort(rng.standard_normal((5, 2, core.WARP_KNOTS)), axis=-1)
    warps[1], warps[2, 0] = 0, warps[2, 0].round().clip(-1, 1)
    frames = np.vstack([2 * rng.standard_normal((501, 5)), warps[:, 0].T, [[1e30] * 5]])
    frames = frames.astype(dtype)
    expected = frames.astype(float)
    for j in (0, 2, 3, 4):
        expected[:, j] = np.interp(frames[:, j], *warps[j])
    assert np.array_equal(apply_warps(np.tile(frames, 2), warps), np.tile(expected, 2))

    columns = np.column_stack([rng.random((5, 2)), [0, 0, 0, period, 0]])
    native = CompiledFeatureMap("coordinates", columns, 1, warps=warps).build_native(False)
    actual = core.compute_features(core.Batch([frames], None, 5), native, 1)
    assert_allclose(actual, compute_coordinates(expected, columns), rtol=1e-15, atol=1e-14)


def test_center_is_located_before_its_warp():
    knots = np.linspace(0, 2, core.WARP_KNOTS)
    warps, columns = np.array([[knots, knots**2], [0 * knots] * 2]), np.tile([0.5, 2, 0], (2, 1))
    window_centers = compute_coordinates(apply_warps(np.array([[1.3, -4]]), warps), columns)
    assert_allclose(
        CompiledFeatureMap("partition", columns, 1, window_centers, warps=warps).get_location(0),
        [1.3, -4],
    )
    for wrong in (warps[:1], warps[..., 1:].copy(), warps * np.nan, -warps):
        with pytest.raises(ValueError, match="warp"):
            CompiledFeatureMap("partition", columns, 1, window_centers, warps=wrong).build_native(
                False
            )


@pytest.mark.parametrize(("order", "length"), [(1, 4), (3, 8), (3, 20_000)])
def test_float32_keeps_six_digits_on_short_chains_and_at_high_order(order, length, isa):
    runs = wandering([20_000])[0].reshape(-1, length, 2)
    centers = np.random.default_rng(1).standard_normal((20, 2 * order))
    plain, sums = np.tile([0.0, 1, 0], (2, 1)), np.zeros((2, 4, 21, 21))
    for single in (False, True):
        native = core.FeatureMap("partition", plain, order, centers, single)
        batch, outputs = core.Batch(list(runs), None, 2), list(sums[int(single)])
        core.add_moments(batch, native, (1, order, False), 1, outputs, n_blocks=1)
    assert_allclose(sums[1], sums[0], rtol=0, atol=1e-6 * sums[0, :, 1:, 1:].max())
