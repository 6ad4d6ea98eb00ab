"""`@T.macro` and `@T.inline`: functions whose bodies are lowered where they are called."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from minitir import ir
from minitir.diagnostics.findings import Label, Severity
from minitir.parser.host import bindings
from minitir.parser.host.classes import HostClass
from minitir.parser.host.environment import Env
from minitir.parser.host.exceptions import Returned
from minitir.parser.host.functions import ArgumentMismatch, Closure, Wrapper
from minitir.parser.host.machine import Machine
from minitir.parser.host.values import Builtin, Invocation
from minitir.parser.lower import assignment, convert
from minitir.parser.lower.api import construct
from minitir.parser.lower.body import BodyLowering
from minitir.parser.lower.lowerer import Lowerer
from minitir.parser.lower.scopes import KernelEnv, Reference
from minitir.parser.syntax import tree


class Macro(Wrapper):
    def __init__(self, machine: Lowerer, closure: Closure, hygienic: bool = True) -> None:
        super().__init__(closure)
        self.machine = machine
        self.hygienic = hygienic

    @classmethod
    def decorator(cls, machine: Lowerer, call: Invocation, function: Sequence[Any], hygienic: Any) -> Any:
        """`@macro`, or `@macro(hygienic=...)` if there is no `function` yet."""

        def decorate(_: Machine, call: Invocation) -> Any:
            closure = call.args[0] if call.args else None
            return cls(machine, closure, hygienic is not False) if isinstance(closure, Closure) else closure

        return decorate(machine, call) if function else Builtin("macro", decorate)

    def parent_env(self, call: Invocation) -> Env:
        return self.closure.env if self.hygienic or call.env is None else call.env

    def call(self, machine: Machine, call: Invocation) -> Any:
        lowerer, closure = self.machine, self.closure
        if lowerer.builder_if_any is None or not isinstance(closure.node, tree.FunctionDef):
            return machine.call_unknown(self, call)
        try:
            arguments = closure.bind(machine, call)
        except ArgumentMismatch as mismatch:
            return lowerer.mismatch(closure, call, mismatch)
        env = KernelEnv(lowerer, closure.env.source, self.parent_env(call), closure.name_span, call.span)
        env.function = closure
        caller, lowering = lowerer.builder.statement, BodyLowering(env, is_macro=True)
        with lowerer.calling():
            lowerer.spend(len(closure.node.body))
            self._pass_arguments(env, arguments, call)
            try:
                lowering.lower(closure.node.body)
            except Returned as returned:
                return returned.value
            finally:
                lowerer.builder.statement = caller
                self._report_dropped_updates(env, arguments)
        if lowering.has_returned and not (isinstance(caller, tree.ExprStmt) and caller.value is call.node):
            message = f"`return` in the macro `{closure.name}` returns from the kernel, so the call has no value"
            help = "make it a plain Python function, or store the result in a buffer"
            cause = Label(closure.name_span, "the macro is defined here")
            return lowerer.reject("unsupported-construct", call.span, message, help, cause, operands=call.operands)
        return None

    def _report_dropped_updates(self, env: KernelEnv, arguments: dict[str, Any]) -> None:
        """Assigning to a parameter that took a mutable scalar by value looks like a store, and is none."""
        body = self.closure.node.body if isinstance(self.closure.node, tree.FunctionDef) else ()
        for name, value in arguments.items() if env.is_traced else ():
            at = env.unread_assignment(name) if convert.is_mutable_scalar(value) else None
            if at is not None and body and at.start >= body[0].start:
                message = f"the macro takes `{name}` by value, so this does not change `{value.buffer.name}`"
                help = f"annotate the parameter: `{name}: T.Ref`"
                env.machine.fault("lost-update", at, message, help, severity=Severity.WARNING)

    def _pass_arguments(self, env: KernelEnv, arguments: dict[str, Any], call: Invocation) -> None:
        parameters = {parameter.arg: parameter for parameter in self.closure.parameters}
        for name, value in arguments.items():
            parameter = parameters.get(name)
            at = env.span(parameter)._replace(end=parameter.start + len(name)) if parameter else call.span
            if not env.is_traced or not isinstance(value, ir.Expr):
                env.declare(name, value, at)
            elif parameter and _is_by_reference(env, parameter) and isinstance(value, ir.Load):
                env.declare(name, Reference(value), at)
            else:
                assignment.assign_name(env, name, value, at, call.span)


def _is_by_reference(env: KernelEnv, parameter: tree.Arg) -> bool:
    text = env.span(parameter.annotation).text if parameter.annotation else ""
    return text.strip("'\"").rpartition(".")[2] in ("Ref", "Var")


@construct("macro", "inline", in_kernel=False)
def _macro(machine: Lowerer, call: Invocation, *function: Any, hygienic: Any = True, **options: Any) -> Any:
    return Macro.decorator(machine, call, function, hygienic)


@construct("meta_class", in_kernel=False)
def _meta_class(machine: Lowerer, call: Invocation, cls: Any) -> Any:
    """A method of such a class becomes a macro if it stores."""
    for name, member in cls.members.items() if isinstance(cls, HostClass) else ():
        is_method = isinstance(member, Closure) and isinstance(member.node, tree.FunctionDef)
        if is_method and not name.startswith("__") and bindings.stores_to_subscript(member.node.body):
            cls.members[name] = Macro(machine, member)
    return cls


@construct("prim_func", "jit", in_kernel=False)
def _kernel_elsewhere(machine: Lowerer, call: Invocation, *function: Any, **options: Any) -> Any:
    """A kernel of another file, which is checked with that file."""
    kernel = machine.path.fresh(convert.to_text(function[0]) if function else "kernel", "object")
    return kernel if function else Builtin("T.prim_func", lambda machine, call: kernel)
