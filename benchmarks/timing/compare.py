"""Time each case beside its baseline.

python -m benchmarks.timing.compare [NAME or PATTERN ...]
"""

import argparse
import time
from fnmatch import fnmatch

from threadpoolctl import threadpool_info

from benchmarks.timing.cases import get_all_cases
from specfast import _core

# Idle BLAS threads spin for a while, and would take a core from whoever runs next.
SETTLE_SECONDS = 0.15
# A first call pays for fresh memory, so there is a second unless it would take this long.
SLOW_SECONDS = 5
MAX_CALLS = 200


def measure_best_time(call, budget):
    """The shortest of as many calls as fit in `budget` seconds, and the call's result."""
    time.sleep(SETTLE_SECONDS)
    times = []
    while len(times) < MAX_CALLS and sum(times) < (SLOW_SECONDS if len(times) < 2 else budget):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'discrete-*'")
    parser.add_argument("--budget", type=float, default=2.0, help="seconds of repeats per side")
    parser.add_argument("--isa", choices=_core.get_supported_isas(), help="our instruction set")
    arguments = parser.parse_args()
    if arguments.isa:
        _core.select_isa(arguments.isa)

    for blas in threadpool_info():
        if blas["user_api"] == "blas":
            kernel = blas.get("architecture", blas["internal_api"])
            print(f"BLAS {blas['version']}: {kernel} kernel, {blas['num_threads']} threads")
    print(f"specfast: {_core.get_active_isa()}\n")
    print("| Case | What | Baseline | Its time | specfast | Ratio | Target | Difference |")
    print("|---|---|---|---|---|---|---|---|")
    for case in get_all_cases().values():
        if not any(fnmatch(case.name, pattern) for pattern in arguments.patterns):
            continue
        pair = case.prepare()
        ours, our_result = measure_best_time(pair.ours, arguments.budget)
        theirs, their_result = measure_best_time(pair.baseline, arguments.budget)
        difference = f"{pair.difference(our_result, their_result):.0e}" if pair.difference else ""
        verdict = "" if theirs / ours >= case.target else " (missed)"
        print(
            f"| {case.name} | {case.description} | {case.baseline} | {theirs:.3g} s | {ours:.3g} s "
            f"| {theirs / ours:.2f}x | {case.target:.3g}x{verdict} | {difference} |",
            flush=True,
        )
        del pair, our_result, their_result


if __name__ == "__main__":
    main()
