"""The CPU target: threads become loops, Numba compiles them, and the machine code is kept on disk."""
