"""A mapping that never changes, and is cheap to extend however large it grows."""

from __future__ import annotations

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class PersistentMap(Generic[K, V]):
    """Extending it copies only the newer entries, which are merged into the older periodically. Values are truthy."""

    __slots__ = ("_newer", "_older")

    def __init__(self, older: dict[K, V], newer: dict[K, V]) -> None:
        self._older, self._newer = older, newer

    def get(self, key: K) -> V | None:
        return self._newer.get(key) or self._older.get(key)

    def __contains__(self, key: K) -> bool:
        return key in self._newer or key in self._older

    def __or__(self, entries: dict[K, V]) -> PersistentMap[K, V]:
        newer = self._newer | entries
        if len(newer) ** 2 > max(len(self._older), 1024):
            return PersistentMap(self._older | newer, {})
        return PersistentMap(self._older, newer)
