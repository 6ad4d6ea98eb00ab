"""What TileLang means differently from TVM, put in TVM's terms before lowering."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from minitir import ir
from minitir.intrinsics import describe
from minitir.ir.dtypes import VOID
from minitir.targets.compilers import Compiler


def in_common_terms(function: ir.PrimFunc) -> ir.PrimFunc:
    if function.compiler.package != "tilelang":
        return function
    replicated = _replicated_fragments(function.body, function.compiler)

    def change(node: ir.Node) -> ir.Node:
        if isinstance(node, ir.Buffer) and node in replicated:
            node = replace(node, scope="local")
        if isinstance(node, ir.Expr | ir.Buffer) and node.dtype.element == "float8_e4m3":  # CUDA's has no infinity.
            node = replace(node, dtype=replace(node.dtype, element="float8_e4m3fn"))
        if isinstance(node, ir.Evaluate) and isinstance(call := node.value, ir.Call) and call.op == "T.call_extern":
            node = replace(node, value=replace(call, dtype=VOID))  # C++ never sees the type of an unused result.
        return node

    params, body = ir.rewrite((function.params, function.body), change)
    return replace(function, params=params, body=body)


def _replicated_fragments(body: ir.Body, compiler: Compiler) -> set[ir.Buffer]:
    """The fragments that nothing spreads over the threads, so that each thread has the whole of one to itself."""
    stored = {node.buffer for node in ir.walk(body) if isinstance(node, ir.Store) and node.buffer.scope == ir.FRAGMENT}
    return stored.difference(_laid_out(body, compiler)) if stored else stored


def _laid_out(body: ir.Body, compiler: Compiler) -> Iterator[ir.Buffer]:
    for node in ir.walk(body):
        if isinstance(node, ir.For) and node.kind is ir.LoopKind.TILE:
            for access in ir.walk(node.body):
                is_fixed = isinstance(access, ir.Load) and all(isinstance(i, ir.Const) for i in access.indices)
                if isinstance(access, ir.Load | ir.Store) and not is_fixed:
                    yield access.buffer
        elif isinstance(node, ir.View | ir.Table):
            yield from (each.buffer for each in ir.walk(node) if isinstance(each, ir.Region | ir.BufferField))
        elif isinstance(node, ir.Call) and node.op not in ("T.fill", "T.clear", "T.print"):
            operands = [each for each in ir.children(node) if isinstance(each, ir.Region | ir.Load)]
            if operands and (effects := describe(node, compiler)) and effects.is_tile_op:
                yield from (each.buffer for each in operands)
