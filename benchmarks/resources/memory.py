"""The time and memory that one call takes. This needs Linux."""

import ctypes
import re
import time
from pathlib import Path


def read_megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure_cost(call):
    """The megabytes added at the peak, the result included, and the seconds taken."""
    # The call would otherwise reuse, unseen, memory that earlier ones freed.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, start = read_megabytes("VmRSS"), time.perf_counter()
    call()
    seconds = time.perf_counter() - start
    return read_megabytes("VmHWM") - before, seconds
