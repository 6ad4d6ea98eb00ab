"""The directed rounding modes of `T.ieee_add` and its like, for `float32`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from minitir.codegen.flat import values
from minitir.codegen.flat.nodes import Number, Type, Value
from minitir.codegen.flat.operations import Op
from minitir.codegen.flat.values import call, libm

if TYPE_CHECKING:
    from minitir.codegen.lower.lowering import Lowering

TOWARDS = {"rz": 0.0, "ru": math.inf, "rd": -math.inf}


def directed(lowering: Lowering, name: str, operands: list[Value], mode: str) -> Value:
    """The nearest result, or its neighbour if the exact one lies on the side to which `mode` rounds."""

    def wide(op: Op, *args: Value) -> Value:
        return lowering.bind("wide", call(op, Type.F64, *args))

    x, *rest = (wide(Op.F64, each) for each in operands)
    error = values.zero_of(Type.F64)  # What `float64` loses. Only that of a sum can hide a `float32`'s.
    if name in ("ieee_add", "ieee_sub", "ieee_fmaf"):
        left = wide(Op.MUL, x, rest[0]) if name == "ieee_fmaf" else x
        right = wide(Op.NEGATE, rest[-1]) if name == "ieee_sub" else rest[-1]
        result = wide(Op.ADD, left, right)
        part = wide(Op.SUB, result, left)  # Knuth's two-sum.
        error = wide(Op.ADD, wide(Op.SUB, left, wide(Op.SUB, result, part)), wide(Op.SUB, right, part))
    elif name == "ieee_fsqrt":
        result = lowering.bind("wide", libm("sqrt", x))
    elif name == "ieee_frcp":
        result = wide(Op.DIV, Number(Type.F64, 1.0), x)
    else:
        result = wide(Op.MUL if name == "ieee_mul" else Op.DIV, x, *rest)
    nearest = lowering.bind("nearest", call(Op.F32, Type.F32, result))
    excess = wide(Op.ADD, wide(Op.SUB, result, wide(Op.F64, nearest)), error)
    side = wide(Op.MUL, excess, libm("copysign", Number(Type.F64, 1.0), result)) if mode == "rz" else excess
    steps = values.compare(">" if mode == "ru" else "<", side, values.zero_of(Type.F64))
    return values.select(steps, libm("nextafter", nearest, Number(Type.F32, TOWARDS[mode])), nearest)
