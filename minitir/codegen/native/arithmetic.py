"""Conversions, and the integer operations that Python's operators do not give."""

from __future__ import annotations

from llvmlite import ir
from numba import types

from minitir.codegen.native.registers import BIT, F32, F64, I32, I64, Reg, call, suffix
from minitir.codegen.native.table import Emitting, Table, like

TABLE = Table()
op = TABLE.op

_FLOATS = {"32": F32, "64": F64}


def _float_named(parts: tuple[str, ...], given: object) -> object:
    return getattr(types, f"float{parts[-1]}")


@op("i64", types.int64)
def _widen(at: Emitting, value: Reg) -> Reg:
    return value.resized(I64, getattr(at.types[0], "signed", False))


@op("is_true", types.boolean)
def _is_true(at: Emitting, value: Reg) -> Reg:
    return value.differs(0)


@op(r"(unsigned_to_)?f(32|64)", _float_named)
def _to_float(at: Emitting, value: Reg) -> Reg:
    kind = _FLOATS[at.parts[1]]
    if not value.is_float:
        return value.emit("uitofp" if at.parts[0] else "sitofp", kind)
    return value if value.type == kind else value.emit("fptrunc" if kind == F32 else "fpext", kind)


@op("f32_to_odd", types.float32)
def _to_odd(at: Emitting, value: Reg) -> Reg:
    """An odd last bit stands for all that was dropped, so that rounding again, to a narrower type, is right."""
    nearest = value.emit("fptrunc", F32)
    bits, back = nearest.as_bits(I32), nearest.emit("fpext", F64)
    is_beyond = (value > 0.0).pick(back > value, back < value)
    is_inexact = (back > value) | (back < value)
    return is_inexact.pick(bits - is_beyond.resized(I32) | 1, bits).as_bits(F32)


@op(r"truncated(_unsigned)?", types.int64)
def _truncate(at: Emitting, value: Reg) -> Reg:
    """Out of range the plain instruction gives no value at all, so the argument is first brought within it."""
    is_high = (value >= 2.0**63) & (value < 2.0**64) & Reg(at.builder, BIT(bool(at.parts[0])))
    value = is_high.pick(value - 2.0**64, value)
    is_inside = (value >= -(2.0**63)) & (value < 2.0**63)
    outside = (value > 0.0).pick((1 << 63) - 1, (value < 0.0).pick(-(1 << 63), 0))
    return is_inside.pick(is_inside.pick(value, 0.0).emit("fptosi", I64), outside)


@op(r"wrap_int(\d+)", types.int64)
def _wrap(at: Emitting, value: Reg) -> Reg:
    return value.resized(ir.IntType(int(at.parts[0]))).resized(I64, signed=True)


@op(r"wrapping_(add|sub|mul)|(udiv|urem)|(logical_shift)", types.int64)
def _instruction(at: Emitting, left: Reg, right: Reg) -> Reg:
    return left.emit(at.parts[0] or at.parts[1] or "lshr", right)


@op("at_least_one", types.int64)
def _at_least_one(at: Emitting, value: Reg) -> Reg:
    return value.equals(0).pick(1, value)


@op(r"trunc(div|mod)", types.int64)
def _truncating(at: Emitting, left: Reg, right: Reg) -> Reg:
    """The instruction traps on a divisor of 0, and on the one quotient that overflows."""
    traps = right.equals(0) | right.equals(-1)
    result = left.emit("sdiv" if at.parts[0] == "div" else "srem", traps.pick(1, right))
    return traps.pick(left * right, result) if at.parts[0] == "div" else result


@op("floor_(divide|remainder)", types.int64)
def _floored(at: Emitting, left: Reg, right: Reg) -> Reg:
    """A divisor of 0 gives 0."""
    traps = right.equals(0) | right.equals(-1)
    divisor = traps.pick(1, right)
    quotient = left.emit("sdiv", divisor)
    rest = left - quotient * divisor
    is_above = rest.differs(0) & ((rest ^ divisor) < 0)
    if at.parts[0] == "remainder":
        return is_above.pick(rest + divisor, rest)
    return traps.pick(left * right, is_above.pick(quotient - 1, quotient))


@op("select", like(1))
def _select(at: Emitting, condition: Reg, then: Reg, otherwise: Reg) -> Reg:
    return condition.pick(then, otherwise)


@op("(minimum|maximum)", like(0))
def _extreme(at: Emitting, left: Reg, right: Reg) -> Reg:
    return (left < right if at.parts[0] == "minimum" else left > right).pick(left, right)


@op("absolute", types.int64)
def _absolute(at: Emitting, value: Reg) -> Reg:
    return (value < 0).pick(0 - value, value)


@op("saturate", like(0))
def _saturate(at: Emitting, value: Reg, largest: Reg) -> Reg:
    largest = largest if largest.type == value.type else largest.emit("fpext", value.type)
    return (value > largest).pick(largest, (value < 0.0 - largest).pick(0.0 - largest, value))


@op("popcount", types.int64)
def _popcount(at: Emitting, value: Reg) -> Reg:
    return call(at.builder, f"llvm.ctpop.{suffix(I64)}", I64, [value])


@op("leading_zeros", types.int64)
def _leading_zeros(at: Emitting, value: Reg) -> Reg:
    return call(at.builder, f"llvm.ctlz.{suffix(I64)}", I64, [value, value.new(BIT(0))])


@op(r"field_(\d)", types.int64)
def _field(at: Emitting, byte: Reg, position: Reg) -> Reg:
    bits = int(at.parts[0])
    return byte.resized(I64) >> (position * bits & 7) & (1 << bits) - 1
