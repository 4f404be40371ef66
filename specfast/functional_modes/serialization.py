"""The saved state of `FunctionalModes`. Every key is part of the file format."""

from typing import Any

import numpy as np

from specfast.functional_modes.movie import DistanceRestraints
from specfast.regression.angles import AngleBranch


def encode_state(model: Any) -> dict[str, Any]:
    branch, restraints = model._angle_branch, model._restraints
    return {
        "regressor_": model.regressor_,
        "reference_": model.reference_,
        "mode_": model.mode_,
        "ensemble_mode_": model.ensemble_mode_,
        "mean_": model.mean_,
        "atom_weights_": model.atom_weights_,
        "link_lengths_": model.link_lengths_,
        "response_mean_": model.response_mean_,
        "response_range_": model.response_range_,
        "atoms_": model.atoms_,
        "residue_importance_std_": model.residue_importance_std_,
        "angle_branch": branch
        and {
            "period": branch.period,
            "fit_start": branch.fit_start,
            "output_start": branch.output_start,
        },
        "restraints": restraints
        and {
            "pairs": restraints.pairs,
            "lengths": restraints.lengths,
            "slopes": restraints.slopes,
            "stds": restraints.stds,
            "initial_structure": restraints.initial_structure,
        },
    }


def restore_state(model: Any, state: dict[str, Any]) -> None:
    model.regressor_ = state["regressor_"]
    model.reference_ = state["reference_"]
    model.mode_ = state["mode_"]
    model.ensemble_mode_ = state["ensemble_mode_"]
    model.mean_ = state["mean_"]
    model.atom_weights_ = state["atom_weights_"]
    model.link_lengths_ = state["link_lengths_"]
    model.response_mean_ = state["response_mean_"]
    model.response_range_ = state["response_range_"]
    model.atoms_ = state["atoms_"]
    # Format versions 1 and 2 have none of the following.
    unknown = np.full_like(model.residue_importance_, np.nan)
    model.residue_importance_std_ = state.get("residue_importance_std_", unknown)
    branch, restraints = state.get("angle_branch"), state.get("restraints")
    model._angle_branch = branch and AngleBranch(
        branch["period"], branch["fit_start"], branch["output_start"]
    )
    model._restraints = restraints and DistanceRestraints(
        restraints["pairs"],
        restraints["lengths"],
        restraints["slopes"],
        restraints["stds"],
        restraints["initial_structure"],
    )
