"""Names for variables and buffers that keep their meaning in every dialect."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from typing import Protocol

_RESERVED = frozenset({"T", "I", "R", "tvm", "tilelang", "range", "float", "int", "bool", *keyword.kwlist})
_LONGEST_INVENTED = 40


class Binder(Protocol):
    """A variable or a buffer."""

    @property
    def name(self) -> str: ...

    @property
    def id(self) -> int: ...


class Names:
    """The author's own names, as messages quote them."""

    def __init__(self) -> None:
        self._spellings: dict[int, str] = {}

    def __getitem__(self, binder: Binder) -> str:
        return self._spellings.get(binder.id, binder.name)

    def __contains__(self, binder: Binder) -> bool:
        return binder.id in self._spellings

    def fresh(self, wanted: str, *, forever: bool = False) -> str:
        """A name like `wanted`, its own until the open scope ends, or, if `forever`, in the whole script."""
        return wanted

    def is_taken(self, name: str) -> bool:
        """Whether the name means something here."""
        return True

    def bind(self, binder: Binder, *, forever: bool = False) -> str:
        return self.spell(binder, self.fresh(binder.name, forever=forever))

    def spell(self, binder: Binder, text: str) -> str:
        self._spellings[binder.id] = text
        return text

    @contextmanager
    def scope(self) -> Iterator[None]:
        yield


class UniqueNames(Names):
    """Identifiers that never hide one another, since the dialects disagree on what a second binding means."""

    def __init__(self) -> None:
        super().__init__()
        self._scopes: list[set[str]] = [set(_RESERVED)]
        self._given: set[str] = set()

    def fresh(self, wanted: str, *, forever: bool = False) -> str:
        stem = wanted if wanted.isidentifier() else "_".join(re.findall(r"[A-Za-z0-9_]+", wanted))[:_LONGEST_INVENTED]
        if not stem.isidentifier() or stem.startswith("__"):  # Python mangles `__name` inside a class.
            stem = f"v{stem}"
        candidates = chain([stem], (f"{stem.removesuffix('_')}_{number}" for number in count(1)))
        taken = [*self._scopes, self._given] if forever else self._scopes
        name = next(name for name in candidates if not any(name in names for names in taken))
        self._scopes[0 if forever else -1].add(name)
        self._given.add(name)
        return name

    def is_taken(self, name: str) -> bool:
        return any(name in names for names in self._scopes)

    @contextmanager
    def scope(self) -> Iterator[None]:
        self._scopes.append(set())
        yield
        self._scopes.pop()
