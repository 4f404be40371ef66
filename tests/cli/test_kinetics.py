"""`specfast kinetics`, against exact answers and against the library."""

import csv
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import mdtraj
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import specfast as sf

OUTPUT = Path("specfast-kinetics")
TRANSITION_MATRIX = np.array([[0.97, 0.03, 0], [0.01, 0.97, 0.02], [0, 0.01, 0.99]])


def read_records(name):
    return list(csv.DictReader((OUTPUT / name).read_text().splitlines()))


class ParsedReport(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags, self.text, self.sources = set(), "", []
        self.feed((OUTPUT / "report.html").read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def compute_exact_passage_time(source, target):
    others = np.delete(np.arange(3), target)
    times = np.linalg.solve(np.eye(2) - TRANSITION_MATRIX[np.ix_(others, others)], np.ones(2))
    return times[others == source][0]


def test_label_kinetics_match_exact_chain_in_given_time_unit(specfast):
    chain = sf.datasets.HiddenMarkovChain(TRANSITION_MATRIX)
    labels = chain.simulate(1500, 200, start=0)
    np.save("labels.npy", labels)
    options = [
        "--labels",
        "--n-states",
        "3",
        "--time-step",
        "0.5ns",
        "--pathway",
        "2",
        "0",
        "--json",
    ]
    typed = "--state", "a: label = 0", "--state", "c: label = 2"
    summary = specfast("kinetics", "labels.npy", *options, *typed).json
    assert [row["labels"] for row in summary["states"]] == [[2], [1], [0]]
    populations = [row["population"] for row in summary["states"]]
    assert_allclose(populations, chain.stationary_distribution()[::-1], atol=0.04)
    assert_array_equal(np.load(OUTPUT / "labels.npy"), 2 - labels.ravel())
    rows = read_records("transitions.csv")
    assert len(rows) == 6 and {row["time_unit"] for row in rows} == {"ns"}
    for row in rows:
        source, target = 2 - int(row["source"]), 2 - int(row["target"])
        expected = 0.5 * compute_exact_passage_time(source, target)
        assert float(row["passage_time"]) == pytest.approx(expected, rel=0.15)
        assert float(row["rate"]) == pytest.approx(
            TRANSITION_MATRIX[source, target] / 0.5, abs=0.005
        )
    assert summary["pathways"]["paths"][0]["path"] == [2, 1, 0]
    forward = summary["typed_transitions"][0]
    assert forward["passage_time"] == pytest.approx(0.5 * compute_exact_passage_time(0, 2), rel=0.1)
    assert sorted(map(str, OUTPUT.iterdir())) == sorted(summary["outputs"])


def test_pentapeptide_study_writes_structures_of_its_states(specfast, data_dir):
    pattern, top = data_dir / "pentapeptide/*.xtc", data_dir / "pentapeptide/pentapeptide.pdb"
    options = "--top", top, "--stride", 2, "--structures", 4, "--restart-frames", 3
    summary = specfast("kinetics", pattern, *options, "--n-states", 2, "--json").json
    assert (summary["time_step"], summary["time_unit"], summary["frames"]) == (200, "ps", 5002)

    files = sf.Files(pattern, top=top, stride=2)
    states = sf.load(OUTPUT / "model.sf").find_metastable_states(files, 2)
    assert summary["transitions"][0]["passage_time"] == pytest.approx(
        200 * states.passage_times_[0, 1]
    )
    for state in range(2):
        structures = sf.Files(OUTPUT / f"state_{state}.pdb", time=False)
        torsions = np.concatenate([frames for frames, _ in structures.pieces()])
        assert states.predict(torsions).tolist() == [state] * 4
    restarts = mdtraj.load(OUTPUT / "restart_frames.pdb")
    for structure, row in zip(restarts, summary["restart_frames"], strict=True):
        original = mdtraj.load_frame(row["file"], 2 * row["frame"], top=top)
        assert mdtraj.rmsd(structure, original)[0] < 0.002
    report = ParsedReport()
    assert len(report.sources) == 5
    assert all(source.startswith("data:image/png;base64,") for source in report.sources)


def test_report_shows_names_as_text(specfast):
    name = "=<script>alert(1)</script>{{7*7}}$\\bad{$"
    runs = sf.datasets.DoubleWell().simulate(100, 400)
    table = np.c_[np.tile(np.arange(400), 100), runs.ravel()]
    np.savetxt("<b>.csv", table, "%.4f", ",", header=f"time,{name}", comments="")
    states = "--state", "&amp;: 0 < 0.6", "--state", "\x1b[2J: 0 > 1.4"
    result = specfast("kinetics", "<b>.csv", *states, "--format", "svg")
    assert result.status == 0 and "\x1b" not in result.out
    report = ParsedReport()
    assert not {"script", "b"} & report.tags
    assert all(text in report.text for text in (name, "<b>.csv", "&amp;", r"\x1b[2J"))
    assert read_records("features.csv")[0]["name"] == f"'{name}"


def test_disconnected_data_give_marked_partial_results(specfast):
    runs = sf.datasets.DoubleWell().simulate(100, 300)
    np.save("runs.npy", np.concatenate([runs, runs + 10]))
    result = specfast("kinetics", "runs.npy")
    assert result.status == 1 and "NO EQUILIBRIUM" in result.out
    assert result.err.startswith("specfast: error: no equilibrium: ")
    summary = json.loads((OUTPUT / "summary.json").read_text())
    assert summary["equilibrium"] is False and not summary["states"]
    assert "NO EQUILIBRIUM" in ParsedReport().text

    names = {path.name for path in OUTPUT.iterdir()}
    assert {"raw_free_energy.png", "raw_free_energy.csv", "restart_frames.csv"} <= names
    assert not {"weights.npy", "labels.npy", "free_energy.png", "states.csv"} & names
    assert float(read_records("disconnected_sets.csv")[0]["fraction"]) == pytest.approx(
        0.5, abs=0.05
    )
    first, second = np.load(OUTPUT / "slow_coordinates.npy")[:, 0].reshape(2, -1)
    assert first.max() < second.min() or second.max() < first.min()


def test_failed_rerun_preserves_earlier_results(specfast):
    runs = sf.datasets.DoubleWell().simulate(100, 300)
    np.save("runs.npy", runs)
    np.save("disconnected.npy", np.concatenate([runs, runs + 10]))
    assert specfast("kinetics", "runs.npy", "--n-states", 2).status == 0
    expected = {path: path.read_bytes() for path in OUTPUT.iterdir()}
    failures = [["disconnected.npy"], ["runs.npy", "--n-states", 2, "--pathway", 0, 7]]
    for number, arguments in enumerate(failures, 1):
        result = specfast("kinetics", *arguments)
        directory = OUTPUT / f"incomplete-{number}"
        assert result.status == 1 and str(directory / "report.html") in result.out
        assert json.loads((directory / "summary.json").read_text())["refusal"]
        assert {path: path.read_bytes() for path in OUTPUT.iterdir() if path.is_file()} == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--state", "a: 0 < 1", "--state", "b: 0 < 1.2"], "from --state 'a' to 'b': .*overlap"),
        (["--pathway", 0, 7], "--pathway .* 2 states"),
    ],
)
def test_invalid_states_name_cause_and_keep_other_results(specfast, options, message):
    np.save("runs.npy", sf.datasets.DoubleWell().simulate(100, 300))
    result = specfast("kinetics", "runs.npy", "--n-states", 2, *options)
    assert result.status == 1 and "INCOMPLETE" in result.out
    assert re.search(message, result.err)
    assert len(read_records("states.csv")) == 2
