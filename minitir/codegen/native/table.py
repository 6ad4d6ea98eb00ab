"""Turns a function that emits LLVM IR into a Numba intrinsic."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from minitir.codegen.native.registers import I64, Reg

F = TypeVar("F", bound=Callable[..., Any])
Result: TypeAlias = Any  # A Numba type, or a function of the parameters and the arguments' types that gives one.


class Emitting(NamedTuple):
    builder: Any
    name: str  # Of the operation.
    parameters: tuple[Any, ...]
    types: tuple[Any, ...]  # Those of the arguments, as Numba sees them.

    def word(self, value: int) -> Reg:
        return Reg(self.builder, I64(int(value)))

    def stack(self, kind: Any, count: int) -> Reg:
        return Reg(self.builder, cgutils.alloca_once(self.builder, kind, size=count))

    def leave(self) -> None:
        """Return from the generated function. Numba's functions return 0 to say that they raised nothing."""
        self.builder.ret(self.builder.function.function_type.return_type(0))


def like(position: int) -> Result:
    """The result has the type of that argument."""
    return lambda parameters, given: types.unliteral(given[position])


def pointer_to_unit(parameters: tuple[Any, ...], given: object = None) -> Any:
    """The first parameter is NumPy's name of a type."""
    return types.CPointer(getattr(types, parameters[0]))


class Table:
    def __init__(self) -> None:
        self.entries: dict[str, tuple[Result, Callable[..., Reg | None]]] = {}

    def op(self, *names: str, result: Result = types.void) -> Callable[[F], F]:
        """Enter a function of an `Emitting` and one `Reg` for each argument; a tuple arrives as a list."""

        def enter(emit: F) -> F:
            self.entries.update(dict.fromkeys(names, (result, emit)))
            return emit

        return enter


def look_up(tables: Sequence[Table], name: str, parameters: tuple[Any, ...]) -> Any:
    """The Numba type of a `word` or a `pointer`, or the intrinsic of the first table that has `name`."""
    if name in ("word", "pointer"):
        return pointer_to_unit(parameters) if parameters else types.int64
    result, emit = next(table.entries[name] for table in tables if name in table.entries)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = tuple(signature.args[0])
        operands = [
            _unpacked(builder, *pair) for pair in zip(cgutils.unpack_tuple(builder, args[0]), given, strict=True)
        ]
        made = emit(Emitting(builder, name, parameters, given), *operands)
        return context.get_dummy_value() if made is None else made.value

    def resolve(typing_context: Any, *given: Any) -> Any:
        returned = result if isinstance(result, types.Type) else result(parameters, given)
        return returned(types.StarArgTuple.from_types(given)), generate

    resolve.__name__ = name
    return intrinsic(resolve)


def _unpacked(builder: Any, value: Any, kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        return [Reg(builder, item) for item in cgutils.unpack_tuple(builder, value, len(kind))]
    return Reg(builder, value)
