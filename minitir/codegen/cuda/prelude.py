"""What generated kernels call on a GPU. Each name is a Numba intrinsic, made when it is first imported."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from math import inf, nan
from typing import Any

from llvmlite import ir
from numba import types

from minitir.codegen.cuda import record
from minitir.codegen.cuda.python_prelude import ANY_UNIT, PRINTS, UPDATES
from minitir.codegen.flat.floats import LIBM
from minitir.codegen.native import arithmetic, floats
from minitir.codegen.native.checks import enter_checks
from minitir.codegen.native.registers import BIT, BYTE, F32, F64, I32, I64, UNITS, VOID, Reg, call
from minitir.codegen.native.table import Emitting, Table, like, named
from minitir.codegen.native.updates import computed_as, updated, with_field

__all__ = ["inf", "int64", "nan"]

int64 = types.int64
TABLE = Table()
op = TABLE.op

_I16 = ir.IntType(16)
_SHARED_SPACE, _CONSTANT_SPACE = 3, 4
_ALL_LANES, _BY_INDEX, _LAST_LANE = -1, 0, 31


@cache
def __getattr__(name: str) -> Any:
    return Table.look_up((TABLE, arithmetic.TABLE, floats.TABLE), name)


def _ptx(at: Emitting, text: str, constraints: str, result: Any, *args: Reg) -> Reg:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    values = [arg.value for arg in args]
    return Reg(at.builder, at.builder.asm(kind, text, constraints, values, side_effect="~{memory}" in constraints))


# Numbers


@op("wrapping_shl", types.int64)
def _shift(at: Emitting, value: Reg, count: Reg) -> Reg:
    return value << count


@op(f"({'|'.join(LIBM)})", like(0))
def _library(at: Emitting, *args: Reg) -> Reg:
    return call(at.builder, f"__nv_{at.parts[0]}{'f' * (args[0].type == F32)}", args[0].type, args)


def _encoded(at: Emitting, value: Reg, name: str) -> Reg:
    """Every GPU converts float16 in one instruction, which rounds as `native` does."""
    if name != "float16":
        return floats.encoded(value, name)
    return _ptx(at, "cvt.rn.f16.f32 $0, $1;", "=h,f", _I16, value).resized(I64)


def _decoded(at: Emitting, code: Reg, name: str) -> Reg:
    if name != "float16":
        return floats.decoded(code, name)
    return _ptx(at, "cvt.f32.f16 $0, $1;", "=f,h", F32, code.resized(_I16))


@op("encode_(float16)", types.int64)
def _encode(at: Emitting, value: Reg) -> Reg:
    return _encoded(at, value, at.parts[0])


@op("decode_(float16)", types.float32)
def _decode(at: Emitting, code: Reg) -> Reg:
    return _decoded(at, code, at.parts[0])


@op("round_(float16)", types.float32)
def _round(at: Emitting, value: Reg) -> Reg:
    return _decoded(at, _encoded(at, value, at.parts[0]), at.parts[0])


@op("shuffle", like(0))
def _shuffle(at: Emitting, value: Reg, lane: Reg) -> Reg:
    def exchanged(word: Reg) -> Reg:
        args = [word.like(_ALL_LANES), word.like(_BY_INDEX), word, lane.resized(I32), word.like(_LAST_LANE)]
        return call(at.builder, "llvm.nvvm.shfl.sync.i32", ir.LiteralStructType((I32, BIT)), args).emit(
            "extract_value", 0
        )

    if value.type == F32:
        return exchanged(value.as_bits(I32)).as_bits(F32)
    if value.type == BIT:
        return exchanged(value.resized(I32)).differs(0)
    bits = value.as_bits(I64)
    low, high = (exchanged(half.resized(I32)).resized(I64) for half in (bits, bits >> 32))
    return (low | high << 32).as_bits(value.type)


# Memory


@op("assume_last_arrays_unchanged", takes_literals=True)
def _unchanged(at: Emitting, count: Reg) -> None:
    """Only these are marked: for an array that is written, the mark would let accesses move across a barrier."""
    arrays = [argument for argument in at.builder.function.args if isinstance(argument.type, ir.PointerType)]
    for argument in arrays[-at.types[0].literal_value :]:
        argument.add_attribute("noalias")


@op("shared_memory", types.CPointer(types.uint8))
def _shared_memory(at: Emitting) -> Reg:
    """Its size is given at the launch, which is the only way to have more than 48 KiB."""
    memory = ir.GlobalVariable(at.builder.module, ir.ArrayType(BYTE, 0), "minitir_shared", _SHARED_SPACE)
    memory.linkage, memory.align = "external", 16
    return Reg(at.builder, at.builder.addrspacecast(memory, BYTE.as_pointer()))


@op(f"stack_({ANY_UNIT})", named(0, pointer=True), takes_literals=True)
def _stack(at: Emitting, count: Reg) -> Reg:
    """It may be viewed as any other type."""
    unit = UNITS[at.parts[0]]
    memory = at.stack(ir.ArrayType(unit, at.types[0].literal_value), 1)
    memory.value.align = 8
    return memory.as_bits(unit.as_pointer())


@op(f"as_({ANY_UNIT})", named(0, pointer=True))
def _cast(at: Emitting, pointer: Reg) -> Reg:
    return pointer.as_bits(UNITS[at.parts[0]].as_pointer())


@op("advanced", like(0))
def _advanced(at: Emitting, pointer: Reg, count: Reg) -> Reg:
    return pointer.plus(count)


def _fence(at: Emitting) -> None:
    _ptx(at, "membar.gl;", "~{memory}", VOID)


@op("load_fenced", lambda parts, given: given[0].dtype)
def _load_fenced(at: Emitting, pointer: Reg, offset: Reg) -> Reg:
    _fence(at)
    value = pointer[offset]
    _fence(at)
    return value


def _update(at: Emitting, pointer: Reg, change: Callable[[Reg], Reg], is_atomic: bool) -> Reg:
    """Replace the integer at `pointer`, and give the old one. A narrow one is swapped with the word that it is in."""
    builder, kind = at.builder, pointer.type.pointee
    if not is_atomic:
        own = pointer[0]
        pointer[0] = change(own)
        return own
    word = I64 if kind == I64 else I32
    within = pointer.emit("ptrtoint", I64) & (word.width - kind.width) // 8
    shift = (within * 8).resized(word)
    whole = pointer.new(builder.gep(pointer.as_bits(BYTE.as_pointer()).value, [(0 - within).value]))
    whole = whole.as_bits(word.as_pointer())
    first, before = whole[0], builder.block
    attempt, done = builder.append_basic_block("attempt"), builder.append_basic_block("updated")
    builder.branch(attempt)
    builder.position_at_end(attempt)
    expected = pointer.new(builder.phi(word))
    old: Reg = (expected >> shift).resized(kind)
    wanted = expected ^ (old ^ change(old)).resized(word) << shift
    seen = _swapped(whole, expected, wanted)
    expected.value.add_incoming(first.value, before)
    expected.value.add_incoming(seen.value, builder.block)
    builder.cbranch(seen.equals(expected).value, done, attempt)
    builder.position_at_end(done)
    return old


def _swapped(pointer: Reg, expected: Reg, wanted: Reg) -> Reg:
    """What was there. It is replaced if it is as expected."""
    return pointer.emit("cmpxchg", expected, wanted, "monotonic", "monotonic").emit("extract_value", 0)


@op(r"(atomic|plain)_store_field_(\d)")
def _store_field(at: Emitting, pointer: Reg, position: Reg, value: Reg) -> None:
    bits = int(at.parts[1])
    _update(at, pointer.plus(position * bits >> 3), with_field(bits, position, value), at.parts[0] == "atomic")


@op(UPDATES, computed_as)
def _atomic(at: Emitting, pointer: Reg, offset: Reg, value: Reg) -> Reg:
    manner, action, dtype = at.parts
    pointer, unit = pointer.plus(offset), pointer.type.pointee
    word = {F32: I32, F64: I64}.get(unit, unit)

    def decoded(bits: Reg) -> Reg:
        return _decoded(at, bits, dtype) if value.is_float else bits.resized(I64, signed=dtype.startswith("int"))

    def change(bits: Reg) -> Reg:
        new = updated(action, decoded(bits), value)
        return (_encoded(at, new, dtype) if value.is_float else new).resized(word)

    if manner == "atomic" and unit in (I32, I64):
        return decoded(
            pointer.new(at.builder.atomic_rmw(action, pointer.value, value.resized(unit).value, "monotonic"))
        )
    if manner == "atomic" and unit in (F32, F64) and action == "add":
        return call(at.builder, f"llvm.nvvm.atomic.load.add.f{word.width}.p0f{word.width}", unit, [pointer, value])
    return decoded(_update(at, pointer.as_bits(word.as_pointer()), change, manner == "atomic"))


@op(PRINTS)
def _print(at: Emitting, *args: Reg) -> None:
    """Each argument has 64 bits."""
    content, module = bytearray.fromhex(at.parts[0]) + b"\0", at.builder.module
    kind = ir.ArrayType(BYTE, len(content))
    text = ir.GlobalVariable(module, kind, module.get_unique_name("minitir_text").replace(".", "_"), _CONSTANT_SPACE)
    text.linkage, text.global_constant, text.initializer = "internal", True, kind(content)
    words = at.stack(I64, max(len(args), 1))
    for position, arg in enumerate(args):
        words[position] = arg.as_bits(I64)
    template = words.new(at.builder.addrspacecast(text, BYTE.as_pointer()))
    call(at.builder, "vprintf", I32, [template, words.as_bits(BYTE.as_pointer())])


# Faults. A thread that has left counts as having arrived at every barrier.


def _stop_if(at: Emitting, condition: Reg, fault: Reg, check: Reg, facts: Sequence[Reg] = ()) -> None:
    with condition.holds(rarely=True):
        with _swapped(fault.plus(record.CHECK), at.word(0), check).equals(0).holds():
            for word, register in ((record.BLOCK, "ctaid"), (record.THREAD, "tid")):
                fault[word] = call(at.builder, f"llvm.nvvm.read.ptx.sreg.{register}.x", I32, []).resized(I64)
            for position, fact in enumerate(facts[: record.MAX_FACTS]):
                fault[record.FACTS + position] = fact
        at.leave()


enter_checks(TABLE, _stop_if)


@op("leave_if_failed")
def _leave_if_failed(at: Emitting, fault: Reg) -> None:
    check = _ptx(at, "ld.volatile.u64 $0, [$1];", "=l,l,~{memory}", I64, fault.plus(record.CHECK))
    with check.differs(0).holds(rarely=True):
        at.leave()
