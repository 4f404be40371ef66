"""Each speed target as a pair of calls on the same data: specfast's and its baseline's."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class BenchmarkPair:
    ours: Callable[[], Any]
    baseline: Callable[[], Any]
    # How far our result is from the baseline's; None where they are not meant to be equal.
    difference: Callable[[Any, Any], float] | None = None


@dataclass(frozen=True)
class BenchmarkCase:
    name: str
    description: str
    baseline: str
    target: float
    prepare: Callable[[], BenchmarkPair]


_CASES: dict[str, BenchmarkCase] = {}


def register_case(name: str, description: str, *, baseline: str, target: float):
    """Register a function that generates the data and returns the pair. Import peers in it."""

    def register(prepare: Callable[[], BenchmarkPair]) -> Callable[[], BenchmarkPair]:
        _CASES[name] = BenchmarkCase(name, description, baseline, target, prepare)
        return prepare

    return register


def get_all_cases() -> dict[str, BenchmarkCase]:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return _CASES
