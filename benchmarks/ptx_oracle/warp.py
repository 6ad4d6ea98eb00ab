"""The state of a warp, and the table of what instructions do to it."""

import functools
import re
from collections.abc import Callable

import numpy as np

from .errors import Unsupported
from .formats import INTEGERS, decode, encode, flush
from .memory import Memory
from .parser import Instruction, Operand

LANES = np.arange(32)
UNSET = np.full(32, -1)


class Warp:
    """Each register is an array over the 32 lanes. Instructions act on the lanes that are `active`."""

    def __init__(self, memory: Memory, registers: dict[str, np.ndarray], alive: np.ndarray) -> None:
        self.memory, self.registers = memory, registers
        self.alive = self.active = alive
        self.committed = np.zeros(32, int)  # How many groups of asynchronous copies each lane has committed.
        self.copies: list[tuple[np.ndarray, ...]] = []  # Those in flight: lanes, groups, destinations and data.

    def bits(self, operand: Operand) -> np.ndarray:
        """The bits of a register, symbol or constant. A vector gives one row for each of its items."""
        if operand in self.registers:
            return self.registers[operand]
        if isinstance(operand, tuple):
            return np.stack([self.bits(item) for item in operand])
        return 1 - self.bits(operand[1:]).astype(bool) if operand[0] == "!" else _constant(operand)

    def set(self, operand: Operand, bits: np.ndarray) -> None:
        if isinstance(operand, tuple):
            for item, row in zip(operand, bits, strict=True):
                self.set(item, row)
        else:
            self.registers[operand] = np.where(self.active, bits, self.registers.get(operand, UNSET))

    def sources(self, i: Instruction, *types: str) -> list[np.ndarray]:
        """The values of all operands but the first. Those without a type of their own have the instruction's."""
        types += (i.type,) * len(i.operands)
        values = [decode(self.bits(operand), type) for operand, type in zip(i.operands[1:], types, strict=False)]
        return (
            [flush(v, t) if t not in INTEGERS else v for v, t in zip(values, types, strict=False)]
            if "ftz" in i
            else values
        )

    def result(self, i: Instruction, values: np.ndarray, type: str) -> None:
        """Rounds values as the instruction says, and stores them in its first operand."""
        if type not in INTEGERS:
            values = (
                np.clip(np.nan_to_num(values), 0, 1) if "sat" in i else np.maximum(values, 0) if "relu" in i else values
            )
            values = flush(values, type) if "ftz" in i else values
        self.set(i.operands[0], encode(values, type, i.rounding))

    def address(self, operand: Operand, shared: bool) -> np.ndarray:
        address = self.bits(operand[0]) + int(operand[1], 0)
        return address & 0xFFFFFFFF if shared else address


@functools.cache
def _constant(text: str) -> np.ndarray:
    if re.fullmatch(r"%(p|r|rs|rd|f|fd)\d+", text):
        return UNSET
    if not re.fullmatch(r"-?\d+U?|0[xXfFdDb][0-9a-fA-F]+U?", text):
        raise Unsupported(f"the operand {text}")
    value = int(text[2:], 16) if text[:2].lower() in ("0f", "0d") else int(text.rstrip("U"), 0)
    return np.full(32, value % 2**64, np.uint64).view(np.int64)


Handler = Callable[[Warp, Instruction], np.ndarray | None]  # What it returns is a result in the instruction's type.
_HANDLERS: list[tuple[str, str, Handler]] = []
INTEGER, FLOAT = r"pred|[bsu]\d+", r"b?f\d+(x2)?"


def instruction(opcodes: str, types: str = ".*") -> Callable[[Handler], Handler]:
    """Registers a handler. The patterns match whole opcodes, so a modifier that they do not name is an error."""

    def register(handler: Handler) -> Handler:
        _HANDLERS.append((opcodes, types, handler))
        return handler

    return register


@functools.cache
def handler_of(opcode: str, type: str) -> Handler:
    for opcodes, types, handler in _HANDLERS:
        if re.fullmatch(opcodes, opcode) and re.fullmatch(types, type):
            return handler
    raise Unsupported("unknown instruction")
