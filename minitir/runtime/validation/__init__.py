"""Trying a kernel out: inputs from files or a seed, a run, and a comparison with the user's reference."""
