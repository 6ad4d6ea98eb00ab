"""TVM's own Python helpers that kernel libraries call while a kernel is built."""

from __future__ import annotations

from typing import Any

from minitir import ir
from minitir.ir import build
from minitir.parser.host import library, operations
from minitir.parser.host.classes import record
from minitir.parser.host.objects import HostObject
from minitir.parser.host.values import Builtin, Invocation
from minitir.parser.lower.api import construct, named
from minitir.parser.lower.convert import to_expr
from minitir.parser.lower.lowerer import Lowerer


@construct("tvm.ir.Range.from_min_extent", in_kernel=False)
def _range(machine: Lowerer, call: Invocation, min_value: Any, extent: Any) -> Any:
    return record("Range", min=min_value, extent=extent)


@construct("tvm.tir.BufferRegion", in_kernel=False)
def _region(machine: Lowerer, call: Invocation, buffer: Any, region: Any) -> Any:
    at, axes = call.span, region if isinstance(region, (list, tuple)) else [region]
    if not isinstance(buffer, ir.Region) or not all(isinstance(a, HostObject) and a.cls.name == "Range" for a in axes):
        return machine.not_understood("this `BufferRegion` is not known", at, buffer, region)
    ends = [(to_expr(machine, axis.fields["min"], at), to_expr(machine, axis.fields["extent"], at)) for axis in axes]
    slices = tuple(ir.Slice(start, build.binary("+", start, extent, at), span=at) for start, extent in ends)
    return ir.Region(buffer.buffer, slices, span=at)


@construct("tvm.arith.Analyzer", in_kernel=False)
def _analyzer(machine: Lowerer, call: Invocation) -> Any:
    """Simplifying changes no value, so the expression may as well stay."""
    unchanged = Builtin("simplify", lambda machine, call: call.args[0] if call.args else None)
    return record("Analyzer", simplify=unchanged, canonical_simplify=unchanged, rewrite_simplify=unchanged)


@construct("tvm.tir.Let", in_kernel=False)
def _let(machine: Lowerer, call: Invocation, var: Any, value: Any, body: Any) -> Any:
    where = {var: value} if isinstance(var, ir.Var) else var
    return operations.invoke(machine, named(machine, "T.Let"), Invocation((body, where), {}, call.span))


@construct("tilelang.next_power_of_2", "tilelang.math.next_power_of_2", in_kernel=False)
def _next_power_of_two(machine: Lowerer, call: Invocation, x: Any) -> Any:
    return 1 << (x - 1).bit_length() if isinstance(x, int) else library.unknown_result("next_power_of_2", (x,), "int")


@construct("tvm.runtime.convert", "tvm.tir.convert", in_kernel=False)
def _convert(machine: Lowerer, call: Invocation, value: Any) -> Any:
    return build.const(value, call.span) if isinstance(value, (int, float)) else value
