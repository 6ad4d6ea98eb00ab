"""Evaluation of the plain Python around kernels, over plain values and unknowns. Nothing of the file is executed.

A value is right or unknown: whatever is not followed makes unknown all that it may change.
"""

# Importing them fills the table in `library`.
from minitir.parser.host import command_line, computing, enums, iterators, namespaces, records, reflection

__all__ = ["command_line", "computing", "enums", "iterators", "namespaces", "records", "reflection"]
