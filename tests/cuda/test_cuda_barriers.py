"""Where barriers go. A simulator would give the right result without most of them."""

import pytest

from minitir.codegen.cuda.ordering import BarrierInserter
from minitir.codegen.flat import values
from minitir.codegen.flat.nodes import (
    Assign,
    Atomic,
    Barrier,
    If,
    Jump,
    Loop,
    Name,
    ParallelFor,
    PerThread,
    Serialized,
    Space,
    Storage,
    Type,
    Vote,
    While,
    Write,
)
from minitir.codegen.flat.traversal import bodies
from minitir.codegen.flat.values import ONE, ZERO, cell, integer
from minitir.ir.dtypes import INT32

A, B, ALIAS = (Storage(name, INT32, (integer(8),), Space.SHARED) for name in ("A", "B", "alias_of_A"))
GLOBAL = Storage("global", INT32, (integer(8),), Space.GLOBAL)
OWN = Storage("own", INT32, (integer(8),), Space.PRIVATE)
THREAD, FLAG = values.counter("thread", integer(8)), Name(Type.BOOL, "flag")


def reads(storage):
    return PerThread((Assign(Name(Type.INT, "x"), values.read(cell(storage, THREAD))),))


def writes(storage):
    return PerThread((Write(cell(storage, THREAD), ONE),))


def updates(op, storage, previous=None):
    return PerThread((Atomic(op, cell(storage, ZERO), ONE, previous),))


def is_set(storage):
    return values.compare("!=", values.read(cell(storage, ZERO)), ZERO)


def loop(*body):
    return Loop(values.counter("i", integer(4)), ZERO, integer(4), body)


def outline(body):
    """A dot for each statement, a bar for each barrier, and brackets around each body."""
    parts = []
    for statement in body:
        inner = [each for each in bodies(statement) if each] if isinstance(statement, If | Loop | While) else []
        parts.append("|" if isinstance(statement, Barrier) else "".join(f"[{outline(each)}]" for each in inner) or ".")
    return "".join(parts)


def ordered(*body):
    return BarrierInserter(lambda storage: storage is OWN, lambda x, y: x is y or {x, y} == {A, ALIAS}).ordered(body)


ONCE = Write(cell(A, ZERO), ONE)
SKIP = If(FLAG, (Jump("continue"),))
PLACEMENTS = {
    "read after write": ((writes(A), reads(A)), ".|."),
    "write after read": ((reads(A), writes(A)), ".|."),
    "write after write": ((writes(A), writes(A)), ".|."),
    "two reads": ((reads(A), reads(A)), ".."),
    "different storages": ((writes(A), writes(B), reads(GLOBAL)), "..."),
    "one barrier serves all that is pending": ((writes(A), writes(B), reads(A), reads(B)), "..|.."),
    "global memory": ((writes(GLOBAL), reads(GLOBAL)), ".|."),
    "a thread's own memory": ((writes(OWN), reads(OWN)), ".."),
    "memory that is used again": ((reads(A), writes(ALIAS)), ".|."),
    "a barrier that is there": ((writes(A), Barrier(), Barrier(), reads(A)), ".|."),
    "a vote is a barrier": ((writes(A), Vote(FLAG, FLAG), reads(A)), "..."),
    "a vote reads before its barrier": ((writes(A), Vote(FLAG, is_set(A)), writes(A)), ".|.."),
    "turns start after what came before": ((writes(A), Serialized(writes(A).body), reads(A)), ".|.."),
    "the first thread alone": ((ONCE, ONCE, reads(A)), "..|."),
    "a value of the whole block": ((Assign(FLAG, is_set(A)), ONCE), ".|."),
    "like atomics": ((updates("add", A), updates("add", A), reads(A)), "..|."),
    "unlike atomics": ((updates("add", A), updates("max", A)), ".|."),
    "an atomic whose result is used": ((updates("add", A), updates("add", A, Name(Type.INT, "x"))), ".|."),
    "atomics on memory that is used again": ((updates("add", A), updates("add", ALIAS)), ".|."),
    "a condition": ((writes(A), If(is_set(A), (writes(A),))), ".|[|.]"),
    "a barrier that may be skipped": ((writes(A), If(FLAG, (Barrier(),)), reads(A)), ".[|]|."),
    "a barrier in both arms": ((writes(A), If(FLAG, (Barrier(),), (reads(A),)), reads(A)), ".[|][|.]."),
    "the next turn": ((loop(writes(A), reads(A)),), "[|.|.]"),
    "a loop that may not run": ((writes(A), loop(Barrier()), reads(A)), ".[|]|."),
    "a break past a barrier": ((loop(writes(A), If(FLAG, (Jump("break"),)), Barrier()), reads(A)), "[|.[.]|]|."),
    "a continue past a barrier": ((loop(reads(A), Barrier(), writes(A), SKIP, Barrier()),), "[|.|.[.]|]"),
    "each test of a while": ((While(is_set(A), (writes(A),)),), "[|[.]|.]"),
    "the next turn of an outer loop": ((loop(loop(reads(A)), Barrier(), writes(A)),), "[[|.]|.]"),
}  # fmt: skip


@pytest.mark.parametrize("name", PLACEMENTS)
def test_barriers_stand_between_statements_that_depend_on_each_other(name):
    body, expected = PLACEMENTS[name]
    assert outline(ordered(*body)) == expected


def test_what_a_whole_block_stores_is_stored_by_one_thread():
    own = Write(cell(OWN, ZERO), ONE)
    assert ordered(ONCE, own) == (ParallelFor((), (), (ONCE,), is_disjoint=True), own)
