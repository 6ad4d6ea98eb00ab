"""Reading an argument as a type, a flag or memory. Nothing here raises, whatever it is handed."""

from __future__ import annotations

from collections.abc import Callable

from minitir.intrinsics.effects import Access, Effects, OperandFault, Reach
from minitir.intrinsics.registry import Arguments, Entry
from minitir.ir.build import binary
from minitir.ir.dtypes import UNKNOWN, DType, parse_dtype, unknown_dtype
from minitir.ir.nodes import (
    Argument,
    Binary,
    BufferField,
    Call,
    Cast,
    Const,
    Expr,
    Load,
    Opaque,
    Region,
    Select,
    Slice,
    Table,
    Unary,
    Var,
)
from minitir.targets.compilers import Compiler

Accesses = tuple[Access, ...]

# Calls whose result points at the element, or into the buffer, that they are handed.
_TAKES_ADDRESS = frozenset({"T.address_of", "T.access_ptr", "T.region"})


def type_of(value: Argument) -> DType:
    return value.dtype if isinstance(value, Expr) else UNKNOWN


def element_type(memory: Argument) -> DType:
    return memory.buffer.dtype if isinstance(memory, Region | Load) else UNKNOWN


def type_named(name: Argument) -> DType:
    """The type that a `dtype` argument spells."""
    if isinstance(name, DType):
        return name
    if isinstance(name, str):
        return parse_dtype(name) or UNKNOWN
    return unknown_dtype(name.name) if isinstance(name, Var) and name.host else UNKNOWN


def truth(flag: Argument) -> bool | None:
    """None if the text does not decide it."""
    if flag is None:
        return False
    return bool(flag.value) if isinstance(flag, Const) else None


def pointer(value: Argument) -> Accesses:
    """What a value may point into, if it is a pointer or a buffer."""
    match value:
        case tuple():
            return tuple(access for item in value for access in pointer(item))
        case Table(items=items):
            return pointer(items)
        case Region(buffer=buffer) | BufferField(buffer=buffer, name="data"):
            return (Access(value, buffer, None, Reach.UNKNOWN),)
        case Call(op=op, args=args, keywords=keywords) if _may_point(value):
            given = (*args, *(argument for _, argument in keywords))
            inner = address(given[0]) if op in _TAKES_ADDRESS and given else pointer(given)
        case Select(then=then, otherwise=otherwise) if _may_point(value):
            inner = pointer((then, otherwise))
        case Expr() if _may_point(value):
            inner = ()
        case _:
            return ()
    return tuple(access._replace(operand=value) for access in inner) or _untraced(value)


def _may_point(value: Expr) -> bool:
    if isinstance(value, Call) and value.op in ("T.access_ptr", "Buffer.access_ptr"):
        return True  # Whatever `ptr_type` says.
    return isinstance(value, Opaque) or value.dtype.kind == "handle"


def _untraced(value: Expr) -> Accesses:
    return (Access(value, None, None, Reach.UNKNOWN),)


def address(value: Argument) -> Accesses:
    """As `pointer`, where `A[i]` means the memory from that element on."""
    if isinstance(value, Load):
        return (Access(value, value.buffer, value.indices, Reach.UNKNOWN),)
    if isinstance(value, Var) and not value.host:
        return _untraced(value)  # TileLang looks through `x = A[i]`.
    return pointer(value)


def element(value: Argument) -> Accesses:
    """As `pointer`, where `A[i]` means that element."""
    if isinstance(value, Load):
        return (Access(value, value.buffer, value.indices, Reach.ELEMENT),)
    return address(value)


def tile(value: Argument) -> Accesses:
    """An operand of a tile operation, where `A[i, j]` means the tile with that corner."""
    match value:
        case Region(buffer=buffer, indices=indices):
            return (Access(value, buffer, indices, Reach.REGION),)
        case Load(buffer=buffer, indices=indices) if all(index.dtype.lanes == 1 for index in indices):
            return (Access(value, buffer, indices, Reach.CORNER),)
        case Call(op="T.region", args=(Load(buffer=buffer, indices=starts), _, *given)):
            extents = [extent for extent in given if isinstance(extent, Expr)]
            if len(extents) == len(starts):
                ends = zip(starts, extents, strict=True)
                slices = tuple(Slice(start, binary("+", start, extent), span=value.span) for start, extent in ends)
                return (Access(value, buffer, slices, Reach.REGION),)
    return address(value)


def perhaps(accesses: Accesses) -> Accesses:
    """The same operands, for a call that may leave them alone."""
    return tuple(access._replace(reach=Reach.UNKNOWN) for access in accesses)


def unless(flag: Argument, accesses: Accesses) -> Accesses:
    """The accesses that happen only when `flag` is false."""
    return {True: (), False: accesses, None: perhaps(accesses)}[truth(flag)]


def need_buffers(call: Call, *operands: Argument) -> tuple[OperandFault, ...]:
    """A fault for each operand that is plainly a number."""
    return tuple(
        OperandFault(
            "bad-arguments",
            operand,
            f"`{call.op}` needs a buffer here, but is given a value of type `{operand.dtype}`",
            "pass a buffer, or a slice of one; `T.fill(buffer, value)` sets a whole tile to one value",
        )
        for operand in operands
        if isinstance(operand, Const | Unary | Binary | Cast) and operand.dtype.is_certain
    )


def row(
    fixed: Effects = Effects(),  # noqa: B008 - a tuple
    *,
    like: str = "",
    named: str = "",
    reads: str = "",
    writes: str = "",
    updates: str = "",
    addresses: str = "",
    operand: Callable[[Argument], Accesses] = pointer,
) -> Entry:
    """An entry for a table: `fixed`, with the type and the accesses that the real parameters named here give.

    The result has the type of the value `like`, or the type that `named` spells. `updates` both reads and writes.
    A parameter that a version lacks is skipped, so one row serves versions that name their operands differently.
    """

    def effects(given: Arguments, _call: Call, _compiler: Compiler) -> Effects:
        def accesses(names: str) -> Accesses:
            return tuple(access for name in names.split() for access in operand(given.get(name)))

        dtype = fixed.dtype
        if like:
            dtype = type_of(given.get(like))
        elif named in given:
            dtype = type_named(given[named])
        updated = accesses(updates)
        return fixed._replace(
            dtype=dtype,
            reads=accesses(reads) + updated,
            writes=accesses(writes) + updated,
            addresses=accesses(addresses),
        )

    return Entry(tuple(f"{like} {named} {reads} {writes} {updates} {addresses}".split()), effects)
