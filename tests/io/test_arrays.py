"""Binary files, and lists and globs of files."""

import pickle
import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import specfast as sf
from specfast.io.arrays import reader as arrays
from tests.io.support import collect_runs


def assert_same_runs(actual, expected):
    assert len(actual) == len(expected)
    for actual_run, expected_run in zip(actual, expected, strict=True):
        assert_array_equal(actual_run, expected_run)


def save_arrays(path, **named):
    if path.suffix == ".npy":
        np.save(path, *named.values())
    elif path.suffix == ".npz":
        np.savez_compressed(path, **named)
    else:
        with h5py.File(path, "w") as file:
            file.update(named)
    return path


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".h5"])
@pytest.mark.parametrize("chunk_bytes", [64, 1000, 1 << 20])
@pytest.mark.parametrize(("dtype", "order"), [("<f4", "C"), (">f8", "F"), ("u1", "F")])
def test_array_round_trips_in_every_shape_and_layout(
    tmp_path, monkeypatch, suffix, chunk_bytes, dtype, order
):
    monkeypatch.setattr(arrays, "CHUNK_BYTES", chunk_bytes)
    for shape in [(70,), (70, 1), (23, 3), (4, 19, 3)]:
        array = np.array(np.arange(np.prod(shape)).reshape(shape), dtype, order=order)
        path = save_arrays(tmp_path / f"a{suffix}", x=array)
        expected = list(array) if array.ndim == 3 else [array]
        assert_same_runs(sf.read(path), expected)
        assert_same_runs(collect_runs(sf.Files(path)), expected)
        assert all(run.dtype.isnative for run in sf.read(path))
        if shape[-1] == 3:
            assert_same_runs(sf.read(path, [2, 0]), [run[:, [2, 0]] for run in expected])
        if array.ndim < 3:
            labels = list(array) if shape == (23, 3) else [array.ravel()]
            assert_same_runs(collect_runs(sf.Files(path), labels=True), labels)
            assert_same_runs(collect_runs(sf.read(path), labels=True), labels)


@pytest.mark.parametrize("suffix", [".npz", ".h5"])
def test_arrays_are_runs_or_columns(tmp_path, suffix):
    a, b = np.random.default_rng(0).normal(size=(2, 3, 8, 2))
    runs = save_arrays(tmp_path / f"runs{suffix}", run2=a[0], run10=b[0], time=np.arange(8), kT=2.5)
    assert_same_runs(collect_runs(sf.Files(runs)), [a[0], b[0]])
    assert_same_runs(sf.read(runs, key="run1*"), [b[0]])

    angles = save_arrays(tmp_path / f"angles{suffix}", phi=a, psi=b)
    with pytest.raises(ValueError, match="separate runs or quantities"):
        collect_runs(sf.Files(angles))
    assert_same_runs(collect_runs(sf.Files(angles, ["PSI", "phi"])), np.concatenate([b, a], axis=2))
    assert_same_runs(collect_runs(sf.Files(angles, key="*")), [*a, *b])
    with pytest.raises(ValueError, match=r"no array 'chi' among \['phi', 'psi'\]"):
        sf.read(angles, "chi")


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".h5"])
def test_truncated_array_is_rejected(tmp_path, suffix):
    path = save_arrays(tmp_path / f"a{suffix}", x=np.random.default_rng(0).normal(size=500))
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ValueError, match=rf"a\{suffix}: .*truncated"):
        sf.read(path)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[1], [1, 2]], object), "pickled objects"),
        (np.array(["a"]), "not real numbers"),
        (np.zeros(3, complex), "not real numbers"),
        (np.zeros((2, 2, 2, 2)), "not one or several trajectories"),
        (np.zeros((10**12, 0)), "0 columns"),
        (np.zeros((10**12, 0, 3)), "no frames"),
    ],
)
def test_invalid_arrays_are_rejected(tmp_path, array, message):
    with pytest.raises(ValueError, match=message):
        sf.read(save_arrays(tmp_path / "a.npy", x=array))


def test_arrays_appended_to_one_file_are_not_dropped(tmp_path):
    with open(tmp_path / "a.npy", "wb") as file:
        np.save(file, np.zeros(3))
        np.save(file, np.ones(3))
    with pytest.raises(ValueError, match="bytes follow the array"):
        sf.read(tmp_path / "a.npy")


def test_array_larger_than_memory_streams_but_does_not_load(tmp_path):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("x", (10**14, 2), "f8", chunks=(1000, 2))
    with pytest.raises(ValueError, match="do not fit"):
        sf.read(tmp_path / "huge.h5")
    frames, _ = next(sf.Files(tmp_path / "huge.h5").pieces())
    assert frames.nbytes <= arrays.CHUNK_BYTES


