"""Text tables as programs, spreadsheets and people write them."""

import gzip
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

import specfast as sf
from specfast.io.text import stream
from tests.io.support import convert_to_lists

CLEAN = "time,phi,psi\n0.0,-1.25,2.5\n0.5,1.375,-0.5\n1.0,1234.5,0.125\n1.5,0.75,3.0\n"
VALUES = [[-1.25, 2.5], [1.375, -0.5], [1234.5, 0.125], [0.75, 3.0]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
XVG = '# made by gmx\n@ xaxis label "Time (ps)"\n@ yaxis label "Angle (degrees)"\n'


def quote_cells(text, separator=";"):
    return "".join('"' + line.replace(separator, '","') + '"\n' for line in text.splitlines())


DIALECTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   "),
    "comma and space": CLEAN.replace(",", ", "),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "decimal commas and spaces": GERMAN.replace(";", " "),
    "decimal commas in quotes": quote_cells(GERMAN),
    "quotes": quote_cells(CLEAN, ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "capitals": CLEAN.upper(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n"),
    "empty cells in a row": CLEAN.replace("\n", "\n,,\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "title": "Run 3 at 300 K\n\n" + CLEAN,
    "padded title": "Alanine,,\nTemperature,300,\n,,\n" + CLEAN,
    "dated title": "2024-05-01 alanine\n# " + CLEAN,
    "separator hint": "sep=;\n" + GERMAN,
    "units in names": CLEAN.replace("time", "Time (ps)").replace(",", " "),
    "units row": CLEAN.replace("psi\n", "psi\nps,-,-\n"),
    "commented header": "# " + CLEAN.replace(",", " "),
    "comments": CLEAN.replace("1.0,", "# paused\n1.0,").replace("3.0", "3.0 # last"),
    "unicode minus": CLEAN.replace("-", "−"),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands spaces": GERMAN.replace("1234", "1\xa0234"),
    "thousands points": GERMAN.replace("1234", "1.234"),
    "latin-1 title": "Länge in Å\n".encode("latin-1") + CLEAN.encode(),
    "text column": CLEAN.replace("\n", ",helix\n"),
    "pandas index": "".join(
        f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())
    ),
    "repeated header": CLEAN.replace("1.0,", "time,phi,psi\n1.0,"),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_read_gives_the_same_result_for_every_dialect(write_file, dialect):
    path = write_file(DIALECTS[dialect])
    runs = sf.read(path)
    assert convert_to_lists(runs) == [VALUES]
    assert runs.time_step == 0.5
    assert_array_equal(sf.read(path, columns=["psi", "Phi"])[0], np.fliplr(VALUES))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "2.0,0.5", r"line 6: .* 2 cells, not 3.*truncated"),
        (CLEAN + "2.0,0.5,1,7\n", "line 6: .* 4 cells, not 3"),
        (CLEAN.replace(",", " ").replace("0.125", "0.125 7").replace(" 3.0", ""), "line 4"),
        (CLEAN.replace("1.375", ""), "line 3: column 'phi' is empty"),
        (CLEAN.replace("-1.25", "n/a"), "line 2: 'n/a' in column 'phi'"),
        (CLEAN.replace("0.0,", "#DIV/0!,"), "line 2: '#DIV/0!' in column 'time'"),
        (CLEAN.replace("1.375", "*****"), r"line 3: '\*\*\*\*\*'"),
        (CLEAN.replace(".", ","), "line 2: there are 6 cells under 3 column names"),
        (GERMAN.replace("1,375", "1.375"), "line 3: '1.375' .* decimal mark ','"),
        ("about 0.5 1.25\n0.25 3.5\n1.75 2.5\n", "line 1: .* 3 cells, not 2"),
        ("frame;state\n0;1\n1;1.200\n2;2\n", "line 2: the points .* decimals or thousands"),
        (CLEAN.replace("0.0,", "nan,"), "line 2: the time is not a finite"),
        (CLEAN.replace("1.0,", "nan,"), "line 4: the time is not a finite"),
        ("x\n#N/A\n1.5\n2.5\n", "line 2"),
        ("x\nabout 1.5\n2.5\n3.5\n", "line 2"),
        ('x\n1.5\n""\n3.5\n', "line 3: column 'x' is empty"),
        ("1,5\n2,25\n", "line .: .* is one number or two"),
        ("a\tb\n1,234\t5,678\n2,345\t6,789\n", "line 2: .* decimals or thousands"),
        ("0.100 1.250\n0.200 1.375\n0.300 1.125\n0.400 1.2", "line 4: .* truncated"),
        ("1.5 2.5\n3.5 4\0\0\0\n", "line 2: .* corrupt"),
        ("x\n\u2028\n3\nfour\n", "line 2"),
        ("", "no rows of numbers"),
        ("time,x\n", "no numbers"),
        ("time\n0\n1\n", "no numeric column other than time"),
        ("time x\n3 1\n2 5\n1 2\n", "line 3: the time does not advance"),
        ("time x\n0 1\nnan 5\n2 2\n", "line 3: the time is not a finite number"),
        ("time x\n" + "".join(f"{i // 2} {i}\n" for i in range(12)), "the time repeats"),
        ("time x\n" + "".join(f"{t} 1\n" for t in [*range(9), *range(10, 24, 2)]), "line 11"),
        ("#! FIELDS time a b\n0 1 2\n1 1 2\n#! FIELDS time a c\n2 1 2\n", "line 4: the columns"),
    ],
)
def test_read_names_the_line_of_invalid_or_ambiguous_text(write_file, content, message):
    with pytest.raises(ValueError, match=r"data\.txt: .*" + message):
        sf.read(write_file(content))


