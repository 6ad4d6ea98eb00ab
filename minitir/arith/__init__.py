"""Integer reasoning. Arithmetic of 32 bits or more is taken not to overflow, as the compilers take it.

`terms` is the algebra. This module exports normal forms and the simplifier, which know nothing of where an expression
stands. The reasoner, which knows loop ranges and guards, starts at `context`.
"""

from minitir.arith.normal_form import Normalizer, atoms, constant_difference, linear, linear_atoms, simplify, to_expr

__all__ = ["Normalizer", "atoms", "constant_difference", "linear", "linear_atoms", "simplify", "to_expr"]
