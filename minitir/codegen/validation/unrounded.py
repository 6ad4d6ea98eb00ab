"""A kernel that keeps in float32 whatever it would round to 16 bits, and is otherwise the same."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from minitir import ir
from minitir.codegen.cpu.kernel import CpuKernel
from minitir.codegen.executable import Executable, Options
from minitir.codegen.flat import nodes as flat
from minitir.codegen.flat.floats import FORMATS
from minitir.codegen.flat.nodes import Address, Apply, Body, Element, Print, Program, Storage
from minitir.codegen.flat.traversal import found, rewrite, written_in
from minitir.codegen.lower import lower
from minitir.codegen.runner import KernelRunner, RelaxRunner, Runner
from minitir.codegen.validation.tolerances import HALVES
from minitir.errors import MinitirError
from minitir.ir import relax
from minitir.ir.dtypes import FLOAT32


def unrounded(runner: Runner) -> Runner:
    """It runs on the CPU, prints nothing, and checks its indices but keeps no shadow memory."""
    function, options = runner.function, Options("cpu", False, runner.options.libraries, runner.options.jobs)
    if isinstance(function, ir.PrimFunc):
        return _Kernel(function, options, FORMATS)
    if not isinstance(runner, RelaxRunner):
        raise MinitirError(f"`{function.name}` is run in parts, which cannot be widened")
    module = function.module and replace(function.module, functions=tuple(map(_retyped, function.module.functions)))
    return _Relax(replace(_retyped(function), module=module), options)


class _Kernel(KernelRunner):
    def __init__(self, function: ir.PrimFunc, options: Options, input_types: Collection[str] = HALVES) -> None:
        self._program = _widened(lower(function, checked=True), input_types)
        super().__init__(function, options)
        for buffer, parameter in self.signature.buffers.items():
            if self._program.arrays[buffer].dtype == FLOAT32:
                parameter.dtype = np.dtype(np.float32)

    def _executable(self) -> Executable:
        return CpuKernel(self.function, self.options, self._program)


class _Relax(RelaxRunner):
    kernel_runner = _Kernel


def _widened(program: Program, input_types: Collection[str]) -> Program:
    """A buffer stays as it is if its bits are seen: through a view of another type, or by a C function."""
    elements = list(found(program.body, Element))
    seen = {each.storage for each in elements if each.dtype != each.storage.dtype}
    seen |= {address.element.storage for address in found(program.body, Address)}
    inputs = set(program.arrays.values()) - written_in(program.body)
    storages = {*program.arrays.values(), *(each.storage for each in elements)} - seen
    wide: dict[Storage, Storage] = {
        storage: replace(storage, dtype=FLOAT32)
        for storage in storages
        if storage.dtype.element in (input_types if storage in inputs else HALVES) and storage.dtype.bits >= 8
    }

    def change(node: flat.Node) -> flat.Node | Body:
        match node:
            case Apply(op=op, args=(value,)) if op.removeprefix("round_") in HALVES:
                return value
            case Element(storage=storage) if storage in wide:
                return replace(node, storage=wide[storage], dtype=FLOAT32)
            case flat.Allocate(storage=storage) if storage in wide:
                return replace(node, storage=wide[storage])
            case Print():
                return ()
        return node

    return program._replace(
        arrays={param: wide.get(storage, storage) for param, storage in program.arrays.items()},
        body=rewrite(program.body, change),
        result=program.result and wide.get(program.result, program.result),
    )


def _retyped(function: Any) -> Any:
    """A Relax function with float32 for its 16-bit types."""

    def argument(value: Any) -> Any:
        is_half = isinstance(value, str | ir.DType) and str(value) in HALVES
        return value if not is_half else "float32" if isinstance(value, str) else FLOAT32

    def change(node: ir.Node) -> ir.Node:
        match node:
            case relax.Operation(op="R.print"):
                return relax.Tuple(relax.NOTHING, (), span=node.span)
            case relax.Operation():
                keywords = tuple((name, argument(value)) for name, value in node.keywords)
                return replace(node, args=tuple(map(argument, node.args)), keywords=keywords)
            case relax.TensorType() if node.dtype.element in HALVES:
                return replace(node, dtype=FLOAT32)
        return node

    return ir.rewrite(function, change) if isinstance(function, relax.RelaxFunction) else function
