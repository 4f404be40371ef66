"""Validation of regressors, and functional modes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from specfast.plot._axes import (
    ESTIMATE_COLOR,
    GUIDE_COLOR,
    LITERAL_TEXT,
    label_axes,
    resolve_axes,
    sanitize_text,
)

# More points than this are drawn as a density.
_MAX_SCATTER_POINTS = 20_000


def validation_curve(model: Any, X: Any = None, y: Any = None, *, ax: Any = None) -> Any:
    """The error against the number of components, of a regressor or of `FunctionalModes`.

    It shows the cross-validated error, if the model chose its components that way, and the error
    on held-out `X` and `y`, if those are given. `model` may also be the result of
    `FunctionalModes.validate`, which has its own held-out frames.
    """
    from sklearn.utils.validation import check_is_fitted

    from specfast.io.tables import load_column

    held_out_rmse = getattr(model, "path_rmse", None)
    model = getattr(model, "model", model)
    check_is_fitted(model)
    regressor = getattr(model, "regressor_", model)
    # By legend label: the first component count, and the errors.
    curves = {}
    if getattr(regressor, "cv_rmse_", None) is not None:
        curves["cross-validation"] = 0, np.asarray(regressor.cv_rmse_)
    if (X is None) != (y is None):
        raise ValueError("held-out data need both X and y")
    if X is not None:
        path = model.predict_path(X)
        residuals = path - np.reshape(load_column(y), path.shape[1:])
        held_out_rmse = np.sqrt(np.mean(residuals**2, axis=1))
    if held_out_rmse is not None:
        curves["held out"] = 1, held_out_rmse
    if not curves:
        raise ValueError("the model was not cross-validated, so the curve needs held-out X and y")
    ax = resolve_axes(ax)
    for index, (label, (first_count, rmse)) in enumerate(curves.items()):
        lines = ax.plot(first_count + np.arange(len(rmse)), rmse, ".-", color=f"C{index}")
        lines[0].set_label(label)
    for index, count in enumerate(np.unique(regressor.n_components_)):
        label = "" if index else "components used"
        ax.axvline(count, color=GUIDE_COLOR, linestyle=":", label=label)
    # Far beyond its minimum, a curve can grow enough to flatten the rest.
    initial_rmse = np.concatenate([np.ravel(rmse[0]) for _, rmse in curves.values()])
    ax.set_ylim(0, np.nanmin([ax.get_ylim()[1], 1.3 * initial_rmse.max() or np.nan]))
    ax.locator_params(axis="x", integer=True)
    return label_axes(ax, "components", "root-mean-square error")


def predicted_against_true(
    true: ArrayLike,
    predicted: ArrayLike,
    *,
    label: str = "value",
    sample_weight: ArrayLike | None = None,
    ax: Any = None,
) -> Any:
    """Predicted against true values, with the diagonal, Pearson's r and the error.

    `sample_weight` applies to r and to the error.
    """
    from specfast.regression.input_validation import validate_sample_weight
    from specfast.regression.metrics import compute_pearson_r, compute_rmse

    x, y = (np.squeeze(np.asarray(values, float)) for values in (true, predicted))
    if x.ndim != 1 or x.shape != y.shape or not len(x):
        raise ValueError(f"true and predicted must be one column each, not {x.shape} and {y.shape}")
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise ValueError("true and predicted must have no NaN or infinity")
    weights = validate_sample_weight(sample_weight, len(x))
    ax = resolve_axes(ax)
    if len(x) > _MAX_SCATTER_POINTS:
        ax.hexbin(x, y, gridsize=80, bins="log", mincnt=1, linewidths=0.1)
    else:
        size, alpha = (12, 0.7) if len(x) < 2000 else (4, 0.3)
        ax.scatter(x, y, size, ESTIMATE_COLOR, alpha=alpha, linewidths=0)
    limits = min(x.min(), y.min()), max(x.max(), y.max())
    ax.plot(limits, limits, color=GUIDE_COLOR, linewidth=0.8)
    ax.set_aspect("equal", "datalim")
    r, rmse = compute_pearson_r(x, y, weights), compute_rmse(x, y, weights)
    summary = f"r = {r:.3f}\nRMSE = {rmse:.3g}"
    ax.text(0.04, 0.96, summary, transform=ax.transAxes, va="top")
    return label_axes(ax, f"true {label}", f"predicted {label}")


def residue_importance(model: Any, n_labels: int = 5, *, ax: Any = None) -> Any:
    """Each residue's importance in `FunctionalModes` by residue number, with two standard errors.

    Each chain has its own color. The `n_labels` most important residues are named.
    """
    importance, residues = 100 * model.residue_importance_, model.residues_
    margins = np.nan_to_num(200 * model.residue_importance_std_)
    numbers = np.arange(len(importance)) if residues is None else residues[:, 2].astype(int)
    chains = np.zeros(len(numbers), int) if residues is None else residues[:, 0].astype(int)
    chain_indices, first_rows, chain_ranks = np.unique(chains, True, True)
    # Chains with the same residue numbers are drawn side by side.
    width = 0.8 / len(chain_indices)
    positions = numbers + width * (chain_ranks - (len(chain_indices) - 1) / 2)
    ax = resolve_axes(ax)
    for rank, row in enumerate(first_rows):
        rows = chain_ranks == rank
        label = f"chain {residues[row, 1] or residues[row, 0]}" if 1 < len(first_rows) <= 10 else ""
        ax.bar(
            positions[rows], importance[rows], width, color=f"C{rank}", label=sanitize_text(label)
        )
    limits = np.maximum(importance - margins, 0), importance + margins
    ax.vlines(positions, *limits, color=GUIDE_COLOR, linewidth=0.6)
    labeled: list[int] = []
    for row in np.argsort(-importance)[:n_labels] if residues is not None else ():
        # A label that would overlap that of a more important residue is omitted.
        if all(abs(positions[row] - positions[labeled]) > np.ptp(positions) / 30):
            labeled.append(row)
            name = sanitize_text(f" {residues[row, 3]}{residues[row, 2]}")
            style = {"rotation": 90, "ha": "center", "va": "bottom", "fontsize": "small"}
            ax.text(positions[row], limits[1][row], name, **style, **LITERAL_TEXT)
    ax.set_ylim(0, 1.25 * limits[1].max() or 1)
    ax.locator_params(axis="x", integer=True)
    return label_axes(ax, "atom" if residues is None else "residue number", "importance (%)")


def mode_amplitudes(model: Any, *, ax: Any = None) -> Any:
    """Each atom's amplitude in the two modes of `FunctionalModes`, both scaled to unit length."""
    ax = resolve_axes(ax)
    for label, mode in (("mode", model.mode_), ("ensemble-weighted mode", model.ensemble_mode_)):
        amplitudes = np.linalg.norm(mode, axis=1) / (np.linalg.norm(mode) or 1)
        ax.plot(amplitudes, drawstyle="steps-mid", linewidth=1, label=label)
    ax.set_ylim(0, 1.2 * ax.get_ylim()[1])
    ax.locator_params(axis="x", integer=True)
    return label_axes(ax, "atom", "amplitude")
