"""Figures of fitted models, on matplotlib axes.

Each function draws on `ax`, or on a new figure, and returns the axes. Labels are shown as they are
given: a `$` never starts a formula.
"""

from specfast.plot.diagnostics import ck_test, singular_values, timescales
from specfast.plot.equilibrium import free_energy, histograms, state_free_energies
from specfast.plot.kinetics import state_map, state_network
from specfast.plot.regression import (
    mode_amplitudes,
    predicted_against_true,
    residue_importance,
    validation_curve,
)

__all__ = [
    "ck_test",
    "free_energy",
    "histograms",
    "mode_amplitudes",
    "predicted_against_true",
    "residue_importance",
    "singular_values",
    "state_free_energies",
    "state_map",
    "state_network",
    "timescales",
    "validation_curve",
]
