"""Keeps what one evaluation does to lists, dicts and objects from reaching the next."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from minitir.parser.host.values import Value

Container = list[Any] | dict[Any, Any] | set[Any]


class Journal:
    """The former contents of the containers that have been changed."""

    def __init__(self) -> None:
        self._saved: dict[int, tuple[Any, Any]] | None = None

    def before_change(self, container: Container) -> None:
        if self._saved is not None and id(container) not in self._saved:
            self._saved[id(container)] = container, container.copy()

    @contextmanager
    def undone_afterwards(self) -> Iterator[None]:
        outer, saved = self._saved, dict[int, tuple[Any, Any]]()
        self._saved = saved
        try:
            yield
        finally:
            self._saved = outer
            for container, contents in saved.values():
                container.clear()
                (container.extend if isinstance(container, list) else container.update)(contents)

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """For what is evaluated once and kept, such as an imported module."""
        outer, self._saved = self._saved, None
        try:
            yield
        finally:
            self._saved = outer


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
        entries.update((key, snapshot(item, copies)) for key, item in value.items())
        return entries
    return value.copy() if isinstance(value, set) else value
