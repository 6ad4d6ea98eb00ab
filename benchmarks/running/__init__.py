"""Whether `run` computes the right results."""
