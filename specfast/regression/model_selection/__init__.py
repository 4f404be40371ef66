"""Selection of the component count.

`row_ranges` represents sets of rows, `folds` splits a time series for cross-validation,
`cross_validation` selects a count from the held-out errors, and `stopping_rules` selects one from
the residual norms, without folds.
"""
