"""Krylov regression: PLS, conjugate gradient and principal component regression, with kernels.

Every method yields a path of components, so one fit contains all models with fewer components.
A fit passes through these layers, each of which imports only from the ones below it:

- `linear`, `corrected`, `kernel`, `base`: the scikit-learn estimators.
- `fitting`: selects the counts and builds the model; `serialization`: its saved state.
- `training_data`, `parameters`, `input_validation`: read and validate the inputs.
- `fitted_model`: the frozen `FittedRegression` that a fit returns, with `uncertainty` and
  `latent_structure` for its standard errors and loadings.
- `solvers`: each turns a frozen `RegressionProblem` into a `ComponentPath` (both in `problem`).
- `model_selection`: folds for time series, and the rules for the component count.
"""

from specfast.regression.corrected import CorrectedPLS
from specfast.regression.equilibrium_weights import clip_weights
from specfast.regression.kernel import KernelCG, KernelPCR, KernelPLS
from specfast.regression.linear import CG, PCR, PLS

__all__ = ["CG", "PCR", "PLS", "CorrectedPLS", "KernelCG", "KernelPCR", "KernelPLS", "clip_weights"]
