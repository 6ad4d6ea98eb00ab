"""What a kernel says has to hold."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minitir import ir
from minitir.analysis.wording import quote
from minitir.codegen.flat import values
from minitir.codegen.flat.nodes import Verdict
from minitir.codegen.lower import expressions
from minitir.codegen.lower.calls.registry import Invocation, meaning

if TYPE_CHECKING:
    from minitir.codegen.lower.lowering import Lowering


def require(lowering: Lowering, condition: ir.Argument, message: ir.Argument, node: ir.Node) -> None:
    parts = message if isinstance(message, tuple) else (message,)
    said = " ".join("".join(part for part in parts if isinstance(part, str)).split())
    text = f"the assertion {quote(expressions.as_expr(condition))} fails{': ' * bool(said)}{said}"
    problem = Verdict("failed-assertion", text, "give inputs that satisfy it")
    lowering.fail_if(values.negate(lowering.condition(condition)), node.span, lambda: problem)


@meaning("device_assert")
def _device_assert(at: Invocation) -> None:
    require(at.lowering, at.call.args[0], at.call.args[1:] or at.optional("msg"), at.call)
