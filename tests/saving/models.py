"""A small fitted model of each kind, and the questions that it is asked.

Run `python -m tests.saving.models` to write the files of a new version of the format. Files that
exist are left as they are: they stand for those that users have.
"""

from pathlib import Path

import numpy as np

import specfast as sf
from specfast._serialization import FORMAT_VERSION

FILES = Path(__file__).with_name("files")
REGRESSORS = ["PLS", "CG", "PCR", "CorrectedPLS", "KernelPLS", "KernelCG", "KernelPCR"]
KINDS = ["DiscreteOOM", "BinlessOOM", *REGRESSORS, "FunctionalModes"]
OBSERVABLES = {"square": np.square}


def generate_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 3))
    flips = rng.random((12, 100)) < 0.08
    labels = np.cumsum(flips, axis=1) % 2 * 2 + (rng.random(flips.shape) < 0.3)
    frames = labels + 0.2 * rng.normal(size=labels.shape)
    return {
        "labels": labels.astype(np.int8),
        # The second column is so uneven that it gets a warp.
        "frames": np.stack([frames, np.exp(-3 * frames)], axis=2).astype(np.float32),
        "X": X,
        "y": X @ [1, -2, 0.5] + np.sin(X[:, 0]),
        "xyz": rng.normal(size=(4, 3)) + 0.05 * np.tensordot(X, rng.normal(size=(3, 4, 3)), 1),
    }


def fit_model(kind, data):
    if kind == "DiscreteOOM":
        return sf.DiscreteOOM(lag=1).fit(data["labels"])
    if kind == "BinlessOOM":
        features = sf.features.KMeansGaussian(4)
        return sf.BinlessOOM(1, features=features, observables=OBSERVABLES).fit(data["frames"])
    if kind == "FunctionalModes":
        return sf.FunctionalModes(sf.PLS(max_components=4)).fit(data["xyz"], data["y"])
    return getattr(sf, kind)(max_components=4).fit(data["X"], data["y"])


def compute_estimates(model, data):
    if isinstance(model, sf.DiscreteOOM):
        found = [*model.stationary_distribution(True), model.probability([0, 1])]
        found += [*model.timescales(True), *model.weights(data["labels"])]
    elif isinstance(model, sf.BinlessOOM):
        found = [*model.expectation("square", return_std=True), *model.timescales(True)]
        found += model.weights(data["frames"])
    elif isinstance(model, sf.FunctionalModes):
        found = [model.predict(data["xyz"]), model.mode_, model.movie(3)]
    else:
        found = [model.predict(data["X"]), model.predict_path(data["X"]), model.cv_rmse_]
        found += [model.transform(data["X"]), model.mean_gradient(data["X"])]
    return np.concatenate(found, axis=None)


def compute_stable_estimates(model, data):
    """Those that no better way of solving the saved moments would change by much."""
    if isinstance(model, sf.DiscreteOOM):
        return model.stationary_distribution()
    if isinstance(model, sf.BinlessOOM):
        return model.expectation("square")
    return compute_estimates(model, data)


if __name__ == "__main__":
    directory = FILES / f"version{FORMAT_VERSION}"
    directory.mkdir(parents=True, exist_ok=True)
    if not (directory / "data.npz").exists():
        np.savez_compressed(directory / "data.npz", **generate_data())
    with np.load(directory / "data.npz") as data:
        for kind in KINDS:
            if not (directory / f"{kind}.sf").exists():
                model = fit_model(kind, data)
                model.save(directory / f"{kind}.sf")
                np.save(directory / f"{kind}.npy", compute_stable_estimates(model, data))
