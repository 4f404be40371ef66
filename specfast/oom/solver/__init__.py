"""From the moments at one lag to equilibrium weights, relaxation modes and their errors.

`regularized` is the default solve, in four steps:

1. `anchor` fits a reversible Markov model, which gives positive base weights.
2. `cca` finds the canonical functions that exceed sampling noise, and `basis` combines them with
   the slowest eigenfunctions of the Markov model.
3. `stationarity` solves equation 16 of Wu and Noé in that basis, with a ridge that shrinks toward
   the base weights.
4. `modes` diagonalizes the transfer operator in the same basis.

`checks` decides what the result supports, and `solution` holds it. `unregularized` is the paper's
algorithm, and `thresholds` has every tuning constant. The equations are in
docs/methods-equilibrium.md.
"""
