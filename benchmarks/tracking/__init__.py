"""The asv benchmarks, built on the timing cases and the accuracy problems."""
