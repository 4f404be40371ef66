"""Where runs begin in a table, which columns are not features, and the options for both."""

import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import specfast as sf
from specfast.io.arrays import reader as arrays
from specfast.io.text import parsers, stream
from tests.io.support import collect_runs, convert_to_lists, format_rows

RUNS = np.random.default_rng(0).normal(size=(4, 20, 2)).round(4)
RAGGED = [RUNS[0], RUNS[1, :7], RUNS[2, :12]]
FRAMES = RUNS.reshape(-1, 2)


def assert_runs_equal(actual, expected):
    assert convert_to_lists(actual) == convert_to_lists(expected)


def simulate_labels(run_count, length):
    return (np.random.default_rng(0).random((run_count, length)) < 0.04).cumsum(axis=1) % 3


@pytest.mark.parametrize(
    ("template", "runs"),
    [
        ("{rows}\n", RUNS),
        ("{rows}\n\n", RAGGED),
        ("# run {index}\n{rows}", RAGGED),
        ("\n# Replica_{index} at 300 K\n# x y\n{rows}", RAGGED),
        ("# block {index}\n{rows}", RAGGED),
        ("{rows}#\n", RUNS),
    ],
)
def test_blank_lines_and_numbered_comments_separate_runs(write_file, template, runs):
    blocks = [template.format(index=i, rows=format_rows(run)) for i, run in enumerate(runs)]
    path = write_file("".join(blocks))
    assert_runs_equal(collect_runs(sf.Files(path)), runs)
    assert_runs_equal(collect_runs(sf.Files(path, runs="single")), [np.concatenate(runs)])


def test_irregular_blank_lines_are_ambiguous_for_equilibrium(write_file):
    path = write_file("\n".join(map(format_rows, RAGGED)))
    with pytest.raises(ValueError, match=r"line 21 is blank.*runs='blocks'"):
        collect_runs(sf.Files(path))
    assert_runs_equal(sf.read(path), [np.concatenate(RAGGED)])
    assert_runs_equal(collect_runs(sf.Files(path, runs="blocks")), RAGGED)


def test_double_spacing_and_ordinary_comments_do_not_separate_runs(write_file):
    text = format_rows(FRAMES)
    for variant in (text.replace("\n", "\n\n"), text.replace("\n", "\n# paused\n", 9)):
        assert_runs_equal(collect_runs(sf.Files(write_file(variant))), [FRAMES])


@pytest.mark.parametrize("name", ["run", "Replica", "traj_id", "walker"])
@pytest.mark.parametrize("key", ["{}", '"rep {}"'])
def test_run_column_separates_runs_and_is_no_feature(write_file, name, key):
    rows = [f"{x},{key.format(i)},{y}\n" for i, run in enumerate(RAGGED) for x, y in run]
    text = f"x,{name},y\n" + "".join(rows)
    assert_runs_equal(collect_runs(sf.Files(write_file(text))), RAGGED)
    path = write_file(text.replace(name, "system"))
    assert_runs_equal(collect_runs(sf.Files(path, run_column="system")), RAGGED)


def test_run_names_and_varying_comments_separate_runs(write_file):
    rows = [f"md/rep{i},{x},{y}\n" for i, run in enumerate(RAGGED) for x, y in run]
    blocks = [f"# from file {c}\n{format_rows(run)}" for c, run in zip("abc", RAGGED, strict=True)]
    for text in ("origin,x,y\n" + "".join(rows), "".join(blocks)):
        assert_runs_equal(collect_runs(sf.Files(write_file(text))), RAGGED)


