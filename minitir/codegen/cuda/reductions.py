"""Distributes the reduced axis of a tile reduction, where there are more threads than results."""

from __future__ import annotations

from dataclasses import replace

from minitir.codegen.flat import values
from minitir.codegen.flat.nodes import (
    Allocate,
    Apply,
    Assign,
    Body,
    If,
    Loop,
    Name,
    Number,
    ParallelFor,
    Space,
    Storage,
    Type,
    Write,
)
from minitir.codegen.flat.operations import Op
from minitir.codegen.flat.traversal import found, substitute
from minitir.codegen.flat.values import ONE, ZERO, cell, integer

_SHORTEST_PART = 8


def as_tree(nest: ParallelFor, threads: int) -> Body:
    """Only a tile operation is known to be disjoint, and only its sums may be taken in another order."""
    match nest.body:
        case (
            Assign(name=running) as start,
            Loop(
                start=Number(value=0), stop=Number(low=length), body=(Assign(value=Apply() as step) as update,)
            ) as loop,
            Write() as finish,
        ) if nest.is_disjoint and running.type in (Type.F32, Type.F64):
            is_associative = step.op is Op.ADD or step.parameter in ("fmax", "fmin")
            is_fold = (
                is_associative and update.name is running is step.args[0] and running not in found(step.args[1], Name)
            )
        case _:
            return (nest,)
    results = values.constant(values.product(nest.extents))
    parts = min(threads // results, length // _SHORTEST_PART) if results else 0
    if not is_fold or parts < 2:
        return (nest,)
    count, term = integer(parts), step.args[1]
    partial = Storage(f"{running.text}_parts", values.HELD_AS[running.type], (*nest.extents, count), Space.SHARED)
    part, iteration = values.counter("part", count), values.counter("iteration", integer(-(-length // parts)))
    position, own = values.add(values.multiply(iteration, count), part), cell(partial, *nest.names, part)
    fold = If(values.compare("<", position, loop.stop), substitute((update,), {loop.name: position}))
    in_parts = (
        Assign(running, substitute(term, {loop.name: part})),
        Loop(iteration, ONE, integer(iteration.high + 1), fold.then if fold.condition == values.TRUE else (fold,)),
        Write(own, running),
    )
    gather = Loop(part, ZERO, count, (Assign(running, replace(step, args=(running, values.read(own)))),))
    return (
        Allocate(partial, partial.shape),
        ParallelFor((*nest.names, part), partial.shape, in_parts, is_disjoint=True),
        *as_tree(replace(nest, body=(start, gather, finish)), threads),
    )
