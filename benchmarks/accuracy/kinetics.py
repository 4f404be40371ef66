"""Kinetics of Trp-cage against its exact values, and adaptive sampling beside least counts.

python -m benchmarks.accuracy.kinetics {transitions,restarts} [--repeats N] [--seed N]

Every draw has its own observation map, so another seed gives other problems.
"""

import argparse
from functools import cache

import numpy as np

import specfast as sf
from benchmarks.accuracy.proteins import load_archive, load_trpcage
from benchmarks.accuracy.tables import print_head, print_row

FOLDED_RMSD, UNFOLDED_RMSD = 0.2, 0.6
COLUMN_NOISE = 0.5
ROUND_COUNT, RUNS_PER_ROUND, FRAMES_PER_RUN = 10, 400, 200
# The starts, and the numbers of columns, runs and frames.
TRANSITION_PROBLEMS = [
    ("uniform", 12, 4500, 180),
    ("adaptive", 14, 3600, 220),
    ("folded", 15, 4000, 240),
]
# The number of labels and their noise. Without noise, they are bins of the RMSD.
RESTART_PROBLEMS = [(20, None), (30, 0.5), (80, 0.3)]


def is_folded(frames):
    return frames[:, 0] < FOLDED_RMSD


def is_unfolded(frames):
    return frames[:, 0] > UNFOLDED_RMSD


@cache
def compute_exact_kinetics():
    """The times to unfold and to fold, the rate of unfolding, and each state's committor."""
    chain, arrays = load_trpcage()[0], load_archive("trpcage_synd.npz")
    folded, unfolded = (chain.stationary * arrays[name] for name in ("folded", "unfolded"))
    committor = arrays["committor"]
    rate = folded @ (chain.transitions @ committor) / (chain.stationary @ (1 - committor))
    unfolding_time = np.average(arrays["time_to_unfolded"], weights=folded)
    folding_time = np.average(arrays["time_to_folded"], weights=unfolded)
    return np.array([unfolding_time, folding_time, rate]), committor


def build_labels(label_count, noise, rng):
    chain, rmsd = load_trpcage()
    if noise is None:
        return np.digitize(rmsd, np.arange(1, label_count) / label_count)
    return chain.build_labels(label_count, noise, rng)


def measure_transitions(start, column_count, run_count, frame_count, rng):
    """Two passage times and a rate over their exact values, their errors, and the committor's."""
    chain, rmsd = load_trpcage()
    shape = run_count, frame_count
    if start == "adaptive":
        hidden = chain.simulate_adaptively(build_labels(20, None, rng), rmsd.argmin(), *shape, rng)
    elif start == "uniform":
        hidden = chain.simulate_from(np.ones(len(rmsd)), *shape, rng)
    else:
        hidden = chain.simulate_from(chain.stationary / np.where(rmsd < 0.25, 1, 100), *shape, rng)
    columns = np.column_stack([rmsd, chain.build_columns(column_count - 1, 0.4, rng)])
    runs = columns.astype(np.float32)[hidden]
    runs[..., 1:] += COLUMN_NOISE * rng.standard_normal(runs[..., 1:].shape, np.float32)

    oom, (exact, committor) = sf.BinlessOOM().fit(runs), compute_exact_kinetics()
    estimates = [
        oom.compute_passage_time(is_folded, is_unfolded, runs, return_std=True),
        oom.compute_passage_time(is_unfolded, is_folded, runs, return_std=True),
        oom.compute_rate(is_folded, is_unfolded, runs, return_std=True),
    ]
    errors = oom.compute_committor(is_folded, is_unfolded, runs) - committor[hidden]
    return *(np.transpose(estimates) / exact), np.abs(errors).mean()


def print_transitions(repeats, seed):
    titles = "Unfolding time", "Folding time", "Both", "Covered", "Rate", "Covered", "Committor"
    print_head(*titles)
    for problem in TRANSITION_PROBLEMS:
        rng = np.random.default_rng([seed, *problem[1:]])
        draws = [measure_transitions(*problem, rng) for _ in range(repeats)]
        ratios, stds, committor_errors = map(np.array, zip(*draws, strict=True))
        squares = np.mean(np.log(ratios) ** 2, axis=0)
        coverages = np.mean(np.abs(ratios - 1) <= 2 * stds, axis=0)
        print_row(
            "{} starts, {} columns, {:,} x {}".format(*problem),
            *(f"{np.sqrt(square):.2f}" for square in (*squares[:2], squares[:2].mean())),
            f"{coverages[:2].mean():.0%}",
            f"{np.sqrt(squares[2]):.2f}",
            f"{coverages[2]:.0%}",
            f"{committor_errors.mean():.3f}",
        )


def simulate_with_restart_frames(labels, rng):
    chain, rmsd = load_trpcage()
    hidden = chain.simulate(np.full(RUNS_PER_ROUND, rmsd.argmin()), FRAMES_PER_RUN, rng)
    for _ in range(ROUND_COUNT - 1):
        runs = labels[hidden]
        indices = sf.DiscreteOOM().fit(runs).select_restart_frames(runs, RUNS_PER_ROUND)
        hidden = np.vstack([hidden, chain.simulate(hidden[*indices.T], FRAMES_PER_RUN, rng)])
    return labels[hidden]


def simulate_with_least_counts(labels, rng):
    """Frames are drawn in inverse proportion to the count of their label."""
    chain, rmsd = load_trpcage()
    shape = ROUND_COUNT * RUNS_PER_ROUND, FRAMES_PER_RUN
    return labels[chain.simulate_adaptively(labels, rmsd.argmin(), *shape, rng, ROUND_COUNT)]


def measure_population_error(labels, runs):
    """For the smaller side of the slowest mode. If that raises, the unweighted average's."""
    chain = load_trpcage()[0]
    in_region = np.bincount(labels, chain.stationary * chain.eigenfunctions[:, 0]) > 0
    try:
        population = sf.DiscreteOOM().fit(runs).expectation(in_region.take)
    except sf.InsufficientData:
        population = in_region[runs].mean()
    return population - chain.stationary @ in_region[labels]


def print_restarts(repeats, seed):
    print_head("Least counts", "select_restart_frames", "Ratio")
    for label_count, noise in RESTART_PROBLEMS:
        rng, errors = np.random.default_rng([seed, label_count]), []
        for _ in range(repeats):
            labels = build_labels(label_count, noise, rng)
            strategies = simulate_with_least_counts, simulate_with_restart_frames
            errors.append([measure_population_error(labels, f(labels, rng)) for f in strategies])
        baseline, ours = np.sqrt(np.mean(np.square(errors), axis=0))
        name = f"{label_count} {'RMSD bins' if noise is None else 'labels'}"
        print_row(name, f"{baseline:.3f}", f"{ours:.3f}", f"{ours / baseline:.2f}")


def main():
    tables = {"transitions": print_transitions, "restarts": print_restarts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--repeats", type=int, default=16)
    parser.add_argument("--seed", type=int, default=100)
    arguments = parser.parse_args()
    tables[arguments.table](arguments.repeats, arguments.seed)


if __name__ == "__main__":
    main()
