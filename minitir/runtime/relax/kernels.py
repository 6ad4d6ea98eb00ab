"""Calls from Relax into loop-level functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from minitir.codegen.numpy_types import Array, numpy_dtype
from minitir.diagnostics.errors import MinitirError
from minitir.diagnostics.faults import CannotRun, KernelFault, as_diagnostic
from minitir.diagnostics.findings import Finding, Label, Severity
from minitir.diagnostics.phrases import counted
from minitir.diagnostics.reports import Diagnostic
from minitir.diagnostics.source import Span
from minitir.ir import Buffer, Function, PrimFunc, Var, relax
from minitir.runtime.arrays import as_array
from minitir.runtime.kernel_runner import KernelRunner
from minitir.runtime.relax.boundary import arrays_in
from minitir.runtime.relax.scalars import compute
from minitir.runtime.relax.values import Closure, Frame, Shape, as_tuple
from minitir.system.resources import TooLarge, require_memory


def call_mismatch(at: Span, message: str, callee: Function | None = None) -> KernelFault:
    labels = (Label(callee.span, "defined here"),) if callee else ()
    return KernelFault("call-mismatch", Finding(at, message, "make the call fit the callee's signature", labels))


class Kernels:
    """The loop-level functions that a program calls."""

    def __init__(
        self,
        functions: Mapping[str, Function],
        call_kernel: Callable[[PrimFunc], KernelRunner],
        warn: Callable[[Diagnostic], None],
    ) -> None:
        self._runners = {name: call_kernel(each) for name, each in functions.items() if isinstance(each, PrimFunc)}
        self._warn = warn

    def call(self, kernel: Function, args: Sequence[Any], at: Span, fresh: Sequence[Array] = ()) -> Any:
        """Run in place. The arguments in `fresh` are uninitialized outputs."""
        runner = self._runners[kernel.name]
        if len(args) != len(runner.params):
            takes = f"{counted(len(runner.params), 'argument')} ({', '.join(runner.params)})"
            raise call_mismatch(at, f"`{kernel.name}` takes {takes}, but is given {len(args)}", kernel)
        given = dict(zip(runner.params.values(), args, strict=True))
        scalars = {var: arg for var, arg in given.items() if isinstance(var, Var) and var.dtype.kind != "handle"}
        unset = [param for param, arg in given.items() if isinstance(param, Buffer) and _is_among(arg, fresh)]
        try:
            arrays = {param: as_array(arg, param.name) for param, arg in given.items() if param not in scalars}
            runner.run(arrays, scalars, unset)
        except KernelFault as fault:
            raise _with_call(fault.diagnostic, at) from None
        except (CannotRun, TooLarge):
            raise
        except MinitirError as error:
            raise call_mismatch(at, f"in this call of `{kernel.name}`, {error}", kernel) from None
        for warning in runner.warnings:
            self._warn(warning)
        return ()

    def call_tir(self, call: relax.Operation, given: dict[str, Any], frame: Frame) -> Any:
        """The kernel takes the arguments, then the outputs that are allocated here, then the symbolic sizes."""
        kernel = _kernel_in(given["gvar"], call)
        args = list(as_tuple(given["args"]))
        places = iter(as_tuple(given.get("inplace_indices", ())))
        fresh: list[Array] = []
        updated: list[Array] = []

        def output(wanted: Any) -> Any:
            if not isinstance(wanted, relax.TensorType):
                return tuple(map(output, wanted if isinstance(wanted, tuple) else wanted.fields))
            place = next(places, -1)
            if not isinstance(place, int | np.integer):
                raise call_mismatch(call.span, "`inplace_indices` takes integers")
            if place == -1:
                fresh.append(_allocate(wanted, frame, call))
                return fresh[-1]
            if not 0 <= place < len(args) or not isinstance(args[place], np.ndarray):
                raise call_mismatch(call.span, f"`inplace_indices` has {place}, which is not the index of a tensor")
            updated.append(args[place])
            return args[place]

        wanted = given["out_ty"]
        result = output(wanted[0] if isinstance(wanted, tuple) and len(wanted) == 1 else wanted)
        sizes = () if given.get("tir_vars") is None else as_tuple(given["tir_vars"])
        args = list(self._protected(kernel, args, updated, call))
        self.call(kernel, (*args, *fresh, *sizes), call.span, fresh)
        return result

    def call_tir_dyn(self, call: relax.Operation, given: dict[str, Any]) -> Any:
        """The last argument is a shape, which holds the symbolic sizes."""
        *args, sizes = as_tuple(given["args"]) or ((),)
        return self.call(_kernel_in(given["func"], call), (*args, *as_tuple(sizes)), call.span)

    def _protected(
        self, kernel: Function, args: list[Any], updated: list[Array], call: relax.Operation
    ) -> Iterator[Any]:
        """`args`, with copies of those that the kernel would change though the call does not allow it."""
        runner = self._runners[kernel.name]
        for (name, param), arg in zip(runner.params.items(), args, strict=False):
            is_written = param in runner.executable.writes
            if is_written and isinstance(arg, np.ndarray) and not _is_among(arg, updated):
                message = f"`{kernel.name}` writes its input `{name}`, which `{call.op}` forbids, so it got a copy"
                finding = Finding(call.span, message, "list the input in the `inplace_indices` of `R.call_tir_inplace`")
                self._warn(as_diagnostic("impure-call", Severity.WARNING, finding))
                yield arg.copy()
            elif not is_written and any(np.may_share_memory(a, b) for a in arrays_in(arg) for b in updated):
                yield arg.copy()
            else:
                yield arg
        yield from args[len(runner.params) :]


def _with_call(found: Diagnostic, at: Span) -> KernelFault:
    labels = (*(Label(each.span, each.message) for each in found.related), Label(at, "in this call"))
    return KernelFault(found.rule, Finding(found.span._replace(call=None), found.message, found.help, labels))


def _kernel_in(value: Any, call: relax.Operation) -> Function:
    if not isinstance(value, Closure) or not isinstance(value.function, PrimFunc):
        raise call_mismatch(call.span, f"`{call.op}` calls a `T.prim_func` of the module, and is given none")
    return value.function


def _is_among(value: Any, arrays: Sequence[Array]) -> bool:
    return any(value is array for array in arrays)


def _allocate(wanted: relax.TensorType, frame: Frame, call: relax.Operation) -> Array:
    if wanted.shape is None and wanted.shape_from:
        shape = frame[wanted.shape_from.id]
    else:
        shape = Shape(int(compute(size, frame)) for size in wanted.shape or ())
    if min(shape, default=0) < 0:
        message = f"`{call.op}` would allocate a tensor of shape {shape}"
        raise KernelFault("shape-mismatch", Finding(call.span, message, "no size can be negative"))
    dtype = numpy_dtype(wanted.dtype)
    require_memory(math.prod(shape) * dtype.itemsize, call.op)
    return np.zeros(shape, dtype)
