"""Pointers, the stack, packed stores and atomic updates."""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import ir

from minitir.codegen.native import floats
from minitir.codegen.native.registers import BIT, BYTE, F32, I64, UNITS, VOID, Reg, call
from minitir.codegen.native.table import Emitting, Table, like, named
from minitir.codegen.native.updates import computed_as, updated, with_field

TABLE = Table()
op = TABLE.op


def bytes_in(kind: object) -> int:
    return 4 if kind == F32 else getattr(kind, "width", 64) // 8


@op("assume_no_overlap")
def _no_overlap(at: Emitting) -> None:
    for argument in at.builder.function.args:
        if isinstance(argument.type, ir.PointerType):
            argument.add_attribute("noalias")


@op(r"as_(\w+)", named(0, pointer=True))
def _cast(at: Emitting, pointer: Reg) -> Reg:
    return pointer.as_bits(UNITS[at.parts[0]].as_pointer())


@op("advanced", like(0))
def _advanced(at: Emitting, pointer: Reg, count: Reg) -> Reg:
    return pointer.new(at.builder.gep(pointer.value, [count.value]))


@op("forget")
def _clear(at: Emitting, pointer: Reg, count: Reg) -> None:
    args = [
        pointer.as_bits(BYTE.as_pointer()),
        pointer.new(BYTE(0)),
        count * bytes_in(pointer.type.pointee),
        pointer.new(BIT(0)),
    ]
    call(at.builder, "llvm.memset.p0.i64", VOID, args)


@op(r"stack_(\w+)", named(0, pointer=True), takes_literals=True)
def _stack(at: Emitting, count: Reg) -> Reg:
    pointer = at.stack(UNITS[at.parts[0]], at.types[0].literal_value)
    _clear(at, pointer, at.word(at.types[0].literal_value))
    return pointer


def _update(at: Emitting, pointer: Reg, change: Callable[[Reg], Reg], is_atomic: bool) -> Reg:
    """Replace the integer at `pointer`, and give the old one."""
    builder = at.builder
    if not is_atomic:
        old = pointer[0]
        pointer[0] = change(old)
        return old
    attempt, done = builder.append_basic_block("attempt"), builder.append_basic_block("updated")
    builder.branch(attempt)
    builder.position_at_end(attempt)
    old = pointer.new(builder.load_atomic(pointer.value, "monotonic", bytes_in(pointer.type.pointee)))
    outcome = builder.cmpxchg(pointer.value, old.value, change(old).value, "acq_rel", "monotonic")
    builder.cbranch(builder.extract_value(outcome, 1), done, attempt)
    builder.position_at_end(done)
    return old


@op(r"store_field_(\d)")
def _store_field(at: Emitting, pointer: Reg, position: Reg, value: Reg) -> None:
    """Another core may be storing in the rest of the byte."""
    bits = int(at.parts[0])
    _update(at, pointer.plus(position * bits >> 3), with_field(bits, position, value), is_atomic=True)


@op(r"(atomic|plain)_([a-z]+)_(\w+)", computed_as)
def _atomic(at: Emitting, pointer: Reg, offset: Reg, value: Reg) -> Reg:
    manner, action, dtype = at.parts
    word = ir.IntType(8 * bytes_in(pointer.type.pointee))

    def decoded(bits: Reg) -> Reg:
        return floats.decoded(bits, dtype) if value.is_float else bits.resized(I64, signed=dtype.startswith("int"))

    def change(bits: Reg) -> Reg:
        new = updated(action, decoded(bits), value)
        return (floats.encoded(new, dtype) if value.is_float else new).resized(word)

    return decoded(_update(at, pointer.plus(offset).as_bits(word.as_pointer()), change, manner == "atomic"))
