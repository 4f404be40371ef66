"""Bad input gets an error that names the cause, and leaves a fitted model as it was."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

import specfast as sf
from tests.oom.systems import chain, is_left, short_runs


def spoilt(value):
    runs = np.array(chain(), float)
    runs[3, 17] = value
    return list(runs)


def failing():
    yield from chain()
    raise OSError("the disk is gone")


BOTH = [
    (lambda: spoilt(np.nan), ValueError, "trajectory 3 has NaN or infinity at frame 17"),
    (lambda: iter(spoilt(np.inf)), ValueError, "trajectory 3 has NaN or infinity at frame 17"),
    (lambda: np.zeros((2, 9, 2, 2)), ValueError, "4 dimensions"),
    (lambda: [chain()[0], None], TypeError, "trajectory 1 must be an array of real numbers"),
    (lambda: [chain()[0] * 1j], TypeError, "real numbers"),
    (lambda: {"a": chain()[0]}, TypeError, "not dict"),
    (lambda: 3, TypeError, "not int"),
    (lambda: "no such file*.npy", FileNotFoundError, "no file matches"),
    (failing, OSError, "the disk is gone"),
]
LABELS = [
    (lambda: spoilt(0.5), ValueError, "trajectory 3 has 0.5 at frame 17.*BinlessOOM"),
    (lambda: [np.zeros((9, 2), int)], ValueError, "one label per frame"),
    (lambda: np.arange(70_000), ValueError, "65,?535"),
]
FRAMES = [
    (lambda: [np.zeros((9, 1)), np.zeros((9, 2))], ValueError, "trajectory 1 has 2 columns"),
    (lambda: [np.zeros((9, 4, 3))], ValueError, "atomic coordinates"),
]


@pytest.mark.parametrize("method", ["fit", "partial_fit", "fit_weights"])
@pytest.mark.parametrize(
    ("estimator", "make", "error", "message"),
    [(sf.DiscreteOOM, *row) for row in BOTH + LABELS]
    + [(sf.BinlessOOM, *row) for row in BOTH + FRAMES],
)
def test_bad_data(estimator, method, make, error, message):
    model = estimator(2).fit(chain())
    before = model.timescales(return_std=True)
    with pytest.raises(error, match=message):
        getattr(model, method)(make())
    assert_array_equal(model.timescales(return_std=True), before)
    assert model.diagnostics_.n_frames == 20_000


@pytest.mark.parametrize("estimator", [sf.DiscreteOOM, sf.BinlessOOM])
def test_no_data(estimator):
    with pytest.raises(ValueError, match="no trajectories"):
        estimator().fit(iter([]))
    with pytest.raises(sf.InsufficientData, match="needs 3 frames"):
        estimator().fit([np.zeros(0), np.zeros(2)])
    with pytest.raises(NotFittedError):
        estimator().timescales()
    assert not hasattr(estimator(), "rank_")
    with pytest.raises(TypeError, match="lagtime"):
        estimator(lagtime=2)


def test_only_gaps():
    with pytest.raises(sf.InsufficientData, match="every window has a gap"):
        sf.DiscreteOOM(1).fit(np.tile([0, -1], 50))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"lag": 0}, "lag must be 'auto' or a positive integer"),
        ({"lag": 1.5}, "lag must be"),
        ({"lag": True}, "lag must be"),
        ({"lag": 10**30}, "above the limit"),
        ({"order": 16}, "above the limit of 15"),
        ({"rank": -1}, "rank must be"),
        ({"rank": 60}, "give at most"),
        ({"rank": 60, "whiten": False}, "give at most"),
        ({"whiten": "yes"}, "True or False"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"period": -1}, "a period must be"),
        ({"period": [1, 2]}, "2 entries, but the data have 1"),
        ({"features": "rbf"}, "features must be"),
        ({"features": lambda x: x[:1]}, "for each frame"),
        ({"features": lambda x: x * np.nan}, "NaN or infinity"),
        ({"features": lambda x: x * np.ones(3000)}, "above the limit of 2,048"),
        ({"features": sf.features.Gaussian(np.zeros((4, 2)), 1)}, r"need \(n_features, 1\)"),
        ({"features": sf.features.Gaussian([0, 1], 0)}, "gamma"),
        ({"features": sf.features.KMeansGaussian(10**9)}, "above the limit"),
        ({"observables": [is_left]}, "dict from names"),
        ({"observables": {"a": 1}}, "must be a function"),
        ({"observables": {"a": lambda x: x * np.inf}}, "'a' is NaN or infinite at frame 0"),
    ],
)
def test_bad_parameters(parameters, message):
    runs = short_runs(200, 50)
    model = sf.BinlessOOM(1).fit(runs)
    before = model.timescales()
    with pytest.raises((ValueError, TypeError), match=message):
        model.set_params(**parameters).fit(runs)
    assert_array_equal(model.timescales(), before)


def test_bad_parameters_do_not_use_up_a_generator():
    runs = iter(short_runs())
    for parameters in ({"lag": 0}, {"features": 3}, {"period": "pi"}, {"random_state": "x"}):
        with pytest.raises((ValueError, TypeError)):
            sf.BinlessOOM(**parameters).fit(runs)
    assert len(list(runs)) == 2000


def test_degrees_with_a_period_in_radians():
    with pytest.raises(ValueError, match="period=360"):
        sf.BinlessOOM(period=2 * np.pi).fit(short_runs() * 180 - 180)


def test_partial_fit_cannot_change_what_the_sums_mean():
    model = sf.BinlessOOM(1).fit(short_runs())
    with pytest.raises(ValueError, match="cannot change the observables"):
        model.set_params(observables={"left": is_left}).partial_fit(short_runs())
    with pytest.raises(ValueError, match="cannot change lag"):
        model.set_params(lag=2, observables=None).partial_fit(short_runs())
    with pytest.raises(ValueError, match="cannot change period"):
        model.set_params(lag=1, period=2).partial_fit(short_runs())
    model.set_params(period=None, features=sf.features.Gaussian([0, 1, 2], 3)).fit(short_runs())
    for features in (None, np.sin, sf.features.Linear(), sf.features.Gaussian([0, 1, 2], 4)):
        with pytest.raises(ValueError, match="cannot change features"):
            model.set_params(features=features).partial_fit(short_runs())


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda m, x: m.expectation("left"), "no observable 'left'"),
        (lambda m, x: m.expectation(is_left), "needs the trajectories"),
        (lambda m, x: m.expectation(3, x), "must be a function"),
        (lambda m, x: m.expectation(is_left, iter([])), "read only once"),
        (lambda m, x: m.weights(x[:, :4]), "not the fitted trajectories"),
        (lambda m, x: m.weights(np.zeros((9, 2))), "2 columns"),
        (lambda m, x: m.histogram(x, 10**10), "above the limit"),
        (lambda m, x: m.histogram(x, 0), "positive"),
        (lambda m, x: m.histogram(x, [1, 0]), "increase"),
        (lambda m, x: m.histogram(x, 5, (7, 8)), "no frame"),
        (lambda m, x: m.histogram(x, 5, coordinates=[4]), "indices of the data's 1 columns"),
        (lambda m, x: m.free_energy(x, 5, kT=0), "kT"),
        (lambda m, x: m.correlation(is_left, is_left, x, [-1]), "whole numbers"),
        (lambda m, x: m.product([is_left] * 3, x, [0, 3, 8]), "multiples of the model's lag"),
        (lambda m, x: m.product([is_left], x, [0, 2]), "a function for each"),
        (lambda m, x: m.tica(x, 0), "lag must be"),
        (lambda m, x: m.ck_test(x, lags=[3]), "multiples"),
        (lambda m, x: m.ck_test(x, lags=[100]), "long enough"),
        (lambda m, x: m.ck_test(x, lambda f: f[:, 0]), "one index"),
    ],
)
def test_bad_queries_raise(query, message):
    with pytest.raises((ValueError, TypeError), match=message):
        query(sf.BinlessOOM(2).fit(short_runs()), short_runs())


def test_functions_cannot_change_the_data():
    runs = short_runs(200, 50).copy()
    sf.BinlessOOM(
        1, features=lambda x: x.__imul__(2), observables={"a": lambda x: x.__isub__(5)}
    ).fit(runs)
    assert_array_equal(runs, short_runs(200, 50))
