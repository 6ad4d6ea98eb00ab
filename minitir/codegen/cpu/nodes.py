"""What the CPU's passes add to the flat form."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from minitir.codegen.flat.nodes import Check, Element, Stmt, Value


@dataclass(frozen=True, slots=True)
class Invoke(Stmt):
    """A call of the prelude, which is handed the run's state first."""

    op: str
    args: tuple[Value, ...] = ()


@dataclass(frozen=True, slots=True)
class Watched(Element):
    """An element whose accesses the sanitizer records: only that it is `set`, or also who touches it."""

    mode: Literal["set", "raced"] = field(default="set", kw_only=True)
    check: Check = field(kw_only=True)


@dataclass(frozen=True, slots=True)
class GemmCall(Stmt):
    """`out += left @ right` for matrices that are held as `float32`. Each is given by its first element."""

    shape: tuple[int, int, int]  # Rows, columns and depth.
    out: Element
    left: Element
    right: Element
    strides: tuple[Value, ...]  # Between rows of `out`, rows and columns of `left`, and rows of `right`.


@dataclass(frozen=True, slots=True)
class Launch(Stmt):
    """Has the host run `count` blocks of a function on all cores."""

    function: int
    count: Value
