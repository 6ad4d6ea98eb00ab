"""Inputs made from a seed."""

from __future__ import annotations

from zlib import crc32

import numpy as np

from minitir.codegen.numpy_types import Array, bits_of, is_float

_CHUNK = 1 << 20


def fill(array: Array, seed: int, name: str, may_index: bool = False, is_packed: bool = False) -> Array:
    """Give `array` random values, which depend on the seed and on `name` alone.

    Integers that may be indices, bounds or divisors are 1 to 3. Packed ones use all their bits.
    """
    generator = np.random.default_rng([seed, crc32(name.encode(errors="replace"))])
    flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
    for start in range(0, array.size, _CHUNK):
        count = min(_CHUNK, array.size - start)
        if is_packed and bits_of(array.dtype) > 8:
            flat[start : start + count] = np.frombuffer(generator.bytes(count * array.itemsize), array.dtype)
        else:
            values = _values(generator, count, array.dtype, may_index and not is_packed)
            flat[start : start + count] = values.astype(array.dtype)
    return array


def _values(generator: np.random.Generator, count: int, dtype: np.dtype[np.generic], may_index: bool) -> Array:
    bits = bits_of(dtype)
    if dtype.name == "float8_e8m0fnu":  # It holds only powers of two.
        return np.exp2(generator.integers(-2, 3, count))
    if is_float(dtype):
        reach = 4 if bits < 8 else 1  # Below 1, the narrowest types have hardly a value.
        return (generator.random(count, np.float64 if bits == 64 else np.float32) * 2 - 1) * reach
    if dtype.kind == "b":
        return generator.integers(0, 2, count)
    if may_index and bits > 2:
        return generator.integers(1, 4, count)
    span = 1 << bits if bits <= 8 else 16  # A byte often holds packed values, so all its bits are used.
    low = 0 if dtype.name.startswith("u") else -span // 2
    return generator.integers(low, low + span, count)
