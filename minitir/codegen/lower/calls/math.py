"""Functions of numbers."""

from __future__ import annotations

import math

from minitir import ir
from minitir.codegen.flat import values
from minitir.codegen.flat.floats import LIBM
from minitir.codegen.flat.nodes import Number, Value
from minitir.codegen.flat.operations import Op
from minitir.codegen.flat.values import ONE, ZERO, call, integer, libm
from minitir.codegen.lower import expressions, numbers
from minitir.codegen.lower.calls.registry import Invocation, lowers
from minitir.ir.dtypes import FLOAT32, INT64

_OF_LIBM = LIBM.keys() - {"fabs", "fmin", "fmax"}  # `T.fabs` takes integers too, and no compiler has the other two.
_SAME_AS = {
    **{f"__{name}": name for name in ("exp", "exp10", "log", "log2", "log10", "sin", "cos", "tan")},
    "ieee_fsqrt": "sqrt", "ieee_fmaf": "fma", "fma2": "fma", "ieee_frsqrt": "rsqrt", "ieee_frcp": "fast_rcp",
}  # fmt: skip
_OPERATORS = {
    "ieee_add": "+", "ieee_sub": "-", "ieee_mul": "*", "ieee_fdiv": "/", "fmul": "*",
    "add2": "+", "sub2": "-", "mul2": "*", "min2": "min", "max2": "max",
}  # fmt: skip
_AWAY = "ties-away-from-zero"
_WHOLE = ("floor", "ceil", "trunc", "round", "nearbyint")


def _operands(at: Invocation, dtype: ir.DType, count: int = 1) -> list[Value]:
    mode = at.optional("rounding_mode")
    if mode not in (None, "rn", "ties-to-even", _AWAY):
        at.refuse(f"cannot run with the rounding mode `{mode}`")
    given = [*at.call.args, *(value for _, value in at.call.keywords)]
    operands = [at.lowering.value(each, dtype, at.lane) for each in given if isinstance(each, ir.Expr | ir.Region)]
    if len(operands) != count:
        at.refuse("is given the wrong number of arguments")
    return operands


def real_function(name: str, operands: list[Value]) -> Value:
    kind = operands[0].type
    one = Number(kind, 1.0)
    match name:
        case "rsqrt":
            return call(Op.DIV, kind, one, libm("sqrt", *operands))
        case "fast_rcp":
            return call(Op.DIV, kind, one, *operands)
        case "sigmoid":
            return call(Op.DIV, kind, one, call(Op.ADD, kind, one, libm("exp", numbers.negative(operands[0]))))
    return libm(name, *operands)


@lowers(" ".join((*_OF_LIBM, "rsqrt", "fast_rcp", "sigmoid", *_SAME_AS)))
def _real(at: Invocation) -> Value:
    name, dtype = _SAME_AS.get(at.name, at.name), at.dtype
    if not dtype.is_float and name in _WHOLE:
        return _operands(at, dtype)[0]
    if not dtype.is_float and name == "fmod":
        left, right = _operands(at, dtype, 2)
        return numbers.exact(numbers.operate("truncmod", left, right, dtype), dtype)
    if name == "round" and at.lowering.semantics.rounds_ties_to_even and at.optional("rounding_mode") != _AWAY:
        name = "nearbyint"
    real = dtype if dtype.is_float else FLOAT32
    result = numbers.rounded(real_function(name, _operands(at, real, LIBM.get(name, 1))), real)
    return numbers.convert(result, real, dtype, at.on_gpu)


@lowers(" ".join(_OPERATORS))
def _operator(at: Invocation) -> Value:
    left, right = _operands(at, at.dtype, 2)
    return numbers.exact(numbers.operate(_OPERATORS[at.name], left, right, at.dtype, at.on_gpu), at.dtype)


@lowers("ldexp")
def _ldexp(at: Invocation) -> Value:
    value, power = _operands(at, at.dtype, 2)
    return numbers.rounded(call(Op.MUL, value.type, value, libm("exp2", power)), at.dtype)


@lowers("abs fabs abs2")
def _absolute(at: Invocation) -> Value:
    return numbers.absolute(_operands(at, at.dtype)[0], at.dtype)


@lowers("clamp")
def _clamp(at: Invocation) -> Value:
    value, low, high = (at.operand(name, at.dtype) for name in ("dst", "min_val", "max_val"))
    return numbers.operate("min", numbers.operate("max", value, low, at.dtype, at.on_gpu), high, at.dtype, at.on_gpu)


@lowers("isnan isinf isfinite")
def _classify(at: Invocation) -> Value:
    if not expressions.type_of(at.argument("x")).is_float:
        return values.boolean(at.name == "isfinite")
    value = at.lowering.bind("tested", at.operand("x"))
    if at.name == "isnan":
        return values.compare("!=", value, value)
    size, infinity = libm("fabs", value), Number(value.type, math.inf)
    return values.compare("==" if at.name == "isinf" else "<", size, infinity)


@lowers("min_value max_value")
def _extreme(at: Invocation) -> Value:
    return numbers.extreme(at.dtype, highest=at.name == "max_value")


@lowers("infinity")
def _infinity(at: Invocation) -> Value:
    if not at.dtype.is_float:
        at.refuse(f"has no value of type `{at.dtype}`")
    return Number(values.type_of(at.dtype), math.inf)


@lowers("popcount clz __ffs")
def _count_bits(at: Invocation) -> Value:
    given = at.call.args[0]
    dtype = expressions.type_of(given)
    if not dtype.is_integer:
        at.refuse(f"has no meaning for `{dtype}`")
    bits = values.wrap(at.lowering.value(given, lane=at.lane), ir.DType("", "uint", dtype.bits))
    if at.name == "popcount":
        return values.bounded(Op.POPCOUNT, (bits,), (0, 64))
    if at.name == "clz":
        return values.subtract(values.bounded(Op.LEADING_ZEROS, (bits,), (0, 64)), integer(64 - dtype.bits))
    bits = at.lowering.bind("bits", bits)
    lowest = values.bitwise("&", bits, values.subtract(ZERO, bits))
    return values.subtract(integer(64), values.bounded(Op.LEADING_ZEROS, (lowest,), (0, 64)))


@lowers("q_multiply_shift q_multiply_shift_per_axis")
def _fixed_point_product(at: Invocation) -> Value:
    """`x * y`, with `q` fractional bits, times a power of two, rounded half up."""
    x, y, q = (at.operand(name, INT64) for name in ("x", "y", "q"))
    if at.name == "q_multiply_shift":
        power = at.lowering.bind("shift", at.operand("s", INT64))
        left, right = values.maximum(power, ZERO), values.maximum(values.subtract(ZERO, power), ZERO)
    else:
        shifts_left = at.lowering.condition(at.argument("is_lshift_required"), at.lane)
        left, right = values.select(shifts_left, at.operand("ls", INT64), ZERO), at.operand("rs", INT64)
    dropped = at.lowering.bind("dropped", values.add(right, q))
    half = values.shift_left(ONE, values.subtract(dropped, ONE))
    return values.wrap(
        values.shift_right(values.add(values.multiply(values.shift_left(x, left), y), half), dropped), at.dtype
    )


@lowers("likely tvm_thread_invariant ignore_loop_partition")
def _same(at: Invocation) -> Value:
    return at.lowering.value(at.call.args[0], lane=at.lane)
