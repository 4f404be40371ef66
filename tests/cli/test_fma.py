"""`specfast fma` and `specfast demo`."""

import csv
import re
from pathlib import Path

import mdtraj
import numpy as np
import pytest
from numpy.testing import assert_allclose

import specfast as sf
from tests.io.peptide import build_peptide, wrap_trajectory

FILES = "run*.xtc", "--top", "top.pdb"


def compute_end_distance(xyz):
    return np.linalg.norm(xyz[:, 0] - xyz[:, -1], axis=1)


@pytest.fixture
def molecule(specfast):
    """Four runs broken across their box, and their end-to-end distances among other columns."""
    molecule = build_peptide(400)
    molecule[0].save("top.pdb")
    for number in range(4):
        run = molecule[100 * number : 100 * (number + 1)]
        wrap_trajectory(run, length=4.0).save(f"run{number}.xtc")
        table = np.c_[
            run.time, compute_end_distance(run.xyz), np.random.default_rng(number).random(100)
        ]
        np.savetxt(f"run{number}.csv", table, delimiter=",", header="Time (ps),$ends^$,noise")
    return molecule


def test_end_distance_mode_moves_terminal_atoms(specfast, molecule):
    result = specfast("fma", *FILES, "--response", "run*.csv", "--column", 0, "--json").json
    assert (result["frames"], result["validation"]["frames"]) == (400, 100)
    assert result["validation"]["r"] > 0.99
    movie = mdtraj.load("specfast-fma/ensemble_mode.pdb")
    assert [str(a) for a in movie.topology.atoms] == [str(a) for a in molecule.topology.atoms]
    assert_allclose(compute_end_distance(movie.xyz)[[0, -1]], result["movie_range"], atol=0.005)

    rows = list(csv.reader(Path("specfast-fma/mode.csv").read_text().splitlines()))[1:]
    sizes = np.linalg.norm(np.array(rows)[:, 2:5].astype(float), axis=1)
    assert_allclose(sizes, [1, *[0] * 16, 1], atol=0.1)
    model = sf.load("specfast-fma/model.sf")
    assert_allclose(model.predict(molecule.xyz), compute_end_distance(molecule.xyz), atol=0.02)
    model.save_movie("again.pdb")
    assert mdtraj.load("again.pdb").topology == movie.topology


def test_fma_accepts_arrays_selection_and_kernel(specfast, molecule):
    np.save("xyz.npy", molecule.xyz)
    np.save("y.npy", compute_end_distance(molecule.xyz[:, 1::3]))
    options = [
        "--top",
        "top.pdb",
        "--method",
        "Kernel-PLS",
        "--components",
        "12",
        "--fit",
        "resid<4",
    ]
    result = specfast("fma", "xyz.npy", "--response", "y.npy", "--select", "name CA", *options)
    assert "400 frames of 6 atoms" in result.out and "KernelPLS with 12 components" in result.out
    assert float(re.search(r"r = ([\d.]+)", result.out)[1]) > 0.95


def test_equilibrium_weights_give_equilibrium_mode(specfast):
    """Atom 4 moves by q and atom 5 by q³, for the coordinate q of a double well.

    For the response q, the ensemble-weighted mode of atom 5 is therefore Cov(q³, q) / Var(q).
    """
    system, random = sf.datasets.DoubleWell(), np.random.default_rng(0)
    q = system.simulate(1000, 100)[..., 0]
    grid = np.linspace(0, 2, 2001)
    covariance = np.cov(grid, grid**3, aweights=system.density(grid))
    expected = covariance[0, 1] / covariance[0, 0]
    molecule = build_peptide(1, n_residues=2)
    xyz = molecule.xyz + 0.0005 * random.normal(size=(q.size, 6, 3))
    xyz[:, 4, 0] += 0.05 * q.ravel()
    xyz[:, 5, 1] += 0.05 * q.ravel() ** 3
    times = np.tile(np.arange(100.0), 1000)
    mdtraj.Trajectory(xyz, molecule.topology, times).save("runs.trr")
    molecule.save("top.pdb")
    np.savetxt("q.csv", np.c_[times, q.ravel()], "%.5f", ",", header="Time (ps),q", comments="")
    assert specfast("reweight", "q.csv").status == 0

    def compute_slope(*options):
        arguments = "runs.trr", "--top", "top.pdb", "--response", "q.csv", "--fit", "index < 4"
        summary = specfast("fma", *arguments, *options, "--json").json
        mode = sf.load("specfast-fma/model.sf").ensemble_mode_
        return np.linalg.norm(mode[5]) / 0.05, summary["weights"]

    slope, weights = compute_slope("--weights", "specfast-reweight")
    assert slope == pytest.approx(expected, rel=0.03)
    assert weights["clipped_frames"] == np.sum(np.load("specfast-reweight/weights.npy") < 0)
    assert compute_slope()[0] < 0.9 * expected


