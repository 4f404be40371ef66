"""Subclasses of deeptime's estimators that run on specfast's engines and return deeptime's models.

`_covariance` (Covariance, VAMP, TICA) and `_koopman` accumulate moments through `_pairs`. `_kmeans`
clusters. `_counting` counts through `_runs` and `_transitions`, and `_markov` fits and samples with
`specfast.markov`. `_msm` (OOMReweightedMSM) solves through `_solves` and `_rank`.
`_model` replaces members of deeptime's Markov model, and `_weights` passes the weights of a
`BinlessOOM` to deeptime. Pickles refer to these module names.
"""

from specfast._errors import import_extra

import_extra("deeptime", "deeptime")

from specfast.compat.deeptime._counting import TransitionCountEstimator  # noqa: E402
from specfast.compat.deeptime._covariance import TICA, VAMP, Covariance  # noqa: E402
from specfast.compat.deeptime._kmeans import KMeans  # noqa: E402
from specfast.compat.deeptime._koopman import KoopmanWeightingEstimator  # noqa: E402
from specfast.compat.deeptime._markov import BayesianMSM, MaximumLikelihoodMSM  # noqa: E402
from specfast.compat.deeptime._msm import OOMReweightedMSM  # noqa: E402
from specfast.compat.deeptime._weights import OOMWeights  # noqa: E402

__all__ = [
    "TICA",
    "VAMP",
    "BayesianMSM",
    "Covariance",
    "KMeans",
    "KoopmanWeightingEstimator",
    "MaximumLikelihoodMSM",
    "OOMReweightedMSM",
    "OOMWeights",
    "TransitionCountEstimator",
]
