"""`lag="auto"`: from solutions at the lags 1, 2, 4, ... to one set of weights.

A short lag leaves a bias that no jackknife shows, and a long one wastes data. `candidates` solves
the lags that are worth comparing. `series` weights them by the mean squared error of a rate, and
`comparison` applies that to the slowest mode. `pooling` calibrates the weights of one lag to their
average. `relaxation` tests the result against the longest lag that the runs allow.
"""
