"""Mutable host objects: what they reach, and how a change to them is undone, copied or made unknown."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from minitir.parser.host.environment import Namespace
from minitir.parser.host.values import MUTABLE, PLAIN_TYPES, Havoc, Unknown, Value, current

if TYPE_CHECKING:
    from minitir.diagnostics.findings import Gap
    from minitir.parser.host.machine import Machine

Container = list[Any] | dict[Any, Any] | set[Any]
Saved = dict[int, tuple[Container, Container]]  # By `id`: a container, and its former contents.

_COLLECTIONS = (tuple, frozenset, *MUTABLE)


class Journal:
    """An undo log: the former contents of the containers that have been changed."""

    def __init__(self) -> None:
        self._saved: Saved | None = None

    def before_change(self, container: Container) -> None:
        if self._saved is not None and id(container) not in self._saved:
            self._saved[id(container)] = container, container.copy()

    @contextmanager
    def apart(self) -> Iterator[Saved]:
        """Log changes separately, so that the enclosing evaluation does not undo them."""
        outer, saved = self._saved, Saved()
        self._saved = saved
        try:
            yield saved
        finally:
            self._saved = outer

    @contextmanager
    def undone_afterwards(self) -> Iterator[None]:
        with self.apart() as saved:
            try:
                yield
            finally:
                for container, contents in saved.values():
                    refill(container, contents)


def refill(container: Container, contents: Any) -> None:
    container.clear()
    (container.extend if isinstance(container, list) else container.update)(contents)


def is_data(value: Any) -> bool:
    """Whether a variable that holds `value` is a setting, and not a function, a class or an import."""
    return type(value) in PLAIN_TYPES or isinstance(value, _COLLECTIONS) or getattr(value, "is_data", False)


def references_of(value: Any) -> Iterable[Any]:
    if isinstance(value, Namespace):
        return filter(is_data, value.values())
    if isinstance(value, _COLLECTIONS):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return () if PLAIN_TYPES.issuperset(map(type, items)) else items
    return value.references if isinstance(value, Value) else ()


def objects_among(values: Iterable[Any]) -> tuple[Any, ...]:
    """The values that are mutable, or refer to something that may be."""
    return tuple(each for each in values if isinstance(each, MUTABLE) or list(references_of(each)))


def reachable(roots: Iterable[Any]) -> list[Any]:
    """The containers and objects among `roots`, and all that they hold."""
    found: dict[int, Any] = {}
    pending = list(roots)
    while pending:
        part = pending.pop()
        if isinstance(part, (Value, *_COLLECTIONS)) and id(part) not in found:
            found[id(part)] = part
            pending += references_of(part)
    return list(found.values())


def erase(machine: Machine, container: Container, limit: Gap | None = None) -> None:
    """Make the contents of one container unknown. Of a namespace, the functions and imports stay."""
    machine.journal.before_change(container)
    if isinstance(container, Namespace):
        changed = [name for name, value in container.items() if is_data(value) and not name.startswith("__")]
        container.update({name: machine.path.fresh(name, from_parameter=True) for name in changed})
    elif len(container) != 1 or not isinstance(current(container), Unknown):
        marker = Havoc(machine.path.fresh_text("items"), "object", from_parameter=True)
        marker.had_items = getattr(current(container), "had_items", bool(container))
        marker.limit = getattr(current(container), "limit", None) or (limit if container else None)
        refill(container, {marker: marker})


def snapshot(value: Any, copies: dict[int, Any]) -> Any:
    """A copy of `value` that later changes to it do not reach. `copies` keeps what is shared, shared."""
    if id(value) in copies:
        return copies[id(value)]
    if isinstance(value, Value):
        return value.snapshot(copies)
    if type(value) is tuple:
        return copies.setdefault(id(value), tuple(snapshot(item, copies) for item in value))
    if isinstance(value, list):
        items = copies[id(value)] = list[Any]()
        items += (snapshot(item, copies) for item in value)
        return items
    if isinstance(value, dict):
        entries = copies[id(value)] = dict[Any, Any]()
        entries.update((copies.get(id(key), key), snapshot(item, copies)) for key, item in value.items())
        return entries
    if isinstance(value, (set, frozenset)):
        return copies.setdefault(id(value), type(value)(copies.get(id(item), item) for item in value))
    return value
