"""The saved state of a fitted regressor. Every key is part of the file format.

Files of format versions 1 and 2 have only the keys that begin or end with an underscore.
"""

from typing import Any

import numpy as np

from specfast._parameter_validation import is_integer
from specfast.io.schema import Schema
from specfast.regression.angles import AngleBranch
from specfast.regression.column_scaling import ScaledBasis
from specfast.regression.fitted_model import Basis, FittedRegression, LinearBasis
from specfast.regression.input_validation import MAX_COMPONENTS
from specfast.regression.kernel_basis import KernelBasis, decode_kernel_basis, encode_kernel_basis
from specfast.regression.uncertainty import Jackknife


def encode_fitted_model(model: FittedRegression) -> dict[str, Any]:
    state = {
        "_directions": model.directions,
        "_offsets": model.offsets,
        "_steps": model.steps,
        "_means": model.means,
        "_weights": model.coefficients,
        "_intercepts": model.intercepts,
        "_path_length": model.path_length,
        "_single_response": model.is_single_response,
        "n_components_": model.component_counts,
        "n_features_in_": model.feature_count,
        "feature_names_in_": model.feature_names,
        "schema": model.schema.encode(),
        "response_schema": model.response_schema.encode(),
        "solver_": model.solver_name,
        "cv_rmse_": None if model.cv_rmse is None else model.cv_rmse.T,
        "residual_norms_": None if model.residual_norms is None else model.residual_norms.T,
        "gamma_": model.gamma,
        "rank_": model.rank,
        "ar_coef_": model.ar_coefficients,
        "score_covariances": model.score_covariances,
        "column_means": model.column_means,
        "jackknife": model.jackknife and _encode_jackknife(model.jackknife),
        "angle_branches": [
            [index, branch.period, branch.fit_start, branch.output_start]
            for index, branch in model.angle_branches
        ],
    }
    return {key: value for key, value in state.items() if value is not None} | _encode_basis(
        model.basis
    )


def decode_fitted_model(state: dict[str, Any]) -> FittedRegression:
    if not is_integer(path_length := state["_path_length"], 1, MAX_COMPONENTS):
        raise ValueError(f"path length {path_length!r} is not from 1 to {MAX_COMPONENTS}")
    return FittedRegression(
        basis=_decode_basis(state),
        directions=state["_directions"],
        offsets=state["_offsets"],
        steps=state["_steps"],
        means=state["_means"],
        component_counts=np.atleast_1d(state["n_components_"]),
        coefficients=state["_weights"],
        intercepts=state["_intercepts"],
        path_length=path_length,
        is_single_response=state["_single_response"],
        feature_count=state["n_features_in_"],
        feature_names=state.get("feature_names_in_"),
        schema=_decode_schema(state),
        response_schema=Schema.decode(state.get("response_schema")),
        solver_name=state["solver_"],
        cv_rmse=_decode_curves(state.get("cv_rmse_")),
        residual_norms=_decode_curves(state.get("residual_norms_")),
        gamma=state.get("gamma_"),
        rank=state.get("rank_"),
        ar_coefficients=state.get("ar_coef_"),
        jackknife=_decode_jackknife(state["jackknife"]) if "jackknife" in state else None,
        score_covariances=state.get("score_covariances"),
        column_means=state.get("column_means"),
        angle_branches=tuple(
            (index, AngleBranch(period, fit_start, output_start))
            for index, period, fit_start, output_start in state.get("angle_branches", ())
        ),
    )


def _encode_basis(basis: Basis) -> dict[str, Any]:
    if isinstance(basis, ScaledBasis):
        return _encode_basis(basis.basis) | {"column_scales": basis.column_scales}
    if isinstance(basis, KernelBasis):
        return encode_kernel_basis(basis)
    assert isinstance(basis, LinearBasis)
    return {"_shift": basis.shift}


def _decode_basis(state: dict[str, Any]) -> Basis:
    if "_kernel" not in state:
        return LinearBasis(state["_shift"])
    basis = decode_kernel_basis(state, state["_weights"].shape[1])
    return ScaledBasis(basis, state["column_scales"]) if "column_scales" in state else basis


def _decode_schema(state: dict[str, Any]) -> Schema:
    if "schema" not in state and "feature_names_in_" in state:
        return Schema(names=tuple(state["feature_names_in_"]))
    return Schema.decode(state.get("schema"))


def _decode_curves(curves: np.ndarray | None) -> np.ndarray | None:
    """Files store (counts, responses), and in versions 1 and 2 (counts,) for a single response."""
    return None if curves is None else np.atleast_2d(curves.T)


def _encode_jackknife(jackknife: Jackknife) -> dict[str, np.ndarray]:
    return {
        "coefficient_deviations": jackknife.coefficient_deviations,
        "intercept_deviations": jackknife.intercept_deviations,
        "variance_factors": jackknife.variance_factors,
        "residual_variances": jackknife.residual_variances,
    }


def _decode_jackknife(state: dict[str, np.ndarray]) -> Jackknife:
    return Jackknife(
        state["coefficient_deviations"],
        state["intercept_deviations"],
        state["variance_factors"],
        state["residual_variances"],
    )
