"""Time and added memory at an input and at ten times it.

    python -m benchmarks.resources.scaling [PATTERN ...]

The time is the shortest of a few calls. The memory is the first call's, and includes its result but
not its input. This needs Linux.
"""

import argparse
import tempfile
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import specfast as sf
from benchmarks.resources.memory import measure_cost
from benchmarks.timing.cases.files import write_colvar
from benchmarks.timing.cases.oom import generate_frames, generate_labels
from benchmarks.timing.cases.regression import make_data
from benchmarks.timing.compare import measure_best_time

SECONDS_OF_REPEATS = 0.3


class Case(NamedTuple):
    name: str
    # What grows, with {} for its size.
    what: str
    size: int
    # From a size to the call that is measured.
    prepare: Callable[[int], Callable[[], object]]
    # How many times the work of the small input the large one needs.
    needed: str = "10x"


def fit_and_solve(estimator, make):
    """Asking for the timescales makes the model solve."""
    return lambda size: partial(lambda data: estimator.fit(data).timescales(), make(size))


def prepare_query(estimator, make, query):
    def prepare(size):
        data = make(size)
        estimator.fit(data).timescales()
        return partial(query, estimator, data)

    return prepare


def prepare_fit(estimator, n_columns):
    return lambda size: partial(estimator.fit, *make_data(size, n_columns)[:2])


def prepare_kernel_prediction(size):
    X, y, _ = make_data(size + 5000, 10)
    return partial(sf.KernelPLS(20).fit(X[:5000], y[:5000]).predict, X[5000:])


def prepare_functional_mode(size):
    X, y, _ = make_data(size, 300, np.float32)
    xyz = 0.05 * X.reshape(size, 100, 3) + np.random.default_rng(0).normal(size=(100, 3))
    return partial(sf.FunctionalModes().fit, xyz.astype(np.float32), y)


def prepare_text_fit(size):
    """Reads one file as often as it takes, which spares the disk."""
    directory, in_file = tempfile.TemporaryDirectory(), min(size, 100_000)
    write_colvar(Path(directory.name, "COLVAR"), generate_frames(in_file, 2))
    return lambda: sf.BinlessOOM(1).fit(
        sf.Files(Path(directory.name, "COLVAR")) for _ in range(size // in_file)
    )


def states(size):
    return generate_labels(size, 100, dtype=np.int32)


def short_runs(size):
    return list(generate_frames((size, 50)))


def first(values):
    return values[:, 0]


LABELS, FRAMES = "{} frames of 100 states", "{} frames of 4 columns"
QUERIES = {
    "weights": lambda oom, data: oom.weights(data),
    "expectation": lambda oom, data: oom.expectation(first, data, return_std=True),
    "free_energy": lambda oom, data: oom.free_energy(data, 50, coordinates=[0, 1]),
    "correlation": lambda oom, data: oom.correlation(first, first, data, [1, 10, 100]),
    "tica": lambda oom, data: oom.tica(data, 10),
}
CASES = [
    Case("DiscreteOOM(lag=1).fit", LABELS, 10**7, fit_and_solve(sf.DiscreteOOM(1), states)),
    Case("DiscreteOOM().fit", LABELS, 10**7, fit_and_solve(sf.DiscreteOOM(), states)),
    Case(
        "DiscreteOOM.weights",
        LABELS,
        5 * 10**6,
        prepare_query(sf.DiscreteOOM(1), states, QUERIES["weights"]),
    ),
    Case("BinlessOOM(lag=1).fit", FRAMES, 10**6, fit_and_solve(sf.BinlessOOM(1), generate_frames)),
    Case("BinlessOOM().fit", FRAMES, 10**6, fit_and_solve(sf.BinlessOOM(), generate_frames)),
    Case(
        "BinlessOOM().fit",
        "{} runs of 50 frames",
        20_000,
        fit_and_solve(sf.BinlessOOM(), short_runs),
    ),
    Case("BinlessOOM(lag=1).fit", "{} frames in text files", 10**6, prepare_text_fit),
    *(
        Case(
            f"BinlessOOM.{name}",
            FRAMES,
            10**6,
            prepare_query(sf.BinlessOOM(1), generate_frames, query),
        )
        for name, query in QUERIES.items()
    ),
    Case("PLS().fit", "{} x 50", 200_000, prepare_fit(sf.PLS(), 50)),
    Case("PLS(20).fit", "{} x 2,349", 2000, prepare_fit(sf.PLS(20), 2349)),
    Case("CorrectedPLS().fit", "{} x 50", 100_000, prepare_fit(sf.CorrectedPLS(), 50)),
    Case("KernelPLS().fit", "{} x 1", 100_000, prepare_fit(sf.KernelPLS(), 1)),
    Case("KernelPLS().fit", "{} x 10", 1500, prepare_fit(sf.KernelPLS(), 10), "100x"),
    Case("KernelPLS.predict", "{} x 10, fitted to 5,000", 20_000, prepare_kernel_prediction),
    Case("FunctionalModes().fit", "{} frames of 100 atoms", 10_000, prepare_functional_mode),
]


def measure(case, size):
    call = case.prepare(size)
    added, seconds = measure_cost(call)
    return added, min(seconds, measure_best_time(call, SECONDS_OF_REPEATS)[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'Kernel*'")
    patterns = parser.parse_args().patterns
    print("| Call | Input | Time | At ten times | Growth | Work | Added memory | At ten times |")
    print("|---|---|---|---|---|---|---|---|")
    for case in CASES:
        if not any(fnmatch(case.name, pattern) for pattern in patterns):
            continue
        # Imports are no part of a call's cost.
        case.prepare(case.size // 10)()
        (small_memory, small), (large_memory, large) = (
            measure(case, size) for size in (case.size, 10 * case.size)
        )
        print(
            f"| `{case.name}` | {case.what.format(f'{case.size:,}')} | {small:.3g} s "
            f"| {large:.3g} s | {large / small:.1f}x | {case.needed} "
            f"| {small_memory:.0f} MB | {large_memory:.0f} MB |",
            flush=True,
        )


if __name__ == "__main__":
    main()
