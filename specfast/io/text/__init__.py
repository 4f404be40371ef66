"""Numeric tables in text files, as simulation programs, spreadsheets and people write them.

`stream` decodes a file into blocks of lines, and `lammps` extracts the tables of a LAMMPS log.
`layout` infers the table from its leading lines, using `dialect` for the separator and decimal mark
and `header` and `grace` for names, units and periods. `scanner` cuts the blocks into segments of
rows, which `parsers` converts to arrays on several threads. `reader` assembles
the arrays into trajectories, through `reshaping` where rows are not frames.
"""
