"""Fork, threads, Ctrl-C, and limits under a cap on memory."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

import specfast as sf
from specfast._runtime.threads import limit_blas_threads
from tests.oom.systems import short_runs


def compute_fitted_weights(is_discrete):
    runs = short_runs(3000, 50)
    if is_discrete:
        return np.array(sf.DiscreteOOM(n_jobs=2).fit_weights((runs * 10).astype(int)))
    return np.array(sf.BinlessOOM(n_jobs=2).fit_weights(runs))


@pytest.fixture(scope="module")
def expected():
    return [compute_fitted_weights(kind) for kind in (True, False)]


def test_fit_is_identical_in_python_threads(expected):
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(compute_fitted_weights, [True, False] * 3)), expected * 3)
    assert threadpool_info() == before


def test_blas_limit_can_be_released_by_another_thread():
    before = threadpool_info()
    first, second = limit_blas_threads(), limit_blas_threads()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(first.__enter__).result()
        second.__enter__()
        pool.submit(first.__exit__, None, None, None).result()
        assert {i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas"} == {1}
        second.__exit__(None, None, None)
        assert threadpool_info() == before


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fit_is_identical_after_fork(expected):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.map_async(compute_fitted_weights, [True, False]).get(120), expected)


def test_fit_is_identical_under_joblib(expected):
    calls = (joblib.delayed(compute_fitted_weights)(kind) for kind in (True, False))
    assert_array_equal(joblib.Parallel(2)(calls), expected)


@pytest.mark.parametrize("job", ["labels", "frames", "wide", "weights"])
def test_sigint_ends_long_call(job):
    runs = short_runs()
    if job == "labels":
        model, runs = sf.DiscreteOOM(), (runs * 10).astype(int)
    else:
        centers = np.linspace(0, 2, 30 if job == "frames" else 300)
        model = sf.BinlessOOM(1, features=sf.features.Gaussian(centers, 30))
    before = model.fit(runs).timescales()
    endless = np.broadcast_to(runs.reshape(-1, 1), (10**7, 100_000, 1))
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.weights(endless) if job == "weights" else model.fit(endless)
    timer.join()
    assert_array_equal(model.timescales(), before)


UNDER_A_CAP = """
import resource, numpy as np, specfast as sf
rng = np.random.default_rng(0)
labels, frames = rng.integers(3000, size=3_000_000), rng.standard_normal((20_000, 1))
discrete = sf.DiscreteOOM(1, n_jobs=2).fit(labels % 2)
binless = sf.BinlessOOM(1, n_jobs=2).fit(frames)
before = discrete.stationary_distribution(), binless.weights(frames)[0]
size = 1024 * int(open("/proc/self/status").read().split("VmSize:")[1].split()[0])
resource.setrlimit(resource.RLIMIT_AS, (size + 300_000_000,) * 2)

def attempt(model, data, **settings):
    original = model.get_params()
    try:
        model.set_params(**settings).fit(data)
    except (ValueError, MemoryError) as error:
        print("limit" if "limit" in str(error) else "memory" * isinstance(error, MemoryError))
    model.set_params(**original)

def gaussians(n):
    return sf.features.Gaussian(np.linspace(-3, 3, n), 1)

attempt(discrete, np.arange(3_000_000))
attempt(discrete, labels, order=10**6)
attempt(binless, frames, features=gaussians(100_000))
attempt(binless, frames, features=gaussians(2048), lag="auto")
attempt(discrete, labels, order=15)
attempt(binless, frames, features=gaussians(2048))
print((discrete.stationary_distribution() == before[0]).all())
print((binless.weights(frames)[0] == before[1]).all())
"""


@pytest.mark.skipif(
    sys.platform != "linux" or "san" in os.environ.get("LD_PRELOAD", ""),
    reason="needs /proc, and the usual allocator",
)
def test_failed_allocation_preserves_fit():
    result = subprocess.run([sys.executable, "-c", UNDER_A_CAP], capture_output=True, text=True)
    assert result.stdout.split() == ["limit"] * 4 + ["memory"] * 2 + ["True"] * 2, result.stderr


def test_fit_rejects_too_many_ngrams():
    labels = np.random.default_rng(0).integers(3000, size=2_600_000)
    with pytest.raises(ValueError, match="distinct sequences of states, above the limit"):
        sf.DiscreteOOM(1, order=2).fit(labels)
