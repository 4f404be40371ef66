"""Memory use, and the growth of time and memory with the input size."""
