import numpy as np
import pytest
from deeptime.covariance import Covariance
from deeptime.decomposition import TICA, VAMP
from deeptime.util.data import timeshifted_split

from specfast import BinlessOOM
from specfast.compat.deeptime import OOMWeights
from specfast.datasets import DoubleWell, TripleWell


@pytest.fixture(scope="module")
def runs():
    return [run[: 30 + i % 40] for i, run in enumerate(DoubleWell().simulate(2000, 70))]


@pytest.fixture(scope="module")
def oom(runs):
    return BinlessOOM(lag=2).fit(runs)


def test_weighted_covariance_matches_oom_expectation(oom, runs):
    estimator = Covariance(remove_data_mean=True, bessels_correction=False)
    model = estimator.fit_fetch(runs, weights=OOMWeights(oom, runs, 0))
    mean, square = oom.expectation(lambda x: x ** [1, 2], runs)
    np.testing.assert_allclose([model.mean_0[0], model.cov_00[0, 0]], [mean, square - mean**2])


@pytest.mark.parametrize("n_splits", [None, 3])
@pytest.mark.parametrize("lagtime", [1, 2, 10])
def test_weighted_lagged_means_match_equilibrium(oom, runs, lagtime, n_splits):
    left = [1.0 * (run < 1) for run in runs]
    weights = OOMWeights(oom, runs, lagtime, data=left)
    estimator = Covariance(lagtime, compute_c0t=True)
    model = estimator.fit_fetch(left, weights=weights, n_splits=n_splits)
    assert np.concatenate(left).mean() > 0.8
    np.testing.assert_allclose(
        [model.mean_0, model.mean_t], DoubleWell().population(high=1), 0, 0.06
    )


@pytest.mark.parametrize("estimator", [TICA, VAMP])
def test_weighted_tica_recovers_equilibrium_coordinate(estimator):
    plane = TripleWell()
    runs = list(plane.simulate(1000, 400))
    weights = OOMWeights(BinlessOOM(lag=4).fit(runs), runs, 100)

    def compute_angle_error(**weighting):
        vector = estimator(100).fit_fetch(runs, **weighting).singular_vectors_left[:, 0]
        return np.arccos(abs(vector @ plane.tica_vector(100)) / np.linalg.norm(vector))

    assert compute_angle_error(weights=weights) < 0.12 < compute_angle_error()


def test_weights_accept_chunks_in_any_order(oom, runs):
    weights, expected = OOMWeights(oom, runs, 2), oom.weights(runs)
    scale = sum(len(run) - 2 for run in runs)
    for index in (1500, 3, 700):
        (chunk, _), *_ = timeshifted_split(runs[index], 2)
        np.testing.assert_allclose(weights.weights(chunk), scale * expected[index][:-2], atol=1e-20)


def test_run_without_window_has_negligible_weight(runs):
    extended_runs = [runs[0][:3] + 0.01, *runs]
    weights = OOMWeights(BinlessOOM(lag=2).fit(extended_runs), extended_runs, 1)
    means = [
        Covariance(1, compute_c0t=True).fit_fetch(data, weights=weights).mean_0
        for data in (extended_runs, runs)
    ]
    np.testing.assert_allclose(*means)


def test_weights_reject_other_frames(oom, runs):
    with pytest.raises(ValueError, match="not a contiguous part"):
        TICA(2).fit([2 * run for run in runs], weights=OOMWeights(oom, runs, 2))
    with pytest.raises(ValueError, match="same lagtime"):
        TICA(5).fit(runs, weights=OOMWeights(oom, runs, 2))
    with pytest.raises(ValueError, match="same lengths"):
        OOMWeights(oom, runs, 2, data=runs[1:])
