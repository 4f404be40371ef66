"""NumPy work on each fold, in threads. A fold's result does not depend on the other folds."""

import math
from collections.abc import Callable, Sequence

from specfast._runtime.parallel import map_in_threads

# From this size on, a pass over a fold's arrays takes longer than handing it to a Python thread.
MIN_THREADED_BYTES = 1 << 21


def map_folds[Fold, Result](
    function: Callable[[Fold], Result], folds: Sequence[Fold], fold_bytes: int, thread_count: int
) -> list[Result]:
    """`function` of each fold, which reads about `fold_bytes`. Ctrl-C waits for running calls."""
    if fold_bytes < MIN_THREADED_BYTES:
        thread_count = 1
    thread_count = min(thread_count, len(folds))
    return list(map_in_threads(function, folds, lambda _: math.inf, thread_count))
