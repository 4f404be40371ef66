"""Replacements for the two members of deeptime's MarkovStateModel that dominate `ck_test`.

In deeptime both compute a full nonsymmetric eigendecomposition, for every posterior sample.
"""

import numpy as np
from deeptime.markov.msm import MarkovStateModel
from deeptime.util.types import ensure_array

_original_propagate = MarkovStateModel.propagate
_original_is_real = MarkovStateModel.is_real.fget


def propagate_distribution(model: MarkovStateModel, p0: np.ndarray, k: float) -> np.ndarray:
    """The normalized distribution `k` lag times after `p0`."""
    # Up to n_states vector products cost less than the one matrix product in deeptime's code.
    if not (1 <= k <= model.n_states and k == int(k)):
        return _original_propagate(model, p0, k)
    distribution = ensure_array(p0, ndim=1, size=model.n_states)
    for _ in range(int(k)):
        distribution = distribution @ model.transition_matrix
    return distribution / distribution.sum()


def has_real_spectrum(model: MarkovStateModel) -> bool:
    """Whether all eigenvalues and eigenvectors are real, as they are for any reversible model."""
    return model.reversible or _original_is_real(model)


is_real = property(has_real_spectrum)
