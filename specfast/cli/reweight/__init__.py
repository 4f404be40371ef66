"""`specfast reweight`: from files of short runs to weights, populations, timescales and figures.

`command` fits the model and writes the files, `populations` chooses the coordinates and the
states to report, `figures` draws the diagnostics, and `report` formats the summary as text.
"""
