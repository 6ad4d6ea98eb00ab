"""Arguments that share memory. Generated code takes its parameters to be apart, so it has to be told."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from minitir.codegen.arrays import Array
from minitir.errors import MinitirError
from minitir.ir import Buffer, PrimFunc, Region, Var, View

Aliases = tuple[tuple[Buffer, Buffer], ...]  # Each parameter that is the same array as a written one, and that one.


def find_aliases(arrays: Mapping[Buffer | Var, Array], writes: Collection[Buffer | Var]) -> Aliases:
    """What is only read may overlap at will. A written array has to be apart from another, or be the same."""
    owners: dict[Buffer, Buffer] = {}
    for written in writes:
        if written not in arrays:
            continue
        for other, array in arrays.items():
            if other == written or not _overlap(array, arrays[written]):
                continue
            if not (isinstance(written, Buffer) and isinstance(other, Buffer) and _are_same(written, other, arrays)):
                raise MinitirError(f"`{written.name}`, which the kernel writes, overlaps `{other.name}`; pass a copy")
            if written not in owners:
                owners[other] = written
    return tuple(owners.items())


def _overlap(first: Array, second: Array) -> bool:
    if not np.may_share_memory(first, second):
        return False
    try:
        return bool(np.shares_memory(first, second, max_work=100_000))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _are_same(first: Buffer, second: Buffer, arrays: Mapping[Buffer | Var, Array]) -> bool:
    a, b = arrays[first], arrays[second]
    is_plain = first.dtype == second.dtype and (first.dtype.bits >= 8 or first.dtype.kind == "bool")
    is_dense = a.flags.c_contiguous and b.flags.c_contiguous
    return is_plain and is_dense and a.ctypes.data == b.ctypes.data and a.size == b.size


def with_aliases(function: PrimFunc, aliases: Aliases) -> PrimFunc:
    """The kernel with each of those parameters as a view of the other."""
    views = tuple(View(param, Region(owner), "T.decl_buffer", span=param.span) for param, owner in aliases)
    params = tuple(param for param in function.params if param not in dict(aliases))
    return replace(function, params=params, body=(*views, *function.body), outputs=())
