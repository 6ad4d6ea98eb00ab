"""The kernels that the benchmarks time."""
