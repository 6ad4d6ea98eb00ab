"""Simple classes: methods, properties, inheritance, dataclasses, named tuples and enums."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from minitir.parser.host import operations
from minitir.parser.host.environment import MISSING
from minitir.parser.host.functions import Closure, Partial, Wrapper
from minitir.parser.host.machine import Machine
from minitir.parser.host.snapshots import snapshot
from minitir.parser.host.values import Builtin, Invocation, Raised, Unknown, Value, derived, holds_unknown, text_of
from minitir.source import Span


class Descriptor(Value):
    def __init__(self, kind: Literal["property", "staticmethod", "classmethod"], function: Any) -> None:
        self.kind = kind
        self.function = function

    def attribute(self, machine: Machine, name: str, at: Span) -> Any:
        return Builtin(name, lambda machine, call: self)  # `setter` and `deleter` keep the getter.

    def call(self, machine: Machine, call: Invocation) -> Any:
        return operations.invoke(machine, self.function, call)


class HostClass(Value):
    def __init__(self, name: str, bases: Sequence[Any], members: dict[str, Any], annotated: list[str]) -> None:
        self.name = name
        self.members = members
        parents = [base for base in bases if isinstance(base, HostClass)]
        inherited = [ancestor for parent in parents for ancestor in parent.lineage]
        self.lineage: list[HostClass] = [self, *reversed(dict.fromkeys(reversed(inherited)))]
        self.library_bases: set[str] = {text_of(base) for base in bases if not isinstance(base, HostClass)}
        self.library_bases.update(*(parent.library_bases for parent in parents))
        self.fields: list[str] = list(dict.fromkeys([*(f for p in parents for f in p.fields), *annotated]))
        self.is_record: bool = self.is_tuple or any(parent.is_record for parent in parents)
        for member in members.values():
            function = member.function if isinstance(member, Descriptor) else member
            function = function.closure if isinstance(function, Wrapper) else function
            if isinstance(function, Closure) and function.owner is None:
                function.owner = self
        if self.is_enum:
            self._make_enum_members()

    @property
    def text(self) -> str:
        return self.name

    @property
    def is_tuple(self) -> bool:
        return "typing.NamedTuple" in self.library_bases

    @property
    def is_enum(self) -> bool:
        return any(base.startswith("enum.") for base in self.library_bases)

    def _make_enum_members(self) -> None:
        self.variants: list[Instance] = []
        for name, value in list(self.members.items()):
            if not name.startswith("_") and not isinstance(value, (Closure, Descriptor)):
                number = len(self.variants) + 1 if text_of(value) == "enum.auto()" else value
                self.variants.append(Instance(self, {"name": name, "value": number}))
                self.members[name] = self.variants[-1]

    def member(self, name: str, after: HostClass | None = None) -> Any:
        lineage = self.lineage[self.lineage.index(after) + 1 :] if after in self.lineage else self.lineage
        return next((cls.members[name] for cls in lineage if name in cls.members), MISSING)

    def behaviour(self, name: str) -> Value | None:
        """A method or property. Data is left out, since an unknown instance may have its own."""
        member = self.member(name)
        return member if isinstance(member, (Closure, Descriptor, Wrapper)) else None

    def bind(self, machine: Machine, member: Any, receiver: Value | None, at: Span) -> Any:
        if isinstance(member, Descriptor) and isinstance(member.function, Value):
            if member.kind == "property" and receiver is not None:
                return member.function.call(machine, Invocation((receiver,), {}, at))
            return Partial(member.function, (self,)) if member.kind == "classmethod" else member.function
        if isinstance(member, (Closure, Wrapper)) and receiver is not None:
            return Partial(member, (receiver,))
        return member

    def attribute(self, machine: Machine, name: str, at: Span) -> Any:
        member = self.name if name == "__name__" else self.member(name)
        return super().attribute(machine, name, at) if member is MISSING else self.bind(machine, member, None, at)

    def subscript(self, machine: Machine, index: Any, at: Span) -> Any:
        return self.members.get(index, self) if self.is_enum and isinstance(index, str) else self

    def elements(self, machine: Machine, at: Span) -> Sequence[Any] | None:
        return self.variants if self.is_enum else None

    def call(self, machine: Machine, call: Invocation) -> Any:
        if self.is_enum:
            found = (variant for variant in self.variants if [variant.fields["value"]] == list(call.args))
            return next(found, derived(f"{self.name}{text_of(tuple(call.args))}", call.args))
        instance = Instance(self, {})
        if (initialise := self.behaviour("__init__")) is not None:
            initialise.call(machine, call._replace(args=(instance, *call.args)))
        elif self.is_record:
            instance.fields.update(zip(self.fields, call.args, strict=False), **call.keywords)
            if (finish := self.behaviour("__post_init__")) is not None:
                finish.call(machine, Invocation((instance,), {}, call.span))
        return instance


class Instance(Value):
    def __init__(self, cls: HostClass, fields: dict[str, Any]) -> None:
        self.cls = cls
        self.fields = fields

    @property
    def text(self) -> str:
        if self.cls.is_enum:
            return f"{self.cls.name}.{self.fields['name']}"
        # Another object among the fields is named by its class alone, since it may lead back here.
        shown = {name: v.cls.name if isinstance(v, Instance) else text_of(v, 1) for name, v in self._simple_fields()}
        return f"{self.cls.name}({', '.join(f'{name}={text}' for name, text in shown.items())})"

    @property
    def contents(self) -> tuple[Any, ...]:
        return self.cls.name, self.fields

    def _simple_fields(self) -> list[tuple[str, Any]]:
        def is_simple(value: Any) -> bool:
            items = value if isinstance(value, (list, tuple)) else ()
            return not isinstance(value, dict) and not any(isinstance(i, (Instance, list, dict)) for i in items)

        return [(name, value) for name, value in self.fields.items() if is_simple(value)]

    @property
    def is_constant(self) -> bool:
        return self.cls.is_enum

    def snapshot(self, copies: dict[int, Any]) -> Value:
        if self.is_constant:
            return self
        copy = copies[id(self)] = Instance(self.cls, {})
        copy.fields = snapshot(self.fields, copies)
        return copy

    def has(self, name: str) -> bool:
        return name in self.fields or self.cls.member(name) is not MISSING

    def attribute(self, machine: Machine, name: str, at: Span) -> Any:
        if name in self.fields:
            return machine.path.resolve(self.fields[name])
        if name == "__class__":
            return self.cls
        member = self.cls.member(name)
        if member is MISSING:
            return self.fields.setdefault(name, machine.path.fresh(f"{self.cls.name}.{name}"))
        return self.cls.bind(machine, member, self, at)

    def subscript(self, machine: Machine, index: Any, at: Span) -> Any:
        if (method := self.cls.behaviour("__getitem__")) is not None:
            return method.call(machine, Invocation((self, index), {}, at))
        if self.cls.is_tuple:
            return operations.subscript(machine, tuple(self.elements(machine, at) or ()), index, at)
        return super().subscript(machine, index, at)

    def elements(self, machine: Machine, at: Span) -> Sequence[Any] | None:
        return [self.attribute(machine, name, at) for name in self.cls.fields] if self.cls.is_tuple else None

    def call(self, machine: Machine, call: Invocation) -> Any:
        method = self.cls.behaviour("__call__")
        return Partial(method, (self,)).call(machine, call) if method else super().call(machine, call)

    def operate(self, machine: Machine, op: str, operands: tuple[Any, ...], at: Span) -> Any:
        if self.cls.library_bases & {"enum.IntEnum", "enum.IntFlag", "enum.StrEnum", "str", "int"}:
            if len(operands) != 2 or op in ("in", "not in"):
                return NotImplemented
            left, right = (side.fields.get("value") if isinstance(side, Instance) else side for side in operands)
            apply = operations.compare if op in ("==", "!=", "<", "<=", ">", ">=") else operations.binary
            return apply(machine, op, left, right, at)
        if holds_unknown(operands):
            return NotImplemented
        if self.cls.is_record and op in ("==", "!="):
            return (text_of(operands[0]) == text_of(operands[1])) == (op == "==")
        return NotImplemented


def record(name: str, /, **fields: Any) -> Instance:
    """An object that is nothing but its fields."""
    return Instance(HostClass(name, (), {}, []), fields)


class Super(Value):
    def __init__(self, owner: HostClass, receiver: Value) -> None:
        self.owner = owner
        self.receiver = receiver

    def attribute(self, machine: Machine, name: str, at: Span) -> Any:
        cls = self.receiver.cls if isinstance(self.receiver, Instance) else self.owner
        member = cls.member(name, after=self.owner)
        if member is not MISSING:
            return cls.bind(machine, member, self.receiver, at)
        return Builtin(name, lambda machine, call: None) if name == "__init__" else Unknown(f"super().{name}")


def set_attribute(machine: Machine, target: Any, name: str, value: Any) -> None:
    if isinstance(target, (Instance, HostClass)):
        members = target.fields if isinstance(target, Instance) else target.members
        machine.journal.before_change(members)
        members[name] = value
    elif isinstance(target, Unknown):
        machine.path.settle(f"{target.text}.{name}", value)
    elif target is None:
        raise Raised
