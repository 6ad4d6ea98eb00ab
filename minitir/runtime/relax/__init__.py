"""An interpreter for Relax. Its operators run on NumPy, and the loop-level functions that it calls are compiled."""

from minitir.runtime.relax.program import RelaxProgram

__all__ = ["RelaxProgram"]
