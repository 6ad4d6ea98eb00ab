"""How far a correct kernel's floats may be from a correct reference's."""

from __future__ import annotations

from math import sqrt
from typing import NamedTuple

import numpy as np

from minitir.codegen.arrays import Array, bits_of, is_float
from minitir.errors import MinitirError
from minitir.ir import Buffer, Call, Cast, Function, Load, Region, Store, walk

# By the type that is computed in: room for a few dozen roundings, and the distance from 1 to the next value.
_SLACK = {"float64": 1e-10, "float32": 1e-4, "float16": 1e-2, "bfloat16": 3e-2}
_EPSILON = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
_DRIFT = 1.5  # Covers the worst of millions of sums, with `atol` taken from the median.
_MOST_SAMPLES = 1 << 16


class Tolerance(NamedTuple):
    """An element matches if `|actual - expected| <= atol + rtol * |expected|`."""

    rtol: float
    atol: float


class Precision(NamedTuple):
    """What is known of a kernel's rounding, and what the user has chosen instead."""

    slack: float = 0.0
    rtol: float | None = None
    atol: float | None = None

    def tolerance(self, actual: np.dtype[np.generic], expected: Array) -> Tolerance:
        """Integers are exact. For floats, `atol` follows the typical expected value, so small results are no easier."""
        rtol = atol = 0.0
        if is_float(actual):
            types = [dtype for dtype in (actual, expected.dtype) if is_float(dtype)]
            slack = max(self.slack, *(_SLACK.get(dtype.name, _SLACK["float32"]) for dtype in types))
            formats = [_format(dtype) for dtype in types]
            # Where 8 bits or fewer hold the result, the last rounding outweighs the rest. Each side's is half a step.
            last = sum(step / 2 for dtype, (step, _) in zip(types, formats, strict=True) if bits_of(dtype) <= 8)
            rtol, atol = slack + last, slack * _typical(expected) + sum(least / 2 for _, least in formats)
        return Tolerance(rtol if self.rtol is None else self.rtol, atol if self.atol is None else self.atol)


def precision(function: Function, longest_axis: int, rtol: float | None, atol: float | None) -> Precision:
    """A kernel is as coarse as the coarsest type that it computes in, and a sum drifts with the root of its length."""
    for name, value in ("rtol", rtol), ("atol", atol):
        if value is not None and not (isinstance(value, int | float) and value >= 0):
            raise MinitirError(f"`{name}` needs a number that is not negative, but got {value!r}")
    slack = 0.0
    called = function.module.functions if function.module and not hasattr(function, "outputs") else ()
    for node in walk((function.body if hasattr(function, "body") else (), called)):
        if isinstance(node, Buffer | Store | Cast):
            dtype = node.buffer.dtype if isinstance(node, Store) else node.dtype
            slack = max(slack, _SLACK.get(dtype.element, 0.0))
        if (total := _accumulator(node)) is not None:
            slack = max(slack, _EPSILON.get(total.dtype.element, 0.0) * _DRIFT * sqrt(longest_axis))
    return Precision(slack, rtol, atol)


def _accumulator(node: object) -> Buffer | None:
    match node:
        case Store(buffer=buffer, value=value):
            return buffer if any(isinstance(each, Load) and each.buffer == buffer for each in walk(value)) else None
        case Call(op=op, args=(_, _, Region(buffer=buffer), *_)) if "gemm" in op:
            return buffer
        case Call(op=op, args=(Region(buffer=buffer) | Load(buffer=buffer), *_)) if "atomic_add" in op or "sum" in op:
            return buffer
    return None


def _format(dtype: np.dtype[np.generic]) -> tuple[float, float]:
    """The relative step of a float type, and its least positive value."""
    if dtype.type.__module__ == "numpy":
        info = np.finfo(dtype.name)
    else:
        from ml_dtypes import finfo

        info = finfo(dtype)  # type: ignore[no-untyped-call]
    return float(info.eps), float(info.smallest_subnormal)


def _typical(expected: Array) -> float:
    """The median magnitude, which neither zeros nor a few huge values move."""
    stride = expected.size // _MOST_SAMPLES | 1
    values = np.abs(expected.reshape(-1)[::stride].astype(np.float64))
    values = values[np.isfinite(values) & (values > 0)]
    middle = (values.size - 1) // 2
    return float(np.partition(values, middle)[middle]) if values.size else 0.0