def test_options_resolve_ambiguous_text(write_file):
    path = write_file("1,5\n2,25\n")
    assert convert_to_lists(sf.read(path, decimal=",")) == [[[1.5], [2.25]]]
    assert convert_to_lists(sf.read(path, decimal=".")) == [[[1, 5], [2, 25]]]
    assert convert_to_lists(sf.read(write_file("rg\n1,5\n2\n2,25\n"))) == [[[1.5], [2], [2.25]]]
    assert convert_to_lists(sf.read(write_file("time x\n3 1\n2 5\n1 2\n"), time=False)) == [
        [[1], [5], [2]]
    ]


def test_gzip_is_read_and_truncation_is_reported(write_file):
    compressed = gzip.compress(CLEAN.encode())
    assert convert_to_lists(sf.read(write_file(compressed, "data.csv.gz"))) == [VALUES]
    with pytest.raises(ValueError, match=r"data\.csv\.gz: .*truncated"):
        sf.read(write_file(compressed[:-12], "data.csv.gz"))


@pytest.mark.parametrize(
    ("times", "lengths"),
    [
        ([range(40), range(40, 70)], [70]),
        ([range(40), range(39, 70)], [70]),
        ([range(40), range(25, 70)], [40, 45]),
        ([range(40), range(41, 70)], [40, 29]),
        ([range(3), range(3), range(3)], [3, 3, 3]),
        ([range(1), range(1, 2), range(2, 9), range(100, 101)], [9, 1]),
    ],
)
@pytest.mark.parametrize("header", ["#! FIELDS time x\n", ""])
def test_time_column_splits_trajectories(write_file, times, lengths, header):
    sections = ["".join(f"{t / 4} {t}\n" for t in section) for section in times]
    runs = sf.read(write_file("#! FIELDS time x\n" + header.join(sections)))
    assert [len(run) for run in runs] == lengths
    assert all((np.diff(run[:, 0]) == 1).all() for run in runs)


def test_single_precision_times_are_one_trajectory(write_file):
    times = np.float32(3e5 + 0.2 * np.arange(500))
    runs = sf.read(write_file(XVG + "".join(f"{t:.6f} 1\n" for t in times), "a.xvg"))
    assert [len(run) for run in runs] == [500]
    assert runs.time_step == pytest.approx(0.2, rel=0.05)


def test_repeated_header_without_time_starts_a_trajectory(write_file):
    assert convert_to_lists(sf.read(write_file("a,b\n1,2\n3,4\na,b\n5,6\n"))) == [
        [[1, 2], [3, 4]],
        [[5, 6]],
    ]


def test_ampersand_ends_a_set(write_file):
    runs = sf.read(write_file(XVG + "0 10\n1 20\n&\n@ target G0.S1\n2 30\n3 40\n&\n", "a.xvg"))
    assert convert_to_lists(runs) == [[[10], [20]], [[30], [40]]]
    assert (runs.period, runs.time_step, runs.time_unit) == ((360,), 1, "ps")


