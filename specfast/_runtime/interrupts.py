"""Linear algebra that Ctrl-C can interrupt."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import partial
from types import FrameType

import numpy as np

from specfast._runtime.threads import limit_blas_threads

# LAPACK takes well under 0.1 s on a matrix of this side, whatever it is asked.
_MAX_DIRECT_SIDE = 256
# Multiplications that take a matrix product as long.
_MAX_DIRECT_MULTIPLICATIONS = 1e9
# A signal that reaches another thread does not wake a waiting one.
_POLL_SECONDS = 0.05


def run_interruptibly[Result](compute: Callable[[], Result], side: int) -> Result:
    """`compute()` on one BLAS thread, for linear algebra on matrices of about this side.

    LAPACK cannot be stopped, so it runs on a helper thread, for which Ctrl-C ends the wait. The
    helper then stops at its next call of a Python function of specfast or `np.linalg`, and the
    interpreter waits for that at exit. So `compute` must write to nothing that others can see. It
    must also release the GIL: `np.matmul` and `np.linalg` do, except for `eigvals`, `eigvalsh` and
    `svdvals` up to side 500. Most of `scipy.linalg` does not.
    """

    def compute_on_one_thread() -> Result:
        with limit_blas_threads():
            return compute()

    if side <= _MAX_DIRECT_SIDE or threading.current_thread() is not threading.main_thread():
        return compute_on_one_thread()
    abandoned = threading.Event()
    hook = partial(_cancel_if_abandoned, abandoned)
    helper = ThreadPoolExecutor(1, "specfast", initializer=sys.setprofile, initargs=(hook,))
    try:
        try:
            # The context carries np.errstate.
            future = helper.submit(copy_context().run, compute_on_one_thread)
        except RuntimeError:  # The system gives no more threads, or the interpreter is exiting.
            return compute_on_one_thread()
        while not future.done():
            wait([future], _POLL_SECONDS)
        return future.result()
    finally:
        abandoned.set()
        helper.shutdown(wait=False)


def _cancel_if_abandoned(
    abandoned: threading.Event, frame: FrameType, event: str, _: object
) -> None:
    """A profile hook. It spares this module and other libraries, which may be releasing a lock."""
    if event == "call" and abandoned.is_set():
        module = frame.f_globals.get("__name__", "")
        if module.startswith(("specfast.", "numpy.linalg")) and not module.startswith(__package__):
            raise CancelledError


def multiply_matrices(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a @ b` for stacks of matrices, inside `limit_blas_threads`; Ctrl-C ends a long one."""
    if max(a.size * b.shape[-1], a.shape[-2] * b.size) <= _MAX_DIRECT_MULTIPLICATIONS:
        return a @ b
    return run_interruptibly(lambda: a @ b, _MAX_DIRECT_SIDE + 1)
