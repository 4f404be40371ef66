"""The default gamma and component count of the Gaussian kernel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import LeaveOneOut, RepeatedKFold, ShuffleSplit, TimeSeriesSplit

import specfast as sf
from tests.regression.reference import make_linear_data, make_smooth_data


def generate_tanh_data(row_count, seed, noise=0.05):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((row_count, 1))
    return X, np.tanh(3 * X[:, 0]) + noise * rng.standard_normal(row_count)


def compute_gamma_multiplier(model, X, y):
    return model.fit(X, y).gamma_ / sf.KernelPLS(1).fit(X, y).gamma_


@pytest.mark.parametrize("estimator", [sf.KernelPLS, sf.KernelCG, sf.KernelPCR])
@pytest.mark.parametrize("seed", range(6))
def test_default_fit_stays_bounded_outside_the_training_range(estimator, seed):
    model = estimator().fit(*generate_tanh_data(800, seed))
    assert np.abs(model.predict(np.linspace(-10, 10, 400)[:, None])).max() < 5
    X_new, y_new = generate_tanh_data(5000, 99, noise=0)
    assert model.score(X_new, y_new) > 0.99


def test_gamma_grows_for_a_narrow_feature_and_not_for_a_linear_response():
    X, y = generate_tanh_data(900, 0)
    assert compute_gamma_multiplier(sf.KernelPLS(), X, np.sin(25 * X[:, 0]) + y) == 16
    assert compute_gamma_multiplier(sf.KernelPLS(), *make_linear_data(900, 12)) == 1


def test_selected_gamma_reproduces_the_fit():
    X, y = make_smooth_data(700, 2)
    y += np.sign(X[:, 1])
    model = sf.KernelPLS()
    assert compute_gamma_multiplier(model, X, y) > 1
    assert_allclose(sf.KernelPLS(gamma=model.gamma_).fit(X, y).predict(X), model.predict(X))


def test_fit_with_a_given_gamma_stays_bounded_without_noise():
    models = [sf.KernelPLS(gamma=1.0).fit(*generate_tanh_data(600, s, noise=0)) for s in range(10)]
    grid = np.linspace(-5, 5, 200)[:, None]
    unpenalized = [model.predict_path(grid)[model.cv_rmse_[1:].argmin()] for model in models]
    assert np.abs(unpenalized).max() > 20
    assert np.abs([model.predict(grid) for model in models]).max() < 5


def test_growing_response_keeps_the_count_of_least_error():
    X = np.random.default_rng(0).uniform(-2, 2, (400, 1))
    y = np.exp(1.5 * X[:, 0]) + 0.02 * np.random.default_rng(1).standard_normal(len(X))
    model = sf.KernelPLS().fit(X, y)
    assert model.n_components_ == model.cv_rmse_.argmin()


def test_noise_free_response_is_fitted_to_high_accuracy():
    X = np.random.default_rng(0).uniform(-1, 1, (300, 1))
    model = sf.KernelPLS().fit(X, np.sin(3 * X[:, 0]))
    assert_allclose(model.predict(0.9 * X), np.sin(2.7 * X[:, 0]), atol=1e-6)


@pytest.mark.parametrize(
    "cv",
    [
        2,
        LeaveOneOut(),
        RepeatedKFold(n_splits=3, n_repeats=3, random_state=0),
        ShuffleSplit(30, test_size=0.5, random_state=0),
        TimeSeriesSplit(4),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_gamma_is_selected_with_any_splitter(cv):
    X = np.random.default_rng(0).uniform(-1, 1, (120, 1))
    assert compute_gamma_multiplier(sf.KernelPLS(cv=cv), X, np.sin(25 * X[:, 0])) > 1


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
@pytest.mark.parametrize("row_count", [20, 700])
def test_default_gamma_treats_whole_weights_as_repeated_rows(kernel, row_count):
    X, y = make_smooth_data(row_count, 2)
    y += np.sign(X[:, 1])
    counts = np.random.default_rng(0).integers(0, 4, row_count) * (1 + (X[:, 0] > 0))
    groups = np.arange(row_count) * 5 // row_count
    model = sf.KernelPLS(kernel=kernel, max_components=8)
    expected = model.fit(*(np.repeat(a, counts, axis=0) for a in (X, y, groups))).predict(X)
    expected_gamma = model.gamma_
    model.fit(X, y, groups, sample_weight=counts)
    assert_allclose(model.gamma_, expected_gamma, rtol=1e-12)
    assert_allclose(model.predict(X), expected, atol=1e-7)


def test_gamma_selection_keeps_a_low_rank_solver_for_heavy_tails():
    rng = np.random.default_rng(0)
    X = rng.standard_t(2, (40_000, 1))
    model = sf.KernelPLS().fit(X, np.sign(X[:, 0]) + 0.1 * rng.standard_normal(len(X)))
    assert model.solver_ == "low_rank"
