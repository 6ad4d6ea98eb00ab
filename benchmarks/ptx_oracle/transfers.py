"""Instructions that touch memory."""

import numpy as np

from .arithmetic import EXACT
from .formats import INTEGERS, decode, encode, width
from .memory import POISON
from .parser import Instruction
from .warp import Warp, instruction

# These change nothing where each access is seen by all at once.
HINTS = (
    r"(\.(global|shared|local|const|volatile|weak|relaxed|acquire|release|acq_rel|sc|cta|gpu|gl|sys"
    r"|nc|c[agsv]|lu|w[bt]|L[12]::\w+))*"
)


@instruction(r"ld\.param")
def load_parameter(w: Warp, i: Instruction) -> None:
    bits = w.bits(i.operands[1][0]) >> 8 * int(i.operands[1][1])
    w.set(i.operands[0], encode(bits, i.type) if i.type in INTEGERS else bits)


@instruction(r"st\.param")
def store_parameter(w: Warp, i: Instruction) -> None:
    w.set(i.operands[0][0], w.bits(i.operands[1]))


@instruction(f"ldu?{HINTS}" + r"(\.v[24])?")
def load(w: Warp, i: Instruction) -> None:
    targets = i.operands[0] if isinstance(i.operands[0], tuple) else (i.operands[0],)
    words = np.zeros((len(targets), 32), np.int64)
    words[:, w.active] = w.memory.load(w.address(i.operands[1], "shared" in i)[w.active], width(i.type), len(targets))
    w.set(targets, encode(words, i.type) if i.type in INTEGERS else words)


@instruction(f"st{HINTS}" + r"(\.v[24])?")
def store(w: Warp, i: Instruction) -> None:
    words = np.atleast_2d(w.bits(i.operands[1]))
    w.memory.store(w.address(i.operands[0], "shared" in i)[w.active], width(i.type), words[:, w.active])


@instruction(f"(membar|fence|prefetch){HINTS}" + r"(\.L[12])?|nanosleep")
def no_effect(w: Warp, i: Instruction) -> None:
    """Memory is always coherent, and there is no cache or clock."""


@instruction(rf"(atom|red){HINTS}\.(add|min|max|and|or|xor|exch|cas){HINTS}(\.noftz)?")
def atomic(w: Warp, i: Instruction) -> None:
    """Lanes with the same address take turns, from the lowest."""
    place, *operands = i.operands[i.name == "atom" :]
    addresses, given, size = w.address(place, "shared" in i), w.bits(tuple(operands)), width(i.type)
    before, waiting = np.zeros(32, np.int64), np.flatnonzero(w.active)
    while len(waiting):
        first = np.unique(addresses[waiting], return_index=True)[1]
        lanes, waiting = waiting[first], np.delete(waiting, first)
        before[lanes] = w.memory.load(addresses[lanes], size)[0]
        old, *values = (decode(bits[lanes], i.type) for bits in (before, *given))
        if "cas" in i or "exch" in i:
            new = np.where(old == values[0], values[1], old) if "cas" in i else values[0]
        else:
            new = next(EXACT[m] for m in i.modifiers if m in EXACT)(old, *values)
        w.memory.store(addresses[lanes], size, encode(new, i.type)[None])
    if i.name == "atom":
        w.set(i.operands[0], before)


@instruction(r"cp\.async\.c[ag]\.shared\.global(\.L2::\d+B)?")
def start_copy(w: Warp, i: Instruction) -> None:
    """The source is read now. The destination holds poison until the wait that covers the copy."""
    size, lanes = int(i.operands[2]), np.flatnonzero(w.active)
    lengths = decode(w.bits(i.operands[-1]), "u32")[lanes]
    sources = w.address(i.operands[1], False)[lanes]
    data = np.zeros((len(lanes), size), np.uint8)
    for length in set(lengths.tolist()) - {0}:
        data[lengths == length, :length] = w.memory.bytes[w.memory.locate(sources[lengths == length], length, size)]
    places = w.memory.locate(w.address(i.operands[0], True)[lanes], size)
    w.memory.bytes[places] = POISON
    w.copies.append((lanes, w.committed[lanes], places, data))


@instruction(r"cp\.async\.(commit_group|wait_group|wait_all)")
def commit_or_wait(w: Warp, i: Instruction) -> None:
    if "wait_group" not in i:
        w.committed = w.committed + w.active
    if "commit_group" not in i:
        allowed = int(i.operands[0]) if i.operands else 0
        copies, w.copies = w.copies, []
        for copy in copies:
            lanes, groups, places, data = copy
            due = w.active[lanes] & (groups < w.committed[lanes] - allowed)
            w.memory.bytes[places[due]] = data[due]
            if not due.all():
                w.copies.append(tuple(part[~due] for part in copy))
