"""Converts the arguments of a Relax function from Python values, and its result back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from minitir.codegen.numpy_types import Array, numpy_dtype
from minitir.diagnostics.errors import MinitirError
from minitir.ir import DType
from minitir.ir.dtypes import BOOL, FLOAT32, INT64
from minitir.ir.relax import OBJECT, CallableType, PrimType, ShapeType, TensorType, TupleType, Type
from minitir.runtime.arrays import as_array
from minitir.runtime.relax.numerics import limits
from minitir.runtime.relax.values import Shape, dtype_of


def from_python(given: Any, wanted: Type, name: str) -> Any:
    """The caller's argument as a value of the kind that `wanted` describes. Its sizes are not yet checked."""
    is_sequence = isinstance(given, tuple | list)
    match wanted:
        case TensorType():
            array = as_array(np.asarray(given) if isinstance(given, np.generic) else given, name)
            if dtype_of(array).kind not in ("bool", "int", "uint", "float") or not array.dtype.isnative:
                raise MinitirError(f"`{name}` needs `{wanted}`, and no tensor has the dtype `{array.dtype}`")
            return array
        case PrimType(dtype=dtype):
            return _scalar(given, dtype, name)
        case ShapeType() if is_sequence and all(isinstance(size, Integral) and int(size) >= 0 for size in given):
            return Shape(int(_scalar(size, INT64, name)) for size in given)
        case TupleType(fields=fields) if is_sequence and len(given) == len(fields):
            return tuple(from_python(given[index], field, f"{name}[{index}]") for index, field in enumerate(fields))
        case ShapeType():
            raise MinitirError(f"`{name}` needs `{wanted}`: give a tuple of integers, none negative")
        case TupleType(fields=fields):
            raise MinitirError(f"`{name}` needs `{wanted}`: give a tuple of length {len(fields)}")
        case CallableType():
            raise MinitirError(f"`{name}` needs a function, which only another Relax function can pass")
    if is_sequence:
        return tuple(from_python(item, OBJECT, f"{name}[{index}]") for index, item in enumerate(given))
    if isinstance(given, int | float):
        return _scalar(given, BOOL if isinstance(given, bool) else INT64 if isinstance(given, int) else FLOAT32, name)
    return given if given is None or isinstance(given, str | np.generic) else from_python(given, TensorType(), name)


def _scalar(given: Any, dtype: DType, name: str) -> np.generic:
    number = given.item() if isinstance(given, np.generic) else given
    element = numpy_dtype(dtype)
    low, high = limits(element)
    if not (isinstance(number, Real) if dtype.is_float else isinstance(number, int) and low <= number <= high):
        got = repr(number) if isinstance(number, Real) else f"a value of type `{type(given).__name__}`"
        raise MinitirError(f"`{name}` needs a scalar of type {dtype}, but got {got}")
    scalar: np.generic = element.type(number)
    return scalar


def arrays_in(value: Any) -> Iterator[Array]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from arrays_in(item)


def to_python(value: Any, taken: list[Array], updated: Sequence[Array]) -> Any:
    """A result as plain Python values. An array that aliases one in `taken` is copied, unless `updated` has it."""
    if isinstance(value, np.ndarray):
        if any(np.may_share_memory(value, other) for other in taken) and not any(value is each for each in updated):
            return value.copy()
        taken.append(value)
    if isinstance(value, tuple):
        return tuple(to_python(item, taken, updated) for item in value)
    return value.item() if isinstance(value, np.generic) else value
