"""Operators that work element by element."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from minitir.codegen.numpy_types import Array
from minitir.runtime.relax import numerics
from minitir.runtime.relax.numerics import Numbers, converted, is_float, limits, maximum, minimum, rounded
from minitir.runtime.relax.operators.table import Dtype, implements
from minitir.targets.compilers import Semantics

_UNARY: dict[str, Callable[[Numbers], Numbers]] = {
    **numerics.FUNCTIONS,
    **{name: getattr(np, name) for name in ("negative", "square", "logical_not")},
    "bitwise_not": np.invert,
    "sign": lambda x: (x > 0).astype(np.int8) - (x < 0),
}
_WHOLE_ALREADY = ("ceil", "floor", "trunc")  # Older NumPy would pass an integer through a float.
_BINARY: dict[str, Callable[[Numbers, Numbers], Numbers]] = {
    **{
        name: getattr(np, name)
        for name in (
            "add", "subtract", "multiply", "power", "left_shift", "right_shift", "logical_and", "logical_or",
            "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor", "equal", "not_equal", "less", "less_equal",
            "greater", "greater_equal",
        )
    },
    "divide": numerics.divide,
    "mod": numerics.remainder,
    "floor_divide": numerics.floor_divide,
    "floor_mod": numerics.floor_mod,
    "maximum": maximum,
    "minimum": minimum,
    "atan2": np.arctan2,
    "log_add_exp": np.logaddexp,
}  # fmt: skip


def _register_unary(name: str) -> None:
    @implements(name, widens=True)
    def unary(x: Array) -> Numbers:
        return x if name in _WHOLE_ALREADY and not is_float(x) else _UNARY[name](x)


def _register_binary(name: str) -> None:
    @implements(name, widens=True)
    def binary(x1: Array, x2: Array) -> Numbers:
        return _BINARY[name](x1, x2)


for _name in _UNARY:
    _register_unary(_name)
for _name in _BINARY:
    _register_binary(_name)


@implements("round", widens=True)
def round_to_nearest(x: Array, semantics: Semantics) -> Numbers:
    return rounded(x, semantics) if is_float(x) else x


@implements("where")
def where(condition: Array, x1: Array, x2: Array) -> Numbers:
    return np.where(condition, x1, x2)


@implements("ewise_fma", widens=True)
def ewise_fma(x1: Array, x2: Array, x3: Array) -> Numbers:
    return x1 * x2 + x3


@implements("clip", widens=True)
def clip(x: Array, min: Array, max: Array) -> Numbers:
    low, high = min.item(), max.item()
    if not is_float(x):  # A bound such as infinity is then the end of the type.
        low, high = (sorted((*limits(x.dtype), bound))[1] for bound in (low, high))
    return maximum(minimum(x, x.dtype.type(high)), x.dtype.type(low))


@implements("astype")
def astype(x: Array, dtype: Dtype) -> Numbers:
    return converted(x, dtype)


@implements("wrap_param")
def wrap_param(data: Array, dtype: Dtype) -> Numbers:
    return converted(data, dtype)


@implements("bucketize", hints="out_int32", widens=True)
def bucketize(input_tensor: Array, boundaries: Array, right: bool) -> Numbers:
    return np.searchsorted(boundaries, input_tensor, "right" if right else "left")


def along_axis(vector: Array, axis: int, data: Array) -> Array:
    """`vector`, shaped to broadcast with `data` as one value for each index of `axis`."""
    return vector.reshape(() if vector.size == 1 else (-1,) + (1,) * (data.ndim - 1 - axis % data.ndim))


def _saturated(x: Numbers, dtype: Dtype) -> Numbers:
    return converted(np.clip(x, *limits(dtype)), dtype)


@implements("quantize")
def quantize(
    data: Array, scale: Array, zero_point: Array, axis: int, out_dtype: Dtype, semantics: Semantics
) -> Numbers:
    scaled = numerics.widened(data / along_axis(scale, axis, data))  # Two float16 operands round before this.
    whole = scaled if is_float(out_dtype.type()) else rounded(scaled, semantics)
    return _saturated(whole + along_axis(converted(zero_point, whole.dtype), axis, data), out_dtype)


@implements("dequantize", widens=True)
def dequantize(data: Array, scale: Array, zero_point: Array, axis: int, out_dtype: Dtype) -> Numbers:
    exact = np.float32 if is_float(data) or is_float(zero_point) else np.int32
    centred = data.astype(exact) - along_axis(zero_point.astype(exact), axis, data)
    result = centred.astype(np.float32) * along_axis(scale.astype(np.float32), axis, data)
    return result if out_dtype == np.float32 else _saturated(result, out_dtype)


@implements("tril")
def tril(x: Array, k: int) -> Numbers:
    return np.tril(x, k)


@implements("triu")
def triu(x: Array, k: int) -> Numbers:
    return np.triu(x, k)
