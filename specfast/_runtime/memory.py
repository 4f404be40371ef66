"""The memory that a call may add to the process."""

import os
import resource
from pathlib import Path
from typing import NamedTuple

from specfast._runtime.cgroups import list_cgroup_directories, read_optional_text

# Every machine has this much free, so small fits skip the measurement.
_ALWAYS_AVAILABLE_BYTES = 1 << 25
# The default budget leaves the rest of the free memory to the calling program.
_DEFAULT_FRACTION = 0.7


class _CgroupLayout(NamedTuple):
    root: str
    limit_file: str
    usage_file: str
    # Of the entries in memory.stat that include descendants.
    prefix: str


_CGROUPS = (
    _CgroupLayout("/sys/fs/cgroup", "memory.max", "memory.current", ""),
    _CgroupLayout(
        "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"
    ),
)


def compute_memory_budget(requested_bytes: float, limit: float | None) -> int:
    """As many of `requested_bytes` as the user's `limit`, or else the machine, allows."""
    if limit is None:
        is_small = requested_bytes <= _ALWAYS_AVAILABLE_BYTES
        limit = requested_bytes if is_small else _DEFAULT_FRACTION * get_available_memory()
    return int(min(requested_bytes, limit))


def require_memory(byte_count: float, purpose: str) -> None:
    """Raise `MemoryError` before allocating more than is available."""
    if byte_count > _ALWAYS_AVAILABLE_BYTES and byte_count > (free := get_available_memory()):
        raise MemoryError(
            f"{purpose} needs {byte_count / 1e9:.3g} GB, and {free / 1e9:.3g} GB are free"
        )


def get_available_memory() -> int:
    """Bytes that are free in the machine, in the process's cgroups, and under `ulimit`."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    amounts = [_read_fields("/proc/meminfo").get("MemAvailable:", physical // 2048) * 1024]
    for kind, field in ((resource.RLIMIT_AS, "VmSize:"), (resource.RLIMIT_DATA, "VmData:")):
        limit = resource.getrlimit(kind)[0]
        if limit != resource.RLIM_INFINITY:
            amounts.append(limit - _read_fields("/proc/self/status").get(field, 0) * 1024)
    for root, limit_file, usage_file, prefix in _CGROUPS:
        for directory in list_cgroup_directories(root):
            if (limit_text := read_optional_text(directory / limit_file)).isdecimal():
                usage = int(read_optional_text(directory / usage_file) or 0)
                # The kernel reclaims both lists of cached file pages before it kills the process.
                fields = _read_fields(directory / "memory.stat")
                cache = sum(fields.get(f"{prefix}{age}_file", 0) for age in ("active", "inactive"))
                amounts.append(int(limit_text) - usage + cache)
    return max(0, min(amounts))


def _read_fields(path: str | Path) -> dict[str, int]:
    rows = map(str.split, read_optional_text(path).splitlines())
    return {row[0]: int(row[1]) for row in rows if len(row) > 1 and row[1].isdecimal()}