def test_weights_of_runs_in_another_order_are_rejected(specfast, molecule):
    Path("out").mkdir()
    np.save("out/weights.npy", np.r_[-1, np.ones(399)])
    options = *FILES, "--response", "run*.csv", "--column", 0, "--weights", "out/weights.npy"
    assert "Clipped to 0: 1 negative weight, 0.25%" in specfast("fma", *options).out
    rows = "".join(f"COLVAR.{number},100\n" for number in (0, 2, 1, 3))
    Path("out/trajectories.csv").write_text("file,frames\n" + rows)
    assert "run1.xtc would be paired with COLVAR.2" in specfast("fma", *options).error


def test_frames_without_response_are_left_out_with_warning(specfast, molecule):
    result = specfast("fma", *FILES, "--response", "run[123].csv", "--column", 0, "--json")
    assert result.json["frames"] == 300 and result.json["validation"]["r"] > 0.99
    assert "100 frames at times that the response does not have" in result.err


def test_unpredictable_response_gives_warning(specfast, molecule):
    result = specfast("fma", *FILES, "--response", "run*.csv", "--column", "noise")
    assert result.status == 0
    assert result.err.startswith("specfast: warning: the model predicts held-out frames poorly")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run*.xtc --top top.pdb --response run*.csv", "'noise'.; choose one with --column"),
        ("run*.xtc --top top.pdb --response run1.csv --column 0 --no-time", "400 rows.*100 rows"),
        ("run*.xtc --response run*.csv --column 0", "--top to give a topology"),
        ("run*.xtc --top top.pdb --response run*.csv --column 0 --select water", "matches no atom"),
        ("run*.xtc --top top.pdb --response run*.csv --column 0 --fit CA", "selection .CA."),
        (
            "run1.xtc run0.xtc --top top.pdb --response run[01].csv --column 0",
            "run1.xtc would be paired with .*run0.csv",
        ),
        (
            "run*.xtc ./run1.xtc --top top.pdb --response run*.csv --column 0",
            "run1.xtc is given twice",
        ),
        ("run*.csv --response run*.csv --column 0", "neither a molecular trajectory"),
        ("run*.xtc --top mode.pdb --response run*.csv --column 0 -o .", "mode.pdb is an input"),
    ],
)
def test_invalid_input_prints_cause_and_writes_nothing(specfast, molecule, arguments, message):
    molecule[0].save("mode.pdb")
    assert re.search(message, specfast("fma", *arguments.split()).error)
    assert not Path("specfast-fma").exists()


def test_demo_matches_exact_values_and_writes_nothing(specfast):
    result = specfast("demo", "--json").json
    population, slowest = (result["equilibrium"][key] for key in ("population", "timescale"))
    assert (
        abs(population["estimate"] - population["truth"])
        < 0.02
        < 0.6
        < population["raw"] - population["truth"]
    )
    assert slowest["estimate"] == pytest.approx(slowest["truth"], rel=0.1)
    assert_allclose(result["regression"]["estimate"], result["regression"]["truth"], atol=0.01)
    for well in ("deep", "shallow"):
        time = result["kinetics"][f"passage_time_to_{well}_well"]
        assert abs(time["estimate"] - time["truth"]) < 3 * time["std"] < time["truth"]
    assert "0.2362" in specfast("demo").out
    assert not list(Path().iterdir())
