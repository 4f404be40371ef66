"""Solvers, which compute a `ComponentPath` for every fold and response of a `RegressionProblem`.

All of them run the same Lanczos iteration (`krylov`, or `eigensolver` for PCR) and differ in the
operator. `covariance` forms XᵀX from sums over rows, which `distributed` and `low_rank` can also
supply. `iterative` applies K, or XᵀX without forming it. `dispatch` and `kernel_dispatch` select
the solver. `pls2` is the joint fit behind the drop-in for scikit-learn.
"""
