"""The CUDA targets: each launch becomes a `numba.cuda` kernel, and what lies between launches stays on the host."""
