"""Weights, loadings, variable importance and outlier scores of a linear model.

With R the directions, the scores are T = X R. Everything here follows from R and Cov(T, X), which
the Lanczos relation gives without another pass over X.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from specfast._core import regression as core
from specfast.regression.fitted_model import FittedRegression, LinearBasis
from specfast.regression.input_validation import NO_VALUES, ensure_aligned, raise_non_finite


class LatentStructure(NamedTuple):
    """One response's selected components as rows, scaled so that `weight · rotation = 1`."""

    weights: np.ndarray
    rotations: np.ndarray
    loadings: np.ndarray
    score_whitening: np.ndarray  # maps the scores to uncorrelated ones of variance 1
    explained_variances: np.ndarray  # of y, by each component

    def compute_vip(self) -> np.ndarray:
        """Variable importance in projection. It is zero if there is no component."""
        fractions = self.explained_variances / (self.explained_variances.sum() or 1)
        return np.sqrt(self.weights.shape[1] * fractions @ np.square(self.weights))


def iterate_latent_structures(model: FittedRegression) -> Iterator[LatentStructure]:
    assert model.score_covariances is not None
    for response, count in enumerate(model.component_counts):
        index = response % len(model.directions)
        directions = model.directions[index, :count]
        covariances = model.score_covariances[index, :count]
        # The weights are the orthonormal basis of the nested spaces that the directions span.
        basis, triangle = np.linalg.qr(directions.T)
        norms = triangle.diagonal()[:, None]
        # The scores of CG are correlated; for PLS and PCR this factor is the identity.
        factor = np.linalg.cholesky(covariances @ directions.T)
        whitening = np.linalg.inv(factor)
        yield LatentStructure(
            weights=np.sign(norms) * basis.T,
            rotations=directions / np.abs(norms),
            loadings=np.abs(norms) * (whitening.T @ whitening @ covariances),
            score_whitening=whitening * np.abs(norms.T),
            explained_variances=np.square(model.steps[response, :count] @ factor),
        )


def compute_outlier_scores(
    model: FittedRegression,
    X: np.ndarray,
    thread_count: int,
    filter_coefficients: np.ndarray = NO_VALUES,
) -> tuple[np.ndarray, np.ndarray]:
    """Hotelling's T² and the Q residual, each (responses, filtered rows)."""
    assert isinstance(model.basis, LinearBasis)
    assert model.column_means is not None
    rows = core.Rows(X, ensure_aligned(model.basis.shift), filter_coefficients)
    row_count = len(X) - max(len(filter_coefficients) - 1, 0)
    t_squared, q_residuals = np.empty((2, len(model.means), row_count))
    for index, structure in enumerate(iterate_latent_structures(model)):
        whitening = structure.score_whitening
        # Scores and loadings in the whitened coordinates give the same reconstruction of X.
        t_squared[index], q_residuals[index] = rows.compute_projection_norms(
            ensure_aligned(model.column_means),
            whitening @ structure.rotations,
            np.ascontiguousarray(np.linalg.solve(whitening.T, structure.loadings)),
            thread_count,
        )
    if not np.isfinite(q_residuals[0]).all():
        raise_non_finite(X)
    return t_squared, q_residuals
