"""Instructions that the lanes of a warp do together. The scheduler has gathered those that take part."""

import numpy as np

from .arithmetic import EXACT
from .errors import Unsupported
from .formats import INTEGERS, decode, encode, width
from .parser import Instruction, Operand
from .warp import LANES, Warp, instruction


def members(w: Warp, i: Instruction) -> np.ndarray:
    """Row n says which active lanes are in the member mask of lane n."""
    return (w.bits(i.operands[-1])[:, None] >> LANES & 1).astype(bool) & w.active


@instruction(r"shfl\.sync\.(up|down|bfly|idx)")
def shuffle(w: Warp, i: Instruction) -> None:
    """A read from a lane that takes no part gives poison."""
    values, b, c = w.bits(tuple(i.operands[1:4]))
    b, segment = b & 31, c >> 8 & 31
    limit = LANES & segment | c & 31 & ~segment
    source = {"up": LANES - b, "down": LANES + b, "bfly": LANES ^ b, "idx": LANES & segment | b & ~segment}[
        i.modifiers[1]
    ]
    valid = source >= limit if "up" in i else source <= limit
    source = np.where(valid, source, LANES)
    got = np.where(w.active[source], values[source], -1)
    w.set(i.operands[0], np.stack([got, valid]) if isinstance(i.operands[0], tuple) else got)


@instruction(r"vote\.sync\.(all|any|uni|ballot)")
def vote(w: Warp, i: Instruction) -> np.ndarray:
    voters = members(w, i)
    ayes = voters & w.sources(i, "pred")[0]
    every, some = (ayes == voters).all(1), ayes.any(1)
    return {"all": every, "any": some, "uni": every | ~some, "ballot": ayes @ (1 << LANES)}[i.modifiers[1]]


@instruction(r"match\.any\.sync")
def match(w: Warp, i: Instruction) -> np.ndarray:
    values = w.sources(i)[0]
    return (members(w, i) & (values[:, None] == values)) @ (1 << LANES)


@instruction(r"match\.all\.sync")
def match_all(w: Warp, i: Instruction) -> None:
    values, voters = w.sources(i)[0], members(w, i)
    is_uniform = (~voters | (values[:, None] == values)).all(1)
    mask = np.where(is_uniform, voters @ (1 << LANES), 0)
    w.set(i.operands[0], np.stack([mask, is_uniform]) if isinstance(i.operands[0], tuple) else mask)


@instruction(r"redux\.sync\.(add|min|max|and|or|xor)")
def reduce(w: Warp, i: Instruction) -> np.ndarray:
    values = w.sources(i)[0]
    return np.array([EXACT[i.modifiers[1]].reduce(values[row]) if row.any() else 0 for row in members(w, i)], np.int64)


@instruction("activemask")
def active_mask(w: Warp, i: Instruction) -> np.ndarray:
    return np.full(32, w.active @ (1 << LANES))


@instruction(r"bar\.warp\.sync")
def synchronise(w: Warp, i: Instruction) -> None:
    """Gathering the lanes was all there is to do."""


@instruction(r"ldmatrix\.sync\.aligned(\.m8n8|\.x[124]|\.trans|\.shared)+", "b16")
def load_matrices(w: Warp, i: Instruction) -> None:
    """Each of the first lanes names a row of 8 elements. Each lane gets two neighbours from every 8x8 matrix."""
    count = len(i.operands[0])
    matrices = w.memory.load(w.address(i.operands[1], "shared" in i)[: 8 * count], 16, 8).T.reshape(count, 8, 8)
    pairs = (matrices.swapaxes(1, 2) if "trans" in i else matrices).reshape(count, 32, 2)
    w.set(i.operands[0], pairs[..., 0] | pairs[..., 1] << 16)


def _fragment(w: Warp, registers: Operand, type: str) -> np.ndarray:
    """The elements of a fragment, by register, group of four lanes, lane in the group, and place in the register."""
    elements = w.bits(registers).reshape(-1, 8, 4, 1) >> np.arange(0, 32, width(type))
    return decode(elements, type).astype(np.int64 if type in INTEGERS else np.float64)


@instruction(r"mma\.sync\.aligned\.(m16n8k\d+|m8n8k(4|16))\.row\.col")
def multiply_matrices(w: Warp, i: Instruction) -> None:
    """The sum is made in float64 and rounded once. A tensor core truncates, so the last bits may differ."""
    if "m8n8k4" in i and i.type != "f64":
        raise Unsupported("the quad-pair layout")
    halves = 2 if i.modifiers[2].startswith("m16") else 1
    a, b, c = (_fragment(w, registers, type) for registers, type in zip(i.operands[1:], i.types[1:], strict=True))
    a = a.reshape(-1, halves, *a.shape[1:]).transpose(1, 2, 0, 3, 4).reshape(8 * halves, -1)
    b = b.transpose(0, 2, 3, 1).reshape(-1, 8)
    c = c.reshape(halves, -1, *c.shape[1:]).transpose(0, 2, 3, 1, 4).reshape(8 * halves, 8)
    d = encode(a @ b + c, i.types[0]).reshape(halves, 32, 2)
    w.set(i.operands[0], d[..., 0] | d[..., 1] << 16 if i.types[0] == "f16" else d.swapaxes(1, 2).reshape(-1, 32))
