"""Running kernels: `lower` makes them flat, `cpu` and `cuda` compile that with Numba, and `relax` runs on NumPy."""
