"""Factories, and the sets of arguments that a file shows for each."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from minitir.parser import syntax
from minitir.parser.host import operations
from minitir.parser.host.budget import OverBudget
from minitir.parser.host.environment import Env
from minitir.parser.host.functions import ArgumentMismatch, Closure, Partial, Wrapper
from minitir.parser.host.library import IDENTIFIER
from minitir.parser.host.machine import Machine
from minitir.parser.host.objects import HostClass, Instance
from minitir.parser.host.snapshots import snapshot
from minitir.parser.host.symbolic import kind_of
from minitir.parser.host.values import DTypeName, Invocation, Kind, Raised, Unknown, text_of
from minitir.parser.lower.tracing import Tracing
from minitir.parser.syntax import tree
from minitir.source import Span

Arguments = dict[str, Any]

_DATA = (int, float, str, tuple, list, dict, set, Instance, type(None))
_MOST_CALLS = 24
_MOST_CASES = 4
_TYPECHECK = re.compile(r"#\s*<typecheck>([^\n]*)")
_ASSIGNMENT = re.compile(r"(\w+)\s*=\s*(\([^)]*\)|\[[^\]]*\]|[^\s,]+)")
_ANNOTATED_KINDS: dict[str, Kind] = {"int": "int", "float": "float", "bool": "bool", "str": "str", "dtype": "dtype"}


class Given(NamedTuple):
    """What one instance of a factory starts from."""

    arguments: Arguments
    scope: Arguments  # The outer variables that it reads, as they were when it was called.
    is_placeholder: bool = False  # It is made of defaults, one of which every call replaces.

    @property
    def key(self) -> str:
        return repr([sorted((name, text_of(value)) for name, value in known(part).items()) for part in self[:2]])


class Factory(Wrapper):
    """A function that holds a kernel. Calling it only notes the arguments: each set is evaluated later, on its own."""

    def __init__(self, closure: Closure, calls: dict[str, Given]) -> None:
        super().__init__(closure)
        self.calls = calls

    def attribute(self, machine: Machine, name: str, at: Span) -> Any:
        builds = name in ("compile", "get_tir", "get_kernel_source", "func", "jit_impl", "__wrapped__")
        return self if builds else self.closure.attribute(machine, name, at)

    def call(self, machine: Machine, call: Invocation) -> Any:
        names = {parameter.arg for parameter in self.closure.parameters}
        # Other keywords may be the values of `T.const`.
        others = {} if self.closure.node.args.kwarg else {k: v for k, v in call.keywords.items() if k not in names}
        own = {name: value for name, value in call.keywords.items() if name not in others}
        with suppress(ArgumentMismatch):
            if len(self.calls) < _MOST_CALLS:
                arguments, copies = {**self.closure.given(call._replace(keywords=own)), **others}, dict[int, Any]()
                given = Given(snapshot(arguments, copies), snapshot(self._scope(names), copies))
                self.calls.setdefault(given.key, given)
        return machine.call_unknown(self, call)

    @cached_property
    def _words(self) -> set[str]:
        return set(IDENTIFIER.findall(self.closure.env.span(self.closure.node).text))

    def _scope(self, parameters: set[str]) -> Arguments:
        scope: Arguments = {}
        for env in reversed(self.closure.env.chain()):
            scope.update({name: env.names[name] for name in self._words.intersection(env.names) - parameters})
        return {name: value for name, value in scope.items() if isinstance(value, _DATA)}


def known(arguments: Arguments) -> Arguments:
    return {name: value for name, value in arguments.items() if not isinstance(value, Unknown)}


def general(calls: Mapping[str, Given]) -> Given:
    """The instance whose parameters are all symbols. A variable that changes after the calls has its first value."""
    return Given({}, next((given.scope for given in calls.values()), {}))


def shown(machine: Tracing, closure: Closure, calls: Mapping[str, Given]) -> list[Given]:
    """The instances that the file shows for a function, the most complete first."""
    defaults, scope = closure.defaults, general(calls).scope
    stated = [*(Given(each, scope) for each in _commented(machine, closure)), *calls.values()]
    stated += (Given(each, scope) for each in _parametrized(machine, closure))
    # A default of None usually means that a tuner or a wrapper gives the value.
    alone = {name: value for name, value in defaults.items() if value is not None}
    configs = _tuned(machine, closure) or [{}]
    found = [
        Given(known({**defaults, **config, **each.arguments}), each.scope) for each in stated for config in configs
    ]
    is_placeholder = bool(calls) and any(all(name in each.arguments for each in calls.values()) for name in alone)
    found += (Given(known({**alone, **config}), scope, is_placeholder) for config in configs)
    names = [parameter.arg for parameter in closure.parameters]

    def incompleteness(given: Given) -> tuple[int, int]:
        return sum(name not in given.arguments for name in names), -len(given.arguments)

    distinct: dict[str, Given] = {}
    for given in found:
        distinct.setdefault(given.key, given)
    return sorted((given for given in distinct.values() if given.arguments), key=incompleteness)


def _commented(machine: Tracing, closure: Closure) -> Iterator[Arguments]:
    """From `# <typecheck> M=1024 N=512`, in the function, just above it, or naming only its parameters."""
    source, node = closure.env.source, closure.node
    names = {parameter.arg for parameter in closure.parameters}
    for comment in _TYPECHECK.finditer(source.text) if "<typecheck>" in source.text else ():
        arguments = {}
        for found in _ASSIGNMENT.finditer(source.text, comment.start(1), comment.end(1)):
            value = syntax.parse_expression(source, found.start(2), found.end(2))
            with suppress(Raised, OverBudget):
                result = machine.evaluate(value, closure.env) if value else None
                arguments[found[1]] = found[2] if isinstance(result, Unknown) else result
        above = re.fullmatch(r"(\s*([#@][^\n]*))*\s*", source.text[comment.end() : node.start][:2000]) is not None
        if arguments.keys() <= names or (comment.start() < node.end and above):
            yield arguments


def _decorator_calls(closure: Closure, name: str) -> Iterator[Invocation]:
    return (call for dotted, call in closure.decorators if call is not None and dotted.endswith(name))


def _parametrized(machine: Tracing, closure: Closure) -> list[Arguments]:
    columns: list[list[Arguments]] = []
    for call in _decorator_calls(closure, "parametrize"):
        names, rows = (*call.operands, None, None)[:2]
        names = [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else names
        if isinstance(names, (list, tuple)) and isinstance(rows, (list, tuple, range)):
            cases = (_case(names, row) for row in islice(rows, _MOST_CALLS))
            columns.append([case for case in cases if case])
    columns = [column for column in columns if column]
    # Stacked decorators are walked side by side, which meets each value sooner than their product does.
    count = min(max(map(len, columns), default=0), _MOST_CASES)
    return [{name: v for column in columns for name, v in column[row % len(column)].items()} for row in range(count)]


def _case(names: Any, row: Any) -> Arguments:
    values = row.args if isinstance(row, Partial) else [row] if len(names) == 1 else row
    fits = isinstance(values, (list, tuple)) and len(values) == len(names)
    return dict(zip(map(str, names), values, strict=True)) if fits else {}


def _tuned(machine: Tracing, closure: Closure) -> list[Arguments]:
    for call in _decorator_calls(closure, "autotune"):
        configs = call.keywords.get("configs")
        if isinstance(configs, Closure):
            configs = None
            with suppress(Raised, OverBudget):
                configs = operations.invoke(machine, call.keywords["configs"], Invocation((), {}, call.span))
        if isinstance(configs, (list, tuple)) and configs and all(isinstance(config, dict) for config in configs):
            return [{str(name): value for name, value in config.items()} for config in (configs[0], configs[-1])]
    return []


def complete(machine: Tracing, closure: Closure, given: Arguments) -> Arguments:
    """`given`, with a symbol for each other parameter."""
    arguments = dict(given)
    variadic = [each for each in (closure.node.args.vararg, closure.node.args.kwarg) if each is not None]
    for number, parameter in enumerate([*closure.parameters, *variadic]):
        if parameter.arg not in arguments:
            symbol = arguments[parameter.arg] = _symbol(machine, closure, parameter)
            if number == 0 and closure.owner is not None and parameter.arg in ("self", "cls"):
                symbol.instance_of = closure.owner
    return arguments


def _symbol(machine: Tracing, closure: Closure, parameter: tree.Arg) -> Unknown:
    env: Env = closure.env
    text = env.span(parameter.annotation).text if parameter.annotation else ""
    name = re.sub(r"(?:typing\.)?Optional\[(.*)\]|\s*\|\s*None|['\"]", r"\1", text)
    default = closure.defaults.get(parameter.arg)
    kind = _ANNOTATED_KINDS.get(name.rpartition(".")[2], "")
    if isinstance(default, DTypeName):
        kind = "dtype"
    elif not kind and isinstance(default, (int, float, str)):
        kind = kind_of(default)
    symbol = machine.path.fresh(parameter.arg, kind, from_parameter=True)
    if name.isidentifier() and isinstance(cls := env.lookup(name), HostClass) and not cls.is_enum:
        symbol.instance_of = cls
    return symbol
