"""The names of a Relax function or macro."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from minitir import ir
from minitir.diagnostics.findings import Label
from minitir.diagnostics.source import Source, Span
from minitir.intrinsics.relax import OPERATORS
from minitir.ir import relax
from minitir.parser.host import bindings, library
from minitir.parser.host.environment import MISSING, Env, Namespace
from minitir.parser.host.machine import Machine
from minitir.parser.host.values import Builtin, External, Invocation, Unknown, Value
from minitir.parser.lower.api import Api
from minitir.parser.lower.kernels import ModuleValue
from minitir.parser.lower.lowerer import Lowerer
from minitir.parser.lower.relax.values import RelaxValue
from minitir.parser.syntax import tree

_PACKAGES = ("tvm", "tvm.relax", "tvm.relax.op", "tvm.relax.op.nn")
_BUILDERS = {"Call": "R.Call", "Tuple": "R.tuple_of", "TensorStructInfo": "R.Tensor", "TensorType": "R.Tensor"}


class _Package(External):
    """`tvm` or a part of `tvm.relax`, whose devices and operators are those of `R`."""

    def __init__(self, machine: Lowerer, dotted: str) -> None:
        super().__init__(dotted)
        self.machine = machine

    def attribute(self, machine: Machine, name: str, at: Span) -> Any:
        dotted = f"{self.text}.{name}"
        if dotted in _PACKAGES:
            return _Package(self.machine, dotted)
        if self.text == "tvm":
            is_device = name in ("cpu", "cuda")
            return Api(self.machine, f"R.{name}", "tvm") if is_device else super().attribute(machine, name, at)
        inner = dotted.removeprefix("tvm.relax.")
        path = f"R.{inner.removeprefix('op.')}"
        if inner in _BUILDERS or (path in OPERATORS and name.islower()):
            return Api(self.machine, _BUILDERS.get(inner, path), "tvm", checked=False)
        return super().attribute(machine, name, at)


class _Module(Value):
    """A module, whose functions Relax also reaches as `Module.get_global_var("name")`."""

    def __init__(self, module: ModuleValue) -> None:
        self.module = module

    @property
    def text(self) -> str:
        return self.module.text

    def attribute(self, machine: Machine, name: str, at: Span) -> Any:
        return Builtin(name, self._by_name) if name == "get_global_var" else self.module.attribute(machine, name, at)

    def _by_name(self, machine: Machine, call: Invocation) -> Any:
        match call.operands:
            case (str(name),):
                return self.module.attribute(machine, name, call.span)
        return machine.not_understood("the name of the function is not known", call.span, *call.operands)


class RelaxEnv(Env):
    def __init__(
        self, machine: Lowerer, node: tree.FunctionDef, source: Source, parent: Env, call: Span | None
    ) -> None:
        super().__init__(source, parent, call)
        self.scripted = self.has_other_names = True
        self.machine = machine
        self.node = node
        self._ended: dict[str, tuple[str, Span]] = {}  # The kind of scope that each name ended with, and its header.

    def own(self, name: str, at: Span | None) -> Any:
        value = self.names.get(name, MISSING)
        if value is MISSING:
            return self._from_outside(name, at)
        if at and isinstance(value, RelaxValue) and isinstance(value.node, relax.Variable):
            return RelaxValue(self.machine, ir.placed(value.node, at))
        return value

    def _outer(self, name: str, at: Span | None = None) -> Any:
        return self.parent.lookup(name, at) if self.parent else MISSING

    def _from_outside(self, name: str, at: Span | None) -> Any:
        value = self._outer(name, at)
        if isinstance(value, External) and value.text in _PACKAGES:
            return _Package(self.machine, value.text)
        if isinstance(value, ModuleValue):
            return _Module(value)
        if at and value is MISSING and name not in library.BUILTINS:
            return self._out_of_scope(name, at)
        return value

    def _out_of_scope(self, name: str, at: Span) -> Any:
        binders = [self.span(node) for bound, node in bindings.bound_names(self.node.body) if bound == name]
        if name in self._ended:
            kind, header = self._ended[name]
            message = f"`{name}` is used after the {kind} that binds it has ended"
            help = f"bind `{name}` before the {kind}"
            help += ", or as the last binding of both arms, which the `if` passes on" if kind == "branch" else ""
            label = Label(next((each for each in binders if each.start > header.start), header), "bound here")
        elif binders:
            message, help = f"`{name}` is used before it is bound", f"bind `{name}` before this line"
            label = Label(binders[0], f"`{name}` is first bound here")
        else:
            return MISSING
        self.names[name] = self.machine.reject("out-of-scope", at, message, help, label)
        return self.names[name]

    @contextmanager
    def scope(self, kind: str, header: Span, keeps_variables: bool = False) -> Iterator[None]:
        """Names bound inside end with it. With `keeps_variables`, those that hide nothing stay, for a rule to judge."""
        before = Namespace(self.names)
        try:
            yield
        finally:
            inside, self.names = self.names, before
            for name, value in inside.items():
                if name in before:
                    continue
                is_kept = isinstance(value, ir.Opaque) or (keeps_variables and isinstance(value, RelaxValue))
                outer = self._outer(name)
                if (is_kept and outer is MISSING) or (isinstance(value, ir.Var) and isinstance(outer, Unknown)):
                    self.names[name] = value
                else:
                    self._ended[name] = kind, header
