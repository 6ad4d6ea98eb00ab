"""Lowers Relax functions. It is imported only for a file that uses `R` or `I`.

`call` and `subscript` serve every `R.*` and `I.*` name, in a function or outside one, once the arguments have been
checked against its signature. `call_global` serves `Module.name(...)` in a Relax function.
"""

from minitir.parser.lower.relax.body import lower_function
from minitir.parser.lower.relax.names import call, call_global, subscript

__all__ = ["call", "call_global", "lower_function", "subscript"]
