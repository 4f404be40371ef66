"""The default features must find the slow motion however the columns show it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.spatial.distance import cdist
from scipy.special import softmax

import specfast as sf
from specfast._core import oom as core
from specfast.oom.features.maps import CompiledFeatureMap, compute_coordinates
from tests.oom.systems import LEFT_SHARE, LINE, short_runs


def fast(like, width, timescale):
    """Stationary Gaussian processes of unit variance."""
    decay = np.exp(-1 / timescale)
    noise = np.random.default_rng([width, len(like)]).standard_normal((*like.shape[:2], width))
    noise[:, 1:] *= np.sqrt(1 - decay**2)
    return lfilter([1], [1, -decay], noise, axis=1)


def beside(*parts):
    return np.concatenate(parts, axis=2)


def mixed(runs, width):
    return runs @ np.random.default_rng(0).standard_normal((runs.shape[2], width))


FRAMES = np.arange(50)[:, None]
VIEWS = {
    "r^-6": lambda x: (x + 0.1) ** -6,
    "switching function": lambda x: 1 / (1 + (x / 0.4) ** 12),
    "rounded switching function": lambda x: (1 / (1 + (x / 0.6) ** 6)).round(4),
    "exponential beside noise": lambda x: beside(fast(x, 1, 0.1), np.exp(16 * x)),
    "difference of two columns": lambda x: beside(x, 0 * x) + 10 * fast(x, 1, 2),
    "beside slow noise": lambda x: beside(x, fast(x, 19, 5)),
    "mixed into 20 columns": lambda x: mixed(beside(x, fast(x, 19, 3)), 20),
    "repeated columns": lambda x: mixed(beside(x, fast(x, 2, 3)), 12).astype(np.float32),
    "one of 300 columns": lambda x: beside(fast(x, 299, 2), x),
    "spread over 300 columns": lambda x: mixed(beside(x, fast(x, 9, 4)), 300) + fast(x, 300, 0.1),
    "noisy beside smooth columns": lambda x: beside(x + 0.15 * fast(x, 1, 0.1), fast(x, 4, 10)),
    "beside vibrations": lambda x: beside(x, np.sin(7 * fast(x, 4, 1e9) + FRAMES / 5)),
    "with spikes": lambda x: beside(x, fast(x, 3, 2)) + 1e3 * (fast(x, 4, 0.1) > 3.4),
    "with lasting noise": lambda x: x + 0.09 * fast(x, 1, 1),
}


WIDE_ERROR = pytest.mark.xfail(reason="the standard error is 0.08 to 0.09", strict=True)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=WIDE_ERROR)
        if name in ("noisy beside smooth columns", "with lasting noise")
        else name
        for name in VIEWS
    ],
)
def test_every_view_of_the_double_well_has_a_small_error(name):
    model = sf.BinlessOOM().fit(VIEWS[name](short_runs()))
    assert 3 * model.diagnostics_.population_error < 0.2


@pytest.mark.parametrize("name", VIEWS)
def test_every_view_of_the_double_well_gives_its_equilibrium(name):
    runs, view = short_runs(), VIEWS[name]
    observed = view(runs)
    model = sf.BinlessOOM().fit(observed)
    population = np.sum(np.array(model.weights(observed)) * (runs[..., 0] < 1))
    assert abs(population - LEFT_SHARE) < min(3 * model.diagnostics_.population_error, 0.2)
    assert_allclose(model.timescales()[0], LINE.timescales()[0], rtol=0.2)
    model.partial_fit(view(LINE.simulate(200, 50, random_state=99)))
    assert model.diagnostics_.n_trajectories == len(runs) + 200


def test_states_that_differ_only_in_variance_are_seen():
    states = sf.datasets.HiddenMarkovChain([[0.98, 0.02], [0.01, 0.99]]).simulate(4000, 60)
    like = states[..., None]
    runs = beside((1 + 3 * like) * fast(like, 2, 0.1), fast(like, 3, 1))
    weights = np.array(sf.BinlessOOM().fit_weights(runs))
    assert abs(np.sum(weights * states) - 2 / 3) < 0.05


def test_later_data_that_differ_in_an_ignored_column_raise():
    runs = short_runs()
    model = sf.BinlessOOM(1).partial_fit(beside(runs, fast(runs, 1, 2), 0 * runs))
    with pytest.raises(ValueError, match="outside the region that the features cover"):
        model.partial_fit(beside(runs, fast(runs, 1, 2), 0 * runs + 20))


@pytest.mark.parametrize("lag", [1, 30])
def test_features_do_not_depend_on_how_the_data_are_cut(lag, monkeypatch):
    run = LINE.simulate(1, 30_000, start="equilibrium")
    run = beside(run, fast(run, 3, 10))[0]
    whole = sf.BinlessOOM(lag).fit(run).timescales()
    monkeypatch.setattr("specfast.oom.features.factory.BATCH_VALUES", 777)
    assert_allclose(sf.BinlessOOM(lag).fit(run).timescales(), whole, rtol=1e-6)


def test_trap_is_located_in_the_columns_of_the_data():
    runs = beside(short_runs(), fast(short_runs(), 2, 2))
    trapped = [*runs, np.r_[runs[0], [5, 1, -1] + 0.02 * fast(np.empty((1, 200)), 3, 1)[0]]]
    actual = sf.BinlessOOM().fit(trapped).diagnostics_.unresolved[0]
    assert_allclose(actual.location, [5, 1, -1], atol=0.1)


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize(("width", "n_directions"), [(2, 1), (5, 5), (11, 3), (40, 19)])
def test_projected_features_match_their_definition(width, n_directions, single, isa):
    rng = np.random.default_rng(0)
    frames, order = rng.standard_normal((603, width)), 2
    columns = np.column_stack([rng.random((width, 2)), 7.0 * (np.arange(width) == 1)])
    projection = rng.standard_normal((width + 1, n_directions)) / np.sqrt(width)
    window_centers = rng.standard_normal((21, order * n_directions))
    projected = compute_coordinates(frames, columns) @ projection
    windows = np.hstack([projected[:-1], projected[1:]])
    features = softmax(-cdist(windows, window_centers, "sqeuclidean"), axis=1)

    native = CompiledFeatureMap(
        "partition", columns, order, window_centers, projection=projection
    ).build_native(single)
    sums = np.zeros((4, 22, 22))
    batch = core.Batch([frames], None, width)
    core.add_moments(batch, native, (1, order, False), 2, list(sums), n_blocks=1)
    expected = features[:-3].T @ features[2:-1]
    assert_allclose(sums[0, 1:, 1:], expected, rtol=0, atol=1e-4 if single else 1e-12)


def test_wrong_projection_raises():
    columns, window_centers = np.tile([0.0, 1, 0], (3, 1)), np.ones((4, 2))
    for wrong in (np.ones((2, 2)), np.ones((3, 0)), np.ones((3, 4)), np.full((3, 2), np.nan)):
        with pytest.raises(ValueError, match="projection"):
            CompiledFeatureMap(
                "partition", columns, 1, window_centers, projection=wrong
            ).build_native(False)
