"""Sufficient statistics: sums over windows, per lag and jackknife block, that add across data.

`discrete` counts words of labels (stored as in `count_tables` and `count_matrices`), and
`continuous` sums products of features. Both implement `protocol.SufficientStatistics`, and present
their sums to the solver as `moments.Moments`.
"""
