"""Arrays and element types, as NumPy sees them."""

from __future__ import annotations

from functools import cache
from typing import Any, TypeAlias

import numpy as np

from minitir.diagnostics.errors import MinitirError
from minitir.ir.dtypes import STORED_AS, DType, parse_dtype

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"

_NATIVE = {
    "bool", "float16", "float32", "float64", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}  # fmt: skip


def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    """The type of one lane. One that is narrower than a byte takes a whole byte here."""
    found = dtype_named(dtype.element) if dtype.kind in ("bool", "int", "uint", "float") else None
    if found is None:
        raise MinitirError(f"NumPy and ml_dtypes have no type for `{dtype}`")
    return found


@cache
def dtype_named(name: str) -> np.dtype[Any] | None:
    name = STORED_AS.get(name, name)
    if name in _NATIVE:
        return np.dtype(name)
    import ml_dtypes

    found = getattr(ml_dtypes, name, None)
    return np.dtype(found) if isinstance(found, type) and issubclass(found, np.generic) else None


def bits_of(dtype: np.dtype[Any]) -> int:
    """How wide an element is in a kernel's memory."""
    found = parse_dtype(dtype.name)
    return found.bits if found and found.kind != "bool" else dtype.itemsize * 8


def is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name  # The kind of most of ml_dtypes' types is "V".
