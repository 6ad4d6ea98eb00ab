"""What generated code calls on a CPU."""

from __future__ import annotations

from functools import cache
from typing import Any

from minitir.codegen.cpu.prelude import gemm, host, memory, shadow
from minitir.codegen.native import arithmetic
from minitir.codegen.native.table import look_up


@cache
def operation(name: str, *parameters: object) -> Any:
    return look_up((arithmetic.TABLE, memory.TABLE, shadow.TABLE, host.TABLE, gemm.TABLE), name, parameters)
