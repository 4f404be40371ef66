"""Print the accuracy suite: python -m benchmarks.accuracy [PROBLEM, PATTERN or GROUP ...]"""

import argparse
from collections import defaultdict
from fnmatch import fnmatch

import numpy as np

from benchmarks.accuracy import measure
from benchmarks.accuracy.baselines import BASELINES, LONG_LAG_MARKOV
from benchmarks.accuracy.problems import PROBLEMS
from benchmarks.accuracy.tables import print_head, print_row

DEEPTIME_REPEATS = 20  # a fit takes seconds where there are hundreds of labels
BASELINE_SETS = {"none": (), "fast": tuple(BASELINES)[:-1], "all": tuple(BASELINES)}


def format_number(value, style=".3f"):
    return "" if np.isnan(value) else format(value, style)


def format_error(errors):
    missing = np.isnan(errors).mean()
    return format_number(measure.compute_rms(errors)) + (
        f" ({missing:.0%} raised)" if missing else ""
    )


def print_problems(problems):
    print_head("Group", "System", "Runs x frames", "Lag", "Order", "Truth")
    for problem in problems:
        shortest, longest = problem.lengths.min(), problem.lengths.max()
        frames = f"{shortest:,} to " * int(shortest < longest) + f"{longest:,}"
        cells = problem.group, problem.description, f"{len(problem.lengths):,} x {frames}"
        print_row(
            problem.name, *cells, problem.lag, problem.order, format_number(problem.system.truth())
        )


def print_errors(problems, repeats, baselines):
    """The error of each method at the problem's own lag."""
    print_head(*baselines, "specfast", *(["Over Markov"] if baselines else []))
    ratios = defaultdict(list)
    for problem in problems:
        ours = measure.measure_errors(problem, repeats, problem.lag)
        if not baselines:
            print_row(problem.name, format_error(ours))
            continue
        # Asked for apart, the fast baselines share one cache entry between both sets.
        errors = measure.measure_baseline_errors(problem, repeats, BASELINE_SETS["fast"])
        if "deeptime" in baselines:
            errors |= measure.measure_baseline_errors(
                problem, min(repeats, DEEPTIME_REPEATS), ["deeptime"]
            )
        ratios[problem.group].append(
            ratio := measure.compute_rms(ours) / measure.get_markov_error(errors)
        )
        print_row(problem.name, *map(format_error, [*errors.values(), ours]), f"{ratio:.2f}")
    print()
    for group, values in ratios.items():
        mean = measure.compute_geometric_mean(values)
        print(f"{group}: geometric mean {mean:.2f}, worst {np.max(values):.2f}")


def print_defaults(problems, repeats, with_fixed_lags):
    """The error at lag="auto", and whether the standard errors are right."""
    fixed_titles = ["Best fixed lag", "Its error", "Auto over best"] if with_fixed_lags else []
    bars = ["Covered", "Std over error"]
    print_head("Median lag", "Error", *bars, "Timescale error", *bars, *fixed_titles)
    ratios = defaultdict(list)
    for problem in problems:
        lags, populations, times, _ = measure.measure_defaults(problem, repeats)
        selected = lags[~np.isnan(lags)]
        cells = [f"{np.median(selected):.0f}" if len(selected) else ""]
        for error, answers in (
            (format_error(populations[0]), populations),
            (format_number(measure.compute_rms(times[0]), ".0%"), times),
        ):
            coverage, padding = measure.compute_coverage(*answers)
            cells += [error, format_number(coverage, ".0%"), format_number(padding, ".2f")]
        if with_fixed_lags:
            lag, best = measure.find_best_fixed_lag(problem, repeats)
            ratios[problem.group].append(ratio := measure.compute_rms(populations[0]) / best)
            cells += [lag, format_number(best), f"{ratio:.2f}"]
        print_row(problem.name, *cells)
    print()
    for group, values in ratios.items():
        print(f"{group}: auto over best, mean {np.mean(values):.2f}, worst {np.max(values):.2f}")


def print_proteins(problems, repeats):
    """The default beside the closest baselines. A draw that raises counts as the raw average."""
    baselines = "Raw average", LONG_LAG_MARKOV, "RiteWeight"
    print_head(*baselines, "specfast", "Covered", "Std over error", "Raised", "Timescale ratio")
    summaries = defaultdict(list)
    for problem in problems:
        _, (errors, stds), times, others = measure.measure_defaults(problem, repeats, baselines)
        is_raised = np.isnan(errors)
        rms = [
            *map(measure.compute_rms, others),
            measure.compute_rms(np.where(is_raised, others[0], errors)),
        ]
        coverage, padding = measure.compute_coverage(errors, stds)
        ratio = np.nanmedian(times[0]) + 1
        cells = f"{coverage:.0%}", f"{padding:.2f}", f"{is_raised.mean():.0%}", f"{ratio:.2f}"
        print_row(problem.name, *map(format_number, rms), *cells)
        summaries[problem.group].append(
            [*np.log(rms[3] / np.array(rms[1:3])), coverage, is_raised.mean(), abs(np.log(ratio))]
        )
    print()
    for group, rows in summaries.items():
        markov, riteweight, coverage, raised, timescale = np.mean(rows, axis=0)
        print(
            f"{group}: error over Markov {np.exp(markov):.2f} and over RiteWeight "
            f"{np.exp(riteweight):.2f}, covered {coverage:.0%}, raised {raised:.1%}, "
            f"timescale log error {timescale:.2f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'line*' or primary")
    parser.add_argument("--repeats", type=int, default=50)
    parser.add_argument(
        "--baselines", choices=BASELINE_SETS, default="all", help="fast omits deeptime"
    )
    parser.add_argument(
        "--only",
        choices=["problems", "errors", "defaults", "lags", "proteins"],
        help="one table: the problems; errors at each problem's lag; lag='auto' with its error "
        "bars; that beside the best fixed lag; or that beside the long-lag Markov model",
    )
    arguments = parser.parse_args()
    selected = [
        problem
        for problem in PROBLEMS.values()
        if any(fnmatch(problem.name, p) or p == problem.group for p in arguments.patterns)
    ]
    if not selected:
        parser.error(f"no such problem or group; the problems are {', '.join(PROBLEMS)}")
    problems = [problem for problem in selected if problem.is_available]
    if len(problems) < len(selected):
        print(f"{len(selected) - len(problems)} problems are left out: SPECFAST_DATA is not set\n")

    if arguments.only in (None, "problems"):
        print_problems(problems)
        print()
    proteins = [problem for problem in problems if problem.group.startswith("protein")]
    if arguments.only == "proteins" or (arguments.only is None and proteins):
        print_proteins(problems if arguments.only else proteins, arguments.repeats)
        print()
    if arguments.only is None:
        problems = [problem for problem in problems if not problem.group.startswith("protein")]
    if arguments.only in (None, "errors"):
        print_errors(problems, arguments.repeats, BASELINE_SETS[arguments.baselines])
        print()
    if arguments.only in (None, "defaults", "lags"):
        print_defaults(problems, arguments.repeats, arguments.only != "defaults")


if __name__ == "__main__":
    main()
