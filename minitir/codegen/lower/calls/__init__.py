"""The meaning of each intrinsic, one module a family. An intrinsic that is in none is refused, unless it is a hint."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from minitir import ir
from minitir.codegen.flat.nodes import Value
from minitir.codegen.lower.calls import cuda_library
from minitir.codegen.lower.calls.registry import HANDLERS, TILE_HANDLERS, Handler, Invocation
from minitir.diagnostics.faults import CannotRun
from minitir.intrinsics import arguments

if TYPE_CHECKING:
    from minitir.codegen.lower.lowering import Lowering

_FAMILIES = (
    "math", "vectors", "tiles", "products", "reductions", "atomics", "barriers", "warps", "allreduce", "transfers",
    "printing", "assertions", "external",
)  # fmt: skip


@cache
def _handler(op: str, kind: object = None) -> Handler | None:
    """Loads the families until one has the name or the kind of tile operation."""
    for family in _FAMILIES:
        if op not in HANDLERS and kind not in TILE_HANDLERS:
            import_module(f"{__name__}.{family}")
    return HANDLERS.get(op)


def lower(lowering: Lowering, call: ir.Call, lane: Value) -> Value | None:
    effects, at = lowering.model.describe(call), Invocation(lowering, call, arguments(call, lowering.compiler), lane)
    operation = effects.operation if effects and not effects.is_atomic else None
    kind: type = type(operation)
    if handler := _handler(call.op, kind):
        same = cuda_library.as_intrinsic(at)
        return (_handler(same.call.op) or handler)(same) if same else handler(at)
    if kind in TILE_HANDLERS:
        TILE_HANDLERS[kind](at, operation)
        return None
    if effects and (effects.is_hint or effects.is_host_object):
        return None
    raise CannotRun(call.span, f"`{call.op}` cannot run: minitir has no implementation of it")
