"""Scalar arguments. Checks are left out on the bounds of a name, so every target has to hold the caller to them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from minitir import ir
from minitir.codegen.flat import values
from minitir.codegen.flat.nodes import Name, Type
from minitir.errors import MinitirError
from minitir.faults import CannotRun


def scalar_for(var: ir.Var, name: Name, scalars: Mapping[ir.Var, int | float]) -> Any:
    """The value of `var`, which the code calls `name`: an `int`, a `bool`, or one of NumPy's floats."""
    if var not in scalars:
        raise CannotRun(var.span, f"`{var.name}` has no value; give it one, as in `--set {var.name}=64`")
    value = scalars[var]
    if name.type in (Type.F32, Type.F64):
        with np.errstate(over="ignore"):
            return np.float32(value) if name.type is Type.F32 else np.float64(value)
    if value != int(value) or not name.low <= (word := values.integer(int(value)).low) <= name.high:
        raise MinitirError(f"`{var.name}` is {value}, but needs to be an integer from {name.low} to {name.high}")
    return bool(word) if name.type is Type.BOOL else word
