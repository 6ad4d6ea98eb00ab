"""What a kernel does with each parameter, which decides what is passed for one that the user leaves out."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum

from minitir.analysis import RULES, Facts
from minitir.ir import (
    Axis,
    Binary,
    Block,
    Body,
    Buffer,
    BufferField,
    Call,
    Expr,
    For,
    Launch,
    Let,
    Load,
    Node,
    Persistent,
    PrimFunc,
    Region,
    Stmt,
    Store,
    Var,
    While,
    children,
    walk,
)
from minitir.ir.build import DIVISIONS
from minitir.runtime.kernel_runner import KernelRunner
from minitir.runtime.sizes import variables_in

_Element = tuple[Buffer, tuple[Expr, ...]]


class Role(Enum):
    INPUT = "input"  # It is only read, or not used.
    UPDATED = "updated"  # Its old values are read, and it is written.
    TOTAL = "total"  # Atomics add to it, so it starts at zero.
    OUTPUT = "output"  # It starts with no value.


def roles(runner: KernelRunner) -> dict[Buffer, Role]:
    function, reads, writes = runner.function, runner.executable.reads, runner.executable.writes
    found = {buffer: Role.OUTPUT if buffer in writes else Role.INPUT for buffer in runner.signature.buffers}
    undeclared = {buffer for buffer in found if buffer in writes and buffer not in runner.signature.outputs}
    facts = Facts(function, function.module)
    if updated := undeclared.intersection(reads):
        fresh = _stored_to(function) - set(_read_before_stored(function.body, set()))
        found.update(dict.fromkeys(updated - fresh, Role.UPDATED))
        found.update(dict.fromkeys(updated & _unstarted_sums(function, facts), Role.OUTPUT))
    if undeclared and any(map(_may_be_atomic, walk(function.body))):
        totals = {access.root for access in facts.accesses if access.is_atomic}
        found.update((buffer, Role.TOTAL) for buffer in undeclared if buffer in totals)
    return found


def _unstarted_sums(function: PrimFunc, facts: Facts) -> set[Buffer]:
    """The buffers that a reduction with no `T.init` adds to, where `check` would say so."""
    blocks = (node for node in walk(function.body) if isinstance(node, Block) and node.init is None)
    if not any(axis.kind == "reduce" for block in blocks for axis in block.axes):
        return set()
    spans = {finding.span for finding in RULES["uninitialized-read"].check(facts)}
    return {access.root for access in facts.accesses if access.root and access.operand.span in spans}


def _may_be_atomic(node: Node) -> bool:
    words = (node.op, *node.args) if isinstance(node, Call) else ()
    return any(isinstance(word, str) and "atomic" in word.lower() for word in words)


def _stored_to(function: PrimFunc) -> set[Buffer]:
    return {node.buffer for node in walk(function.body) if isinstance(node, Store)}


def _read_before_stored(body: Body, stored: set[_Element]) -> Iterator[Buffer]:
    """The buffers with an upward-exposed use: no store to the same subscript, such as a `T.init`, dominates it."""
    for statement in body:
        if isinstance(statement, Block):
            inner = set(stored)
            yield from _uses((statement.axes, statement.where), inner)
            yield from _read_before_stored((*(statement.init or ()), *statement.body), inner)
            continue
        yield from _uses(tuple(child for child in children(statement) if not isinstance(child, Stmt)), stored)
        for name in "body", "then", "otherwise":
            yield from _read_before_stored(getattr(statement, name, ()), set(stored))
        if isinstance(statement, Store) and not any(isinstance(node, Load) for node in walk(statement.indices)):
            stored.add((statement.buffer, statement.indices))


def _uses(root: object, stored: set[_Element]) -> Iterator[Buffer]:
    for node in walk(root):
        if isinstance(node, Region | BufferField):
            yield node.buffer
        elif isinstance(node, Load):
            yield from () if (node.buffer, node.indices) in stored else (node.buffer,)
        elif isinstance(node, Call):  # An element can stand for a tile, or for an address.
            operands = (*node.args, *dict(node.keywords).values())
            yield from (each.buffer for each in operands if isinstance(each, Load) and node.dtype != each.dtype)


def index_buffers(function: PrimFunc) -> set[Buffer]:
    """The integer buffers whose values may be indices, bounds or divisors."""
    controlling = []
    for node in walk(function.body):
        match node:
            case Load(indices=indices) | Store(indices=indices) | Region(indices=indices):
                controlling.append(indices)
            case Binary(op=op, right=right) if op in DIVISIONS or op in ("<<", ">>"):
                controlling.append((right,))
            case Let(value=value) | Axis(value=value) | While(condition=value):
                controlling.append((value,))
        controlling.append(_extents(node))
    return {node.buffer for node in walk(tuple(controlling)) if isinstance(node, Load) and node.dtype.is_integer}


def sizing_scalars(function: PrimFunc) -> list[Var]:
    """The variables that say how much work or memory there is."""
    return variables_in(tuple(map(_extents, walk(function.body))))


def _extents(node: Node) -> tuple[Expr, ...]:
    match node:
        case For():
            return node.start, node.stop
        case Launch():
            return node.grid
        case Persistent():
            return node.domain
        case Buffer():
            return node.shape or ()
    return ()
