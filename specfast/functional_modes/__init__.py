"""Functional mode analysis: the collective motion of a molecule that predicts a quantity.

`inputs` pairs structures with the response and the weights, and `superposition` removes rigid
motion. `estimator` regresses the response on the superposed coordinates. From that fit, `modes`
computes the two modes and each residue's importance, `movie` the structures along a mode, and
`validation` the error on held-out frames.
"""