def test_rama_rows_are_joined_into_frames(write_file):
    head = '@ xaxis label "Phi"\n@ yaxis label "Psi"\n'
    body = "".join(f"{i} {-i} ALA-2\n{i + 50} {-i - 50} GLY-3\n" for i in range(20))
    runs = sf.read(write_file(head + body, "rama.xvg"))
    assert convert_to_lists(runs) == [[[i, -i, i + 50, -i - 50] for i in range(20)]]
    assert runs.names == ("Phi ALA-2", "Psi ALA-2", "Phi GLY-3", "Psi GLY-3")
    assert runs.period == (360,) * 4
    with pytest.raises(ValueError, match="has 1 of 2 residues"):
        sf.read(write_file(head + body + "1 2 ALA-2\n", "rama.xvg"))


def test_plumed_columns_are_matched_when_fields_change(write_file):
    path = write_file(
        "#! FIELDS time a b\n#! SET min_b -pi\n#! SET max_b pi\n0 1 2\n1 3 4\n"
        "#! FIELDS time c b a\n#! SET min_b -pi\n#! SET max_b pi\n2 0 6 5\n"
    )
    runs = sf.read(path)
    assert convert_to_lists(runs) == [[[1, 2], [3, 4], [5, 6]]]
    assert runs.period == (None, 2 * math.pi)
    assert convert_to_lists(sf.read(path, columns=0)) == [[[1], [3], [5]]]


def test_columns_are_selected_by_name_index_and_pattern(write_file):
    path = write_file("step,Energy (kJ/mol),phi1,phi2,x,X\n0,1,2,3,4,5\n")
    for columns, expected in [
        ("energy", [1]),
        ("phi*", [2, 3]),
        (["X", "x", "step"], [5, 4, 0]),
        ([0, -1], [1, 5]),
    ]:
        assert convert_to_lists(sf.read(path, columns)) == [[expected]]
    with pytest.raises(ValueError, match=r"no column 'psi' among .*'phi1'"):
        sf.read(path, "psi")
    with pytest.raises(ValueError, match="no column 5: there are 5"):
        sf.read(path, 5)


def test_later_files_are_matched_by_name(write_file):
    first, second = write_file("a,b\n1,2\n", "1.csv"), write_file("B,a\n4,3\n", "2.csv")
    files = sf.Files([first, second])
    assert [frames.tolist() for frames, _ in files.pieces()] == [[[1, 2]], [[3, 4]]]
    assert [frames.tolist() for frames, _ in files.split()[1].pieces()] == [[[3, 4]]]


@pytest.mark.parametrize(
    ("contents", "message", "override"),
    [
        (["#! FIELDS time x metad.bias\n0 1 2\n"], "'metad.bias'.*biased", {"allow_bias": True}),
        (["# step one fa_one\n0 1 2\n"], "'fa_one'.*biased", {"allow_bias": True}),
        (["".join(f"{i} {i % 3}\n" for i in range(9))], "like time", {"time": 0}),
        (["a b\n1 2\n", "a c\n1 2\n"], "do not match", {"columns": [0, 1]}),
        (["time x\n0 1\n1 2\n", "time x\n0 1\n2 2\n"], "time step is 2", {"time": False}),
    ],
)
def test_misleading_files_are_read_but_rejected_by_estimators(
    write_file, contents, message, override
):
    paths = [write_file(content, f"{i}.dat") for i, content in enumerate(contents)]
    runs = sf.read(paths)
    for source in (sf.Files(paths), runs, runs[:1]):
        with pytest.raises(ValueError, match=rf"{len(paths) - 1}\.dat: .*{message}"):
            list(source.pieces())
    assert len(list(sf.Files(paths, **override).pieces())) == len(paths)


def test_labels_are_one_column(write_file):
    ((labels, starts),) = sf.Files(write_file("#Frame cluster\n1 0\n2 3\n3 -1\n")).pieces(
        labels=True
    )
    assert (labels.tolist(), starts) == ([0, 3, -1], True)
    with pytest.raises(ValueError, match="labels are one column"):
        list(sf.Files(write_file("1 0\n0 1\n")).pieces(labels=True))


def test_large_file_matches_numpy_and_error_names_its_line(tmp_path):
    path = tmp_path / "large.dat"
    values = np.random.default_rng(0).normal(size=(40_000, 3))
    np.savetxt(path, values)
    for n_jobs in (1, 3):
        np.testing.assert_allclose(sf.read(path, n_jobs=n_jobs)[0], values, rtol=1e-15)
    with open(path, "a") as file:
        file.write("1.0 oops 2.0\n")
    with pytest.raises(ValueError, match="line 40001: 'oops'"):
        sf.read(path)


