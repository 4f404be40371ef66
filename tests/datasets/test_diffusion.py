import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad

from specfast.datasets import DoubleWell, TripleWell

LINE, PLANE = DoubleWell(), TripleWell()


def test_population_is_the_integral_of_the_boltzmann_factor():
    def mass(low, high):
        return quad(lambda x: np.exp(-0.3 * LINE.potential(x)), low, high, limit=200)[0]

    assert LINE.population(high=1) == pytest.approx(0.2362, abs=5e-5)
    assert LINE.population(0.3, 1.2345) == pytest.approx(mass(0.3, 1.2345) / mass(0, 2), abs=1e-5)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_density_integrates_to_the_population(noise):
    x = np.linspace(-2, 1, 1501)
    integral = np.trapezoid(LINE.density(x, noise), x)
    assert integral == pytest.approx(LINE.population(high=1, noise=noise), abs=1e-4)


@pytest.mark.parametrize("noise", [0, 0.4])
def test_equilibrium_runs_keep_the_exact_populations(noise):
    last = LINE.simulate(20000, 20, start="equilibrium", noise=noise)[:, -1, 0]
    for edge in (0.5, 1, 1.5):
        assert np.mean(last < edge) == pytest.approx(
            LINE.population(high=edge, noise=noise), abs=0.012
        )


def test_runs_relax_at_the_slowest_timescale():
    excess = np.mean(LINE.simulate(8000, 121)[..., 0] < 1, axis=0) - LINE.population(high=1)
    assert 90 / np.log(excess[30] / excess[120]) == pytest.approx(LINE.timescales()[0], rel=0.06)


def test_steps_are_euler_steps():
    start = np.array([[-1.2, 0.3], [0.5, 0.6]])
    rng, x, step = np.random.default_rng(4), start.copy(), 0.01 / 4
    for _ in range(4):
        force = [PLANE.potential(x - h) - PLANE.potential(x + h) for h in 1e-6 * np.eye(2)]
        x += np.transpose(force) / 2e-6 * step + np.sqrt(step) * rng.standard_normal(x.shape)
    runs = PLANE.simulate(2, 2, start=start, random_state=4)
    assert_array_equal(runs[:, 0], start)
    assert_allclose(runs[:, 1], x, atol=1e-4)


def test_plane_runs_have_the_exact_covariances_and_tica_vector():
    runs = PLANE.simulate(20000, 31, start="equilibrium")
    joint = np.cov(np.hstack([runs[:, 0], runs[:, 30]]).T)
    assert_allclose(joint[2:, 2:], PLANE.covariance(), atol=0.025)
    assert_allclose(joint[:2, 2:], PLANE.covariance(30), atol=0.025)
    assert_allclose(np.bincount(PLANE.well(runs[:, 30])) / 20000, PLANE.populations(), atol=0.012)

    vector, angles = PLANE.tica_vector(30), np.linspace(-np.pi / 2, np.pi / 2, 1000)
    trials = np.array([np.cos(angles), np.sin(angles)])
    lagged, instant = (np.sum(trials * (PLANE.covariance(k) @ trials), axis=0) for k in (30, 0))
    assert_allclose(vector, trials[:, np.argmax(lagged / instant)], atol=3e-3)


def test_runs_start_in_their_region_stay_in_the_box_and_repeat():
    runs = LINE.simulate(300, 200, random_state=1)
    assert runs.shape == (300, 200, 1)
    assert runs[:, 0].max() <= 0.2 and runs.min() >= 0 and runs.max() <= 2
    assert_array_equal(runs[:, :50], LINE.simulate(300, 50, random_state=1))
    assert not np.array_equal(runs, LINE.simulate(300, 200, random_state=2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_runs": 0}, "n_runs"),
        ({"n_frames": 2.5}, "n_frames"),
        ({"noise": -1}, "noise must be"),
        ({"start": 3}, "between"),
        ({"start": np.nan}, "between"),
        ({"start": [0.1, 0.2]}, "one point"),
        ({"start": "left"}, "equilibrium"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        LINE.simulate(**{"n_runs": 3, "n_frames": 5, **arguments})
