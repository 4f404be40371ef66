"""The Linux control groups of this process, where batch systems and containers put their limits."""

import math
from pathlib import Path

_MEMBERSHIP_FILE = "/proc/self/cgroup"
# The root, and the files that hold the quota and its period, for cgroup versions 2 and 1.
_CPU_CGROUPS = (
    ("/sys/fs/cgroup", ("cpu.max",)),
    ("/sys/fs/cgroup/cpu", ("cpu.cfs_quota_us", "cpu.cfs_period_us")),
)


def list_cgroup_directories(root: str) -> list[Path]:
    """The process's groups below `root` and their ancestors, whose limits apply too."""
    lines = read_optional_text(_MEMBERSHIP_FILE).splitlines()
    groups = {Path(line.split(":", 2)[-1].strip("/")) for line in [*lines, ""]}
    return [root / path for path in {path for group in groups for path in (group, *group.parents)}]


def read_cpu_quota() -> float:
    """The CPUs that the strictest quota allows, rounded up; infinite if there is none."""
    quotas = [math.inf]
    for root, names in _CPU_CGROUPS:
        for directory in list_cgroup_directories(root):
            fields = " ".join(read_optional_text(directory / name) for name in names).split()
            if len(fields) == 2 and all(map(str.isdecimal, fields)):
                quotas.append(math.ceil(int(fields[0]) / int(fields[1])))
    return min(quotas)


def read_optional_text(path: str | Path) -> str:
    """The stripped contents of a system file, or "" if this system does not provide it."""
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return ""