def test_streaming_memory_is_bounded(tmp_path):
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", float, (20_000_000,))
    files = sf.Files(tmp_path / "a.npy")
    tracemalloc.start()
    count = sum(len(frames) for frames, _ in files.pieces())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 20_000_000
    assert peak < 3 * arrays.CHUNK_BYTES


def test_globs_are_in_natural_order_and_survive_pickling_and_chdir(tmp_path, monkeypatch):
    for number in (10, 2, 1):
        np.save(tmp_path / f"run{number}.npy", [number])
    np.save(tmp_path / "odd[1].npy", [0])
    monkeypatch.chdir(tmp_path)
    files = sf.Files(["odd[1].npy", "run*.npy"])
    monkeypatch.chdir(tmp_path.parent)
    parts = pickle.loads(pickle.dumps(files.split()))
    assert_same_runs(collect_runs(files), [[0], [1], [2], [10]])
    assert_same_runs([collect_runs(part)[0] for part in parts], collect_runs(files))
    assert_same_runs(pickle.loads(pickle.dumps(sf.read(files.paths))), collect_runs(files))


def test_invalid_paths_and_options_are_rejected(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no file matches .*\*\.xvg"):
        sf.read(tmp_path / "*.xvg")
    with pytest.raises(ValueError, match="is a directory"):
        sf.read(tmp_path)
    with pytest.raises(ValueError, match="empty"):
        sf.read([])
    path = save_arrays(tmp_path / "a.npy", x=np.zeros((3, 2)))
    with pytest.raises(TypeError, match="colums"):
        sf.read(path, colums=[0])
    with pytest.raises(TypeError, match="names and indices"):
        sf.read(path, [0.5])
    with pytest.raises(ValueError, match="no names"):
        sf.read(path, "phi")
    with pytest.raises(ValueError, match="for molecular trajectories"):
        sf.read(path, select="name CA")


def test_readers_import_libraries_lazily():
    heavy = "{'pandas', 'mdtraj', 'h5py', 'scipy'}"
    code = f"import sys, specfast.io.files; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_archive_of_many_runs_streams_in_bounded_memory(tmp_path):
    np.savez_compressed(tmp_path / "runs.npz", *np.ones((1000, 5)), 300.0)
    tracemalloc.start()
    try:
        assert sum(1 for _ in sf.Files(tmp_path / "runs.npz").pieces()) == 1000
        assert tracemalloc.get_traced_memory()[1] < 3e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("suffix", "available_bytes", "message"),
    [(".npy", 2_000_000, "0.00401 GB do not fit in the 0.00224"), (".txt", 150_000, "0.00044 GB")],
)
def test_read_raises_before_memory_is_exhausted(
    tmp_path, monkeypatch, suffix, available_bytes, message
):
    """240 kB are loaded at the first check. Arrays state their total size, and text does not."""
    path = tmp_path / f"a{suffix}"
    np.save(path, np.ones(5000)) if suffix == ".npy" else path.write_text("1\n" * 5000)
    monkeypatch.setattr("specfast.io.chunks.MEMORY_CHECK_BYTES", 200_000)
    monkeypatch.setattr("specfast.io.chunks.get_available_memory", lambda: available_bytes)
    with pytest.raises(ValueError, match=message):
        sf.read([path] * 100)


def test_large_compressed_hdf5_arrays_are_read_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr("specfast.io.arrays.hdf5.READ_BYTES", 100)
    runs = np.random.default_rng(0).normal(size=(3, 50, 2))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("run1", data=runs[0], chunks=(7, 1), compression="gzip")
        file.update({"run2": runs, "run3": np.empty((0, 2))})
    for chunk_bytes in (300, 1 << 20):
        monkeypatch.setattr(arrays, "CHUNK_BYTES", chunk_bytes)
        for actual in (sf.read(tmp_path / "a.h5"), collect_runs(sf.Files(tmp_path / "a.h5"))):
            assert_same_runs(actual, [runs[0], *runs, np.empty((0, 2))])


@pytest.mark.parametrize("name", ["a.npy.gz", "a.h5.gz"])
def test_compressed_binary_file_is_rejected_with_the_cause(tmp_path, name):
    (tmp_path / name).write_bytes(b"\x1f\x8b")
    with pytest.raises(ValueError, match="must be decompressed first"):
        sf.read(tmp_path / name)
