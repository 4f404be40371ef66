"""Equilibrium from short runs and kernel regression for very large time series.

Names are imported on first use, so that importing the package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

_SUBMODULES = ("compat", "datasets", "features", "plot")
_MODULES = {
    "BinlessOOM": "oom.binless",
    "DiscreteOOM": "oom.discrete",
    "InsufficientData": "_errors",
    "CG": "regression",
    "CorrectedPLS": "regression",
    "KernelCG": "regression",
    "KernelPCR": "regression",
    "KernelPLS": "regression",
    "PCR": "regression",
    "PLS": "regression",
    "clip_weights": "regression",
    "FunctionalModes": "functional_modes.estimator",
    "Files": "io.files",
    "read": "io.files",
    "load": "_serialization",
    "patch": "compat",
    "unpatch": "compat",
}
__all__ = [*_MODULES, *_SUBMODULES]

if TYPE_CHECKING:
    from specfast import compat as compat
    from specfast import datasets as datasets
    from specfast import features as features
    from specfast import plot as plot
    from specfast._errors import InsufficientData as InsufficientData
    from specfast._serialization import load as load
    from specfast.compat import patch as patch
    from specfast.compat import unpatch as unpatch
    from specfast.functional_modes.estimator import FunctionalModes as FunctionalModes
    from specfast.io.files import Files as Files
    from specfast.io.files import read as read
    from specfast.oom.binless import BinlessOOM as BinlessOOM
    from specfast.oom.discrete import DiscreteOOM as DiscreteOOM
    from specfast.regression import CG as CG
    from specfast.regression import PCR as PCR
    from specfast.regression import PLS as PLS
    from specfast.regression import CorrectedPLS as CorrectedPLS
    from specfast.regression import KernelCG as KernelCG
    from specfast.regression import KernelPCR as KernelPCR
    from specfast.regression import KernelPLS as KernelPLS
    from specfast.regression import clip_weights as clip_weights


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"specfast.{name}")
    if name in _MODULES:
        return getattr(import_module(f"specfast.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'specfast' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
