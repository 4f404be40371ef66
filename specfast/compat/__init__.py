"""Drop-in replacements for classes of deeptime and scikit-learn.

`deeptime` and `sklearn` define the replacements, and `patch` installs them in those libraries.
"""

from importlib import import_module
from pkgutil import resolve_name
from types import ModuleType

# Each public name, and its replacement relative to this package. A class is not replaced in the
# module that defines it, so that objects created before patch() can still be pickled.
_REPLACEMENTS = {
    "deeptime.clustering.ClusterModel.transform": "deeptime._kmeans:assign_clusters",
    "deeptime.clustering.KMeans": "deeptime:KMeans",
    "deeptime.covariance.Covariance": "deeptime:Covariance",
    "deeptime.covariance.KoopmanWeightingEstimator": "deeptime:KoopmanWeightingEstimator",
    "deeptime.decomposition.TICA": "deeptime:TICA",
    "deeptime.decomposition.VAMP": "deeptime:VAMP",
    "deeptime.markov.TransitionCountEstimator": "deeptime:TransitionCountEstimator",
    "deeptime.markov.msm.BayesianMSM": "deeptime:BayesianMSM",
    "deeptime.markov.msm.MarkovStateModel.is_real": "deeptime._model:is_real",
    "deeptime.markov.msm.MarkovStateModel.propagate": "deeptime._model:propagate_distribution",
    "deeptime.markov.msm.MaximumLikelihoodMSM": "deeptime:MaximumLikelihoodMSM",
    "deeptime.markov.msm.OOMReweightedMSM": "deeptime:OOMReweightedMSM",
    "deeptime.markov.tools.estimation.transition_matrix": "deeptime._markov:fit_transition_matrix",
    "sklearn.cross_decomposition.PLSRegression": "sklearn:PLSRegression",
}
_LIBRARIES = ("deeptime", "sklearn")
_originals: dict[tuple[object, str], object] = {}


def patch() -> list[str]:
    """Replace parts of deeptime and scikit-learn with specfast's, and return their full names.

    Call it before importing those names. deeptime need not be installed, and a second call has no
    further effect.
    """
    # Every replacement is imported before the first one is installed.
    assignments = {}
    for path, replacement in _REPLACEMENTS.items():
        owner_path, _, name = path.rpartition(".")
        try:
            owner = resolve_name(owner_path)
        except ImportError:
            continue
        assignments[path] = owner, name, resolve_name(f"{__name__}.{replacement}")
    for owner, name, value in assignments.values():
        _originals.setdefault((owner, name), getattr(owner, name))
        setattr(owner, name, value)
    return list(assignments)


def unpatch() -> None:
    """Undo `patch`. Names that were imported in the meantime still refer to specfast's classes."""
    while _originals:
        (owner, name), original = _originals.popitem()
        setattr(owner, name, original)


def __getattr__(name: str) -> ModuleType:
    if name in _LIBRARIES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_LIBRARIES, "patch", "unpatch"]
