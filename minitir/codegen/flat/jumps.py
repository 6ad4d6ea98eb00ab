"""Replaces jumps by flags, for code that needs structured control flow."""

from __future__ import annotations

from collections.abc import Mapping

from minitir.codegen.flat import values
from minitir.codegen.flat.nodes import Assign, Body, If, Jump, Loop, Name, Stmt, Type, While
from minitir.codegen.flat.traversal import bodies, with_bodies


def flag(text: str) -> Name:
    return Name(Type.BOOL, text, mutable=True)


def leaves(body: Body, *kinds: str) -> bool:
    """Whether a jump of one of these kinds leads out of `body`."""
    return any(_leaves(statement, kinds) for statement in body)


def _leaves(statement: Stmt, kinds: tuple[str, ...]) -> bool:
    if isinstance(statement, Jump):
        return statement.kind in kinds
    if isinstance(statement, Loop | While):
        return "return" in kinds and leaves(statement.body, "return")
    return any(leaves(body, *kinds) for body in bodies(statement))


def _flagged(body: Body, going: Name, cleared: Mapping[str, tuple[Name, ...]]) -> Body:
    """Each kind of jump clears its flags, among them `going`, under which the rest then stands."""
    for position, statement in enumerate(body):
        if not _leaves(statement, tuple(cleared)):
            continue
        if isinstance(statement, Jump):
            return (*body[:position], *(Assign(name, values.FALSE) for name in cleared[statement.kind]))
        ending = (If(values.negate(going), (Jump("break"),)),) if isinstance(statement, Loop | While) else ()
        changed = with_bodies(statement, lambda inner, ending=ending: (*_flagged(inner, going, cleared), *ending))  # type: ignore[misc]
        rest = _flagged(body[position + 1 :], going, cleared)
        return (*body[:position], changed, *([If(going, rest)] if rest else []))
    return body


def without_returns(body: Body, running: Name) -> Body:
    """`running` is true until a `return` would have left `body`."""
    return (Assign(running, values.TRUE), *_flagged(body, running, {"return": (running,)}))


def without_continues(body: Body) -> Body:
    if not leaves(body, "continue"):
        return body
    in_iteration = flag("in_iteration")
    return (Assign(in_iteration, values.TRUE), *_flagged(body, in_iteration, {"continue": (in_iteration,)}))


def as_while(loop: Loop | While) -> tuple[Body, While]:
    """What starts the loop, and a `while` with no `break` or `continue` that does the rest."""
    start: list[Stmt] = []
    body = loop.body
    if isinstance(loop, Loop):
        upcoming, stop = Name(Type.INT, f"next_{loop.name.text}", mutable=True), Name(Type.INT, "stop")
        start += [Assign(upcoming, loop.start), Assign(stop, loop.stop)]
        condition = values.compare("<", upcoming, stop)
        body = (Assign(loop.name, upcoming), Assign(upcoming, values.add(loop.name, values.ONE)), *body)
    else:
        condition = loop.condition
    if leaves(body, "break", "continue"):
        looping, in_iteration = flag("looping"), flag("in_iteration")
        start.append(Assign(looping, values.TRUE))
        condition = values.every(looping, condition)
        cleared = {"break": (looping, in_iteration), "continue": (in_iteration,)}
        body = (Assign(in_iteration, values.TRUE), *_flagged(body, in_iteration, cleared))
    return tuple(start), While(condition, body)
