"""Poison values for outputs, so that an element which is never written is not mistaken for a result."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from minitir.codegen.numpy_types import Array, bits_of, is_float


class Marker:
    """A kernel may store the marker itself. Only an element that also keeps the `second` one was never written."""

    def __init__(self, second: bool = False) -> None:
        self._second = second
        self.is_left = False  # Whether any array that `inspect` saw still held it.

    def _code(self, dtype: np.dtype[np.generic]) -> int:
        byte = 0x5A if self._second else 0xFF if is_float(dtype) else 0xA5  # For floats, only the first is NaN.
        bits = 1 if dtype.kind == "b" else bits_of(dtype)
        return int.from_bytes(bytes([byte]) * dtype.itemsize, "little") % (1 << bits)

    def fill(self, arrays: Iterable[Array]) -> None:
        for array in arrays:
            codes(array)[...] = self._code(array.dtype)

    def places(self, array: Array) -> Array:
        return np.asarray(codes(array) == self._code(array.dtype))

    def inspect(self, arrays: Iterable[Array]) -> None:
        self.is_left = self.is_left or any(self.places(array).any() for array in arrays)


def codes(array: Array) -> Array:
    """The bits of each element, in the same memory."""
    return array.view(f"u{array.itemsize}")
