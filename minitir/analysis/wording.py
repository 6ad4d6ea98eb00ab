"""Phrases that several rules share."""

from __future__ import annotations

from minitir.diagnostics.findings import Label
from minitir.diagnostics.source import NO_SPAN, Span
from minitir.ir import MUTABLE_SCALAR, Axis, Cast, Const, Expr, For, Launch, Let, Load, Node, Persistent, Var, walk
from minitir.model.bindings import Bindings

_LONGEST_QUOTE = 60
_ROLES: dict[type[Node], str] = {
    For: "a loop variable",
    Persistent: "a loop variable",
    Axis: "a block axis",
    Launch: "a block or thread index",
    Let: "computed while the kernel runs",
}


def written(node: Node) -> str:
    """The node as the author wrote it if there is such text, on one line, and short."""
    match node:
        case Const(value=value):  # A Python value has the span of the expression that it became a part of.
            text = str(value)
        case Var(name=name):
            text = name
        case _:
            text = " ".join((node.span.text or str(node)).split())
    return text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 3]}..."


def quote(node: Node) -> str:
    return f"`{written(node)}`"


def place(*spans: Span) -> Span:
    """The first span that stands in a file. What a pass has made has none."""
    return next((span for span in spans if span.end), NO_SPAN)


def label(span: Span, message: str) -> tuple[Label, ...]:
    return (Label(span, message),) if span.end else ()


def explain_input(value: Expr, bindings: Bindings) -> tuple[Label, ...]:
    """A label that says why `value` is not known while the kernel is compiled."""
    match value:
        case Cast():
            return explain_input(value.value, bindings)
        case Load(buffer=buffer) if buffer.scope == MUTABLE_SCALAR:
            return label(buffer.span, f"`{buffer.name}` is a mutable scalar")
        case Var(name=name) if binder := bindings.binder(value):
            role = _ROLES.get(type(binder.node), "known only when the kernel is called")
            return label(place(value.declared, binder.node.span), f"`{name}` is {role}")
        case Load():
            return label(value.span, f"{quote(value)} is read from memory")
    return ()


def explain_type(value: Expr, bindings: Bindings) -> tuple[Label, ...]:
    """A label on the declaration from which `value` has its type."""
    for node in walk(value):
        if isinstance(node, Load) and node.dtype.scalar == value.dtype.scalar:
            return label(node.buffer.span, f"`{node.buffer.name}` holds {node.buffer.dtype}")
        if isinstance(node, Var) and node.dtype == value.dtype and (binder := bindings.binder(node)):
            return label(place(node.declared, binder.node.span), f"`{node.name}` is {node.dtype}")
    return ()
