"""The builtins that reach variables by their names as strings: `globals`, `vars`, `locals`, `exec` and `eval`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from minitir.diagnostics.source import Source, Span
from minitir.parser import syntax
from minitir.parser.host.environment import MISSING, Env
from minitir.parser.host.library import IDENTIFIER, LIBRARY, define
from minitir.parser.host.machine import Machine
from minitir.parser.host.objects import HostObject
from minitir.parser.host.values import Invocation, Unfollowable, Value, derived
from minitir.parser.syntax import tree


class Globals(Value):
    """A module's variables, as a dict. Its methods are not followed, and so may change any of them."""

    def __init__(self, env: Env) -> None:
        self.env = env

    @property
    def text(self) -> str:
        return "globals()"

    @property
    def references(self) -> Sequence[Any]:
        return (self.env.names,)

    def subscript(self, machine: Machine, index: Any, at: Span) -> Any:
        value = self.env.own(index, None) if isinstance(index, str) else MISSING
        return super().subscript(machine, index, at) if value is MISSING else value

    def store_item(self, machine: Machine, index: Any, value: Any, at: Span) -> bool:
        if isinstance(index, str):
            machine.journal.before_change(self.env.names)
            self.env.names[index] = value
        return isinstance(index, str)

    def operate(self, machine: Machine, op: str, operands: tuple[Any, ...], at: Span) -> Any:
        return derived(machine.path.fresh_text("globals"), self)


class _Modules(Value):
    """`sys.modules`."""

    @property
    def text(self) -> str:
        return "sys.modules"

    def subscript(self, machine: Machine, index: Any, at: Span) -> Any:
        return machine.loaded_module(index, at)

    def operate(self, machine: Machine, op: str, operands: tuple[Any, ...], at: Span) -> Any:
        return derived(machine.path.fresh_text("imported"))


LIBRARY["sys.modules"] = _Modules()


@define("globals")
def _globals(machine: Machine, call: Invocation) -> Any:
    if call.env is None:
        raise Unfollowable
    return Globals(call.env.chain()[-1])


@define("locals")
@define("vars")
def _vars(machine: Machine, call: Invocation, holder: Any = MISSING) -> Any:
    if isinstance(holder, HostObject) and not holder.cls.library_bases and (holder.fields or not holder.cls.is_open):
        return holder.fields
    if holder is not MISSING or call.env is None:
        return derived(machine.path.fresh_text("variables"), holder, getattr(holder, "references", ()))
    if call.env.parent is None or call.env.is_class:
        return Globals(call.env)
    return derived(machine.path.fresh_text("variables"), list(call.env.names.values()))


@define("exec")
def _exec(machine: Machine, call: Invocation, code: Any, *namespaces: Any) -> None:
    machine.havoc(*namespaces)
    for env in call.env.chain() if call.env else ():
        if not isinstance(code, str):
            machine.havoc(env.names)
            continue
        for name in IDENTIFIER.findall(code):
            machine.havoc(env.own(name, None))
            if env.parent is None and name in env.names and getattr(env.names[name], "is_data", True):
                machine.journal.before_change(env.names)
                env.names[name] = machine.path.fresh(name, from_parameter=True)


@define("eval")
def _eval(machine: Machine, call: Invocation, code: Any, *namespaces: Any) -> Any:
    node = syntax.parse_expression(Source("<eval>", code), 0, len(code)) if isinstance(code, str) else None
    if node is None or namespaces or call.env is None:
        _exec(machine, call, code, *namespaces)
        raise Unfollowable
    aliases = machine.forget([tree.Return(0, len(code), node)], Env(Source("<eval>", code), call.env))
    return derived(machine.path.fresh_text(f"eval({code!r})"), list(aliases))
