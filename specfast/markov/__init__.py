"""The reversible maximum-likelihood Markov state model of a count matrix.

`reversible` fits the model by Newton's method, `spectrum` computes its slowest eigenpairs,
`posterior` samples around it, and `counts` converts count matrices for the C++ core. The Hessian of
the likelihood and the generator of the model are both graph Laplacians, so one solver serves both.
The equilibrium estimators and the deeptime adapters use this package; it imports neither.
"""

from specfast.markov.counts import find_largest_connected_set
from specfast.markov.reversible import ReversibleModel, fit_reversible_model

__all__ = ["ReversibleModel", "find_largest_connected_set", "fit_reversible_model"]
