"""From a loop-level kernel to the flat form. All that a construct means is decided here, once for all targets."""

from __future__ import annotations

from dataclasses import replace

from minitir import ir
from minitir.codegen.flat.nodes import Program
from minitir.codegen.lower import calls, expressions, statements
from minitir.codegen.lower.functions import lower_entry
from minitir.codegen.lower.lowering import Lowering


class _Lowering(Lowering):
    raw = expressions.lower
    value = expressions.converted
    index = expressions.index
    call = calls.lower
    store = statements.store
    statements = statements.lower


def lower(function: ir.PrimFunc, checked: bool) -> Program:
    """If `checked`, the program stops at a bad index, divisor or barrier. What cannot run raises `CannotRun`."""
    if function.semantics.stores_e4m3_as_fn:
        params, body = ir.rewrite((function.params, function.body), _with_finite_e4m3)
        function = replace(function, params=params, body=body)
    return lower_entry(_Lowering(function, checked), function)


def _with_finite_e4m3(node: ir.Node) -> ir.Node:
    if isinstance(node, ir.Expr | ir.Buffer) and node.dtype.element == "float8_e4m3":
        return replace(node, dtype=replace(node.dtype, element="float8_e4m3fn"))
    return node
