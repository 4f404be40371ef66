"""Speed-up from one thread to every core, and the serial fraction that Amdahl's law implies.

    python -m benchmarks.resources.threads [PATTERN ...]

Memory bandwidth and contention count as serial work here, so the fraction is an upper bound.
The same law, applied to the mean number of busy cores, omits those and gives a lower bound.
"""

import argparse
import time
from fnmatch import fnmatch
from functools import partial

import numpy as np

import specfast as sf
from benchmarks.timing.cases.molecules import TrajectoryFiles, build_protein
from benchmarks.timing.cases.oom import fit_and_solve, generate_frames, generate_labels
from benchmarks.timing.compare import measure_best_time
from specfast._runtime.threads import get_thread_count


def prepare_oom(estimator, generate_runs, fit=fit_and_solve, **parameters):
    def prepare():
        runs = generate_runs()
        return lambda n_jobs: fit(estimator(n_jobs=n_jobs, **parameters), runs)

    return prepare


def prepare_regressor(estimator, shape, **parameters):
    def prepare():
        X = np.random.default_rng(0).standard_normal(shape)
        y = np.tanh(X[:, :3].sum(axis=1))
        return lambda n_jobs: estimator(n_jobs=n_jobs, **parameters).fit(X, y)

    return prepare


def prepare_xtc():
    files = TrajectoryFiles(build_protein(1000, 100), 48)
    return lambda n_jobs: sf.BinlessOOM(1, n_jobs=n_jobs).fit(files.open())


CASES = {
    "labels, 1e8 frames": prepare_oom(sf.DiscreteOOM, lambda: generate_labels(10**8, 100), lag=1),
    "labels, 1e8 frames, unsolved": prepare_oom(
        sf.DiscreteOOM, lambda: generate_labels(10**8, 100), sf.DiscreteOOM.fit, lag=1
    ),
    "frames, 1e7 x 4, lag 1": prepare_oom(sf.BinlessOOM, lambda: generate_frames(10**7), lag=1),
    "frames, 1e7 x 4, automatic lag": prepare_oom(sf.BinlessOOM, lambda: generate_frames(10**7)),
    "XTC files, 48,000 frames of 1,900 atoms": prepare_xtc,
    "KernelPLS, 8,000 x 1,000": prepare_regressor(sf.KernelPLS, (8000, 1000)),
    "KernelPLS, 10,000 x 10": prepare_regressor(sf.KernelPLS, (10_000, 10)),
    "PLS, 10 folds, 20,000 x 1,000": prepare_regressor(sf.PLS, (20_000, 1000)),
}


def measure_busy_cores(call):
    """CPU time over elapsed time."""
    start, cpu_start = time.perf_counter(), time.process_time()
    call()
    return (time.process_time() - cpu_start) / (time.perf_counter() - start)


def compute_serial_fraction(speedup, core_count):
    return max((core_count / speedup - 1) / (core_count - 1), 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'Kernel*'")
    patterns, core_count = parser.parse_args().patterns, get_thread_count(None)
    if core_count < 2:
        parser.error("this needs at least 2 cores")
    print(f"| Fit | 1 thread | {core_count} threads | Speed-up | Serial fraction | From CPU time |")
    print("|---|---|---|---|---|---|")
    for name, prepare in CASES.items():
        if any(fnmatch(name, pattern) for pattern in patterns):
            fit = prepare()
            serial, parallel = (
                measure_best_time(partial(fit, count), 1.0)[0] for count in (1, core_count)
            )
            busy_cores = max(measure_busy_cores(partial(fit, core_count)) for _ in range(2))
            upper, lower = (
                compute_serial_fraction(speedup, core_count)
                for speedup in (serial / parallel, busy_cores)
            )
            print(
                f"| {name} | {serial:.3g} s | {parallel:.3g} s | {serial / parallel:.2f}x "
                f"| {upper:.0%} | {lower:.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