@given(
    values=arrays(float, st.tuples(st.integers(1, 50), st.integers(1, 4)), elements=st.floats()),
    separator=st.sampled_from([" ", ",", ";", "\t"]),
    named=st.booleans(),
)
def test_savetxt_output_round_trips(tmp_path_factory, values, separator, named):
    path = tmp_path_factory.getbasetemp() / "written.txt"
    header = separator.join("abcd"[: values.shape[1]]) if named else ""
    np.savetxt(path, values, delimiter=separator, header=header)
    assert_array_equal(sf.read(path)[0], values)


def test_integers_accept_unambiguous_thousands_marks(write_file):
    assert convert_to_lists(sf.read(write_file("a;b\n1\xa0200;3\n4;5'000\n"))) == [
        [[1200, 3], [4, 5000]]
    ]


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_batched_files_keep_their_rows(write_file, n_jobs):
    runs = [np.random.default_rng(size).integers(9, size=(size, 1)) for size in range(1, 30)]
    ends = ["\n", "", "\n\n\n", "\n \n"]
    texts = ["x\n" + "\n".join(map(str, run[:, 0])) + ends[len(run) % 4] for run in runs]
    for selected in (slice(0, None, 4), slice(None)):
        paths = [write_file(text, f"{number}.txt") for number, text in enumerate(texts[selected])]
        assert convert_to_lists(sf.read(paths, n_jobs=n_jobs)) == convert_to_lists(runs[selected])


def test_errors_are_reported_in_file_order(write_file):
    contents = [CLEAN] * 20 + [CLEAN.replace("0.75", "x"), CLEAN, "", CLEAN]
    paths = [write_file(content, f"{number}.csv") for number, content in enumerate(contents)]
    with pytest.raises(ValueError, match=r"20\.csv: line 5: 'x'"):
        sf.read(paths)
    with pytest.raises(ValueError, match=r"22\.csv: line 1: there are no rows"):
        sf.read(paths[21:])


def test_estimators_name_the_line_of_a_nan(write_file):
    paths = [
        write_file(CLEAN, "a.csv"),
        write_file(CLEAN.replace("1.0,1234.5", "\n1.0,nan"), "b.csv"),
    ]
    assert np.isnan(sf.read(paths)[1][2, 0])
    with pytest.raises(ValueError, match=r"b\.csv: line 5 has NaN"):
        sf.BinlessOOM().fit(paths)


@pytest.mark.parametrize("separator", [",", " ", "\t", ";"])
def test_wide_table_matches_numpy_and_rejects_shifted_cells(tmp_path, separator):
    path = tmp_path / "wide.csv"
    values = np.random.default_rng(0).normal(size=(300, 200)).round(4)
    table = [list(map(str, row)) for row in values.tolist()]
    path.write_text("".join(separator.join(row) + "\n" for row in table))
    assert_array_equal(sf.read(path)[0], values)
    assert_array_equal(sf.read(path, range(199, 50, -1))[0], values[:, :50:-1])
    table[71].append(table[70].pop())
    path.write_text("".join(separator.join(row) + "\n" for row in table))
    with pytest.raises(ValueError, match=r"line 71: .* 199 cells, not 200"):
        sf.read(path)


def test_extra_empty_cell_is_rejected(write_file):
    with pytest.raises(ValueError, match=r"line 3: .* 4 cells, not 3"):
        sf.read(write_file(CLEAN.replace("1.375", ",1.375")))


@pytest.mark.parametrize("last", ["7", "007", "-1", "2.5", "9" * 30])
def test_integer_column_is_parsed(write_file, last):
    assert convert_to_lists(sf.read(write_file(f"3\n\n12\n0\n{last}\n\n"))) == [
        [[3], [12], [0], [float(last)]]
    ]


def test_carriage_return_file_is_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "MAX_LINE_CHARACTERS", 1000)
    (path := tmp_path / "mac.txt").write_bytes(b"1.5\r" * 100_000)
    assert sf.read(path)[0].shape == (100_000, 1)


@pytest.mark.parametrize("separator", [",", " , ", "  "])
def test_column_count_is_limited(write_file, monkeypatch, separator):
    monkeypatch.setattr("specfast.io.text.layout.MAX_COLUMNS", 5)
    assert convert_to_lists(sf.read(write_file(separator.join(["1.5"] * 5) + "\n"))) == [
        [[1.5] * 5]
    ]
    with pytest.raises(ValueError, match="line 1: the column count exceeds the limit of 5"):
        sf.read(write_file(separator.join(["1.5"] * 6) + "\n"))
