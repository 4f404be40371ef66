"""Observable operator models: equilibrium and kinetics from trajectories out of equilibrium.

Data flow from left to right, and a module imports only from its own stage or an earlier one:

    parameters > streaming > features > statistics > solver > lag_selection > model
    > analysis, kinetics, serialization > estimators (`base`, `discrete`, `binless`)

A fit reads the trajectories into sufficient statistics, which add. That property provides threads,
`partial_fit`, Dask, saved models and the jackknife. The solve runs at the first query.

`lags`, `diagnostics`, `validation` and `correlations` define the public result types.
"""
