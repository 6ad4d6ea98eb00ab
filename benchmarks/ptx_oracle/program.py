"""A lowered kernel as plain data, and running it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import ml_dtypes
import numpy as np

from . import machine
from .parser import parse

ARCHITECTURE = "sm_80"


class Parameter(NamedTuple):
    name: str
    dtype: str
    shape: list[int] | None  # None for a scalar.
    value: float | None = None  # A scalar's.


class Launch(NamedTuple):
    entry: str
    grid: list[int]
    block: list[int]
    dynamic_shared: int
    arguments: list[tuple[str, int]]  # ("array", a parameter's position) or ("bits", those of a scalar).


class Program(NamedTuple):
    parameters: list[Parameter]
    launches: list[Launch]
    cuda: str
    flags: list[str]  # For nvcc.


def numpy_type(dtype: object) -> np.dtype:
    name = {"float8_e4m3": "float8_e4m3fn", "tfloat32": "float32"}.get(str(dtype), str(dtype))
    return np.dtype(getattr(ml_dtypes, name, name))


def execute(program: Program, ptx: str, arguments: Sequence[np.ndarray | float]) -> None:
    """Runs the launches on an argument for each parameter, outputs too. Arrays are changed in place."""
    arrays = {}
    for position, (parameter, array) in enumerate(zip(program.parameters, arguments, strict=True)):
        if parameter.shape is not None:
            fits = (array.dtype, list(array.shape)) == (numpy_type(parameter.dtype), parameter.shape)
            if not fits or not array.flags.c_contiguous:
                raise ValueError(f"{parameter.name} has to be a contiguous {parameter.dtype}{parameter.shape}")
            arrays[position] = array.reshape(-1).view(np.uint8)
    for launch in program.launches:
        passed = [arrays[number] if kind == "array" else number for kind, number in launch.arguments]
        machine.launch(parse(ptx, launch.entry), launch.grid, launch.block, launch.dynamic_shared, passed)
