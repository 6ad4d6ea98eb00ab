"""Labels that several rules share."""

from __future__ import annotations

from minitir.diagnostics.findings import Label, first_span, label
from minitir.ir import MUTABLE_SCALAR, Axis, Cast, Expr, For, Launch, Let, Load, Node, Persistent, Var, walk
from minitir.ir.quoting import quote
from minitir.model.bindings import Bindings

_ROLES: dict[type[Node], str] = {
    For: "a loop variable",
    Persistent: "a loop variable",
    Axis: "a block axis",
    Launch: "a block or thread index",
    Let: "computed while the kernel runs",
}


def explain_input(value: Expr, bindings: Bindings) -> tuple[Label, ...]:
    """A label that says why `value` is not known while the kernel is compiled."""
    match value:
        case Cast():
            return explain_input(value.value, bindings)
        case Load(buffer=buffer) if buffer.scope == MUTABLE_SCALAR:
            return label(buffer.span, f"`{buffer.name}` is a mutable scalar")
        case Var(name=name) if binder := bindings.binder(value):
            role = _ROLES.get(type(binder.node), "known only when the kernel is called")
            return label(first_span(value.declared, binder.node.span), f"`{name}` is {role}")
        case Load():
            return label(value.span, f"{quote(value)} is read from memory")
    return ()


def explain_type(value: Expr, bindings: Bindings) -> tuple[Label, ...]:
    """A label on the declaration from which `value` has its type."""
    for node in walk(value):
        if isinstance(node, Load) and node.dtype.scalar == value.dtype.scalar:
            return label(node.buffer.span, f"`{node.buffer.name}` holds {node.buffer.dtype}")
        if isinstance(node, Var) and node.dtype == value.dtype and (binder := bindings.binder(node)):
            return label(first_span(node.declared, binder.node.span), f"`{node.name}` is {node.dtype}")
    return ()
