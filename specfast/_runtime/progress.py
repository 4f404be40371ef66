"""Progress bars. They appear only on a terminal, and only after a job has run for a while."""

import math
import sys
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, contextmanager
from typing import Any

_DELAY_SECONDS = 1.5


class _DelayedBar:
    """Creates its tqdm bar after the delay, because creating one takes as long as a small fit."""

    def __init__(self, description: str, total: int | None, unit: str) -> None:
        self._options: dict[str, Any] = {"desc": description, "total": total, "unit": unit}
        self._deadline = time.monotonic() + _DELAY_SECONDS
        self._completed = 0
        self._bar: Any = None

    def advance(self, count: int = 1) -> None:
        self._completed += count
        if self._bar is not None:
            self._bar.update(count)
        elif time.monotonic() > self._deadline:
            if not (sys.stderr and sys.stderr.isatty()):
                self._deadline = math.inf
                return
            from tqdm import tqdm

            is_large = (self._options["total"] or self._completed) > 9999
            self._bar = tqdm(
                **self._options, initial=self._completed, unit_scale=is_large, leave=False
            )

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@contextmanager
def report_progress(
    description: str, total: int | None, unit: str
) -> Generator[Callable[..., None]]:
    """Yield `advance(count=1)`, which records completed units of work."""
    with closing(_DelayedBar(description, total, unit)) as bar:
        yield bar.advance


def track_progress[Item](
    items: Iterable[Item],
    description: str,
    total: int | None,
    unit: str,
    count_units: Callable[[Item], int] = lambda _: 1,
) -> Generator[Item]:
    """Yield `items`, recording `count_units(item)` units of work after each."""
    with report_progress(description, total, unit) as advance:
        for item in items:
            yield item
            advance(count_units(item))
