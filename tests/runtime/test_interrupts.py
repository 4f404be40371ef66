"""Linear algebra that Ctrl-C can leave behind."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from specfast._runtime.interrupts import run_interruptibly
from specfast._runtime.threads import limit_blas_threads


def get_blas_thread_counts():
    return {blas["num_threads"] for blas in threadpool_info() if blas["user_api"] == "blas"}


@pytest.mark.parametrize("side", [2, 5000])
def test_run_interruptibly_inherits_context(side):
    assert run_interruptibly(get_blas_thread_counts, side) == {1}
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        run_interruptibly(lambda: np.ones(1) / 0, side)


def test_run_interruptibly_works_without_threads(monkeypatch):
    def refuse(self):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert run_interruptibly(threading.get_ident, 5000) == threading.get_ident()


def test_run_interruptibly_leaves_process_usable_after_sigint():
    script = """
import os, signal, numpy as np
from specfast._runtime.interrupts import run_interruptibly
matrix = np.random.default_rng(0).random((400, 400))
def compute():
    os.kill(os.getpid(), signal.SIGINT)
    while True:
        np.linalg.eig(matrix)
try:
    run_interruptibly(compute, 400)
except KeyboardInterrupt:
    if not os.fork():
        os._exit(int(run_interruptibly(lambda: np.linalg.det(3 * np.eye(2)), 400) + 0.5))
    print(os.waitstatus_to_exitcode(os.wait()[1]), run_interruptibly(lambda: 7, 400))
"""
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120
    )
    assert (result.returncode, result.stdout.split()) == (0, ["9", "7"]), result.stderr


def test_run_interruptibly_cancels_abandoned_thread():
    before, noticed, steps = get_blas_thread_counts(), threading.Event(), []

    def compute():
        steps.append(threading.current_thread())
        os.kill(os.getpid(), signal.SIGINT)
        noticed.wait(60)
        with limit_blas_threads():
            steps.append(np.linalg.inv(np.eye(2)))

    with pytest.raises(KeyboardInterrupt):
        run_interruptibly(compute, 5000)
    noticed.set()
    steps[0].join()
    assert len(steps) == 1
    assert get_blas_thread_counts() == before
