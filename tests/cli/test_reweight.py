"""`specfast reweight`, against exact answers and against the library."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import specfast as sf
from tests.io.peptide import build_peptide

DOUBLE_WELL = sf.datasets.DoubleWell()
CHAIN = sf.datasets.HiddenMarkovChain([[0.95, 0.05, 0], [0.02, 0.93, 0.05], [0, 0.02, 0.98]])


@pytest.fixture(scope="module")
def runs():
    return DOUBLE_WELL.simulate(300, 200)


@pytest.fixture(scope="module")
def colvars(runs, tmp_path_factory):
    """Three files, in each of which time starts again with every run."""
    directory = tmp_path_factory.mktemp("colvars")
    for number, part in enumerate(np.split(runs, 3)):
        table = np.column_stack([np.tile(0.5 * np.arange(200), 100), part.ravel()])
        np.savetxt(directory / f"COLVAR.{number}", table, header="#! FIELDS time x", comments="")
    return str(directory / "COLVAR.*")


def assert_within_errors(row, expected, key="population"):
    assert abs(row[key] - expected) < 3 * row["std"] < expected / 2


def test_reweight_matches_exact_values_and_library_weights(specfast, runs, colvars):
    result = specfast("reweight", colvars, "--state", "left: x < 1", "--json").json
    assert (result["files"], result["trajectories"], result["frames"]) == (3, 300, 60_000)
    (left,) = result["populations"]
    assert_within_errors(left, DOUBLE_WELL.population(high=1))
    assert left["raw"] == np.mean(runs < 1)
    slowest = result["timescales"][0]
    assert_within_errors(slowest, DOUBLE_WELL.timescales()[0], "frames")
    assert slowest["time"] == slowest["frames"] / 2

    directory = Path("specfast-reweight")
    assert sorted(map(str, directory.iterdir())) == sorted(result["outputs"])
    weights = np.load(directory / "weights.npy")
    assert_allclose(weights, np.concatenate(sf.BinlessOOM().fit_weights(runs)), atol=1e-10)
    assert weights @ (runs.ravel() < 1) == pytest.approx(left["population"])
    assert sf.load(directory / "model.sf").timescales()[0] == slowest["frames"]
    rows = list(csv.DictReader((directory / "trajectories.csv").read_text().splitlines()))
    assert [rows[100][key][-8:] for key in ("file", "first", "frames")] == [
        "COLVAR.1",
        "20000",
        "200",
    ]
    assert (directory / "free_energy.png").read_bytes().startswith(b"\x89PNG")


def test_reweight_finds_basins_and_converts_energies(specfast, colvars):
    result = specfast("reweight", colvars, "--lag", 2, "--temperature", 300, "--bins", 20)
    assert result.status == 0 and not result.err
    basins = [line.split() for line in result.out.splitlines() if "lowest at" in line]
    assert_allclose([float(words[-1]) for words in basins], [1.5, 0.5], atol=0.11)
    assert float(basins[1][2]) == pytest.approx(0.24, abs=0.06)
    x, _, population, _, energy = np.loadtxt(
        "specfast-reweight/free_energy.csv", delimiter=",", skiprows=1
    ).T
    assert_allclose(energy, 2.49434 * np.log(population.max() / population), rtol=1e-5)
    assert_allclose(population, DOUBLE_WELL.density(x) / 10, atol=0.025)


def test_label_populations_match_exact_chain(specfast):
    labels = CHAIN.simulate(400, 60, start=0) * 10
    labels[0, 5] = -1
    np.save("labels.npy", labels)
    rows = specfast("reweight", "labels.npy", "--labels", "--json").json["populations"]
    assert [row["label"] for row in rows] == [0, 10, 20]
    for row, expected in zip(rows, CHAIN.stationary_distribution(), strict=True):
        assert_within_errors(row, expected)
    result = specfast("reweight", "labels.npy", "--labels", "--state", "label >= 10", "--json").json
    assert result["populations"][0]["population"] == pytest.approx(1 - rows[0]["population"])
    assert result["populations"][0]["raw"] == pytest.approx(np.mean(labels >= 10), abs=0.02)


def test_alanine_helix_population_is_corrected(specfast, data_dir):
    angles = np.degrees(np.load(data_dir / "alanine/mdshare_250ns_phipsi.npy"))
    is_helix = (angles[:, 1] > -120) & (angles[:, 1] < 50)
    starts = np.random.default_rng(0).choice(np.flatnonzero(is_helix[:-60]), 3000)
    np.save("runs.npy", angles[starts[:, None] + np.arange(60)])
    states = "--state", "helix: -120 < 1 < 50", "--state", "the rest: 50 <= 1 <= -120"
    result = specfast("reweight", "runs.npy", "--period", 360, *states, "--json").json
    helix, rest = result["populations"]
    assert helix["raw"] > is_helix.mean() + 0.35
    assert helix["population"] == pytest.approx(is_helix.mean(), abs=0.07)
    assert helix["population"] + rest["population"] == pytest.approx(1)


def test_molecules_are_projected_on_slow_coordinates(specfast, data_dir):
    directory = data_dir / "pentapeptide"
    result = specfast(
        "reweight", directory / "*.xtc", "--top", directory / "pentapeptide.pdb", "--json"
    ).json
    assert result["coordinates"] == ["slow coordinate 1", "slow coordinate 2"]
    assert (result["time_step"], result["time_unit"], len(result["columns"])) == (100, "ps", 8)
    assert sum(row["population"] for row in result["populations"]) == pytest.approx(1)


def test_column_and_state_names_are_escaped(specfast, runs):
    name = r"=cmd|$\bad{$"
    np.savetxt(
        "a.csv",
        np.c_[np.tile(np.arange(200), 300), runs.ravel()],
        "%.4f",
        ",",
        header=f"time,{name}",
        comments="",
    )
    result = specfast("reweight", "a.csv", "--lag", 1, "--state", "\x1b[2J: 0 < 1", "-o", "out")
    assert result.status == 0 and "\x1b" not in result.out
    assert Path("out/free_energy.csv").read_text().startswith(f"'{name},")


def test_output_never_replaces_inputs_or_foreign_files(specfast, runs):
    np.save("weights.npy", runs)
    before = Path("weights.npy").read_bytes()
    assert "is an input" in specfast("reweight", "weights.npy", "-o", ".").error
    Path("linked").mkdir()
    Path("linked/model.sf").hardlink_to("weights.npy")
    assert "is an input" in specfast("reweight", "*.npy", "-o", "linked").error
    np.save("runs.npy", runs)
    assert "is not from specfast" in specfast("reweight", "runs.npy", "-o", ".").error
    assert "is not one" in specfast("reweight", "runs.npy", "-o", "runs.npy/out").error
    assert Path("weights.npy").read_bytes() == before


ROWS = "".join(f"{i} {np.sin(i):.3f} 0.5\n" for i in range(50))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("#! FIELDS time x metad.bias\n" + ROWS, [], "was biased.*; use --allow-bias"),
        ("#! FIELDS time x y\n" + ROWS + "50 0.1", [], "a.dat: line 52: .*; use --allow-truncated"),
        ("#! FIELDS time x y\n" + ROWS + "50 nan 1\n", [], "a.dat: line 52 has NaN"),
        (ROWS, [], "use --time 0 if it is time, or use --no-time if"),
        ("time x y\n" + ROWS, ["--columns", "z"], r"no column 'z' among \['time', 'x', 'y'\]"),
        ("time x y\n" + ROWS, ["--state", "z < 1"], "no column 'z'"),
        ("time x y\n" + ROWS, ["--state", "2 < x < 1"], "lower bound is above"),
        ("time x y\n" + ROWS, ["--period", 1, 2, 3], "3 values, and there are 2 columns"),
        ("time x y\n" + ROWS, ["--period", "2pi", "--state", "x < 50"], "in the files' units"),
        ("time x y\n" + ROWS, ["--lag", 100], "201"),
        ("time x y\n" + ROWS, ["--labels"], "use --columns to select it"),
        ("time x y\n" + ROWS, ["--labels", "--columns", "x"], "a.dat: .*leave out --labels"),
        (
            "time x y\n" + ROWS,
            ["--top", "a.pdb"],
            "a topology and an atom selection are for molecular",
        ),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(specfast, content, options, message):
    Path("a.dat").write_text(content)
    result = specfast("reweight", "a.dat", *options)
    assert result.status == 1
    assert re.search(message, result.error)
    assert_array_equal(list(map(str, Path().iterdir())), ["a.dat"])


def test_disconnected_sets_exit_with_status_1(specfast, runs):
    np.save("a.npy", np.concatenate([runs, runs + 10]))
    assert specfast("reweight", "a.npy").status == 1
    assert not Path("specfast-reweight").exists()


def test_integer_data_require_labels_or_continuous_flag(specfast):
    np.save("a.npy", CHAIN.simulate(50, 100))
    assert "add --labels if they name states" in specfast("reweight", "a.npy").error


@pytest.mark.parametrize(
    ("options", "name"),
    [("--key b --columns 1 --state 1<1 --plot 1", "column 1"), ("--columns a --state a<1", "a")],
)
def test_columns_keep_their_names_and_indices(specfast, runs, options, name):
    np.savez("runs.npz", a=runs, b=np.concatenate([runs + 5, runs], axis=2))
    result = specfast("reweight", "runs.npz", "--lag", 1, "--json", *options.split()).json
    assert result["columns"] == result["coordinates"] == [name]
    assert result["populations"][0]["raw"] == np.mean(runs < 1)


def test_reading_flags_reach_the_reader(specfast, runs):
    rows = [f"{run},{value:.4f}" for run, values in enumerate(runs[..., 0]) for value in values]
    Path("a.csv").write_text("\n".join(["0,1", *rows, "299"]))
    options = (
        "a.csv",
        "--header",
        "--run-column",
        0,
        "--stride",
        2,
        "--time-step",
        "2.5 ps",
        "--json",
    )
    assert "use --allow-truncated" in specfast("reweight", *options).error
    summary = specfast("reweight", *options, "--allow-truncated").json
    assert (summary["trajectories"], summary["frames"], summary["columns"]) == (300, 30_000, ["1"])
    assert (summary["time_step"], summary["time_unit"]) == (5, "ps")
    assert_within_errors(summary["timescales"][0], DOUBLE_WELL.timescales()[0] / 2, "frames")


def test_saved_model_matches_columns_by_name(specfast):
    table = np.c_[DOUBLE_WELL.simulate(1, 6000).ravel(), np.random.default_rng(0).random(6000)]
    np.savetxt("a.csv", table, "%.4f", ",", header="x,y", comments="")
    np.savetxt("swapped.csv", table[:, ::-1], "%.4f", ",", header="y,x", comments="")
    assert specfast("reweight", "a.csv", "--lag", 1).status == 0
    (weights,) = sf.load("specfast-reweight/model.sf").weights("swapped.csv")
    assert_allclose(weights, np.load("specfast-reweight/weights.npy"))


def test_dcd_reader_does_not_print_into_json(tmp_path):
    molecule = build_peptide(500, n_residues=2)
    molecule.save(tmp_path / "a.dcd")
    molecule[0].save(tmp_path / "a.pdb")
    arguments = (
        "reweight",
        tmp_path / "a.dcd",
        "--top",
        tmp_path / "a.pdb",
        "-o",
        tmp_path,
        "--json",
    )
    process = subprocess.run([sys.executable, "-m", "specfast", *arguments], capture_output=True)
    assert json.loads(process.stdout)["columns"] == ["psi GLY1", "phi GLY2"]


def test_figures_in_other_formats_are_listed_as_left_over(specfast, runs):
    np.save("runs.npy", runs)
    for suffix in ("svg", "pdf", "svg"):
        result = specfast("reweight", "runs.npy", "--lag", 1, "--format", suffix, "--json").json
    assert [Path(file).name for file in result["left_over"]] == [
        "free_energy.pdf",
        "diagnostics.pdf",
    ]
