"""The other calls of the continuous estimator, and its queries on other shapes, beside NumPy."""

import numpy as np

import specfast as sf
from benchmarks.timing.cases import BenchmarkPair, register_case
from benchmarks.timing.cases.oom import (
    fit_and_solve,
    generate_frames,
    get_first_column,
    iter_gaussian_chunks,
    pick_centers,
    sum_moments,
)

N_FRAMES = 1_000_000


def compute_numpy_weights(runs, centers):
    chunks = iter_gaussian_chunks(runs, centers, 2 / runs.shape[-1])
    return np.concatenate([past @ centers[:, 0] for past, _, _ in chunks])


def register_fit_variant(name, note, transform=np.asarray, layout=np.asarray, **parameters):
    """`seen` gives what NumPy measures distances in."""

    @register_case(
        f"binless-fit-{name}",
        f"`BinlessOOM.fit`, {N_FRAMES:,} frames, 4 columns, default features, {note}",
        baseline="chunked NumPy, 48 Gaussians",
        target=2,
    )
    def prepare():
        runs = layout(generate_frames(N_FRAMES))
        centers = pick_centers(transform(runs), 48)
        return BenchmarkPair(
            lambda: fit_and_solve(sf.BinlessOOM(1, **parameters), runs),
            lambda: sum_moments(transform(runs), centers, 2 / centers.shape[1]),
        )


register_fit_variant("order", "order 3", lambda x: np.hstack([x[:-2], x[1:-1], x[2:]]), order=3)
register_fit_variant(
    "period", "angles", lambda x: np.hstack([np.cos(x), np.sin(x)]), period=2 * np.pi
)
register_fit_variant("strided", "strided", layout=lambda x: np.repeat(x, 2, axis=1)[:, ::2])
register_fit_variant("observables", "4 observables", observables={"squares": np.square})


@register_case(
    "binless-fit-weights",
    f"`BinlessOOM.fit_weights`, {N_FRAMES:,} frames, 4 columns",
    baseline="chunked NumPy, 48 Gaussians",
    target=2,
)
def prepare_fit_weights():
    runs = generate_frames(N_FRAMES)
    centers = pick_centers(runs, 48)
    return BenchmarkPair(
        lambda: sf.BinlessOOM(1).fit_weights(runs),
        lambda: (sum_moments(runs, centers, 0.5), compute_numpy_weights(runs, centers)),
    )


def register_partial_fit(name, shape):
    @register_case(
        name,
        "`BinlessOOM.partial_fit`, {:,} calls of {:,} frames, 100 given Gaussians".format(*shape),
        baseline="chunked NumPy, 100 Gaussians",
        target=2,
    )
    def prepare():
        runs = generate_frames(shape)
        centers = pick_centers(runs, 100)

        def ours():
            model = sf.BinlessOOM(1, features=sf.features.Gaussian(centers, 0.5))
            for run in runs:
                model.partial_fit(run)
            return model.rank_

        return BenchmarkPair(
            ours, lambda: sum(np.array(sum_moments(run, centers, 0.5)) for run in runs)
        )


register_partial_fit("binless-partial-fit", (25, 20_000))
register_partial_fit("binless-partial-fit-small", (200, 1000))


@register_case(
    "binless-tica-100-columns", "`BinlessOOM.tica`, 300,000 x 100", baseline="NumPy", target=2
)
def prepare_wide_tica():
    runs = np.repeat(generate_frames(300_000), 25, axis=1) + 0.2 * generate_frames(300_000, 100)
    model, centers = sf.BinlessOOM(1).fit(runs), pick_centers(runs, 48)

    def baseline():
        weights, same, lagged = compute_numpy_weights(runs, centers), 0, 0
        for first in range(0, len(runs) - 4200, 4096):
            rows = slice(first, first + 4096)
            weighted = (runs[rows] * weights[rows, None]).T
            same, lagged = same + weighted @ runs[rows], lagged + weighted @ runs[100:][rows]
        return same, lagged

    return BenchmarkPair(lambda: model.tica(runs, 100), baseline)


@register_case("binless-product", "`BinlessOOM.product`, three times", baseline="NumPy", target=2)
def prepare_product():
    runs = generate_frames(N_FRAMES)
    model, centers = sf.BinlessOOM(1).fit(runs), pick_centers(runs, 48)

    def baseline():
        """The first and the last time need only vectors."""
        done, first, middle, last = 1, 0, 0, 0
        for past, _, future in iter_gaussian_chunks(runs, centers, 0.5):
            values = runs[done : done + len(past), 0]
            first = first + (values * (past @ centers[:, 0])) @ future
            middle = middle + (past.T * values) @ future
            last = last + values @ past
            done += len(past)
        return first @ middle @ last

    return BenchmarkPair(lambda: model.product([get_first_column] * 3, runs, [0, 10, 30]), baseline)


CK_LAGS = [1, 3, 8, 24, 70, 200]


def compute_ck_masks(members):
    """Of the starts in each of two sets, (2, windows), and the stays at each lag."""
    starts = members[1 : -CK_LAGS[-1]] == np.arange(2)[:, None]
    n = starts.shape[1]
    stays = [members[1 + lag :][:n] == members[1:][:n] for lag in CK_LAGS]
    return starts, [[np.count_nonzero(mask & stay) for mask in starts] for stay in stays]


@register_case(
    "binless-ck-test", f"`BinlessOOM.ck_test`, {N_FRAMES:,} frames", baseline="NumPy", target=2
)
def prepare_ck_test():
    runs = generate_frames(N_FRAMES)
    model, centers = sf.BinlessOOM(1).fit(runs), pick_centers(runs, 48)

    def is_right(x):
        return x[:, 0] > 0

    def baseline():
        """It leaves out the errors, and uses the same starts for every lag."""
        starts, stays = compute_ck_masks(is_right(runs))
        done, sums = 0, 0
        for past, _, future in iter_gaussian_chunks(runs[: starts.shape[1] + 2], centers, 0.5):
            masks = starts[:, done : done + len(past)].astype(float)
            sums, done = sums + np.array([masks @ past, masks @ future]), done + len(past)
        return stays, sums

    return BenchmarkPair(lambda: model.ck_test(runs, is_right, CK_LAGS), baseline)