def test_unnamed_run_index_is_rejected_unless_stated(tmp_path):
    np.savetxt(path := tmp_path / "a.dat", np.c_[np.arange(80) // 40, FRAMES])
    with pytest.raises(ValueError, match="run_column=0"):
        collect_runs(sf.Files(path))
    assert_array_equal(collect_runs(sf.Files(path, run_column=0)), FRAMES.reshape(2, 40, 2))


def test_unnamed_rounded_time_is_rejected_unless_stated(tmp_path):
    np.savetxt(path := tmp_path / "a.dat", np.c_[1e6 + 8 * np.arange(80), FRAMES], "%g")
    with pytest.raises(ValueError, match="time=0"):
        collect_runs(sf.Files(path))
    assert_array_equal(collect_runs(sf.Files(path, time=0)), [FRAMES])


def test_run_keys_agree_between_parsers(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_BYTES", 1 << 16)
    rows = ["réplique numéro 1,1.5\n"] * 20_000
    rows[10_000] = 'réplique numéro 1,"1,000.5"\n'
    (path := tmp_path / "a.csv").write_text("run,x\n" + "".join(rows), "utf-8")
    assert [len(run) for run in sf.read(path)] == [20_000]


def test_interleaved_runs_are_rejected(write_file):
    rows = [[time, run, RUNS[run, time, 0]] for time in range(20) for run in range(4)]
    with pytest.raises(ValueError, match="interleaved"):
        collect_runs(sf.Files(write_file("time run x\n" + format_rows(rows))))


def test_columns_named_like_runs_are_runs_only_for_equilibrium(write_file):
    path = write_file("time,run1,run2\n" + format_rows(np.c_[np.arange(80), FRAMES], ","))
    assert_array_equal(collect_runs(sf.Files(path)), FRAMES.T[..., None])
    assert_array_equal(sf.read(path), [FRAMES])
    assert_array_equal(collect_runs(sf.Files(path, runs="single")), [FRAMES])
    assert_array_equal(
        sf.read(write_file(format_rows(FRAMES)), runs="columns"), FRAMES.T[..., None]
    )


@pytest.mark.parametrize("suffix", [".npy", ".txt"])
def test_array_with_runs_in_rows_is_rejected_unless_stated(tmp_path, suffix):
    runs = np.random.default_rng(0).normal(size=(100, 40)).cumsum(axis=1)
    (np.save if suffix == ".npy" else np.savetxt)(path := tmp_path / f"a{suffix}", runs)
    for source in (sf.Files(path), sf.read(path)):
        with pytest.raises(ValueError, match="runs='rows'"):
            collect_runs(source)
    assert_array_equal(collect_runs(sf.Files(path, runs="rows")), runs[..., None])
    assert_array_equal(collect_runs(sf.Files(path, runs="single")), [runs])


def test_labels_with_runs_in_columns_are_rejected_unless_stated(tmp_path):
    labels = (simulate_labels(50, 100) + np.arange(50)[:, None]) % 3
    np.save(path := tmp_path / "a.npy", labels.T)
    with pytest.raises(ValueError, match="runs='columns'"):
        collect_runs(sf.Files(path), labels=True)
    assert_array_equal(collect_runs(sf.Files(path, runs="columns"), labels=True), labels)


@pytest.mark.parametrize("name", ["t", "T (ps)", "md_step", "Frame No", "iteration", "time_ns"])
def test_counter_in_any_position_is_no_feature(write_file, name):
    path = write_file(
        f"x,{name},y\n" + format_rows(np.insert(FRAMES, 1, np.arange(80) % 20, 1), ",")
    )
    assert_array_equal(collect_runs(sf.Files(path)), RUNS)


def test_fluctuating_column_named_like_a_counter_is_a_feature(write_file):
    assert sf.read(write_file("step_length,T\n" + format_rows(FRAMES, ","))).names == (
        "step_length",
        "T",
    )


@pytest.mark.parametrize("index", [0, 2])
def test_time_column_of_an_array_is_rejected_unless_stated(tmp_path, monkeypatch, index):
    np.save(path := tmp_path / "a.npy", np.insert(FRAMES, index, np.arange(80) % 20, axis=1))
    with pytest.raises(ValueError, match=f"time={index} if it is time"):
        collect_runs(sf.Files(path))
    monkeypatch.setattr(arrays, "CHUNK_BYTES", 200)
    assert_array_equal(collect_runs(sf.Files(path, time=index)), RUNS)
    assert collect_runs(sf.Files(path, time=False))[0].shape == (80, 3)


@pytest.mark.parametrize("labels", [np.arange(900.0, 960, 2), 1e7 / np.arange(900, 930)])
def test_wavelengths_are_a_header(write_file, labels):
    spectra = np.random.default_rng(0).random((8, 30))
    path = write_file(pd.DataFrame(spectra, columns=labels).to_csv(index=False))
    assert_array_equal(sf.read(path), [spectra])
    assert len(sf.read(path, header=False)[0]) == 9


def test_series_header_shared_by_all_files_is_rejected_unless_stated(tmp_path):
    labels = (simulate_labels(30, 60) + np.arange(30)[:, None]) % 3
    for index, run in enumerate(labels):
        pd.Series(run).to_csv(tmp_path / f"{index}.csv", index=False)
    with pytest.raises(ValueError, match=r"every file starts with the row '0'.*header=True"):
        collect_runs(sf.Files(tmp_path / "*.csv"), labels=True)
    assert_array_equal(collect_runs(sf.Files(tmp_path / "*.csv", header=True), labels=True), labels)


def test_runs_that_all_start_in_one_state_have_no_header(tmp_path):
    labels = np.c_[np.zeros(30, int), simulate_labels(30, 60)]
    for index, run in enumerate(labels):
        np.savetxt(tmp_path / f"{index}.txt", run, "%d")
    assert_array_equal(collect_runs(sf.Files(tmp_path / "*.txt"), labels=True), labels)


@pytest.mark.parametrize(
    "text",
    ["name,x\na,\nb,1.5\nc,2.5\n", "a,b\n,0\n1,2\n3,4\n", "a,b,c\n,0,1\n1,2,3\n3,4,5\n"],
)
def test_first_row_with_an_empty_cell_is_no_header(write_file, text):
    with pytest.raises(ValueError, match=r"line 2: column '.' is empty"):
        sf.read(write_file(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,x\na,1.5\nb,2.5\nTotal,4.0\n", "line 4: .* summary"),
        ('"phi\n(deg)",x\n1.5,2\n2.5,3\n', "line 1: a quoted cell"),
    ],
)
def test_spreadsheet_decorations_are_reported(write_file, text, message):
    with pytest.raises(ValueError, match=message):
        sf.read(write_file(text))


def test_file_given_twice_is_rejected_under_any_name(tmp_path):
    np.save(path := tmp_path / "a.npy", FRAMES)
    (link := tmp_path / "b.npy").symlink_to(path)
    for source in ([path, path], str(tmp_path / "*.npy"), [sf.Files(path), sf.Files(link)]):
        with pytest.raises(ValueError, match="given twice"):
            sf.BinlessOOM().fit(source)


@pytest.mark.parametrize("removed", [1, 3, 9, 14])
def test_allow_truncated_reads_the_complete_rows(write_file, removed):
    rows = "".join(f"{i} {x:.4f} {y:.4f}\n" for i, (x, y) in enumerate(FRAMES))
    path = write_file("#! FIELDS time x y\n" + rows[:-removed])
    assert_array_equal(sf.read(path, allow_truncated=True), [FRAMES[:-1]])
    if removed > 1:
        with pytest.raises(ValueError, match=r"line 81: .*allow_truncated=True"):
            sf.read(path)


def test_allow_truncated_reads_the_files_of_running_jobs(tmp_path):
    head, rows = "#! FIELDS time x y\n", format_rows(np.c_[np.arange(80), FRAMES])
    contents = ["", head, "time,x1,y\n", head + rows[:100] + head + rows]
    for index, content in enumerate(contents):
        (tmp_path / f"{index}.dat").write_text(content)
    complete_count = rows[:100].count("\n")
    files = sf.Files(tmp_path / "*.dat", allow_truncated=True)
    assert files.names == ("x", "y")
    assert_runs_equal(collect_runs(files), [FRAMES[:complete_count], FRAMES])

    (path := tmp_path / "a.gz").write_bytes(gzip.compress((head + rows).encode())[:-100])
    (run,) = sf.read(path, allow_truncated=True)
    assert len(run) > 40
    assert_array_equal(run, FRAMES[: len(run)])
    np.save(path := tmp_path / "a.npy", FRAMES)
    path.write_bytes(path.read_bytes()[:-20])
    assert_array_equal(sf.read(path, allow_truncated=True), [FRAMES[:-2]])


def test_time_step_option_overrides_and_stride_multiplies(write_file):
    path = write_file("step x y\n" + format_rows(np.c_[100 * np.arange(80), FRAMES]))
    assert sf.Files(path, stride=4).time_step == 400
    runs = sf.read(path, time_step=0.25, time_unit="ns", stride=4)
    assert (runs.time_step, runs.time_unit) == (1, "ns")
    for options in ({"stride": 0}, {"time_step": -1}, {"runs": "row"}, {"header": 1}):
        with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
            sf.Files(path, **options)


@pytest.mark.parametrize("seed", range(30))
def test_chunking_column_order_and_format_do_not_change_the_runs(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    for name in ("time_axis.WINDOW_FRAMES", "dataframes.CHUNK_BYTES", "files.CHUNK_BYTES"):
        monkeypatch.setattr(f"specfast.io.{name}", int(rng.integers(16, 900)))
    monkeypatch.setattr(stream, "BLOCK_BYTES", int(rng.integers(20, 3000)))
    monkeypatch.setattr("specfast.io.text.scanner.SAMPLE_CHARACTERS", 2500)
    monkeypatch.setattr(parsers, "BATCH_BYTES", int(rng.integers(20, 3000)))
    expected, paths, stride = [], [], int(rng.integers(1, 4))
    for index in range(3):
        runs = [rng.normal(size=(length, 3)) for length in rng.integers(6, 120, 3)]
        expected += [run[::stride] for run in runs]
        table = pd.DataFrame(np.concatenate(runs), columns=list("abc"))
        table["time"] = np.concatenate([0.2 * np.arange(len(run)) for run in runs])
        table["run"] = np.repeat(["p", "q", "r"], [len(run) for run in runs])
        table = table.drop(columns=rng.choice(["time", "run"]))
        table = table[rng.permutation(table.columns)] if index else table
        paths.append(tmp_path / f"{index}{rng.choice(['.csv', '.csv.gz', '.parquet'])}")
        if paths[-1].suffix == ".parquet":
            table.to_parquet(paths[-1])
        else:
            table.to_csv(paths[-1], sep=rng.choice(list(",;\t ")), index=False)
    files = sf.Files(paths, stride=stride, n_jobs=int(rng.integers(1, 4)))
    assert_runs_equal(collect_runs(files), expected)
    assert_runs_equal(files.read(), expected)
    assert_runs_equal([run for part in files.split() for run in collect_runs(part)], expected)


def test_compiled_parser_rounds_like_float(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=3000) * 10.0 ** rng.integers(-12, 12, 3000)
    formats = rng.choice(["%.0f", "%+.3f", "%.9f", "%.15f", "%g", "%.18E", "%.17g"], 3000)
    cells = [
        *(text % value for text, value in zip(formats, values, strict=True)),
        ".5",
        "-5.",
        "1e-320",
    ]
    (path := tmp_path / "a.txt").write_text("x\n" + "\n".join(cells) + "\n")
    assert sf.read(path)[0].ravel().tolist() == list(map(float, cells))
    path.write_text("x;y\n" + "".join(f"{cell.replace('.', ',')};1,5\n" for cell in cells))
    assert sf.read(path, "x")[0].ravel().tolist() == list(map(float, cells))
