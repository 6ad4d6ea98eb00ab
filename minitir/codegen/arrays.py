"""The user's arrays and element types, as NumPy sees them."""

from __future__ import annotations

from functools import cache
from typing import Any, TypeAlias

import numpy as np

from minitir.errors import MinitirError
from minitir.ir import DType

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"

_NATIVE = {
    "bool", "float16", "float32", "float64", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}  # fmt: skip
_OTHER_NAMES = {"e4m3_float8": "float8_e4m3fn", "e5m2_float8": "float8_e5m2", "tfloat32": "float32"}


def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    """The type of one lane. One that is narrower than a byte takes a whole byte here."""
    found = dtype_named(dtype.element) if dtype.kind in ("bool", "int", "uint", "float") else None
    if found is None:
        raise MinitirError(f"NumPy and ml_dtypes have no type for `{dtype}`")
    return found


@cache
def dtype_named(name: str) -> np.dtype[Any] | None:
    name = _OTHER_NAMES.get(name, name)
    if name in _NATIVE:
        return np.dtype(name)
    import ml_dtypes

    found = getattr(ml_dtypes, name, None)
    return np.dtype(found) if isinstance(found, type) and issubclass(found, np.generic) else None


def as_array(value: object, name: str) -> Array:
    """`value` as an array that shares its memory. Messages call it `name`."""
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if hasattr(value, "__dlpack__"):
        from minitir.codegen.dlpack import borrow

        return borrow(value, name)
    raise MinitirError(f"`{name}` needs a NumPy array or a DLPack tensor, but got {_described(value)}")


def _described(value: object) -> str:
    return "None" if value is None else f"a value of type `{type(value).__name__}`"
