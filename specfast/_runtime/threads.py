"""The number of threads of a call, the limit on BLAS threads during it, and locks for objects."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Any
from weakref import WeakKeyDictionary

from threadpoolctl import OpenBLASController, ThreadpoolController

from specfast._runtime.cgroups import read_cpu_quota

_MAX_THREADS = 256
_get_cpu_quota = cache(read_cpu_quota)


def get_thread_count(n_jobs: int | None) -> int:
    """Threads for `n_jobs`: None is every usable CPU, or `OMP_NUM_THREADS`; -2 is all but one."""
    usable = int(min(os.process_cpu_count() or 1, _get_cpu_quota(), _MAX_THREADS))
    if n_jobs is None:
        limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
        return max(1, min(int(limit), usable)) if limit.isdecimal() else usable
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")
    return min(int(n_jobs), _MAX_THREADS) if n_jobs > 0 else max(1, usable + 1 + int(n_jobs))


class _SharedState:
    def __init__(self) -> None:
        # One limit serves all callers: two released out of order would leave BLAS at 1 thread.
        self.blas_holder_count = 0
        self.blas_limiter: Any = None
        self.reset_locks()

    def reset_locks(self) -> None:
        self.lock = threading.Lock()
        self.object_locks: WeakKeyDictionary[object, Any] = WeakKeyDictionary()


_state = _SharedState()
os.register_at_fork(after_in_child=_state.reset_locks)


def get_object_lock(owner: object) -> Any:
    """A reentrant lock for `owner`, kept outside it so that it can still be pickled and forked."""
    with _state.lock:
        return _state.object_locks.setdefault(owner, threading.RLock())


@cache
def _get_blas_controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller searches)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Hold BLAS to one thread: inside our threads, and wherever rounding must not vary."""
    with _state.lock:
        if _state.blas_holder_count == 0:
            with _control_openblas():
                _state.blas_limiter = _get_blas_controller().limit(limits=1)
        _state.blas_holder_count += 1
    try:
        yield
    finally:
        with _state.lock:
            _state.blas_holder_count -= 1
            if _state.blas_holder_count == 0:
                with _control_openblas():
                    _state.blas_limiter.restore_original_limits()


@contextmanager
def _control_openblas() -> Iterator[None]:
    """threadpoolctl ignores OpenBLAS limits from all threads but the first one that set any."""
    OpenBLASController.clear_controlling_thread(force=True)
    yield
    OpenBLASController.clear_controlling_thread(force=True)
