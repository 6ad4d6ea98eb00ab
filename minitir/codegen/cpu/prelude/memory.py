"""The stack, atomic updates, and floats as bits."""

from __future__ import annotations

from llvmlite import ir

from minitir.codegen.cpu import machine
from minitir.codegen.native import floats
from minitir.codegen.native.memory import Change, bytes_in, enter_memory
from minitir.codegen.native.registers import BIT, BYTE, F32, UNITS, VOID, Reg, call
from minitir.codegen.native.table import Emitting, Table, pointer_to_unit

TABLE = Table()
op = TABLE.op


@op("assume_no_overlap")
def _no_overlap(at: Emitting) -> None:
    for argument in at.builder.function.args:
        if isinstance(argument.type, ir.PointerType):
            argument.add_attribute("noalias")


@op("clear_shadow")
def _clear(at: Emitting, pointer: Reg, count: Reg) -> None:
    args = [
        pointer.as_bits(BYTE.as_pointer()),
        pointer.new(BYTE(0)),
        count * bytes_in(pointer.type.pointee),
        pointer.new(BIT(0)),
    ]
    call(at.builder, "llvm.memset.p0.i64", VOID, args)


@op("stack", result=pointer_to_unit)
def _stack(at: Emitting) -> Reg:
    unit, count = at.parameters
    pointer = at.stack(UNITS[unit], count)
    _clear(at, pointer, at.word(count))
    return pointer


def _swap(at: Emitting, pointer: Reg, change: Change) -> Reg:
    builder = at.builder
    attempt, done = builder.append_basic_block("attempt"), builder.append_basic_block("updated")
    builder.branch(attempt)
    builder.position_at_end(attempt)
    old = pointer.new(builder.load_atomic(pointer.value, "monotonic", bytes_in(pointer.type.pointee)))
    outcome = builder.cmpxchg(pointer.value, old.value, change(old).value, "acq_rel", "monotonic")
    builder.cbranch(builder.extract_value(outcome, 1), done, attempt)
    builder.position_at_end(done)
    return old


def _decoded(code: Reg, name: str) -> Reg:
    """Without F16C, LLVM's own conversion of a `float16` crashes."""
    if name == "float16" and "+f16c" in machine.processor()[2].split(","):
        return code.resized(ir.IntType(16)).as_bits(ir.HalfType()).emit("fpext", F32)
    return floats.decoded(code, name)


_CODEC = floats.Codec(decoded=_decoded)
floats.enter_conversions(TABLE, _CODEC)
enter_memory(TABLE, _CODEC, _swap)
