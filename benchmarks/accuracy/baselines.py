"""Other ways to estimate an equilibrium population from the same runs, at the same lag.

All but deeptime's are written here from their definitions. Continuous frames are described by 50
k-means centers of the standardized frames, angles taken as cosine and sine. The long-lag Markov
model and RiteWeight work on a kinetic map instead.
"""

import warnings
from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import euclidean_distances

from specfast.markov import find_largest_connected_set, fit_reversible_model

N_CENTERS = 50
KINETIC_CENTER_COUNT = 100
FINE_CELL_COUNT = 1000
TICA_COMPONENT_COUNT = 4
MAX_MARKOV_LAG = 256
KMEANS_SAMPLE = 5000
# Not its default of 10,000, which only sharpens the ratios that it compares with a threshold.
DEEPTIME_RESAMPLES = 100


class Data:
    """Runs laid end to end, with what the baselines share."""

    def __init__(self, runs, region, period=None):
        self.frames = np.concatenate(runs)
        self.values = region(self.frames).astype(float)
        self.lengths = np.array([len(run) for run in runs])
        self.period = period

    def find_starts(self, span):
        """The frames that have another `span` frames later in the same run."""
        ends = np.repeat(self.lengths.cumsum(), self.lengths)
        return np.flatnonzero(np.arange(len(ends)) + span < ends)

    @cached_property
    def _coordinates(self):
        x = np.hstack([np.cos(self.frames), np.sin(self.frames)]) if self.period else self.frames
        return ((x - x.mean(axis=0)) / x.std(axis=0)).astype(float)

    @cached_property
    def _kinetic_map(self):
        """The slowest TICA components at a tenth of the run length, scaled by their eigenvalues."""
        lag = int(np.clip(np.median(self.lengths) // 10, 1, MAX_MARKOV_LAG))
        starts = self.find_starts(lag)[::5]
        now, later = self._coordinates[starts], self._coordinates[starts + lag]
        values, vectors = linalg.eigh(now.T @ later + later.T @ now, now.T @ now + later.T @ later)
        return self._coordinates @ (vectors * values)[:, -TICA_COMPONENT_COUNT:] * len(now) ** 0.5

    def _sample_kinetic_map(self, count):
        return self._kinetic_map[np.random.default_rng(0).integers(len(self.frames), size=count)]

    @cached_property
    def kinetic_labels(self):
        """Given labels, or k-means on the kinetic map: the usual input of a Markov state model."""
        if self.frames.ndim == 1:
            return self.labels
        clustering = KMeans(KINETIC_CENTER_COUNT, max_iter=20, random_state=0)
        return clustering.fit(self._sample_kinetic_map(KMEANS_SAMPLE)).predict(self._kinetic_map)

    @cached_property
    def fine_cells(self):
        """Each frame's cell, and a position for each cell.

        Labels have no coordinates, so theirs come from the slowest eigenvectors of their counts.
        """
        if self.frames.ndim > 1:
            points = np.unique(self._sample_kinetic_map(FINE_CELL_COUNT), axis=0)
            return KDTree(points).query(self._kinetic_map)[1], points
        counts = self.count_pairs(self.find_starts(1), 1)
        roots = np.sqrt((counts + counts.T).sum(axis=1).clip(min=1))
        vectors = np.linalg.eigh((counts + counts.T) / np.outer(roots, roots))[1]
        return self.labels, np.tanh(vectors / roots[:, None] * linalg.norm(roots))[:, -10:]

    @cached_property
    def _squared_distances(self):
        """From each frame to each center, and among the centers."""
        x = self._coordinates
        sample = x[np.random.default_rng(0).integers(len(x), size=KMEANS_SAMPLE)]
        centers = KMeans(N_CENTERS, max_iter=20, random_state=0).fit(sample).cluster_centers_
        return [euclidean_distances(points, centers, squared=True) for points in (x, centers)]

    @cached_property
    def labels(self):
        """Numbered from 0 without holes."""
        raw = self.frames if self.frames.ndim == 1 else self._squared_distances[0].argmin(axis=1)
        return (np.cumsum(np.bincount(raw) > 0) - 1)[raw]

    @cached_property
    def features(self):
        """Normalized Gaussians on the centers, or the indicators of given labels."""
        if self.frames.ndim == 1:
            return sparse.eye_array(self.labels.max() + 1, format="csr")[self.labels]
        to_centers, among_centers = self._squared_distances
        width = np.median(np.sort(among_centers)[:, 3])
        exponents = (to_centers.min(axis=1, keepdims=True) - to_centers) / (2 * width)
        gaussians = np.exp(exponents.clip(min=-60))
        return gaussians / gaussians.sum(axis=1, keepdims=True)

    def count_pairs(self, starts, span):
        n = self.labels.max() + 1
        pairs = self.labels[starts] * n + self.labels[starts + span]
        return np.bincount(pairs, minlength=n * n).reshape(n, n)

    def compute_label_means(self, starts, span=0):
        """The mean value `span` frames after each label."""
        labels, n = self.labels[starts], self.labels.max() + 1
        totals = np.bincount(labels, self.values[starts + span], n)
        return totals / np.bincount(labels, minlength=n).clip(min=1)


def _solve_null_vector(matrix):
    """The row vector that sums to 1 and that `matrix` takes nearest to zero."""
    equations = np.vstack([matrix.T, np.ones(len(matrix))])
    return np.linalg.lstsq(equations, np.eye(len(equations))[-1])[0]


def estimate_raw_average(data, lag):
    return data.values.mean()


def estimate_markov(data, lag):
    """The stationary distribution of the row-normalized counts on their largest connected set."""
    starts = data.find_starts(lag)
    counts = data.count_pairs(starts, lag)
    sets = connected_components(counts, connection="strong")[1]
    is_retained = sets == np.bincount(sets, counts.sum(axis=1)).argmax()
    counts = counts[np.ix_(is_retained, is_retained)]
    stationary = _solve_null_vector(
        counts / counts.sum(axis=1, keepdims=True) - np.eye(len(counts))
    )
    return stationary @ data.compute_label_means(starts)[is_retained]


def estimate_koopman(data, lag):
    """Frame weights, linear in the features, under which no feature's mean moves in one lag.

    Wu, Nüske, Paul, Klus, Koltai and Noé, J. Chem. Phys. 146, 154104.
    """
    starts = data.find_starts(lag)
    now, later = data.features[starts], data.features[starts + lag]
    instant, lagged = (sparse.csr_array(now.T @ other).toarray() for other in (now, later))
    mean, drift = now.mean(axis=0), later.mean(axis=0) - now.mean(axis=0)
    variances, axes = np.linalg.eigh(instant / len(starts) - np.outer(mean, mean))
    whiten = axes[:, variances > 1e-6] / np.sqrt(variances[variances > 1e-6])
    rates = whiten.T @ ((instant - lagged) / len(starts) + np.outer(mean, drift)) @ whiten
    slopes = whiten @ np.linalg.lstsq(rates.T, drift @ whiten)[0]
    return np.mean((1 + now @ slopes - mean @ slopes) * data.values[starts])


def estimate_with_memory(data, lag, n_lags):
    """The dynamical Galerkin approximation with memory over `n_lags` lags, on indicators.

    Lorpaiboon, Guo, Strahan, Weare and Dinner. A distribution is propagated from lag to lag, and
    after each a correction restores its projection on the labels; the last must need none.
    """
    starts = data.find_starts(n_lags * lag)
    is_retained = np.bincount(data.labels[starts], minlength=data.labels.max() + 1) > 0
    steps, corrections = [], []
    for n in range(1, n_lags + 1):
        counts = data.count_pairs(starts, n * lag)[is_retained]
        steps.append(counts[:, is_retained] / counts.sum(axis=1, keepdims=True))
        carried = sum(c @ step for c, step in zip(corrections, steps[-2::-1], strict=True))
        corrections.append(steps[-1] - np.eye(is_retained.sum()) - carried)
    later = [data.compute_label_means(starts, n * lag)[is_retained] for n in range(n_lags, 0, -1)]
    removed = sum(c @ values for c, values in zip(corrections[:-1], later[1:], strict=True))
    return _solve_null_vector(corrections[-1]) @ (later[0] - removed)


def estimate_deeptime_oom(data, lag):
    """deeptime's OOMReweightedMSM with its default rank rule."""
    from deeptime.markov.msm import OOMReweightedMSM

    from benchmarks.timing.peers import deeptime_without_slow_spots

    runs = np.split(data.labels, data.lengths.cumsum()[:-1])
    np.random.seed(0)  # noqa: NPY002  (deeptime resamples with the global generator)
    with warnings.catch_warnings(action="ignore"), deeptime_without_slow_spots():
        try:
            estimator = OOMReweightedMSM(lag, nbs=DEEPTIME_RESAMPLES)
            model = estimator.fit_fetch([run for run in runs if len(run) > 2 * lag])
        except IndexError, ValueError:
            return np.nan
    values = data.compute_label_means(data.find_starts(0))
    return model.stationary_distribution @ values[model.count_model.state_symbols]


def estimate_long_lag_markov(data, lag):
    """The reversible maximum-likelihood model at a quarter of the run length, whatever `lag` is."""
    lag = int(np.clip(np.median(data.lengths) // 4, 1, MAX_MARKOV_LAG))
    labels, starts = data.kinetic_labels, data.find_starts(lag)
    shape = (labels.max() + 1,) * 2
    model = fit_reversible_model(
        sparse.coo_array((np.ones(len(starts)), (labels[starts], labels[starts + lag])), shape)
    )
    means = np.bincount(labels, data.values) / np.bincount(labels).clip(min=1)
    return model.stationary_distribution @ means[model.states]


def estimate_riteweight(data, lag, cluster_count=10, iteration_count=200, learning_rate=0.3):
    """Randomized iterative trajectory reweighting: Kania et al., arXiv:2401.05597.

    Each iteration draws a random Voronoi clustering, and scales the segments that start in each
    cluster toward the stationary distribution of the weighted transition matrix. The second half
    of the iterations is averaged. Segments between the same two fine cells share a weight.
    """
    rng, (cells, points) = np.random.default_rng(0), data.fine_cells
    starts = data.find_starts(lag)
    counts = sparse.csr_array(
        (np.ones(len(starts)), (cells[starts], cells[starts + lag])), (len(points),) * 2
    )
    is_connected = np.isin(np.arange(len(points)), find_largest_connected_set(counts))
    counts = counts * is_connected[:, None] * is_connected
    occupancies = counts.sum(axis=1)
    means = np.bincount(cells[starts], data.values[starts], len(points))
    means /= np.bincount(cells[starts], minlength=len(points)).clip(min=1)
    weights, estimates = np.full(len(points), 1 / occupancies.sum()), []
    for _ in range(iteration_count):
        size = min(cluster_count, is_connected.sum())
        centers = rng.choice(len(points), size, False, occupancies / occupancies.sum())
        members = np.eye(size)[cdist(points, points[centers]).argmin(axis=1)]
        flux = (members.T * weights) @ (counts @ members)
        masses = flux.sum(axis=1).clip(min=1e-300)
        stationary = _solve_null_vector(flux / masses[:, None] - np.eye(size)).clip(min=0)
        weights *= 1 + learning_rate * (members @ (stationary / masses) - 1)
        weights /= weights @ occupancies
        estimates.append((weights * occupancies) @ means)
    return np.mean(estimates[iteration_count // 2 :])


LONG_LAG_MARKOV = "Long-lag MSM"
BASELINES = {
    "Raw average": estimate_raw_average,
    "Markov model": estimate_markov,
    "Koopman": estimate_koopman,
    "Memory, 2": lambda data, lag: estimate_with_memory(data, lag, 2),
    "Memory, 5": lambda data, lag: estimate_with_memory(data, lag, 5),
    LONG_LAG_MARKOV: estimate_long_lag_markov,
    "RiteWeight": estimate_riteweight,
    "deeptime": estimate_deeptime_oom,
}
