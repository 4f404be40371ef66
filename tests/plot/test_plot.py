"""Each figure holds the model's own numbers, and can be drawn."""

import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

import specfast as sf

matplotlib.use("agg")
DOUBLE_WELL = sf.datasets.DoubleWell()
NOT_A_FORMULA = r"cost in $\oops{$"


@pytest.fixture(autouse=True)
def draw_and_close():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).savefig(io.BytesIO(), format="raw", dpi=30)
    pyplot.close("all")


@pytest.fixture(scope="module")
def double_well_fit():
    runs = DOUBLE_WELL.simulate(1000, 100)
    return sf.BinlessOOM().fit(runs), runs


def get_line_data(ax, label):
    (artist,) = [a for a in (*ax.lines, *ax.containers) if a.get_label() == label]
    return np.array(getattr(artist, "lines", [artist])[0].get_data(), float)


def test_profile_matches_exact_free_energy(double_well_fit):
    oom, runs = double_well_fit
    edges = np.r_[np.linspace(0.2, 1, 5), np.linspace(1.1, 1.8, 8)]
    ax = sf.plot.free_energy(oom, runs, edges, kT=2.5, labels=NOT_A_FORMULA, unit=NOT_A_FORMULA)
    x, corrected = get_line_data(ax, "corrected")
    assert_allclose(corrected, oom.free_energy(runs, edges, kT=2.5)[0], atol=1e-12)
    exact = -2.5 * np.log(DOUBLE_WELL.density(x))
    assert_allclose(corrected, exact - exact.min(), atol=0.9)
    density = np.histogram(runs, edges, density=True)[0]
    assert_allclose(get_line_data(ax, "raw")[1], 2.5 * np.log(density.max() / density), atol=1e-12)
    assert ax.get_xlabel() == NOT_A_FORMULA


def test_contour_maps_from_files_match_free_energy(tmp_path):
    runs = sf.datasets.TripleWell().simulate(20, 1500)
    for number, run in enumerate(runs):
        np.savetxt(tmp_path / f"{number}.csv", run, "%.17g", ",", header=f"x,{NOT_A_FORMULA}")
    oom = sf.BinlessOOM(lag=5).fit(runs)
    raw, corrected = sf.plot.free_energy(
        oom, tmp_path / "*.csv", (8, 12), coordinates=[1, 0], smoothing=0
    )
    assert (raw.get_xlabel(), raw.get_ylabel()) == (NOT_A_FORMULA, "x")
    for ax, reweight in ((raw, False), (corrected, True)):
        expected, edges = oom.free_energy(runs, (8, 12), coordinates=[1, 0], reweight=reweight)
        contours = ax.collections[0]
        assert contours.zmax == pytest.approx(expected[np.isfinite(expected)].max())
        lowest = np.unravel_index(expected.argmin(), expected.shape)
        center = [axis[index : index + 2].mean() for axis, index in zip(edges, lowest, strict=True)]
        assert contours.get_paths()[0].contains_point(center)
    assert_array_equal(raw.collections[0].levels, corrected.collections[0].levels)


def test_minimum_labels_cover_no_minimum_and_no_other_label():
    edges = [np.linspace(0, 1, 21)] * 2
    minima = {"A": (0.5, 0.5), "B": (0.55, 0.5), "C": (0.5, 0.58), "D": (0.01, 0.99), "$": (1, 0)}
    ax = sf.plot.histograms(np.ones((20, 20)), None, edges, minima=minima)
    ax.figure.draw_without_rendering()
    boxes = [text.get_bbox_patch().get_window_extent() for text in ax.texts]
    for box in boxes:
        assert box.count_contains(ax.transData.transform(list(minima.values()))) == 0
        assert box.count_overlaps(boxes) == 1
        assert ax.bbox.count_contains(box.corners()) == 4


def test_profile_band_matches_errors_of_bin_populations(double_well_fit):
    oom, runs = double_well_fit
    edges = np.linspace(0, 2, 5)
    ax = sf.plot.free_energy(oom, runs, edges)
    population, std = oom.expectation(lambda x: (x[:, 0] >= 0.5) & (x[:, 0] < 1), runs, True)
    x, y = ax.collections[0].get_paths()[0].vertices.T
    expected = np.log((population + 2 * std) / (population - 2 * std))
    assert np.ptp(y[x == 0.75]) == pytest.approx(expected, rel=0.02)


def test_many_states_are_sorted_by_free_energy():
    labels = np.random.default_rng(0).binomial(400, 0.5, (20, 5000))
    oom = sf.DiscreteOOM(lag=1).fit(labels)
    populations = np.sort(oom.stationary_distribution())[::-1][:40]
    actual = get_line_data(sf.plot.state_free_energies(oom), "corrected")[1, :40]
    assert_allclose(actual, np.log(populations[0] / populations), atol=1e-12)


def test_ck_plot_shows_predictions_and_observations(double_well_fit):
    oom, runs = double_well_fit
    test = oom.ck_test(runs)
    left, right = sf.plot.ck_test(test, labels=["left", NOT_A_FORMULA], time_step=2)
    assert_allclose(get_line_data(left, "predicted")[:, 1:], [2 * test.lags, test.predicted[:, 0]])
    assert_allclose(get_line_data(right, "observed")[1, 1:], test.observed[:, 1])
    assert right.get_title() == NOT_A_FORMULA


