"""Assertions and assumptions."""

from __future__ import annotations

from minitir import ir
from minitir.codegen.flat import values
from minitir.codegen.flat.nodes import FaultText
from minitir.codegen.lower import expressions
from minitir.codegen.lower.calls.registry import Invocation, lowers
from minitir.codegen.lower.lowering import Lowering
from minitir.diagnostics.faults import CannotRun
from minitir.diagnostics.source import Span
from minitir.ir.quoting import quote


def require(lowering: Lowering, condition: ir.Argument, message: ir.Argument, node: ir.Node) -> None:
    parts = message if isinstance(message, tuple) else (message,)
    said = " ".join("".join(part for part in parts if isinstance(part, str)).split())
    text = f"the assertion {quote(expressions.as_expr(condition))} fails{': ' * bool(said)}{said}"
    _stop_unless(lowering, condition, text, node.span)


@lowers("device_assert")
def _device_assert(at: Invocation) -> None:
    require(at.lowering, at.call.args[0], at.call.args[1:] or at.optional("msg"), at.call)


@lowers("assume")
def _assume(at: Invocation) -> None:
    """The compiler may rely on it, so the sanitizer holds the kernel to it. Otherwise it is a hint."""
    lowering, condition = at.lowering, at.optional("cond")
    if not lowering.checked or not isinstance(condition, ir.Expr):
        return
    try:
        with lowering.collecting() as check:
            message = f"the assumption {quote(condition)} is false, and the compiler may rely on it"
            _stop_unless(lowering, condition, message, at.call.span)
    except CannotRun:  # Such as one about `T.undef()`, which has no value to test.
        return
    lowering.emit(*check)


def _stop_unless(lowering: Lowering, condition: ir.Argument, message: str, span: Span) -> None:
    problem = FaultText("failed-assertion", message, "give inputs that satisfy it")
    lowering.fail_if(values.negate(lowering.condition(condition)), span, lambda: problem)
