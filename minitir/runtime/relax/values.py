"""What a Relax value is at run time.

A tensor is an array, a scalar a NumPy scalar, a tuple a tuple, a string or dtype a `str`, and the null value None.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from minitir.codegen.numpy_types import Array
from minitir.intrinsics.relax.sizes import size
from minitir.ir import Const, DType, Function
from minitir.ir.dtypes import UNKNOWN, parse_dtype
from minitir.ir.relax import OBJECT, CallableType, PrimType, TupleType, Type, shape_type, tensor

Frame: TypeAlias = dict[int, Any]  # The values of variables and symbolic sizes, by their `id`.


class Shape(tuple[int, ...]):
    """A shape value, which Relax distinguishes from a tuple of scalars."""

    __slots__ = ()


@dataclass(frozen=True)
class Closure:
    """A function, with its free variables and the trailing arguments that `R.make_closure` bound."""

    function: Function
    frame: Frame
    captured: tuple[Any, ...] = ()


@dataclass(frozen=True)
class RawMemory:
    """The result of `R.memory.alloc_storage`."""

    data: Array  # Of bytes.


def as_tuple(value: Any) -> tuple[Any, ...]:
    """Most operators take a lone item in place of a tuple of one."""
    return value if isinstance(value, tuple) else (value,)


def dtype_of(value: Array | np.generic) -> DType:
    return parse_dtype(value.dtype.name) or UNKNOWN


def as_const(value: np.generic) -> Const:
    return Const(dtype_of(value), value.item())


def type_of_value(value: object) -> Type:
    match value:
        case np.ndarray():
            return tensor(tuple(map(size, value.shape)), dtype_of(value))
        case np.generic():
            return PrimType(dtype_of(value), as_const(value))
        case Shape():
            return shape_type(tuple(map(size, value)))
        case tuple():
            return TupleType(tuple(map(type_of_value, value)))
        case Closure():
            return CallableType(None, OBJECT, None)
    return OBJECT


def rendered(value: object) -> str:
    """As `R.print` shows it."""
    if isinstance(value, Shape):
        return str(list(value))
    if isinstance(value, Closure):
        return value.function.name
    return f"({', '.join(map(rendered, value))})" if isinstance(value, tuple) else str(value)
