"""Turns the code of a whole block into that of one thread."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from minitir.codegen.flat import values
from minitir.codegen.flat.nests import serialized, under
from minitir.codegen.flat.nodes import (
    Assign,
    Barrier,
    Body,
    If,
    Loop,
    Name,
    Number,
    ParallelFor,
    PerThread,
    Serialized,
    Stmt,
    Type,
    Value,
    While,
)
from minitir.codegen.flat.operations import Op
from minitir.codegen.flat.traversal import assigned_in, found, statements, with_bodies
from minitir.codegen.flat.values import ONE, ZERO, integer

_LARGEST_BOX = 1 << 16


def for_one_thread(body: Body, thread: Name, threads: Value) -> Body:
    def change(statement: Stmt) -> Body:
        match statement:
            case PerThread():
                return serialized(statement.body)
            case Serialized():
                iteration = values.counter("running_thread", threads)
                own = under(values.compare("==", thread, iteration), serialized(statement.body))
                return (Loop(iteration, ZERO, threads, (*own, Barrier())),)
            case ParallelFor():
                return _strided(statement, thread, threads)
            case If() | Loop() | While():
                return (with_bodies(statement, block),)
        return (statement,)

    def block(body: Body) -> Body:
        return tuple(made for statement in body for made in change(statement))

    return (*(Assign(name, values.zero_of(name.type)) for name in _kept(body)), *block(body))


def indices(names: Sequence[Name], extents: Sequence[Value], number: Value) -> Body:
    """Gives `names` the coordinates of `number`. The last is the fastest."""
    return tuple(map(Assign, names, values.unravel(number, [values.maximum(extent, ONE) for extent in extents])))


def _kept(body: Body) -> list[Name]:
    """The names that are live out of a `PerThread`. A masked thread has not set them, and may still read them."""
    mentions = Counter(found(body, Name))
    kept: dict[Name, None] = {}
    for part in (each for each in statements(body) if isinstance(each, PerThread | Serialized)):
        inside = Counter(found(part, Name))
        kept.update((name, None) for name in assigned_in(part.body) if inside[name] < mentions[name])
    return list(kept)


def _strided(loop: ParallelFor, thread: Name, threads: Value) -> Body:
    """A cyclic distribution. A partial tile is padded to its full extents, under a guard."""
    extents = [values.maximum(extent, ZERO) for extent in loop.extents]
    named = {x: values.name_for("extent", x) for x in extents if not isinstance(x, Number | Name)}
    made = [Assign(name, extent) for extent, name in named.items()]
    sizes = [named.get(extent, extent) for extent in extents]
    is_small = values.product(sizes).high <= _LARGEST_BOX
    box = [integer(size.high) for size in sizes] if is_small else sizes
    total = values.product(box)
    rounds = values.ceildiv(total, values.maximum(threads, ONE))
    current = values.counter("round", rounds)
    number = values.add(values.multiply(current, threads), thread)
    iteration = Name(Type.INT, "iteration", low=0, high=number.high)
    # A name's own bounds assume the guard, so they must not decide it.
    guards = (
        values.call(Op.LT, Type.BOOL, name, size)
        for name, size, side in zip(loop.names, sizes, box, strict=True)
        if size != side
    )
    inner = (*indices(loop.names, box, iteration), *under(values.every(*guards), serialized(loop.body)))
    one_round = (Assign(iteration, number), *under(values.compare("<", iteration, total), inner))
    return (*made, *(one_round if rounds == ONE else (Loop(current, ZERO, rounds, one_round),)))
