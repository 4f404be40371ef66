"""Threads, fork, Ctrl-C and memory."""

import io
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tqdm
from numpy.testing import assert_array_equal
from sklearn.base import clone

import specfast as sf
from specfast._runtime import memory as memory
from specfast.regression.solvers import low_rank
from tests.regression.reference import make_smooth_data

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.mark.parametrize(
    ("model", "shape", "solver"),
    [
        (sf.KernelPLS(max_components=6), (1500, 8), "dense"),
        (sf.KernelCG(6, memory_limit=4e6), (1500, 8), "matrix_free"),
        (sf.KernelPCR(6), (1500, 8), "dense"),
        (sf.KernelPLS(max_components=6), (40_000, 1), "low_rank"),
        (sf.PLS(max_components=20), (40_000, 30), "covariance"),
        (sf.CG(max_components=40), (6000, 600), "covariance"),
        (sf.PLS(4), (3000, 600), "rows"),
        (sf.PCR(max_components=6), (100, 20_000), "gram"),
        (sf.CorrectedPLS(4, order=2), (3000, 600), "rows"),
        (sf.PLS(max_components=40, cv=4), (12_000, 900), "covariance"),
        (sf.PCR(max_components=10, cv=4), (12_000, 900), "covariance"),
        (sf.KernelPCR(max_components=10, cv=4, gamma=0.1), (2500, 8), "dense"),
    ],
    ids=str,
)
def test_fit_is_identical_for_every_thread_count(model, shape, solver):
    X, y = make_smooth_data(*shape)
    fits = [clone(model).set_params(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2, 5)]
    assert fits[0].solver_ == solver
    for other in fits[1:]:
        assert_array_equal(other.predict_path(X[:2000]), fits[0].predict_path(X[:2000]))
        assert_array_equal(getattr(other, "cv_rmse_", 0), getattr(fits[0], "cv_rmse_", 0))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_prediction_does_not_depend_on_other_rows(isa, dtype):
    X, y = make_smooth_data(900, 300)
    X = X.astype(dtype)
    model = sf.KernelPLS(4, n_jobs=3).fit(X, y)
    full_array = model.predict(X)
    for rows in (slice(5, 6), slice(7, 120)):
        assert_array_equal(model.predict(X[rows]), full_array[rows])


def fit_and_predict(cls):
    X, y = make_smooth_data(1300, 40)
    return cls(5, n_jobs=2).fit(X, y).predict(X)


def test_concurrent_fits_match_serial_fits():
    classes = [sf.KernelPLS, sf.PLS, sf.KernelPCR] * 2
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(
            list(pool.map(fit_and_predict, classes)), list(map(fit_and_predict, classes))
        )


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fit_runs_after_fork():
    expected = fit_and_predict(sf.KernelPLS)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit_and_predict, [sf.KernelPLS]).get(60), expected)


@pytest.mark.parametrize("job", ["kernel", "linear", "predict"])
def test_interrupt_ends_a_long_call(job):
    X, y = make_smooth_data(20_000, 50)
    model = sf.PLS(3) if job == "linear" else sf.KernelPLS(3, solver="matrix_free")
    before = model.fit(X[:2000], y[:2000]).predict(X[:5])
    # Windows on one series: a huge matrix in little memory.
    series = np.random.default_rng(0).standard_normal(3_000_000)
    window = 1_000_000 if job == "linear" else 50
    huge = np.lib.stride_tricks.sliding_window_view(series, window)[:400_000]
    if job == "predict":
        huge = np.broadcast_to(X[0], (30_000_000, 50))
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        if job == "predict":
            model.predict(huge)
        else:
            model.set_params(memory_limit=1e8).fit(huge, series[: len(huge)])
    timer.join()
    assert_array_equal(model.predict(X[:5]), before)


@pytest.mark.parametrize(
    ("model", "module", "name"),
    [
        (sf.KernelPLS(3, solver="nystrom", rank=300), low_rank, "compute_pivoted_cholesky"),
        (sf.KernelPCR(150), np.linalg, "eigh"),
    ],
)
def test_interrupt_does_not_wait_for_lapack(model, module, name, monkeypatch):
    interrupted, finished, routine = threading.Event(), threading.Event(), getattr(module, name)

    def block_until_interrupted(*args):
        assert threading.current_thread() is not threading.main_thread()
        os.kill(os.getpid(), signal.SIGINT)
        interrupted.wait(60)
        finished.set()
        return routine(*args)

    monkeypatch.setattr(module, name, block_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*make_smooth_data(320, 9))
    assert not finished.is_set()
    interrupted.set()
    for thread in threading.enumerate():
        if thread.name.startswith("specfast"):
            thread.join()


def run_script(script):
    preamble = """
import resource, numpy as np, specfast as sf
def status(field):
    return 1024 * int(open("/proc/self/status").read().split(field + ":")[1].split()[0])
def added(call):
    open("/proc/self/clear_refs", "w").write("5")
    before = status("VmRSS")
    call()
    return status("VmHWM") - before
rng = np.random.default_rng(0)
small = rng.standard_normal((300, 4))
sf.KernelPCR(n_jobs=2).fit(small, small[:, 0])
"""
    result = subprocess.run(
        [sys.executable, "-c", preamble + script], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


measures_memory = pytest.mark.skipif(
    sys.platform != "linux" or "san" in os.environ.get("LD_PRELOAD", ""),
    reason="needs /proc, and the usual allocator",
)


@measures_memory
def test_peak_memory_stays_within_its_bound():
    dense, limited, *linear = map(
        int,
        run_script("""
X = rng.standard_normal((6000, 10))
print(added(lambda: sf.KernelPLS(5, n_jobs=2).fit(X, X[:, 0])))
print(added(lambda: sf.KernelPLS(max_components=5, memory_limit=4e7, n_jobs=2).fit(X, X[:, 0])))
for shape in ((10_000, 2000), (200_000, 100), (100, 200_000)):
    X = rng.standard_normal(shape, np.float32)
    print(added(lambda: sf.PLS(max_components=3, n_jobs=2).fit(X, X[:, 0])))
"""),
    )
    assert dense < 0.6 * 8 * 6000**2
    assert limited < 4e7
    assert max(linear) < 0.25 * 8e7


@measures_memory
def test_kernel_fit_respects_the_address_space_limit():
    assert run_script("""
X = rng.standard_normal((30_000, 8), np.float32)
resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + 400_000_000,) * 2)
model = sf.KernelPLS(2, n_jobs=2).fit(X, X[:, 0])
before = model.predict(X[:9])
print(model.solver_, model.score(X[:999], X[:999, 0]) > 0.9)
for settings in ({"memory_limit": 1e12}, {"n_components": 4000}):
    try:
        model.set_params(**settings).fit(X, X[:, 1])
    except MemoryError:
        print((model.predict(X[:9]) == before).all())
""") == ["matrix_free", "True", "True", "True"]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_only(is_terminal, monkeypatch):
    class Stream(io.StringIO):
        def isatty(self):
            return is_terminal

    class ImmediateBar(tqdm.tqdm):
        def __init__(self, **options):
            super().__init__(**options | {"delay": 0, "mininterval": 0})

    monkeypatch.setattr(sys, "stderr", stream := Stream())
    monkeypatch.setattr(tqdm, "tqdm", ImmediateBar)
    monkeypatch.setattr("specfast._runtime.progress._DELAY_SECONDS", -1)
    sf.KernelPLS(4).fit(*make_smooth_data(100, 3))
    assert ("Fitting: 100%" in stream.getvalue()) == is_terminal
