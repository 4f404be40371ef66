"""The definitions, in plain NumPy."""

import numpy as np
from scipy.spatial.distance import cdist


def make_smooth_data(n, d, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] ** 2 / 2 + noise * rng.standard_normal(n)


def make_linear_data(n, d, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d)) * np.geomspace(1, 0.1, d) + rng.standard_normal(d)
    return X, X @ rng.standard_normal(d) + 3 + noise * rng.standard_normal(n)


def build_reference_kernel(name, A, B, gamma=1.0, degree=3, coef0=1.0):
    if name == "rbf":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    if name == "laplacian":
        return np.exp(-gamma * cdist(A, B, "cityblock"))
    return A @ B.T if name == "linear" else (gamma * A @ B.T + coef0) ** degree


def compute_reference_path(method, K, y, K_new, count, center=True):
    """Predictions (count, new rows), each the solution of its own least-squares problem."""
    level = 0.0
    if center:
        means, level = K.mean(axis=0), y.mean()
        K, K_new = (M - means - (M - means).mean(axis=1, keepdims=True) for M in (K, K_new))
        y = y - level
    values, vectors = np.linalg.eigh(K)
    if method == "pcr":
        basis = vectors[:, ::-1]
    else:
        basis = (y / np.linalg.norm(y))[:, None]
        for _ in range(count - 1):
            new = K @ basis[:, -1]
            for _ in range(2):
                new -= basis @ (basis.T @ new)
            basis = np.c_[basis, new / np.linalg.norm(new)]
    weight = np.sqrt(values.clip(0))[:, None] * vectors.T if method == "cg" else np.eye(len(y))
    images, target = weight @ K @ basis[:, :count], weight @ y
    return level + np.array(
        [
            K_new @ (basis[:, :s] @ np.linalg.lstsq(images[:, :s], target, rcond=1e-15)[0])
            for s in range(1, count + 1)
        ]
    )
