"""Binary arrays: `npy` and `hdf5` read slices, and `reader` divides them into runs."""
