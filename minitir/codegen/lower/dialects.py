"""What TileLang means differently from TVM, put in TVM's terms before lowering."""

from __future__ import annotations

from dataclasses import replace

from minitir import ir


def in_common_terms(function: ir.PrimFunc) -> ir.PrimFunc:
    if function.compiler.package != "tilelang":
        return function
    params, body = ir.rewrite((function.params, function.body), _with_cuda_types)
    return replace(function, params=params, body=body)


def _with_cuda_types(node: ir.Node) -> ir.Node:
    """TileLang's `float8_e4m3` is CUDA's, which has no infinity."""
    if isinstance(node, ir.Expr | ir.Buffer) and node.dtype.element == "float8_e4m3":
        return replace(node, dtype=replace(node.dtype, element="float8_e4m3fn"))
    return node
