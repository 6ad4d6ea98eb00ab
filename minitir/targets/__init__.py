"""The compilers and GPUs that minitir knows, and how they differ."""
