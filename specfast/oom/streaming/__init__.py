"""From trajectories in any accepted form to batches that the C++ core reads in place.

`inputs` classifies the argument, `conversion` validates each array, `batching` packs short
trajectories and splits long ones, and `source` assigns each batch its position in the stream.
`executors` and `dask_executor` apply a function to all batches; `spool` lets them read a one-shot
source twice; and `summary` and `trajectory_lengths` describe what was read.
"""
