"""Structural equality up to the names of what is bound."""

from __future__ import annotations

from dataclasses import fields
from functools import cache
from typing import Any, NamedTuple, cast

from minitir.ir.build import COMPARISONS, promoted
from minitir.ir.dtypes import DType
from minitir.ir.nodes import Binary, Node


class Difference(NamedTuple):
    """Two parts that should match and do not. `path` leads to them from the roots, as in `body[0].value`."""

    path: str
    left: object
    right: object

    def __str__(self) -> str:
        return f"at {self.path or 'the root'}: {self.left!r} is not {self.right!r}"


def alike(left: object, right: object) -> bool:
    """Whether renaming variables and buffers, one for one, would make the two the same."""
    return first_difference(left, right) is None


def first_difference(left: object, right: object) -> Difference | None:
    partners: dict[int, int] = {}
    partnered: set[int] = set()
    # A path is a linked list, so that only a difference pays for its text. A loop, since a sum can be very deep.
    pending: list[tuple[Any, Any, Any]] = [(left, right, None)]
    while pending:
        a, b, path = pending.pop()
        if isinstance(a, Node) and type(a) is type(b):
            if isinstance(a, Binary) and isinstance(b, Binary) and a.op in COMPARISONS:
                a, b = promoted(a), promoted(b)  # The printer writes out their conversions.
            is_binder, names = _layout(cast(type, type(a)))
            if is_binder:
                ours, theirs = a.id, b.id
                if partners.get(ours) == theirs:
                    continue
                if ours in partners or theirs in partnered:
                    return Difference(_text(path), a, b)
                partners[ours] = theirs
                partnered.add(theirs)
            pending += [(getattr(a, name), getattr(b, name), (path, f".{name}")) for name in reversed(names)]
        elif isinstance(a, tuple) and isinstance(b, tuple):
            if len(a) != len(b):
                pending.append((f"{len(a)} items", f"{len(b)} items", path))
            pending += [(a[n], b[n], (path, f"[{n}]")) for n in reversed(range(min(len(a), len(b))))]
        elif a != b and not _mean_the_same(a, b):
            return Difference(_text(path), a, b)
    return None


def _mean_the_same(a: object, b: object) -> bool:
    """Whether two unequal values are both NaN, or a type and its name, which an intrinsic takes alike."""
    return (a != a and b != b) or ({type(a), type(b)} == {DType, str} and str(a) == str(b))


@cache
def _layout(kind: Any) -> tuple[bool, tuple[str, ...]]:
    """Whether nodes of this kind are binders, and the fields to compare."""
    names = [field.name for field in fields(kind) if field.compare]
    is_binder = "id" in names
    return is_binder, tuple(name for name in names if not (is_binder and name in ("id", "name")))


def _text(path: Any) -> str:
    steps = []
    while path:
        path, step = path
        steps.append(step)
    return "".join(reversed(steps)).lstrip(".")
