"""Running Relax functions: an interpreter whose operators are NumPy, and which hands loop-level functions on."""

from minitir.runtime.relax.program import RelaxProgram

__all__ = ["RelaxProgram"]
