"""From a TileLang function to CUDA and its launches, by the real TileLang."""

import math
from collections.abc import Callable

import numpy as np
import tilelang
from tilelang import tvm
from tilelang.contrib.nvcc import default_compile_options
from tvm import tirx

from .errors import Unsupported
from .nvcc import compile_cuda
from .program import ARCHITECTURE, NIBBLES, Launch, Parameter, Program, execute, numpy_type

TARGET = tvm.target.Target({"kind": "cuda", "arch": ARCHITECTURE})


def run(function: tirx.PrimFunc, *arguments: np.ndarray | float, pass_configs: dict | None = None) -> None:
    """Runs a function on an argument for each of its parameters, outputs too. Arrays are changed in place."""
    values = {}
    for parameter, value in zip(function.params, arguments, strict=True):
        if (buffer := function.buffer_map.get(parameter)) is None:
            values[parameter] = np.asarray(value).item()
        else:
            values |= dict(zip(buffer.shape, value.shape, strict=True))
    program = lower(function, values.__getitem__, pass_configs)
    execute(program, compile_cuda(program), arguments)


def lower(function: tirx.PrimFunc, value_of: Callable[[tirx.Var], float], pass_configs: dict | None) -> Program:
    """`value_of` gives the scalar parameters and the dynamic sizes. Every tensor is contiguous."""
    attributes = function.attrs or {}
    own = attributes.get("tilelang_pass_configs") or {}
    configs = {str(getattr(key, "value", key)): value for key, value in {**own, **(pass_configs or {})}.items()}
    with TARGET, tvm.transform.PassContext(opt_level=3, config=configs):
        lowered = tilelang.lower(function, target=TARGET)
    extra = [*configs.get("tl.device_compile_flags", []), *attributes.get("tilelang_compile_flags", [])]
    flags = default_compile_options([str(flag) for flag in extra])
    flags += ["--use_fast_math"] * bool(configs.get("tl.enable_fast_math"))
    host = _Host(function, value_of)
    kernels = {name.name_hint: kernel for name, kernel in lowered.device_mod.functions.items()}
    launches = [launch for each in lowered.host_mod.functions.values() for launch in host.launches(each, kernels)]
    return Program(host.parameters, launches, host.workspaces, lowered.kernel_source, flags)


class _Host:
    """Evaluates what the host computes before a launch."""

    def __init__(self, function: tirx.PrimFunc, value_of: Callable[[tirx.Var], float]) -> None:
        self._constants: dict[tirx.Var, tirx.PrimExpr] = {}
        self._bindings: dict[tirx.Var, tirx.PrimExpr] = {}
        self._positions: dict[tirx.Var, int] = {}  # Of each tensor, by its pointer.
        self.parameters: list[Parameter] = []
        self.workspaces: list[int] = []
        for position, parameter in enumerate(function.params):
            buffer = function.buffer_map.get(parameter)
            if buffer is None and parameter.dtype == "handle":
                raise Unsupported("a parameter that is a bare pointer")
            for size in [parameter] if buffer is None else buffer.shape:
                for variable in tirx.analysis.undefined_vars(size):
                    self._constants.setdefault(variable, tirx.const(value_of(variable), variable.dtype))
            if buffer is None:
                self.parameters.append(Parameter(parameter.name, str(parameter.dtype), None, self._value(parameter)))
            else:
                self._positions[buffer.data] = position
                self.parameters.append(Parameter(buffer.name, str(buffer.dtype), self._contiguous_shape(buffer)))

    def _contiguous_shape(self, buffer: tirx.Buffer) -> list[int]:
        if buffer.dtype.lanes > 1 or (buffer.dtype.bits % 8 and str(buffer.dtype) not in ("bool", *NIBBLES)):
            raise Unsupported(f"a tensor of {buffer.dtype}")
        shape = [self._value(size) for size in buffer.shape]
        for axis, stride in enumerate(buffer.strides):
            contiguous = math.prod(shape[axis + 1 :])
            if isinstance(stride, tirx.Var):
                self._constants.setdefault(stride, tirx.const(contiguous, stride.dtype))
            if self._value(stride) != contiguous:
                raise Unsupported("a strided tensor")
        return shape

    def _value(self, expression: tirx.PrimExpr) -> float:
        for variable in tirx.analysis.undefined_vars(expression):
            if variable not in self._constants and variable in self._bindings:
                self._constants[variable] = tirx.const(self._value(self._bindings[variable]), variable.dtype)
        constant = tvm.arith.Analyzer().simplify(tirx.stmt_functor.substitute(expression, self._constants))
        if not isinstance(constant, tirx.IntImm | tirx.FloatImm):
            raise Unsupported(f"the host computes `{expression}`")
        return constant.value

    def _argument(self, expression: tirx.PrimExpr) -> tuple[str, int]:
        if expression in self._positions:
            return "array", self._positions[expression]
        scalar = np.array(self._value(expression), numpy_type(expression.dtype))
        return "bits", int.from_bytes(scalar.tobytes(), "little", signed=True)

    def launches(self, host: tirx.PrimFunc, kernels: dict[str, tirx.PrimFunc]) -> list[Launch]:
        calls = []

        def is_launch(node: object) -> bool:
            return isinstance(node, tirx.Call) and len(node.args) > 0 and getattr(node.args[0], "value", "") in kernels

        def refuse_launch(node: object) -> None:
            if is_launch(node):
                raise Unsupported("a launch in a loop or branch of the host")

        def visit(node: object) -> None:
            if isinstance(node, tirx.Bind):
                self._bindings[node.var] = node.value
            elif isinstance(node, tirx.AllocBuffer):
                self._positions[node.buffer.data] = len(self.parameters) + len(self.workspaces)
                self.workspaces.append(math.prod(map(self._value, node.buffer.shape)) * node.buffer.dtype.itemsize)
            elif isinstance(node, tirx.For | tirx.While | tirx.IfThenElse):
                tirx.stmt_functor.post_order_visit(node, refuse_launch)
            elif is_launch(node):
                calls.append(node)

        tirx.stmt_functor.post_order_visit(host.body, visit)
        return [self._launch(call, kernels[call.args[0].value]) for call in calls]

    def _launch(self, call: tirx.Call, kernel: tirx.PrimFunc) -> Launch:
        entry, *rest = call.args
        passed, tags = rest[: len(kernel.params)], list(map(str, kernel.attrs["tirx.kernel_launch_params"]))
        if len(tags) != len(rest) - len(passed):
            raise Unsupported("a cooperative, clustered or dependent launch")
        sizes = dict(zip(tags, map(self._value, rest[len(passed) :]), strict=True))
        grid, block = ([sizes.get(f"{kind}Idx.{axis}", 1) for axis in "xyz"] for kind in ("block", "thread"))
        shared = sizes.get("tirx.use_dyn_shared_memory", 0)
        return Launch(entry.value, grid, block, shared, list(map(self._argument, passed)))
