"""Classes of host code: their ancestors, their members, and which of them are too unusual to follow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from minitir.diagnostics.source import Span
from minitir.parser.host import operations
from minitir.parser.host.environment import MISSING, Namespace
from minitir.parser.host.functions import Closure, Partial, Wrapper
from minitir.parser.host.machine import Machine
from minitir.parser.host.objects import HostObject
from minitir.parser.host.values import Builtin, Invocation, Raised, Unknown, Value, derived, text_of

# A class with one of these decides for itself what its attributes and instances are.
_HOOKS = frozenset(
    {"__new__", "__setattr__", "__getattribute__", "__delattr__", "__init_subclass__", "__class_getitem__"}
)
_DESCRIPTOR_HOOKS = ("__get__", "__set__", "__set_name__")
# Library classes that leave the attributes of a subclass as they are.
_PLAIN_BASES = ("object", "abc.ABC", "typing.Generic", "typing.Protocol")
_OPEN_BASES = ("torch.nn.Module", "torch.autograd.Function", "unittest.TestCase")  # They add some of their own.


class Descriptor(Value):
    def __init__(
        self, kind: Literal["property", "cached", "staticmethod", "classmethod"], function: Any, setter: Any = None
    ) -> None:
        self.kind = kind
        self.function = function
        self.setter = setter

    @property
    def references(self) -> Sequence[Any]:
        return self.function, self.setter

    def attribute(self, machine: Machine, name: str, at: Span) -> Any:
        def extended(machine: Machine, call: Invocation) -> Descriptor:
            parts = {"getter": self.function, "setter": self.setter, name: next(iter(call.args), None)}
            return Descriptor(self.kind, parts["getter"], parts["setter"])

        is_decorator = name in ("getter", "setter", "deleter")
        return Builtin(name, extended) if is_decorator else super().attribute(machine, name, at)

    def call(self, machine: Machine, call: Invocation) -> Any:
        return operations.invoke(machine, self.function, call)


class Method(Builtin):
    """A method that a library would have generated."""

    __slots__ = ()


class Field(Value):
    """Of a dataclass or a named tuple."""

    def __init__(self, default: Any = MISSING, **options: Any) -> None:
        self.default = default
        self.options = options  # The keywords of `dataclasses.field`.
        self.is_stored = True  # An `InitVar` goes to `__post_init__` instead.

    @property
    def is_parameter(self) -> bool:
        return bool(self.options.get("init", True))


class HostClass(Value):
    is_tuple = False
    is_enum = False

    def __init__(self, name: str, bases: Sequence[Any], members: dict[str, Any]) -> None:
        self.name = name
        self.members = Namespace(members)
        parents = [base for base in bases if isinstance(base, HostClass)]
        self.lineage: list[HostClass] = [self, *_linearized(parents)]
        self.library_bases: set[str] = {text_of(b).partition("[")[0] for b in bases if not isinstance(b, HostClass)}
        self.library_bases.update(*(parent.library_bases for parent in parents))
        self.library_bases.difference_update(_PLAIN_BASES)
        self.annotations: dict[str, str] = {}
        self.private_names: set[str] = set()
        self.fields: dict[str, Field] = {}  # Those of a dataclass or a named tuple.
        self.compared: Sequence[str] | None = None  # The fields that a generated `__eq__` looks at.
        self.is_frozen: bool = any(parent.is_frozen for parent in parents)
        self.is_tuple = any(parent.is_tuple for parent in parents)
        self.is_open = bool(self.library_bases) and not self.is_tuple  # It may have attributes that are not seen.
        self.is_opaque: bool = (  # Its methods are followed, but none of its data.
            any(parent.is_opaque for parent in parents)
            or not all(map(self._follows, self.library_bases))
            or not _HOOKS.isdisjoint(members)
            or any(isinstance(m, HostObject) and any(map(m.cls.behaviour, _DESCRIPTOR_HOOKS)) for m in members.values())
        )
        for function in self.methods():
            if function.owner is None:
                function.owner = self

    def _follows(self, base: str) -> bool:
        return base in _OPEN_BASES or base == "typing.NamedTuple"

    @property
    def text(self) -> str:
        return self.name

    @property
    def references(self) -> Sequence[Any]:
        return [*(cls.members for cls in self.lineage), *self.inherited_methods()]

    def methods(self) -> list[Closure]:
        pending, found = list(self.members.values()), []
        for member in pending:
            if isinstance(member, Closure):
                found.append(member)
            elif isinstance(member, (Descriptor, Wrapper)):
                pending += member.references
        return found

    def inherited_methods(self) -> list[Closure]:
        return [method for cls in self.lineage for method in cls.methods()]

    def member(self, name: str, after: HostClass | None = None) -> Any:
        lineage = self.lineage[self.lineage.index(after) + 1 :] if after in self.lineage else self.lineage
        return next((cls.members[name] for cls in lineage if name in cls.members), MISSING)

    def behaviour(self, name: str) -> Value | None:
        """A method or property. Data is left out, since an unknown instance may have its own."""
        member = self.member(name)
        return member if isinstance(member, (Closure, Descriptor, Wrapper, Method)) else None

    def is_property(self, name: str) -> bool:
        return isinstance(member := self.member(name), Descriptor) and member.kind == "property"

    def bind(self, machine: Machine, member: Any, receiver: Value | None, at: Span) -> Any:
        if isinstance(member, Descriptor) and isinstance(member.function, Value):
            if member.kind in ("staticmethod", "classmethod"):
                return Partial(member.function, (self,)) if member.kind == "classmethod" else member.function
            if receiver is None:
                return member
            value = member.function.call(machine, Invocation((receiver,), {}, at))
            if member.kind == "cached" and isinstance(member.function, Closure):
                receiver.store_attribute(machine, member.function.name, value, at)
            return value
        if receiver is not None and isinstance(member, (Closure, Wrapper, Method)):
            return Partial(member, (receiver,))
        if receiver is not None and isinstance(member, Unknown) and member.aliases:  # A decorated method, maybe.
            machine.havoc(member, receiver)
            return derived(machine.path.fresh_text(member.text), member, receiver)
        return member

    def attribute(self, machine: Machine, name: str, at: Span) -> Any:
        member = self.name if name == "__name__" else self.member(name)
        if member is MISSING or (self.is_opaque and name != "__name__" and not self.behaviour(name)):
            return super().attribute(machine, name, at)
        return self.bind(machine, member, None, at)

    def store_attribute(self, machine: Machine, name: str, value: Any, at: Span) -> None:
        if self.is_opaque:
            machine.havoc(value)
        machine.journal.before_change(self.members)
        self.members[name] = value

    def subscript(self, machine: Machine, index: Any, at: Span) -> Any:
        return super().subscript(machine, index, at) if self.is_opaque else self

    def call(self, machine: Machine, call: Invocation) -> Any:
        if self.is_opaque:
            machine.havoc(*call.operands, *self.inherited_methods())
            unknown = machine.path.fresh(self.name, "object", from_parameter=True)
            unknown.instance_of = self
            return unknown
        instance = HostObject(self, {})
        if (initialise := self.member("__init__")) is not MISSING:
            operations.invoke(machine, initialise, call._replace(args=(instance, *call.args)))
        return instance


def _linearized(parents: list[HostClass]) -> list[HostClass]:
    """Python's C3 order of the ancestors."""
    order: list[HostClass] = []
    chains = [*(parent.lineage for parent in parents), parents]
    while chains := [chain for chain in chains if chain]:
        heads = (chain[0] for chain in chains if not any(chain[0] in other[1:] for other in chains))
        if (head := next(heads, None)) is None:
            raise Raised(TypeError)
        order.append(head)
        chains = [chain[1:] if chain[0] is head else chain for chain in chains]
    return order


class Super(Value):
    def __init__(self, owner: HostClass, receiver: Value) -> None:
        self.owner = owner
        self.receiver = receiver

    @property
    def references(self) -> Sequence[Any]:
        return (self.receiver,)

    def attribute(self, machine: Machine, name: str, at: Span) -> Any:
        receiver, cls = self.receiver, self.owner
        if isinstance(receiver, (HostObject, HostClass)):
            cls = receiver.cls if isinstance(receiver, HostObject) else receiver
        member = cls.member(name, after=self.owner)
        if member is not MISSING:
            return cls.bind(machine, member, None if receiver is cls else receiver, at)
        if name == "__init__" and not cls.is_opaque:
            return Builtin(name, lambda machine, call: None)
        return derived(f"super().{name}", receiver)


def record(name: str, /, **fields: Any) -> HostObject:
    """A library's object, of which only these fields are known."""
    cls = HostClass(name, (), {})
    cls.is_open = True
    return HostObject(cls, fields)
