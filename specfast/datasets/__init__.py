"""Simulators whose exact answers are known, for trying and testing the estimators.

The settings are our own, chosen to resemble the examples of Wu and Noé and of Singer, Krivobokova
and Munk; they are not those papers' settings.
"""

from specfast.datasets._bumps import BumpRegression
from specfast.datasets._diffusion import DoubleWell, TripleWell
from specfast.datasets._hidden_chain import HiddenMarkovChain

__all__ = ["BumpRegression", "DoubleWell", "HiddenMarkovChain", "TripleWell"]
