"""`specfast.read` alone, compared with a library call that validates less."""

import gzip
from functools import partial

import numpy as np

import specfast as sf
from benchmarks.timing.cases import BenchmarkPair, register_case
from benchmarks.timing.cases.files import TemporaryFiles, compute_max_difference


def build_text_pair(shape, separator, suffix):
    import pandas

    def write_file(path, table):
        rows = (separator.join(["%.6f"] * shape[1]) + "\n") * shape[0] % tuple(table.ravel())
        path.write_bytes(gzip.compress(rows.encode(), 3) if ".gz" in suffix else rows.encode())

    files = TemporaryFiles([np.random.default_rng(0).normal(size=shape)], write_file, suffix)
    return BenchmarkPair(
        lambda: sf.read(files.pattern)[0],
        lambda: pandas.read_csv(*files.list_paths(), sep=separator, header=None).to_numpy(),
        compute_max_difference,
    )


def build_hdf5_pair(run_count, frame_count):
    import h5py

    def write_file(path, runs):
        with h5py.File(path, "w") as file:
            file.update({f"run{number:05}": run for number, run in enumerate(runs)})

    def run_baseline():
        with h5py.File(*files.list_paths()) as file:
            return [file[name][()] for name in file]

    files = TemporaryFiles(
        [np.random.default_rng(0).normal(size=(run_count, frame_count, 4))], write_file, ".h5"
    )
    return BenchmarkPair(
        lambda: sf.read(files.pattern),
        run_baseline,
        lambda actual, expected: max(map(compute_max_difference, actual, expected, strict=True)),
    )


for name, description, baseline, build_pair, *arguments in [
    ("read-wide", "CSV, 2,000 x 2,349", "pandas", build_text_pair, (2000, 2349), ",", ".csv"),
    ("read-long", "text, 1,000,000 x 3", "pandas", build_text_pair, (10**6, 3), " ", ".dat"),
    ("read-gzip", "gzip, 1,000,000 x 3", "pandas", build_text_pair, (10**6, 3), " ", ".dat.gz"),
    ("read-hdf5", "HDF5, 3,000,000 x 4", "h5py", build_hdf5_pair, 1, 3_000_000),
    ("read-hdf5-runs", "HDF5, 2,000 arrays of 100 x 4", "h5py", build_hdf5_pair, 2000, 100),
]:
    register_case(name, f"`read`, {description}", baseline=baseline, target=1)(
        partial(build_pair, *arguments)
    )
