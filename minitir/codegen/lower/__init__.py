"""From a loop-level kernel to the flat form. All that a construct means is decided here, once for all targets."""

from __future__ import annotations

from minitir import ir
from minitir.codegen.flat.nodes import Program
from minitir.codegen.lower.dialects import in_common_terms
from minitir.codegen.lower.functions import lower_entry
from minitir.codegen.lower.lowering import Lowering


def lower(function: ir.PrimFunc, checked: bool) -> Program:
    """If `checked`, the program stops at a bad index, divisor or barrier. What cannot run raises `CannotRun`."""
    function = in_common_terms(function)
    return lower_entry(Lowering(function, checked), function)
