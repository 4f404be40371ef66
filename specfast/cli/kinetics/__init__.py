"""`specfast kinetics`: from trajectory files to metastable states, rates, structures and a report.

`study` calls the library and holds its results, `summary` turns them into the entries of
summary.json, and `tables` formats those for both the terminal and the HTML `report`. `command`
writes the files, with the drawings of `figures`.
"""
