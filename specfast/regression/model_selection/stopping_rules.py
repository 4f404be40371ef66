"""Stopping rules, which select the component count from the residual norms of one fit."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

# Each rule's parameters and their defaults; None marks a required parameter.
_RULE_DEFAULTS: dict[str, dict[str, float | None]] = {
    "discrepancy": {"C": None, "q": math.inf, "r": 1.5, "zeta": 1.0},
    "nemirovskii": {"epsilon": None, "delta": None, "tau": 1.0},
}


def validate_rule_parameters(rule: str, parameters: Any) -> dict[str, float]:
    """Returns `stopping_params` with the defaults filled in."""
    if not isinstance(parameters, Mapping | None):
        raise ValueError(f"stopping_params must be a dict, not {parameters!r}")
    defaults = _RULE_DEFAULTS[rule]
    values: dict[str, Any] = {**defaults, **(parameters or {})}
    for name, value in values.items():
        if name not in defaults:
            raise TypeError(f"the {rule} rule takes {', '.join(defaults)}, and not {name!r}")
        if value is None:
            raise ValueError(f"n_components={rule!r} needs {name} in stopping_params")
        allow_zero = name in ("epsilon", "delta")
        if not (isinstance(value, Real) and (value > 0 or (allow_zero and value == 0))):  # type: ignore[operator]
            raise ValueError(f"{name} in stopping_params must be above 0, not {value!r}")
    if rule == "discrepancy" and not (0.5 <= values["r"] < math.inf and values["zeta"] <= 1):
        raise ValueError("stopping_params needs a finite r of at least 1/2, and zeta at most 1")
    return values


def compute_convergence_rate(sample_count: float, q: float = math.inf) -> float:
    """The rate `sqrt(φ(q) + 1/n)`, for rows whose autocorrelation at lag h decays like `h^-q`."""
    if q > 1:
        phi = float(special.zeta(q)) / sample_count
    elif q == 1:
        phi = math.log(sample_count) * (5 - math.log(4)) / sample_count
    else:
        phi = sample_count**-q * (2 / (1 - q) + (2 ** (2 - q) - 1) / (2 - q))
    return math.sqrt(phi + 1 / sample_count)


def evaluate_discrepancy_rule(
    residual_norms: np.ndarray, method: str, sample_count: float, parameters: dict[str, float]
) -> np.ndarray:
    """Whether the relative residual is within `(C γ)^((2r + 1) / (2r + ζ))`, for each count."""
    C, q, r, zeta = (parameters[name] for name in ("C", "q", "r", "zeta"))
    threshold = (C * compute_convergence_rate(sample_count, q)) ** ((2 * r + 1) / (2 * r + zeta))
    relative_norms = residual_norms / residual_norms[0]
    if method == "pls":
        with np.errstate(divide="ignore", over="ignore"):
            relative_norms = np.cumsum(relative_norms**-2.0) ** -0.5
    return relative_norms <= threshold


def evaluate_nemirovskii_rule(
    residual_norms: np.ndarray, coefficient_norms: np.ndarray, parameters: dict[str, float]
) -> np.ndarray:
    """Whether the residual is below `τ (ε |β| + δ)`, for each count."""
    epsilon, delta, tau = (parameters[name] for name in ("epsilon", "delta", "tau"))
    return residual_norms < tau * (epsilon * coefficient_norms + delta)
