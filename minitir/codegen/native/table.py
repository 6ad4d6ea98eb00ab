"""Turns a function that emits LLVM IR into a Numba intrinsic."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias, TypeVar

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from minitir.codegen.native.registers import I64, Reg

F = TypeVar("F", bound=Callable[..., Any])
Result: TypeAlias = Any  # A Numba type, or a function of the name's parts and the arguments' types that gives one.


class Emitting(NamedTuple):
    builder: Any
    parts: tuple[str, ...]  # What the groups of the pattern matched in the name.
    types: tuple[Any, ...]  # Those of the arguments, as Numba sees them.

    def word(self, value: int) -> Reg:
        return Reg(self.builder, I64(int(value)))

    def stack(self, kind: Any, count: int) -> Reg:
        return Reg(self.builder, cgutils.alloca_once(self.builder, kind, size=count))

    def leave(self) -> None:
        """Return from the generated function. Numba's functions return 0 to say that they raised nothing."""
        self.builder.ret(self.builder.function.function_type.return_type(0))


class _Entry(NamedTuple):
    pattern: re.Pattern[str]
    result: Result
    emit: Callable[..., Reg | None]
    takes_literals: bool


def like(position: int) -> Result:
    """The result has the type of that argument."""
    return lambda parts, given: types.unliteral(given[position])


def named(group: int, pointer: bool = False) -> Result:
    """The result has the type that this part of the name spells."""
    return lambda parts, given: (types.CPointer if pointer else lambda kind: kind)(getattr(types, parts[group]))


class Table:
    def __init__(self) -> None:
        self._entries: list[_Entry] = []

    def op(self, pattern: str, result: Result = types.void, takes_literals: bool = False) -> Callable[[F], F]:
        """Enter a function of an `Emitting` and one `Reg` for each argument; a tuple arrives as a list."""

        def enter(emit: F) -> F:
            self._entries.append(_Entry(re.compile(pattern), result, emit, takes_literals))
            return emit

        return enter

    @staticmethod
    def look_up(tables: Iterable[Table], name: str) -> Any:
        """The type of a pointer, such as `int8_array`, or the intrinsic of the first entry that fits."""
        if name.endswith("_array") and hasattr(types, name.removesuffix("_array")):
            return types.CPointer(getattr(types, name.removesuffix("_array")))
        for entry in (entry for table in tables for entry in table._entries):
            if found := entry.pattern.fullmatch(name):
                return _intrinsic(name, entry, tuple(part or "" for part in found.groups()))
        raise AttributeError(f"the prelude has no `{name}`")


def _intrinsic(name: str, entry: _Entry, parts: tuple[str, ...]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = tuple(signature.args[0])
        operands = [
            _unpacked(builder, *pair) for pair in zip(cgutils.unpack_tuple(builder, args[0]), given, strict=True)
        ]
        result = entry.emit(Emitting(builder, parts, given), *operands)
        return context.get_dummy_value() if result is None else result.value

    def resolve(typing_context: Any, *given: Any) -> Any:
        result = entry.result if isinstance(entry.result, types.Type) else entry.result(parts, given)
        return result(types.StarArgTuple.from_types(given)), generate

    resolve.__name__ = name
    return intrinsic(prefer_literal=entry.takes_literals)(resolve)


def _unpacked(builder: Any, value: Any, kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        return [Reg(builder, item) for item in cgutils.unpack_tuple(builder, value, len(kind))]
    return Reg(builder, value)
