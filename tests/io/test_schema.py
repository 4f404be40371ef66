"""Conforming later data to a stored schema, DataFrames, and the pairing of X and y."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import specfast as sf
from specfast.io.schema import ChunkedSource, Schema
from specfast.io.sources import resolve_trajectories
from specfast.io.tables import load_paired_tables, load_table
from tests.io.support import collect_runs

RUNS = np.random.default_rng(0).normal(size=(3, 20, 2)).round(4)
FRAMES = RUNS.reshape(-1, 2)
TABLE = pd.DataFrame(
    {"time (ps)": np.arange(60) % 20 * 2.0, "d (nm)": FRAMES[:, 0], "phi (deg)": FRAMES[:, 1]}
)
SCHEMA = Schema(("d (nm)", "phi (deg)"), ("nm", "deg"), (None, 360.0), 2.0, "ps")


@pytest.fixture(params=["path", "Runs", "DataFrame", "list", "generator", "values"])
def build_source(request, tmp_path):
    def convert_table(table):
        table.to_csv(path := tmp_path / "a.csv", index=False)
        return {
            "path": lambda: path,
            "Runs": lambda: sf.read(path),
            "DataFrame": lambda: table,
            "list": lambda: [table[:20], table[20:]],
            "generator": lambda: (part for part in (table[:40], table[40:])),
            "values": lambda: {"a": table}.values(),
        }[request.param]()

    return convert_table


def resolve_runs(source, expected=None, labels=False):
    source, schema = resolve_trajectories(source, expected, labels)
    sources = [source] if isinstance(source, ChunkedSource) else source
    return [run for item in sources for run in collect_runs(item, labels=labels)], schema


def test_schema_round_trips_and_rejects_invalid_state():
    assert Schema.decode(json.loads(json.dumps(SCHEMA.encode()))) == SCHEMA
    assert Schema.decode(None) == Schema.decode(Schema().encode()) == Schema()
    for change in ({"names": ["a"]}, {"time_step": -1}, {"periods": [1, "a"]}, {"names": [1, 2]}):
        with pytest.raises(ValueError, match="invalid saved schema"):
            Schema.decode(SCHEMA.encode() | change)


def test_every_source_gives_the_same_schema_and_runs(build_source):
    runs, schema = resolve_runs(build_source(TABLE))
    assert_array_equal(runs, RUNS)
    assert schema == SCHEMA


def test_later_source_is_matched_by_name(build_source):
    table = TABLE.assign(extra=1.5).iloc[:, ::-1].rename(columns={"d (nm)": "D"})
    table["time (ns)"] = table.pop("time (ps)") / 1000
    runs, schema = resolve_runs(build_source(table), SCHEMA)
    assert_array_equal(runs, RUNS)
    assert schema == SCHEMA


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("d (nm)", "r (nm)", "do not match the columns"),
        ("d (nm)", "d (Å)", "unit 'å', but 'nm'"),
        ("phi (deg)", "phi (rad)", "unit 'rad', but 'deg'"),
        ("time (ps)", "time (ns)", "time step is 2 ns, but 2 ps"),
    ],
)
def test_mismatch_raises_with_the_cause(build_source, old, new, message):
    with pytest.raises(ValueError, match=message):
        resolve_runs(build_source(TABLE.rename(columns={old: new})), SCHEMA)


def test_columns_by_index_are_matched_by_position(tmp_path):
    TABLE.set_axis(["time", "a", "b"], axis=1).to_csv(path := tmp_path / "a.csv", index=False)
    assert_array_equal(resolve_runs(sf.Files(path, [0, 1]), SCHEMA)[0], RUNS)


def test_split_parts_keep_the_expected_order_after_pickling(tmp_path):
    for index in range(2):
        TABLE.iloc[:, ::-1].to_csv(tmp_path / f"{index}.csv", index=False)
    parts = pickle.loads(pickle.dumps(sf.Files(tmp_path / "*.csv").conform(SCHEMA).split()))
    assert_array_equal(collect_runs(parts[1]), RUNS)
    assert_array_equal(load_table(parts[1]).values, FRAMES)


@pytest.mark.parametrize(
    "frame",
    [
        TABLE.convert_dtypes(),
        TABLE.convert_dtypes(dtype_backend="pyarrow"),
        TABLE.astype(object),
        TABLE.set_index("time (ps)"),
        TABLE.iloc[:, 1:].assign(run=np.repeat(list("abc"), 20)).set_index("run"),
        TABLE.assign(replica=np.arange(60) // 20).sort_values("time (ps)", kind="stable"),
        pd.concat([pd.DataFrame(run) for run in RUNS]),
        pd.concat({name: pd.DataFrame(run) for name, run in zip("abc", RUNS, strict=True)}),
    ],
)
def test_dataframe_layouts_and_dtypes_give_the_runs(frame):
    assert_array_equal(resolve_runs(frame)[0], RUNS)


def test_series_and_label_columns_are_runs():
    labels = np.random.default_rng(0).integers(3, size=(3, 20))
    series = pd.concat([pd.Series(run, name="state") for run in labels])
    wide = pd.DataFrame(labels.T, columns=["run0", "run1", "run2"]).astype("Int8")
    for source in (series, wide):
        assert_array_equal(resolve_runs(source, labels=True)[0], labels)
    assert_array_equal(resolve_trajectories(pd.DataFrame(labels), labels=True)[0], labels)


def test_misleading_arrays_are_rejected():
    walks = np.random.default_rng(0).normal(size=(100, 40)).cumsum(axis=1)
    with pytest.raises(ValueError, match=r"list\(x\)"):
        resolve_trajectories(walks)
    with pytest.raises(ValueError, match="like time"):
        resolve_trajectories([np.c_[np.arange(60), FRAMES]])
    for array in (walks.T, walks + 50 * np.arange(40), FRAMES):
        assert resolve_trajectories(array)[0] is array


def test_regression_keeps_every_row_of_a_dataframe():
    table = load_table(TABLE)
    assert_array_equal(table.values, FRAMES)
    assert table.run_lengths == [20, 20, 20]
    shuffled = TABLE.sample(frac=1, random_state=0)
    table = load_table(shuffled.iloc[:, ::-1], SCHEMA)
    assert_array_equal(table.values, FRAMES[shuffled.index])
    assert load_table(shuffled).schema.names == SCHEMA.names
    assert table.run_indices is None


@pytest.mark.parametrize("times", [np.tile([10, 20, 30], 20), np.exp(FRAMES[:, 0])])
def test_regression_keeps_a_measured_time_as_a_feature(times):
    table = load_table(pd.DataFrame({"time": times, "x": FRAMES[:, 1]}))
    assert_array_equal(table.values, np.c_[times, FRAMES[:, 1]])


def test_regression_rejects_a_text_predictor():
    with pytest.raises(ValueError, match="'solvent' has the dtype"):
        load_table(TABLE.assign(solvent="water"))


def write_series(path, times, unit="ps", scale=1):
    np.savetxt(path, np.c_[np.divide(times, scale), np.sin(times)], header=f"time({unit}) x")
    return path


@pytest.mark.parametrize(
    ("x_times", "y_times", "row_count"),
    [
        ([range(100)], [range(1, 101)], 99),
        ([range(0, 100, 10)], [range(100)], 10),
        ([range(100), range(50)], [range(0, 100, 5), range(0, 40, 5)], 28),
        ([range(50), range(49, 100)], [range(100)], 101),
    ],
)
def test_rows_are_paired_by_time(tmp_path, x_times, y_times, row_count):
    X = [write_series(tmp_path / f"x{i}.dat", times) for i, times in enumerate(x_times)]
    y = [write_series(tmp_path / f"y{i}.dat", times, "ns", 1000) for i, times in enumerate(y_times)]
    pair = load_paired_tables(X, y)
    assert_array_equal(pair.X.values[:, 0], pair.y.values)
    assert len(pair.y.values) == sum(pair.X.run_lengths) == row_count


@pytest.mark.parametrize("y_times", [range(100, 200), range(0, 200, 2)])
def test_incompatible_times_are_rejected_unless_ignored(tmp_path, y_times):
    X, y = write_series(tmp_path / "x.dat", range(100)), write_series(tmp_path / "y.dat", y_times)
    with pytest.raises(ValueError, match=r"times 0 to 99.*time=False"):
        load_paired_tables(X, y)
    assert load_paired_tables(X, sf.Files(y, time=False)).x_rows is None


def test_runs_are_paired_by_order_and_length(tmp_path):
    for index in (1, 2, 10):
        np.save(tmp_path / f"x{index}.npy", FRAMES[: 20 + index])
        np.save(tmp_path / f"y{index}.npy", FRAMES[: 20 + index, 0])
    pattern = str(tmp_path / "x*.npy")
    assert load_paired_tables(pattern, str(tmp_path / "y*.npy")).y.values.shape == (73,)
    with pytest.raises(ValueError, match=r"x2\.npy would be paired with .*y10\.npy"):
        load_paired_tables(pattern, sorted(tmp_path.glob("y*.npy")))
    np.savez(tmp_path / "y.npz", *(FRAMES[:length, 0] for length in (22, 21, 30)))
    with pytest.raises(ValueError, match="X has 21 rows, but y has 22"):
        load_paired_tables(pattern, tmp_path / "y.npz")
