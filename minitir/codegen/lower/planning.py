"""What TVM decides about buffers before it lowers a function: where each is allocated, and which threads share it."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from minitir import ir
from minitir.ir import LoopKind

_CONCURRENT = (LoopKind.PARALLEL, LoopKind.THREAD, LoopKind.LAUNCH)


def uses(root: object) -> Counter[ir.Buffer]:
    """How often each buffer is named."""
    kinds = (ir.Load, ir.Store, ir.Region, ir.BufferField)
    return Counter(node.buffer for node in ir.walk(root) if isinstance(node, kinds))


def thread_axes(body: ir.Body) -> set[ir.Var]:
    """The variables whose value depends on a loop over threads."""
    found: set[ir.Var] = set()
    for node in ir.walk(body):
        if isinstance(node, ir.For) and node.thread.startswith("threadIdx"):
            if ir.build.integer_value(node.stop) != 1:
                found.add(node.var)
        elif isinstance(node, ir.Axis | ir.Let) and not found.isdisjoint(ir.walk(node.value)):
            found.add(node.var)
    return found


def planned(body: ir.Body) -> ir.Body:
    """Each hoisted allocation moves into the innermost parallel loop that holds all its uses.

    The result of a reduction across threads is the same in all of them, so it becomes shared.
    """
    across = thread_axes(body)
    results = {
        store.buffer
        for block in ir.walk(body)
        if isinstance(block, ir.Block) and any(axis.kind == "reduce" and axis.var in across for axis in block.axes)
        for store in ir.walk(block.init)
        if isinstance(store, ir.Store)
    }

    def change(node: ir.Node) -> ir.Node:
        if isinstance(node, ir.Buffer) and node in results and node.scope == "local":
            return replace(node, scope="shared")
        return replace(node, body=_sunk(node.body), reads=None, writes=None) if isinstance(node, ir.Block) else node

    return _sunk(ir.rewrite(body, change))


def _sunk(body: ir.Body) -> ir.Body:
    allocations = [each for each in body if isinstance(each, ir.Alloc) and each.hoisted]
    loops = (
        [node for node in ir.walk(body) if isinstance(node, ir.For) and node.kind in _CONCURRENT] if allocations else []
    )
    if not loops:
        return body
    everywhere = uses(body)
    inside = [(loop, uses(loop)) for loop in loops]
    moved: dict[ir.Var, list[ir.Alloc]] = {}
    for alloc in allocations:
        buffer = alloc.buffer
        holders = [loop for loop, counts in inside if counts[buffer] == everywhere[buffer] > 0]
        if buffer.scope.startswith("shared"):
            holders = [loop for loop in holders if not loop.thread.startswith("vthread")][:1]
        if holders:
            moved.setdefault(holders[-1].var, []).append(alloc)
    gone = [alloc for group in moved.values() for alloc in group]

    def receive(node: ir.Node) -> ir.Node:
        if not isinstance(node, ir.For) or node.var not in moved:
            return node
        arriving = [alloc for alloc in moved[node.var] if uses(node)[alloc.buffer]]
        return replace(node, body=(*arriving, *node.body))

    return ir.rewrite(tuple(each for each in body if each not in gone), receive)
