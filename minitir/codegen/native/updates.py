"""What an atomic operation or a packed store makes of the old value. Each target has its own way to swap it in."""

from __future__ import annotations

from collections.abc import Callable

from numba import types

from minitir.codegen.native.registers import BYTE, Reg


def computed_as(parts: tuple[str, ...], given: object) -> object:
    """The result of the operation `MANNER_ACTION_DTYPE`."""
    return types.int64 if "int" in parts[2] else types.float64 if parts[2] == "float64" else types.float32


def updated(action: str, old: Reg, value: Reg) -> Reg:
    if action in ("add", "and", "or", "xor"):
        return old + value if action == "add" else old.emit(action if action == "xor" else f"{action}_", value)
    smaller, larger = (value, old) if action.endswith("min") else (old, value)
    return (smaller.is_below(larger) if action[0] == "u" else smaller < larger).pick(value, old)


def with_field(bits: int, position: Reg, value: Reg) -> Callable[[Reg], Reg]:
    """From the byte that holds the element at `position` to the same with `value` there."""
    shift = (position * bits & 7).resized(BYTE)
    mask = shift.like((1 << bits) - 1) << shift
    field = value.resized(BYTE) << shift & mask
    return lambda old: old & ~mask | field
