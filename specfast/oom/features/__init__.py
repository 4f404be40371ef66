"""Feature maps of `BinlessOOM`: from a window of frames to a vector of basis functions.

`factory` builds a map (`maps`) from the estimator's parameters. The default map needs a sample of
the data (`sampling`): columns are rescaled (`warping`), projected on their slowest directions
(`tica_projection`) and covered with normalized Gaussians (`kmeans_gaussian`). `user_functions`
evaluates and validates Python functions of frames.
"""
