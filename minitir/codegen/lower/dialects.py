"""What TileLang means differently from TVM, put in TVM's terms before lowering."""

from __future__ import annotations

from dataclasses import replace

from minitir import ir
from minitir.ir.dtypes import VOID


def in_common_terms(function: ir.PrimFunc) -> ir.PrimFunc:
    if function.compiler.package != "tilelang":
        return function

    def change(node: ir.Node) -> ir.Node:
        if isinstance(node, ir.Expr | ir.Buffer) and node.dtype.element == "float8_e4m3":  # CUDA's has no infinity.
            node = replace(node, dtype=replace(node.dtype, element="float8_e4m3fn"))
        if isinstance(node, ir.Evaluate) and isinstance(call := node.value, ir.Call) and call.op == "T.call_extern":
            node = replace(node, value=replace(call, dtype=VOID))  # C++ never sees the type of an unused result.
        return node

    params, body = ir.rewrite((function.params, function.body), change)
    return replace(function, params=params, body=body)
