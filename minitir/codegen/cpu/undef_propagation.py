"""Lets a shuffle take a variable that only some threads have set, as TVM's lowered all-reduce does.

The other lanes compute with what they find, and nothing uses their results. So in such a launch each scalar of a
thread's own has a flag, which says that its value stems from one that was never set. The flag follows the value
through arithmetic and shuffles, and any other use of a flagged value stops the run.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

from minitir.codegen.flat import jumps, values
from minitir.codegen.flat.nodes import (
    Address,
    Allocate,
    Apply,
    Assign,
    Atomic,
    Body,
    Bounds,
    Check,
    Element,
    FaultText,
    Grid,
    If,
    Name,
    Node,
    Program,
    Read,
    Shuffle,
    Space,
    Stmt,
    Storage,
    TileGemm,
    Write,
)
from minitir.codegen.flat.operations import Op
from minitir.codegen.flat.traversal import (
    bodies,
    found,
    header,
    holds,
    read_in,
    rewrite,
    statements,
    walk,
    with_bodies,
    with_grids,
    written_in,
)
from minitir.codegen.flat.values import FALSE, ONE, TRUE, ZERO
from minitir.codegen.lower.addresses import declaration

_N = TypeVar("_N", bound=Node)
_Flags = dict[Name | Storage, Name]


def allowed(program: Program) -> Program:
    return program._replace(body=with_grids(program.body, _grid))


def _grid(grid: Grid) -> Grid:
    offered = read_in([each.value for each in statements(grid.body) if isinstance(each, Shuffle)])
    scalars = _own_scalars(grid.body) if offered else []
    if not any(storage in offered and _is_first_set_by_some(storage, grid.body) for storage in scalars):
        return grid
    names = [
        each.name for each in statements(grid.body) if isinstance(each, Assign | Shuffle) and not each.name.mutable
    ]
    holders: list[Name | Storage] = [*scalars, *names]
    flags = {holder: jumps.flag("is_unset") for holder in holders}
    while used := flags.keys() & found([_used_by(each, flags) for each in statements(grid.body)], Name):
        for name in used:  # Only a read can be checked, so what gives this name its value is a use too.
            del flags[name]
    return replace(grid, body=_flagged(grid.body, flags))


def _own_scalars(body: Body) -> list[Storage]:
    """Those that are only ever read and written, whole."""
    others = [
        node for node in walk(body) if isinstance(node, Address | Atomic | TileGemm) or getattr(node, "once", False)
    ]
    barred = {element.storage for element in found(others, Element)}
    barred |= {
        each.storage for each in found(body, Element) if each.dtype != each.storage.dtype or set(each.indices) - {ZERO}
    }
    return [
        storage
        for storage in (each.storage for each in statements(body) if isinstance(each, Allocate))
        if storage.space is Space.PRIVATE and storage.origin and storage not in barred
        if values.product(storage.shape) == ONE
    ]


def _is_first_set_by_some(storage: Storage, body: Body) -> bool:
    for statement in statements(body):
        if storage in written_in(statement) and not holds(statement, Shuffle):
            return holds(statement, If)
    return False


def _passes_on(statement: Stmt, flags: _Flags) -> bool:
    """Whether it only computes one flagged value from others, with no check or choice that could depend on them."""
    if not isinstance(statement, Assign | Shuffle | Write) or _target(statement) not in flags:
        return False
    return not any(
        (isinstance(node, Apply) and (node.check or node.op in (Op.AND, Op.OR, Op.IF)))
        or (isinstance(node, Read) and node.element.storage not in flags)
        for node in walk(statement.value)
    )


def _target(statement: Assign | Shuffle | Write) -> Name | Storage:
    return statement.element.storage if isinstance(statement, Write) else statement.name


def _used_by(statement: Stmt, flags: _Flags) -> object:
    if not _passes_on(statement, flags):
        return header(statement)
    return statement.lane if isinstance(statement, Shuffle) else ()


def _flagged(body: Body, flags: _Flags) -> Body:
    return tuple(made for statement in body for made in _with_flag(statement, flags))


def _with_flag(statement: Stmt, flags: _Flags) -> Body:
    if isinstance(statement, Allocate) and (storage := statement.storage) in flags:
        blank = Write(
            values.cell(storage, *(ZERO for _ in storage.shape)), values.zero_of(values.type_of(storage.dtype))
        )
        return statement, blank, Assign(flags[storage], TRUE)  # The sanitizer now takes it for set.
    if isinstance(statement, Assign | Shuffle | Write) and _passes_on(statement, flags):
        sources = (node.storage if isinstance(node, Element) else node for node in walk(statement.value))
        is_unset = values.some(*(flags[each] for each in sources if isinstance(each, Name | Storage) and each in flags))
        flag = flags[_target(statement)]
        if not isinstance(statement, Shuffle):
            return statement, Assign(flag, is_unset)
        lane = _checked(statement.lane, flags)
        return replace(statement, lane=lane), Shuffle(flag, is_unset, lane)
    inner = iter([_flagged(body, flags) for body in bodies(statement)])
    checked = with_bodies(_checked(header(statement), flags), lambda _: next(inner))
    if isinstance(statement, Write) and statement.element.storage in flags:
        return checked, Assign(flags[statement.element.storage], FALSE)
    return (checked,)


def _checked(root: _N, flags: _Flags) -> _N:
    """A flagged scalar is read as if it had no element."""

    def change(node: Node) -> Node:
        if not isinstance(node, Read) or (storage := node.element.storage) not in flags:
            return node
        message = f"this reads `{storage.name}`, whose value stems from a variable in which nothing had been stored"
        advice = "store a first value in every thread whose lane reaches this one"
        problem = FaultText("uninitialized-read", message, advice, declaration(storage.origin))
        length = values.select(flags[storage], ZERO, ONE)
        bounds = Bounds(Check(node.element.span, lambda _: problem), (ZERO,), (length,))
        return replace(node, element=replace(node.element, bounds=(*node.element.bounds, bounds)))

    return rewrite(root, change)
