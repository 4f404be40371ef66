"""The options of `Files`, as the readers receive them."""

from dataclasses import dataclass, field
from typing import Any, Literal

type Column = int | str
type RunsOption = Literal["auto", "blocks", "columns", "rows", "single"]


class _LocalCache(dict[Any, Any]):
    """A dictionary whose contents are not sent to other processes."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()


@dataclass(frozen=True)
class ReadOptions:
    """Validated arguments of `Files`, which documents them, and the purpose of the pass."""

    columns: tuple[Column, ...] | None = None
    top: Any = None
    select: str | tuple[int, ...] | None = None
    features: str | tuple[str, ...] = "auto"
    pairs: Any = None
    whole: bool = True
    key: str | int | None = None
    time: Column | bool = True
    time_step: float | None = None
    time_unit: str | None = None
    runs: RunsOption = "auto"
    run_column: Column | None = None
    header: bool | None = None
    decimal: str | None = None
    stride: int = 1
    allow_bias: bool = False
    allow_truncated: bool = False
    n_jobs: int | None = None
    # An MDAnalysis Universe or AtomGroup that was given in place of paths.
    universe: Any = None
    # The frames are kept in memory: chunks may have any size, and molecules stay as positions.
    in_memory: bool = False
    labels: bool = False
    # What a reader derives once for all passes over one `Files`, such as a parsed topology.
    cache: dict[Any, Any] = field(default_factory=_LocalCache, compare=False, repr=False)

    @property
    def is_positional(self) -> bool:
        """Whether columns are chosen by index, which asserts that their names do not matter."""
        return self.columns is not None and all(isinstance(item, int) for item in self.columns)
