"""What generated code calls. Each name is a Numba intrinsic, made when it is first imported."""

from __future__ import annotations

from functools import cache
from math import inf, nan
from typing import Any

from numba import types

from minitir.codegen.cpu.prelude import halves, host, memory, multiply, shadow
from minitir.codegen.native import arithmetic, floats
from minitir.codegen.native.table import Table

__all__ = ["inf", "int64", "nan"]

int64 = types.int64


@cache
def __getattr__(name: str) -> Any:
    tables = (halves.TABLE, arithmetic.TABLE, floats.TABLE, memory.TABLE, shadow.TABLE, host.TABLE, multiply.TABLE)
    return Table.look_up(tables, name)
