"""A lowered kernel as plain data, and running it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import ml_dtypes
import numpy as np

from . import machine
from .memory import POISON
from .parser import parse

ARCHITECTURE = "sm_80"
NIBBLES = ("int4", "uint4", "float4_e2m1fn")  # NumPy gives each element a byte; the GPU has two in one.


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
    arguments: list[tuple[str, int]]  # ("array", its position among the parameters and workspaces), or ("bits", ...).


class Program(NamedTuple):
    parameters: list[Parameter]
    launches: list[Launch]
    workspaces: list[int]  # The size in bytes of each global buffer that the host allocates.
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
    nibbles = {at: arrays[at] for at in arrays if program.parameters[at].dtype in NIBBLES}
    arrays |= {at: np.full(size, POISON, np.uint8) for at, size in enumerate(program.workspaces, len(arguments))}
    for position, elements in nibbles.items():
        pairs = np.resize(elements & 15, (-(-len(elements) // 2), 2))
        arrays[position] = pairs[:, 0] | pairs[:, 1] << 4
    for launch in program.launches:
        passed = [arrays[number] if kind == "array" else number for kind, number in launch.arguments]
        machine.launch(parse(ptx, launch.entry), launch.grid, launch.block, launch.dynamic_shared, passed)
    for position, elements in nibbles.items():
        elements[:] = np.stack([arrays[position] & 15, arrays[position] >> 4], axis=1).reshape(-1)[: len(elements)]
