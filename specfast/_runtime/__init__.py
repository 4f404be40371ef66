"""Process-level services that both engines use.

`threads` counts CPUs and limits BLAS, `parallel` maps a function over threads, `interrupts` lets
Ctrl-C end a LAPACK call, `progress` shows progress bars, `memory` measures free memory, and
`distributed` maps a function over Dask workers.
"""
