"""The memory that a fit adds while it streams files.

    python -m benchmarks.resources.streaming [SOURCE ...]

Each fit runs in a process of its own. It reads one file of up to 1e8 frames as often as it takes to
reach the number asked for, which spares the disk. The target is 200 MB. This needs Linux.
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import specfast as sf
from benchmarks.resources.memory import measure_cost

SOURCES = ["labels.npy", "labels.txt", "frames.npy", "frames.txt"]
SIMULATED_FRAMES = 10**6
MAX_FRAMES_PER_FILE = 10**8


def write(path, n_frames):
    if path.stem == "labels":
        chain = sf.datasets.HiddenMarkovChain.random(n_hidden=5, n_labels=100, timescale=20)
        run = chain.simulate(1, SIMULATED_FRAMES)[0].astype(np.int32)
    else:
        run = sf.datasets.DoubleWell().simulate(1, SIMULATED_FRAMES)[0, :, 0].astype(np.float32)
    with open(path, "wb") as file:
        if path.suffix == ".npy":
            header = {"descr": run.dtype.str, "fortran_order": False, "shape": (n_frames,)}
            np.lib.format.write_array_header_1_0(file, header)
            content = run.tobytes()
        else:
            content = "".join(f"{value:.5g}\n" for value in run.tolist()).encode()
        file.writelines([content] * (n_frames // SIMULATED_FRAMES))


def fit(paths):
    """The megabytes added, readers' imports included, and the seconds taken."""
    model = sf.DiscreteOOM(lag=1) if paths[0].stem == "labels" else sf.BinlessOOM(lag=1)
    return measure_cost(lambda: model.fit(map(sf.Files, paths)))


def measure(source, n_frames):
    in_file = min(n_frames, MAX_FRAMES_PER_FILE)
    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(1, get_context("spawn")) as process,
    ):
        write(path := Path(directory, source), in_file)
        return process.submit(fit, [path] * (n_frames // in_file)).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", default=SOURCES, help=", ".join(SOURCES))
    parser.add_argument("--frames", type=float, nargs="+", default=[1e6, 1e9], help="powers of ten")
    arguments = parser.parse_args()
    print("| Source | Frames | Added memory | Time | Per frame |\n|---|---|---|---|---|")
    for source in arguments.sources:
        for n_frames in arguments.frames:
            added, seconds = measure(source, int(n_frames))
            print(
                f"| {source} | {n_frames:.0e} | {added:.0f} MB | {seconds:.3g} s "
                f"| {1e9 * seconds / n_frames:.3g} ns |",
                flush=True,
            )


if __name__ == "__main__":
    main()
