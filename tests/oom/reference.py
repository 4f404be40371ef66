"""The definitions, in plain NumPy, with no thought for speed."""

from types import SimpleNamespace

import numpy as np


def windows(runs, lag, order):
    """Every window of every run, (n, 2 * order + 1, ...), and where its centre lies."""
    found, centres = [], []
    for index, run in enumerate(runs):
        for start in range(len(run) - 2 * order * lag):
            window = np.asarray(run)[start : start + 2 * order * lag + 1 : lag]
            if window.dtype.kind == "f" or (window >= 0).all():
                found.append(window)
                centres.append((index, start + order * lag))
    return np.array(found), centres


def indicators(found, order):
    """The feature map that gives each gram in the windows its own indicator."""
    parts = [found[:, first : first + order] for first in (0, order, order + 1)]
    ngrams = np.unique(np.concatenate(parts), axis=0)
    return lambda rows: (rows[:, None] == ngrams).all(axis=2).astype(float)


def gaussians(centers, gamma, normalize=False, period=None):
    def features(rows):
        differences = rows[:, None] - centers
        if period:
            differences = period / np.pi * np.sin(np.pi * differences / period)
        values = np.exp(-gamma * (differences**2).sum(axis=2))
        return values / values.sum(axis=1, keepdims=True) if normalize else values

    return features


def sides(found, order, past_features, future_features=None):
    """p, f and f' of each window."""
    maps = past_features, future_features or past_features, future_features or past_features
    return [
        features(found[:, first : first + order].reshape(len(found), -1))
        for features, first in zip(maps, (0, order, order + 1), strict=True)
    ]


def paper_model(found, order, rank, *features, equilibrium=True):
    """Algorithms 1 and 2, with equation 16 by its Lagrange condition."""
    p, f, later = sides(found, order, *features)
    n = len(found)
    u, values, vt = np.linalg.svd(p.T @ f / n)
    f1, f2 = u[:, :rank] / values[:rank], vt[:rank].T

    def operator(g):
        return f1.T @ (p.T * g) @ later @ f2 / n

    sigma, omega = p.mean(axis=0) @ f1, f.mean(axis=0) @ f2
    transfer = operator(1)
    if equilibrium:
        drift = transfer - np.eye(rank)
        omega = np.linalg.solve(drift @ drift.T + np.outer(sigma, sigma), sigma)
        omega /= omega @ sigma
    eigenvalues = np.linalg.eigvals(transfer)
    eigenvalues = np.delete(eigenvalues, np.abs(eigenvalues - 1).argmin())
    return SimpleNamespace(
        centres=found[:, order],
        operator=operator,
        omega=omega,
        sigma=sigma,
        transfer=transfer,
        singular_values=values,
        weights=(p @ f1 @ omega) * (later @ f2 @ sigma) / n,
        timescales=np.sort(-1 / np.log(np.abs(eigenvalues)))[::-1],
    )
