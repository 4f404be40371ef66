"""Kinetics between sets of frames: passage times, rates, committors and metastable states.

One pass assigns each frame to a cell (`cells`) and counts windows that stop at their first frame
in a set (`counts`). Every estimate then solves a linear boundary value problem on those counts
(`stopped_system`): a Markov solution, corrected for non-Markovianity by the device of equation 16
of Wu and Noé. `mixin` holds the estimators' public methods, and `equilibrium` is the only module
that reads the solver's results. docs/kinetics.md has the equations.
"""
