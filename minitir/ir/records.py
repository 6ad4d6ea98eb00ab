"""Frozen, slotted dataclasses that are cheap to define and to create.

With `frozen=True`, `dataclass` compiles six methods for each class at import, and stores each field through a call of
`object.__setattr__`. The first was a fifth of start-up, and the second most of the cost of a node. Here all classes
share their methods but `__init__`, which is compiled when a class is first used. `fields` and `replace` work as usual.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**options):  # It is only for type checkers, and Python 3.10 lacks it.
        return lambda decorator: decorator


R = TypeVar("R", bound="Record")


class Record:
    """The base of every class under `@record`."""

    __slots__ = ()
    _compared: ClassVar[attrgetter[Any]]

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return self is other or bool(self._compared(self) == self._compared(other))

    def __hash__(self) -> int:
        return hash(self._compared(self))

    def __repr__(self) -> str:
        shown = (f"{each.name}={getattr(self, each.name)!r}" for each in _fields(self) if each.repr)
        return f"{type(self).__qualname__}({', '.join(shown)})"

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"cannot assign to field {name!r}")

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(f"cannot delete field {name!r}")

    def __getstate__(self) -> dict[str, object]:
        return {each.name: getattr(self, each.name) for each in _fields(self)}

    def __setstate__(self, state: dict[str, object]) -> None:
        for name, value in state.items():
            object.__setattr__(self, name, value)


_fields: Callable[[Any], Any] = fields


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(declared: type[R]) -> type[R]:
    declared.__doc__ = declared.__doc__ or declared.__name__  # Otherwise `dataclass` generates one, slowly.
    kind: Any = dataclass(init=False, repr=False, eq=False, slots=True)(declared)
    kind._compared = attrgetter("__class__", *(each.name for each in fields(kind) if each.compare))

    def initialize_first(self: Record, *args: object, **keywords: object) -> None:
        kind.__init__ = _initializer(kind)
        kind.__init__(self, *args, **keywords)

    kind.__init__ = initialize_first
    return kind  # type: ignore[no-any-return]


def _initializer(kind: type) -> Callable[..., None]:
    """An `__init__` that stores the fields while the object belongs to a mutable subclass."""
    setters = {"__slots__": (), "__setattr__": object.__setattr__, "__delattr__": object.__delattr__}
    scope = {"_mutable": type(kind.__name__, (kind,), setters), "_recast": vars(object)["__class__"].__set__}
    positional: list[str] = []
    keyword_only: list[str] = []
    stores = []
    for each in fields(kind):
        name, is_made = each.name, each.default_factory is not MISSING
        scope |= {f"_default_{name}": each.default, f"_make_{name}": each.default_factory}
        is_optional = is_made or each.default is not MISSING
        (keyword_only if each.kw_only else positional).append(f"{name}=_default_{name}" if is_optional else name)
        stores.append(f"self.{name} = " + f"_make_{name}() if {name} is _default_{name} else " * is_made + name)
    parameters = ", ".join(["self", *positional, *["*"] * bool(keyword_only), *keyword_only])
    body = "; ".join(["_kind = self.__class__", "_recast(self, _mutable)", *stores, "self.__class__ = _kind"])
    exec(f"def __init__({parameters}): {body}", scope)
    initializer: Callable[..., None] = scope["__init__"]
    initializer.__qualname__ = f"{kind.__qualname__}.__init__"
    return initializer
