"""An ordered, bounded parallel map for functions that release the GIL."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

# Submitting a task takes 0.1 ms of the caller's time, so a task has up to this many units of work.
_MAX_TASK_UNITS = 4
# Enough queued tasks that the threads stay busy while the caller processes a batch of results.
_TASKS_PER_THREAD = 3


def map_in_threads[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    get_cost: Callable[[Item], float],
    thread_count: int,
) -> Generator[Result]:
    """Yield `function(item)` in order. `get_cost` is in units of about 2 ms of work."""
    if thread_count == 1:
        yield from map(function, items)
        return

    def run_task(batch: list[Item]) -> list[Result]:
        return list(map(function, batch))

    batches = _batch_items(items, get_cost, thread_count)
    with ThreadPoolExecutor(thread_count, "specfast") as pool:
        results = pool.map(run_task, batches, buffersize=_TASKS_PER_THREAD * thread_count)
        with closing(results):  # type: ignore[type-var]
            for batch_results in results:
                yield from batch_results


def _batch_items[Item](
    items: Iterable[Item], get_cost: Callable[[Item], float], thread_count: int
) -> Iterator[list[Item]]:
    """The first batches are smaller, so that a short input still reaches every thread."""
    batch: list[Item] = []
    cost, batch_count = 0.0, 0
    for item in items:
        batch.append(item)
        cost += get_cost(item)
        if cost >= min(_MAX_TASK_UNITS, 1 + batch_count // thread_count):
            yield batch
            batch, cost, batch_count = [], 0.0, batch_count + 1
    if batch:
        yield batch
