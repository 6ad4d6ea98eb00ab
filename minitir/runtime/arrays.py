"""The user's arrays and tensors."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from minitir.codegen.numpy_types import Array, bits_of
from minitir.diagnostics.errors import MinitirError


def as_array(value: object, name: str) -> Array:
    """`value` as an array that shares its memory. Messages call it `name`."""
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if hasattr(value, "__dlpack__"):
        from minitir.runtime.dlpack import borrow

        return borrow(value, name)
    raise MinitirError(f"`{name}` needs a NumPy array or a DLPack tensor, but got {described(value)}")


def like(value: Any, given: Iterable[object]) -> Any:
    """`value`, with its arrays as PyTorch tensors if one of `given` is that."""
    torch = sys.modules.get("torch")
    if torch is None or not any(isinstance(each, torch.Tensor) for each in given):
        return value

    def convert(item: Any) -> Any:
        if isinstance(item, tuple):
            return tuple(map(convert, item))
        if not isinstance(item, np.ndarray) or not hasattr(torch, item.dtype.name) or bits_of(item.dtype) < 8:
            return item
        plain = item if item.flags.writeable and min(item.strides, default=0) >= 0 else item.copy()
        return torch.from_numpy(plain.view(f"i{item.itemsize}")).view(getattr(torch, item.dtype.name))

    return convert(value)


def described(value: object) -> str:
    return "None" if value is None else f"a value of type `{type(value).__name__}`"
