"""Fits of observable operator models, and their queries, beside plain NumPy."""

from functools import reduce

import numpy as np
from scipy.signal import lfilter

import specfast as sf
from benchmarks.timing.cases import BenchmarkPair, register_case

CHUNK = 1 << 20
# The best of 1,024 to 65,536 for NumPy: its features then stay in the cache.
FEATURE_CHUNK = 4096


def generate_labels(shape, n_states, stay=0.9, dtype=np.int64):
    """Each run keeps its state with the probability `stay`, and otherwise draws a new one."""
    rng, size = np.random.default_rng(0), int(np.prod(shape))
    durations = rng.geometric(1 - stay, int(1.1 * size * (1 - stay)) + 100)
    states = rng.integers(n_states, size=len(durations), dtype=dtype)
    return np.repeat(states, durations)[:size].reshape(shape)


def generate_frames(shape, width=4, dtype=float):
    """Slow Gaussian processes, each run starting near 0."""
    noise = np.random.default_rng(0).standard_normal((*np.atleast_1d(shape), width))
    return lfilter([0.14], [1, -0.99], noise, axis=-2).astype(dtype, order="C")


def count_words(runs, n_states, lag=1, order=1):
    """Counts of every word by `np.bincount`, or `np.unique` where they are too many for it."""
    runs = np.atleast_2d(runs)
    span, size = 2 * order * lag, n_states ** (2 * order + 1)
    counts, rows = 0, max(CHUNK // runs.shape[1], 1)
    keys = []
    for first_run in range(0, len(runs), rows):
        for first in range(0, runs.shape[1] - span, CHUNK):
            block = runs[first_run : first_run + rows, first : first + CHUNK + span]
            n = block.shape[1] - span
            key = block[:, :n].astype(np.int64)
            for shift in range(lag, span + 1, lag):
                key *= n_states
                key += block[:, shift : shift + n]
            if size <= 1 << 24:
                counts = counts + np.bincount(key.ravel(), minlength=size)
            else:
                keys.append(key.ravel())
    return np.unique(np.concatenate(keys), return_counts=True)[1] if keys else counts


def iter_gaussian_chunks(runs, centers, gamma):
    """Features of the past, present and future of the windows, a chunk at a time."""
    runs = runs[None] if runs.ndim == 2 else runs
    scaled = (2 * gamma * centers.T).astype(runs.dtype)
    offsets = (gamma * (centers**2).sum(axis=1)).astype(runs.dtype)
    rows = max(FEATURE_CHUNK // runs.shape[1], 1)
    for first_run in range(0, len(runs), rows):
        for first in range(0, runs.shape[1] - 2, FEATURE_CHUNK):
            x = runs[first_run : first_run + rows, first : first + FEATURE_CHUNK + 2]
            # Time first, so that each of the three parts is contiguous.
            flat = x.transpose(1, 0, 2).reshape(-1, x.shape[2])
            z = flat @ scaled
            z -= offsets
            z -= gamma * np.einsum("ij,ij->i", flat, flat)[:, None]
            np.exp(z, out=z)
            n = len(x)
            yield z[: -2 * n], z[n:-n], z[2 * n :]


def sum_moments(runs, centers, gamma):
    c12, c13, c11 = np.zeros((3, len(centers), len(centers)))
    for past, present, future in iter_gaussian_chunks(runs, centers, gamma):
        c12 += past.T @ present
        c13 += past.T @ future
        c11 += past.T @ past
    return c12, c13, c11


def pick_centers(runs, n):
    flat = runs.reshape(-1, runs.shape[-1])
    return flat[:: len(flat) // n][:n].astype(float)


def fit_and_solve(model, runs):
    """A fit solves only when first asked, which users always do, so that is timed too."""
    assert model.fit(runs).rank_ > 0
    return model


def compare_counts(model, counts):
    return abs(model.counts_.sum() - counts.sum())


def compare_moments(model, expected):
    c13 = model._model.solution.moments.c13_sum[1:, 1:]
    return np.abs(c13 - expected[1]).max() / np.abs(expected[1]).max()


def register_discrete_fit(
    name, shape, n_states, target, note="", order=1, as_list=False, fit=fit_and_solve, **options
):
    size = " x ".join(f"{n:,}" for n in np.atleast_1d(shape))
    text = f"`DiscreteOOM.fit`, {size} frames, {n_states:,} states{note}"

    @register_case(name, text, baseline="counting words in NumPy", target=target)
    def prepare():
        runs = generate_labels(shape, n_states, **options)
        source = list(runs) if as_list else runs
        return BenchmarkPair(
            lambda: fit(sf.DiscreteOOM(1, order), source),
            lambda: count_words(np.array(source) if as_list else source, n_states, order=order),
            compare_counts,
        )


def register_binless_fit(
    name, shape, target, note="", width=4, given=100, layout=np.asarray, **options
):
    size = " x ".join(f"{n:,}" for n in np.atleast_1d(shape))
    features = f"{given} given Gaussians" if given else "default features"
    text = f"`BinlessOOM.fit`, {size} frames, {width} columns, {features}{note}"

    @register_case(name, text, baseline=f"chunked NumPy, {given or 100} Gaussians", target=target)
    def prepare():
        runs = layout(generate_frames(shape, width, **options))
        centers, gamma = pick_centers(runs, given or 100), 2 / width
        model = sf.BinlessOOM(1, features=sf.features.Gaussian(centers, gamma) if given else None)
        return BenchmarkPair(
            lambda: fit_and_solve(model, runs),
            lambda: sum_moments(runs, centers, gamma),
            compare_moments if given else None,
        )


SHORT = (100_000, 50)
register_discrete_fit("discrete-fit-100-states", 10**8, 100, 5)
register_discrete_fit(
    "discrete-count-100-states", 10**8, 100, 5, ", unsolved", fit=sf.DiscreteOOM.fit
)
register_discrete_fit("discrete-fit-uncorrelated", 10**8, 100, 5, ", independent", stay=0)
register_discrete_fit("discrete-fit-uint8", 10**8, 30, 5, ", uint8", dtype=np.uint8)
register_discrete_fit(
    "discrete-count-3000-states",
    2 * 10**7,
    3000,
    2,
    ", unsolved",
    fit=sf.DiscreteOOM.fit,
    stay=0.98,
)
register_discrete_fit("discrete-fit-order-3", 2 * 10**7, 6, 2, ", order 3", order=3)
register_discrete_fit(
    "discrete-count-short-runs",
    SHORT,
    100,
    4,
    ", a list, unsolved",
    as_list=True,
    fit=sf.DiscreteOOM.fit,
)
register_binless_fit("binless-fit-gaussians", 2_000_000, 2.5)
register_binless_fit("binless-fit-float32", 2_000_000, 2.5, ", float32", dtype=np.float32)
register_binless_fit(
    "binless-fit-fortran", 1_000_000, 2.5, ", Fortran order", 9, 70, np.asfortranarray
)
register_binless_fit("binless-fit-400-gaussians", 200_000, 2, width=60, given=400)
register_binless_fit("binless-fit-default", 2_000_000, 8, given=0)
register_binless_fit("binless-fit-100-columns", 500_000, 2, width=100, given=0)
register_binless_fit("binless-fit-short-runs", SHORT, 4, given=0)
register_binless_fit("binless-fit-gaussians-short-runs", SHORT, 2.5)
register_binless_fit("binless-fit-small", 20_000, 2, given=0)


@register_case(
    "binless-weights",
    "`BinlessOOM.weights`, 2,000,000 frames, 4 columns",
    baseline="chunked NumPy, 100 Gaussians",
    target=8,
)
def prepare_weights():
    runs = generate_frames(2_000_000)
    model, centers = sf.BinlessOOM(1).fit(runs), pick_centers(runs, 100)
    return BenchmarkPair(lambda: model.weights(runs), lambda: sum_moments(runs, centers, 0.5))


@register_case(
    "discrete-weights", "`DiscreteOOM.weights`, 20,000,000 frames", baseline="NumPy", target=2
)
def prepare_label_weights():
    runs = generate_labels((20, 10**6), 100)
    model, by_state = fit_and_solve(sf.DiscreteOOM(1), runs), np.linspace(1, 2, 100)

    def baseline():
        weights = np.zeros(runs.shape)
        for run, row in zip(runs, weights, strict=True):
            by_state.take(run[:-2], out=row[1:-1], mode="clip")
        weights *= 1 / weights.sum()
        return weights

    return BenchmarkPair(lambda: model.weights(runs), baseline)


def register_partial_fit(name, shape):
    text = f"`DiscreteOOM.partial_fit`, {shape[0]:,} calls of {shape[1]:,} frames, 100 states"

    @register_case(name, text, baseline="counting words in NumPy", target=2)
    def prepare():
        runs = generate_labels(shape, 100)

        def baseline():
            counts = count_words(runs[0], 100)
            for run in runs[1:]:
                counts += count_words(run, 100)
            return counts

        return BenchmarkPair(
            lambda: reduce(sf.DiscreteOOM.partial_fit, runs, sf.DiscreteOOM(1)),
            baseline,
            compare_counts,
        )


register_partial_fit("discrete-partial-fit", (20, 10**6))
register_partial_fit("discrete-partial-fit-small", (500, 1000))


def register_markov_comparison(name, shape, n_states, **options):
    """The solve dominates these fits, so the baseline solves too."""
    size = " x ".join(f"{n:,}" for n in shape)
    text = f"`DiscreteOOM.fit`, {size} frames, {n_states:,} states"

    @register_case(name, text, baseline="deeptime's counts and reversible Markov model", target=5)
    def prepare():
        from deeptime.markov.msm import MaximumLikelihoodMSM

        runs = list(generate_labels(shape, n_states, dtype=np.int32, **options))
        markov = MaximumLikelihoodMSM(lagtime=1, sparse=n_states > 1000)
        return BenchmarkPair(
            lambda: fit_and_solve(sf.DiscreteOOM(1), runs),
            lambda: markov.fit_fetch(runs).stationary_distribution,
        )


register_markov_comparison("discrete-fit-3000-states", (1, 2 * 10**7), 3000, stay=0.98)
register_markov_comparison("discrete-fit-short-runs", SHORT, 100)


def register_automatic_lag(name, estimator, data):
    @register_case(
        f"{name}-auto-lag", f'`lag="auto"` on the data of {name}', baseline="lag 1", target=1 / 3
    )
    def prepare():
        runs = data()
        return BenchmarkPair(
            lambda: fit_and_solve(estimator(), runs), lambda: fit_and_solve(estimator(1), runs)
        )


register_automatic_lag(
    "discrete-fit-100-states", sf.DiscreteOOM, lambda: generate_labels(10**8, 100)
)
register_automatic_lag("binless-fit-default", sf.BinlessOOM, lambda: generate_frames(2_000_000))
register_automatic_lag(
    "discrete-fit-short-runs", sf.DiscreteOOM, lambda: generate_labels(SHORT, 100)
)
register_automatic_lag("binless-fit-short-runs", sf.BinlessOOM, lambda: generate_frames(SHORT))
register_automatic_lag("binless-fit-small", sf.BinlessOOM, lambda: generate_frames(20_000))


def register_query(name, query, in_numpy):
    """NumPy evaluates the features again to weigh the frames, as we do."""

    @register_case(
        f"binless-{name}",
        f"`BinlessOOM.{name}`, 2,000,000 frames, 4 columns",
        baseline="NumPy",
        target=2,
    )
    def prepare():
        runs = generate_frames(2_000_000)
        model, centers = sf.BinlessOOM(1).fit(runs), pick_centers(runs, 48)

        def baseline():
            chunks = iter_gaussian_chunks(runs, centers, 0.5)
            weights = np.concatenate([past @ centers[:, 0] for past, _, _ in chunks])
            return in_numpy(runs[1:-1], weights)

        return BenchmarkPair(lambda: query(model, runs), baseline)


def get_first_column(x):
    return x[:, 0]


register_query("expectation", lambda m, x: m.expectation(np.square, x), lambda x, w: w @ x**2)
register_query(
    "histogram",
    lambda m, x: m.histogram(x, 50, coordinates=[0, 1]),
    lambda x, w: np.histogramdd(x[:, :2], 50, weights=w),
)
register_query(
    "correlation",
    lambda m, x: m.correlation(get_first_column, get_first_column, x, range(0, 1000, 10)),
    lambda x, w: [(w * x[:, 0])[: len(x) - k] @ x[k:, 0] for k in range(0, 1000, 10)],
)
register_query(
    "tica",
    lambda m, x: m.tica(x, 100),
    lambda x, w: ((x.T * w) @ x, (x.T * w)[:, :-100] @ x[100:]),
)
