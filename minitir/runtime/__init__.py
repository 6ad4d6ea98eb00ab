"""Calls compiled kernels on arrays, interprets Relax, and compares results with a reference."""
