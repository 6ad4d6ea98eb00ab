"""The `float32` functions that CUDA builds from the GPU's `ex2`, `lg2` and `rsqrt` instructions.

The C library's results differ from these in their last bits, which cancellation then magnifies. The instructions
themselves are taken to be correctly rounded.
"""

from __future__ import annotations

import math

from minitir.codegen.flat import values
from minitir.codegen.flat.nodes import Number, Type, Value
from minitir.codegen.flat.operations import Op
from minitir.codegen.flat.values import call, integer, libm
from minitir.codegen.lower import numbers
from minitir.codegen.lower.cuda_operators import flushed
from minitir.codegen.lower.lowering import Lowering
from minitir.ir.dtypes import FLOAT32

_LOG2_E = math.log2(math.e)
_LOG2_OF_BASE = {"exp": _LOG2_E, "exp10": math.log2(10), "log": _LOG2_E, "log10": math.log2(10)}
_MAX_EXPONENT = 126
_SMALL_TANH = 0.6  # Below this, CUDA evaluates a polynomial, which the C library's result stands in for.


def _float(number: float) -> Number:
    single = numbers.number(number, FLOAT32)
    assert isinstance(single, Number)
    return single


def _times(left: Value, right: Value) -> Value:
    return call(Op.MUL, Type.F32, left, right)


def fast(name: str, operands: list[Value], flushes: bool) -> Value | None:
    """As `__expf`, which `--use_fast_math` puts for `expf`. That option also `flushes` subnormal results."""
    match name:
        case "exp" | "exp10":
            power = _times(operands[0], _float(_LOG2_OF_BASE[name]))
        case "exp2":
            power = operands[0]
        case "pow":
            power = _times(operands[1], libm("log2", operands[0]))
        case "log" | "log10":
            return _times(libm("log2", operands[0]), _float(1 / _LOG2_OF_BASE[name]))
        case _:
            return None
    return flushed(libm("exp2", power)) if flushes else libm("exp2", power)


def accurate(lowering: Lowering, name: str, operands: list[Value]) -> Value | None:
    if name == "rsqrt":
        return call(
            Op.F32,
            Type.F32,
            call(Op.DIV, Type.F64, Number(Type.F64, 1.0), libm("sqrt", call(Op.F64, Type.F64, *operands))),
        )
    if name == "exp":
        return _exp(lowering, lowering.bind("power", operands[0]))
    if name == "tanh" and not lowering.arithmetic.fast_math:
        return _tanh(lowering.bind("argument", operands[0]))
    return None


def _exp(lowering: Lowering, x: Value) -> Value:
    """Cody and Waite's reduction: `2 ** (x * log2(e) - n) * 2 ** n`, with the constant in two parts."""
    high = _float(_LOG2_E)
    floor = libm("floor", _times(x, high))
    whole = lowering.bind("whole", libm("fmin", libm("fmax", floor, _float(-_MAX_EXPONENT)), _float(_MAX_EXPONENT)))
    rest = libm("fma", x, _float(_LOG2_E - high.value), libm("fma", x, high, numbers.negative(whole)))
    exponent = values.add(call(Op.TO_INT, Type.INT, whole), integer(127))
    return _times(libm("exp2", rest), numbers.from_bits(values.shift_left(exponent, integer(23)), FLOAT32))


def _tanh(x: Value) -> Value:
    size, one = libm("fabs", x), _float(1)
    total = call(Op.ADD, Type.F32, libm("exp2", _times(size, _float(2 * _LOG2_E))), one)
    large = libm("copysign", libm("fma", call(Op.DIV, Type.F32, one, total), _float(-2), one), x)
    return call(Op.IF, Type.F32, values.compare(">=", size, _float(_SMALL_TANH)), large, libm("tanh", x))
