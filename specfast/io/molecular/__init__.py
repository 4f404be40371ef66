"""Molecular trajectories, from bytes to whole molecules and internal coordinates.

    formats               scan a file for frame locations and times; decode chosen frames and atoms
    blocks                split and stride the locations; process blocks on threads, in order
    topology              load a topology and select atoms
    connectivity          check and complete its bonds against the geometry of the first frames
    unwrapping            make molecules whole, and keep complexes together
    internal_coordinates  torsions, distances and contacts
    contacts              choose residue pairs from a sample of all frames
    feature_selection     resolve the options `features` and `pairs`
    reader                combine these for `Files` and `Runs`
    structures, writer    extract single frames, and write them for a viewer

A scan reads headers alone, so a frame that is strided out or not sampled is never decoded.
MDTraj supplies topologies and atom selections.
"""
