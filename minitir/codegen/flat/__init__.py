"""The flat form of a kernel, which all targets compile: scalars, loops and memory, with nothing left implicit."""
