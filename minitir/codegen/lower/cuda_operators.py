"""The binary operators, where TileLang's CUDA gives another result than `numbers.operate`."""

from __future__ import annotations

from minitir.codegen.flat import values
from minitir.codegen.flat.nodes import Type, Value
from minitir.codegen.flat.operations import Op
from minitir.codegen.flat.values import ZERO, integer
from minitir.codegen.lower import numbers
from minitir.ir import DType
from minitir.ir.dtypes import UINT32
from minitir.model.precision import Arithmetic


def operate(op: str, left: Value, right: Value, declared: DType, arithmetic: Arithmetic) -> Value:
    """The operands are exact in the type to which `declared` is promoted."""
    dtype = arithmetic.promoted(declared)
    if op in ("<<", ">>") and not values.is_within(right, integer(dtype.bits)):
        return _shift(op, left, values.wrap(right, UINT32), dtype)
    if op == "!=" and dtype.is_float and dtype.bits == 16:  # It is false of a NaN.
        return values.compare(
            ">", values.libm("fabs", values.call(Op.SUB, Type.F32, left, right)), values.zero_of(Type.F32)
        )
    if op in ("//", "%") and dtype != declared and right.low < 0:  # It passes through variables of the declared type.
        return values.wrap(numbers.operate(op, left, right, dtype), declared)
    result = numbers.operate(op, left, right, dtype, on_gpu=True)
    return flushed(result) if op == "/" and arithmetic.fast_math and result.type is Type.F32 else result


def flushed(value: Value) -> Value:
    return values.call(Op.FLUSH, Type.F32, value)


def _shift(op: str, value: Value, count: Value, dtype: DType) -> Value:
    """A count of the width or more shifts every bit out."""
    shifted = numbers.operate(op, value, values.minimum(count, integer(63)), dtype)
    if dtype.bits < 64:
        return shifted
    return numbers.operate(op, shifted, values.select(values.compare(">", count, integer(63)), values.ONE, ZERO), dtype)