def test_state_plots_show_populations_rates_and_labels():
    matrix = [[0.97, 0.03, 0], [0.01, 0.97, 0.02], [0, 0.01, 0.99]]
    labels = sf.datasets.HiddenMarkovChain(matrix).simulate(200, 500)
    states = sf.DiscreteOOM(lag=1).fit(labels).find_metastable_states(labels, 3)
    ax = sf.plot.state_network(
        states, labels=["a", "b", NOT_A_FORMULA], time_step=2, time_unit="ns"
    )
    assert ax.get_title() == "rates in 10⁻³ per ns"
    assert ax.texts[0].get_text() == f"a\n{100 * states.populations_[0]:.1f}%"
    drawn_rates = [float(text.get_text()) for text in ax.texts[3:]]
    assert_allclose(drawn_rates, [5, 10, 5, 15], rtol=0.2)

    ax = sf.plot.state_map(states, np.dstack([labels, -labels]))
    assert_array_equal(ax.collections[0].get_offsets(), [[2, -2]])


def test_state_free_energies_match_exact_chain():
    chain = sf.datasets.HiddenMarkovChain([[0.9, 0.1], [0.02, 0.98]])
    labels = 7 + 1000 * chain.simulate(2000, 20, start=0)
    ax = sf.plot.state_free_energies(sf.DiscreteOOM(lag=1).fit(labels))
    assert_allclose(get_line_data(ax, "corrected")[1], [np.log(5), 0], atol=0.15)
    assert [tick.get_text() for tick in ax.get_xticklabels() if tick.get_text()] == ["7", "1007"]


def test_diagnostic_plots_show_model_values(double_well_fit):
    oom, _ = double_well_fit
    _, (left, right) = pyplot.subplots(1, 2)
    assert sf.plot.timescales(oom, time_step=2, time_unit=NOT_A_FORMULA, ax=left) is left
    scan = oom.lag_scan()
    assert_allclose(get_line_data(left, "mode 1"), [2 * scan.lags, 2 * scan.timescales[:, 0]])
    lower, upper = np.array(left.collections[1].get_segments())[:, :, 1].T
    assert_allclose(lower, 2 * scan.timescales_lower[:, 0])
    assert_allclose(upper, np.minimum(2 * scan.timescales_upper[:, 0], left.get_ylim()[1]))
    assert left.get_ylim()[0] <= lower.min() < upper.max() <= left.get_ylim()[1]
    assert get_line_data(left, "lag used")[0, 0] == 2 * oom.lag_

    sf.plot.singular_values(oom, ax=right)
    assert_array_equal(
        get_line_data(right, f"kept ({oom.rank_})")[1], oom.singular_values_[: oom.rank_]
    )
    assert np.nanmax(get_line_data(right, "dropped")[1]) < get_line_data(right, "noise level")[1, 0]


@pytest.mark.parametrize("options", [{}, {"lag": 3}, {"lag": 1, "rank": 2, "whiten": False}])
def test_diagnostic_plots_accept_models_of_noise(options):
    oom = sf.DiscreteOOM(**options).fit(np.random.default_rng(0).integers(3, size=(10, 300)))
    for draw in (sf.plot.timescales, sf.plot.singular_values, sf.plot.state_free_energies):
        assert draw(oom).has_data()


def test_regression_plots_show_model_errors():
    X, y = sf.datasets.BumpRegression().simulate(400)
    model = sf.KernelPLS(max_components=12).fit(X[:300], y[:300])
    ax = sf.plot.validation_curve(model, X[300:], y[300:])
    assert_array_equal(get_line_data(ax, "cross-validation"), [np.arange(13), model.cv_rmse_])
    predicted, chosen = model.predict(X[300:]), model.n_components_
    rmse = np.sqrt(np.mean((predicted - y[300:]) ** 2))
    assert_allclose(get_line_data(ax, "held out")[:, chosen - 1], [chosen, rmse])

    ax = sf.plot.predicted_against_true(y[300:], predicted, label=NOT_A_FORMULA)
    assert_array_equal(ax.collections[0].get_offsets(), np.c_[y[300:], predicted])
    r = np.corrcoef(y[300:], predicted)[0, 1]
    assert ax.texts[0].get_text() == f"r = {r:.3f}\nRMSE = {rmse:.3g}"


def test_regression_plots_accept_several_responses_and_many_points():
    X = np.random.default_rng(0).normal(size=(30_000, 3))
    model = sf.PLS().fit(X, X[:, :2])
    assert len(sf.plot.validation_curve(model, X, X[:, :2]).get_legend().texts) == 3
    assert (
        sf.plot.predicted_against_true(X[:, 0], X[:, 1]).collections[0].get_array().sum() == 30_000
    )


def test_invalid_arguments_raise_and_open_no_figure(double_well_fit):
    oom, runs = double_well_fit
    X = np.eye(4)
    for draw, message in [
        (lambda: sf.plot.free_energy(sf.DiscreteOOM(), runs), "state_free_energies"),
        (lambda: sf.plot.free_energy(oom, iter(runs)), "generator"),
        (lambda: sf.plot.free_energy(oom, runs, 5, coordinates=[0, 0, 0]), "one or two"),
        (lambda: sf.plot.free_energy(oom, runs, labels=["a", "b"]), "2 labels"),
        (lambda: sf.plot.free_energy(oom, runs, kT=0), "kT must be"),
        (lambda: sf.plot.validation_curve(sf.PLS(2).fit(X, X[0])), "not cross-validated"),
        (lambda: sf.plot.validation_curve(sf.PLS()), "not fitted"),
        (lambda: sf.plot.predicted_against_true([1, 2], [1, 2, 3]), "one column each"),
        (lambda: sf.plot.predicted_against_true([1, 2], [1, np.nan]), "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            draw()
    assert not pyplot.get_fignums()


def test_label_with_markup_and_control_characters_gives_valid_svg(tmp_path):
    ax = sf.plot.predicted_against_true([1, 2], [1, 3], label="--> <b> & \x1b")
    ax.figure.savefig(tmp_path / "a.svg")
    ElementTree.parse(tmp_path / "a.svg")
