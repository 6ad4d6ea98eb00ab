"""A kernel with `T.sync_grid`, as one launch for each phase between them."""

from __future__ import annotations

from collections.abc import Iterator

from minitir import ir
from minitir.diagnostics.faults import CannotRun

_GRID_BARRIERS = ("T.sync_grid", "T.sync_global")


def phases(body: ir.Body) -> Iterator[ir.Body]:
    """Each repeats the declarations that it needs from before. Only global memory carries values over."""
    start = 0
    for position, statement in enumerate((*body, None)):
        if statement is None or _is_grid_barrier(statement):
            own = body[start:position]
            if statement and any(map(_ends_a_thread, ir.walk(own))):  # The next launch would bring it back.
                raise CannotRun(statement.span, "a barrier of the whole grid cannot run after a thread has returned")
            yield (*_needed(body[:start], own, body[start - 1]), *own) if start else own
            start = position + 1


def _is_grid_barrier(statement: ir.Stmt) -> bool:
    call = statement.value if isinstance(statement, ir.Evaluate) else None
    return isinstance(call, ir.Call) and call.op in _GRID_BARRIERS


def _ends_a_thread(node: ir.Node) -> bool:
    return isinstance(node, ir.Return) or (isinstance(node, ir.Call) and node.op == "T.thread_return")


def _named_in(root: object) -> set[ir.Var | ir.Buffer]:
    return {*(node for node in ir.walk(root) if isinstance(node, ir.Var)), *_buffers(root)}


def _needed(earlier: ir.Body, later: ir.Body, barrier: ir.Stmt) -> ir.Body:
    used_before, wanted = _named_in(earlier), _named_in(later)
    repeated: list[ir.Stmt] = []
    for statement in reversed(earlier):
        match statement:
            case ir.Let(var=declared) if declared in wanted:
                is_kept = any(isinstance(node, ir.Load) for node in ir.walk(statement.value))
            case ir.Alloc(buffer=declared) | ir.View(buffer=declared) if declared in wanted:
                is_kept = isinstance(statement, ir.Alloc) and declared in used_before
            case _:
                continue
        if is_kept:
            raise CannotRun(barrier.span, f"`{declared.name}` cannot keep its value across a barrier of the whole grid")
        wanted |= _named_in(statement)
        repeated.append(statement)
    return tuple(reversed(repeated))


def _buffers(root: object) -> set[ir.Buffer]:
    return {node.buffer for node in ir.walk(root) if isinstance(node, ir.Load | ir.Store | ir.Region | ir.BufferField)}
