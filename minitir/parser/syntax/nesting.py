"""The limit on how deep an expression is. All that comes after the parser recurses, and relies on it."""

from __future__ import annotations

from minitir.parser.syntax import tree
from minitir.parser.syntax.builders import Header
from minitir.parser.syntax.driver import Token
from minitir.parser.syntax.errors import MAX_EXPRESSION_DEPTH, Errors, Invalid
from minitir.parser.syntax.lines import Line
from minitir.parser.syntax.recovery import bad_statement


def within_limit(tokens: list[Token], line: Line, errors: Errors) -> Line:
    """`line`, or a stand-in for it if it is too deep."""
    roots = [line.node, *(line.inline or ())] if isinstance(line, Header) else line
    pending: list[tuple[tree.Node, int]] = [(root, 0) for root in (roots if isinstance(roots, list) else [roots])]
    while pending:
        node, depth = pending.pop()
        if depth > MAX_EXPRESSION_DEPTH:
            message = f"an expression in this statement nests past the limit of {MAX_EXPRESSION_DEPTH:,} levels"
            errors.found.append(Invalid(*tokens[0][2:], message, "split it up, and give each part a name"))
            return Header(bad_statement(tokens), None) if isinstance(line, Header) else [bad_statement(tokens)]
        parts = list(tree.children(node))
        # `a and b and c` is flat here, and nested in the IR.
        depth += len(parts) - 1 if isinstance(node, (tree.BoolOp, tree.Compare)) else 1
        pending += ((part, depth) for part in parts)
    return line
