"""What the CPU's passes add to the flat form."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from minitir.codegen.flat.nodes import Check, Element, Stmt, Value
from minitir.model.precision import GemmPrecision


@dataclass(frozen=True, slots=True)
class Invoke(Stmt):
    """A call of the prelude, which is handed the run's state first."""

    op: str
    args: tuple[Value, ...] = ()


@dataclass(frozen=True, slots=True)
class Shadowed(Element):
    """An element with shadow memory, which records that it is `set`, or for a `raced` one, who accessed it when."""

    mode: Literal["set", "raced"] = field(default="set", kw_only=True)
    check: Check = field(kw_only=True)


@dataclass(frozen=True, slots=True)
class GemmCall(Stmt):
    """`out += left @ right`. Each matrix is given by its first element, and the operands are dense."""

    shape: tuple[int, int, int]  # Rows, columns and depth.
    precision: GemmPrecision
    out: Element  # It is held as `float32`.
    left: Element
    right: Element
    stride: Value  # Between the rows of `out`.


@dataclass(frozen=True, slots=True)
class ParallelCall(Stmt):
    """Has the host run `count` blocks of a function on all cores."""

    function: int
    count: Value
