"""Nodes as messages show them."""

from __future__ import annotations

from minitir.ir.nodes import Const, Node, Var

_LONGEST_QUOTE = 60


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
