"""Mapping a function over a Dask cluster, with results in order and few of them held at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from copy import deepcopy
from itertools import repeat
from typing import Any

from specfast._errors import import_extra

# Larger items go straight to a worker. In the task graph they would occupy the scheduler's memory.
_MAX_GRAPH_BYTES = 1 << 20
# Dask cannot recompute an item that was sent to a worker which then died, so it is sent again.
_MAX_ATTEMPTS = 3
_TASKS_PER_THREAD = 4
_POLL_SECONDS = 0.5
# A worker may also die while it sends a result. The timeout doubles, since a result may be large.
_FIRST_TRANSFER_TIMEOUT_SECONDS = 10.0


def map_in_order[Item, Result](
    client: Any,
    function: Callable[..., Result],
    items: Iterable[Item],
    futures: Iterable[Any] | None = None,
) -> Iterator[Result]:
    """Yield `function(item)` for each item, computed on the client's workers.

    With `futures`, yield `function(item, value)`, computed where each future's value is. Results
    come in order, so that their sum does not depend on scheduling.
    """
    _validate_client(client)
    max_pending = _TASKS_PER_THREAD * max(sum(client.nthreads().values()), 1)
    dependencies = repeat(()) if futures is None else ((future,) for future in futures)
    pending: deque[tuple[Any, Item, tuple[Any, ...], list[str]]] = deque()

    def collect_result() -> Result:
        future, item, extra, workers = pending.popleft()
        for _ in range(_MAX_ATTEMPTS - 1):
            try:
                return _copy_aligned(_fetch_result(client, future, workers))
            except CancelledError:
                future, workers = _submit_task(client, function, item, extra), []
        return _copy_aligned(future.result())

    try:
        for item, extra in zip(items, dependencies, strict=False):
            # Work stealing would move the value, unless the task is restricted to its worker.
            workers = _locate_value(client, *extra) if extra else []
            future = _submit_task(client, function, item, extra, workers)
            pending.append((future, item, extra, workers))
            if len(pending) >= max_pending:
                yield collect_result()
        while pending:
            yield collect_result()
    finally:
        if pending:
            client.cancel([future for future, *_ in pending])


def place_on_workers[Item](
    client: Any, function: Callable[[Item], Any], items: Iterable[Item]
) -> list[Any]:
    """Futures of `function(item)`, whose values stay on the workers."""
    _validate_client(client)
    return [_submit_task(client, function, item, ()) for item in items]


def _validate_client(client: Any) -> None:
    if not isinstance(client, import_extra("distributed", "dask").Client):
        raise TypeError(f"client must be a dask.distributed.Client, not {type(client).__name__}")


def _locate_value(client: Any, future: Any) -> list[str]:
    """The workers that hold the result of `future`, once it is done. None do if it raised."""
    future.exception()
    return list(client.who_has([future])[future.key])


def _fetch_result(client: Any, future: Any, workers: list[str]) -> Any:
    """A task that is restricted to `workers` is cancelled if they die; it would never run."""
    transfer_timeout = _FIRST_TRANSFER_TIMEOUT_SECONDS
    while workers:
        try:
            future.exception(_POLL_SECONDS)
            return future.result(transfer_timeout)
        except TimeoutError:
            if future.status == "error":
                break
            if client.nthreads().keys().isdisjoint(workers):
                future.cancel()
                raise CancelledError from None
        transfer_timeout *= 2 if future.done() else 1
    return future.result()


def _submit_task(
    client: Any,
    function: Callable[..., Any],
    item: Any,
    futures: tuple[Any, ...],
    workers: Sequence[str] = (),
) -> Any:
    from dask.sizeof import sizeof

    argument: Any = _Opaque(item)
    if sizeof(item) > _MAX_GRAPH_BYTES:
        argument = client.scatter(argument, hash=False)
    return client.submit(
        _call_function, _Opaque(function), argument, *futures, pure=False, workers=workers or None
    )


class _Opaque:
    """Hides a value from Dask, which would search lists and tuples for keys and calls."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _call_function(function: _Opaque, item: _Opaque, *values: Any) -> Any:
    return _copy_aligned(function.value)(_copy_aligned(item.value), *values)


def _copy_aligned[Value](value: Value) -> Value:
    """Arrays arrive as views of a message, at any offset, and the core needs them aligned."""
    return deepcopy(value)
