"""Run time beside a baseline: `cases` defines the pairs, and `compare` times them."""
