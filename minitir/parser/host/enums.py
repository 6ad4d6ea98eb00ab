"""Enums and flags."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from minitir.diagnostics.source import Span
from minitir.parser.host import operations
from minitir.parser.host.classes import Descriptor, HostClass
from minitir.parser.host.functions import Closure, Wrapper
from minitir.parser.host.library import define
from minitir.parser.host.machine import Machine
from minitir.parser.host.objects import HostObject
from minitir.parser.host.values import External, Invocation, Raised, Value, derived, is_plain, text_of

BASES = frozenset({"enum.Enum", "enum.IntEnum", "enum.StrEnum", "enum.Flag", "enum.IntFlag"})
_FLAGS = frozenset({"enum.Flag", "enum.IntFlag"})
_MIXINS = frozenset({"enum.IntEnum", "enum.IntFlag", "enum.StrEnum", "int", "str"})
_HOOKS = ("__init__", "_generate_next_value_", "_missing_", "_ignore_")


class _Auto(Value):
    """`enum.auto()`, until the class gives it a value."""


define("enum.auto")(lambda machine, call: _Auto())


class Member(HostObject):
    cls: EnumClass

    def __init__(self, cls: EnumClass, name: str | None, value: Any) -> None:
        super().__init__(cls, {"value": value, "_value_": value} | ({"name": name} if name else {}))
        self.value = value

    @property
    def text(self) -> str:
        name = self.fields.get("name")
        return f"{self.cls.name}.{name}" if name else f"{self.cls.name}({text_of(self.value)})"

    @property
    def is_constant(self) -> bool:
        return not self.cls.behaviour("__eq__") and not self.cls.behaviour("__hash__")

    @property
    def references(self) -> Sequence[Any]:
        return () if is_plain(self.value) and not isinstance(self.value, (list, dict, set)) else (self.value,)

    @property
    def plain(self) -> Any:
        return self.value if self.cls.library_bases & _MIXINS else self

    def snapshot(self, copies: dict[int, Any]) -> Value:
        return self

    def truth(self, machine: Machine, at: Span) -> Any:
        return self.value if self.cls.is_flag and not self.cls.behaviour("__bool__") else super().truth(machine, at)

    def operate(self, machine: Machine, op: str, operands: tuple[Any, ...], at: Span) -> Any:
        if self.cls.is_flag and op in ("|", "&", "^", "~", "in", "not in") and not self.cls.inherited_methods():
            bits = [each.value if isinstance(each, Member) else each for each in operands]
            if op in ("in", "not in") and all(isinstance(each, Member) for each in operands):
                return (bits[0] & bits[1] == bits[0]) == (op == "in")
            if op in ("|", "&", "^") and all(isinstance(each, int) and each >= 0 for each in bits):
                return self.cls.combination(operations.binary(machine, op, bits[0], bits[1], at))
        if self.cls.is_flag and op in ("|", "&", "^", "~"):  # The versions of Python differ on the rest.
            return derived(f"({op}{text_of(operands)})", operands)
        return super().operate(machine, op, operands, at)


class EnumClass(HostClass):
    is_enum = True

    def __init__(self, name: str, bases: Sequence[Any], members: dict[str, Any]) -> None:
        super().__init__(name, bases, members)
        self.is_flag = not self.library_bases.isdisjoint(_FLAGS)
        self.is_opaque |= any(map(self.behaviour, _HOOKS)) or "_ignore_" in members
        self.variants: list[Member] = []
        self._combinations: dict[int, Member] = {}
        for each, value in members.items():
            is_special = each.startswith("__") or (each.startswith("_") and each.endswith("_"))
            if not is_special and not isinstance(value, (Closure, Descriptor, Wrapper, HostClass)):
                self._add(each, self._next_value(each) if isinstance(value, _Auto) else value)

    def _follows(self, base: str) -> bool:
        return base in BASES or base in _MIXINS

    def _next_value(self, name: str) -> Any:
        if "enum.StrEnum" in self.library_bases:
            return name.lower()
        values = [member.value for member in self.members.values() if isinstance(member, Member)]
        if not all(type(value) is int and value >= 0 for value in values) or values != sorted(values):
            return _Auto()  # The versions of Python differ.
        last = values[-1] if values else 0
        return 1 << last.bit_length() if self.is_flag else last + 1

    def _add(self, name: str, value: Any) -> None:
        wanted = str if self.library_bases & {"str", "enum.StrEnum"} else int
        is_converted = (self.is_flag or self.library_bases & _MIXINS) and not isinstance(value, wanted)
        if is_converted or not (is_plain(value) or isinstance(value, External)):
            self.is_opaque = True
        elif (alias := self._find(value)) is not None:
            self.members[name] = alias
        else:
            self.variants.append(Member(self, name, value))
            self.members[name] = self.variants[-1]

    def _find(self, value: Any) -> Member | None:
        return next((variant for variant in self.variants if variant.value == value), None)

    def combination(self, bits: int) -> Member:
        return self._find(bits) or self._combinations.setdefault(bits, Member(self, None, bits))

    @property
    def references(self) -> Sequence[Any]:
        return self.inherited_methods()

    def subscript(self, machine: Machine, index: Any, at: Span) -> Any:
        if self.is_opaque or not isinstance(index, str):
            return Value.subscript(self, machine, index, at)
        if not isinstance(member := self.members.get(index), Member):
            raise Raised(KeyError)
        return member

    def elements(self, machine: Machine, at: Span) -> Sequence[Any] | None:
        is_ambiguous = self.is_flag and not self.is_opaque and any(v.value.bit_count() != 1 for v in self.variants)
        return None if self.is_opaque or is_ambiguous else self.variants

    def call(self, machine: Machine, call: Invocation) -> Any:
        if len(call.args) == 1 and not self.is_opaque:
            value = call.args[0]
            if isinstance(value, Member) and value.cls is self:
                return value
            if is_plain(value) and (found := self._find(value)):
                return found
            if self.is_flag and type(value) is int and value >= 0:
                return self.combination(value)
        return derived(f"{self.name}({', '.join(map(text_of, call.args))})", call.operands)
