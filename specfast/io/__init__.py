"""Reads trajectories and tables from files and DataFrames.

Data flows upward through these modules, and each imports only from those listed before it:

- `schema`, `options`, `chunks`, `paths`: the values that readers receive and return.
- `time_axis`, `columns`, `run_assembly`, `layout_checks`: the meaning of columns and the
  boundaries of runs, for every format.
- `text`, `arrays`, `dataframes`, `molecular`: one reader for each family of formats.
- `reader`: one pass over a list of files, which conforms every file to the first.
- `runs`, `files`: the public `Files` and `read`.
- `sources`, `pairing`, `tables`: the entry points of the estimators.

Input that is readable but would mislead an estimator is not rejected by the readers. They attach an
`InputProblem` to the frames, so that `read` returns them and an estimator raises.
"""
