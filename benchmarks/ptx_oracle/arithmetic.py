"""Instructions that each lane does by itself, on registers. The `approx` ones are rounded correctly."""

import operator

import numpy as np

from .errors import Unsupported
from .formats import FLOATS, INTEGERS, TO_INTEGRAL, fused, width
from .parser import Instruction
from .warp import FLOAT, INTEGER, Warp, instruction

ROUNDING = r"(\.r[nzmp])?(\.ftz)?(\.sat|\.relu)?"
EXACT = {
    "add": np.add,
    "sub": np.subtract,
    "neg": np.negative,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
}
FUNCTIONS = {
    "neg": np.negative,
    "abs": np.abs,
    "copysign": lambda a, b: np.copysign(b, a),
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "ex2": np.exp2,
    "lg2": np.log2,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
}
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
COMPARISONS |= {"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}


@instruction(r"mov|cvta(\.to)?\.(global|shared|local|const)")
def move(w: Warp, i: Instruction) -> None:
    target, source = i.operands
    bits = w.bits(source)
    if isinstance(target, tuple) or isinstance(source, tuple):
        count = len(target if isinstance(target, tuple) else source)
        size = width(i.type) // count
        shifts, mask = size * np.arange(count)[:, None], (1 << size) - 1
        bits = bits >> shifts & mask if isinstance(target, tuple) else ((bits & mask) << shifts).sum(0)
    w.set(target, bits)


@instruction("selp")
def select(w: Warp, i: Instruction) -> None:
    a, b, condition = w.bits(tuple(i.operands[1:]))
    w.set(i.operands[0], np.where(condition, a, b))


@instruction("|".join(EXACT), INTEGER)
def integer(w: Warp, i: Instruction) -> np.ndarray:
    return EXACT[i.name](*w.sources(i))


@instruction(r"(mul|mad)\.(lo|hi|wide)", INTEGER)
def multiply(w: Warp, i: Instruction) -> None:
    size = width(i.type)
    type = f"{i.type[0]}{2 * size}" if "wide" in i else i.type
    a, b, *addend = w.sources(i, i.type, i.type, type)
    if "hi" in i:
        product = (a.astype(object) * b.astype(object) >> size).astype(a.dtype)
    else:
        product = a.astype(INTEGERS[type]) * b
    w.result(i, sum(addend, product), type)


@instruction("div|rem", INTEGER)
def divide(w: Warp, i: Instruction) -> np.ndarray:
    a, b = w.sources(i)
    return np.where(b == 0, ~b, np.fmod(a, b) if i.name == "rem" else (a - np.fmod(a, b)) // b)


@instruction("shl|shr")
def shift(w: Warp, i: Instruction) -> np.ndarray:
    value, count = w.sources(i, i.type, "u32")
    count = np.minimum(count, width(i.type)).astype(value.dtype)
    return value << count if i.name == "shl" else value >> count


@instruction(r"shf\.[lr]\.(wrap|clamp)")
def funnel_shift(w: Warp, i: Instruction) -> np.ndarray:
    low, high, count = (x.astype(np.uint64) for x in w.sources(i))
    count = np.minimum(count, 32) if "clamp" in i else count & 31
    return (high << 32 | low) << count >> 32 if "l" in i else (high << 32 | low) >> count


@instruction(r"popc|clz|brev|bfind(\.shiftamt)?", r"[bu]\d+")
def count_bits(w: Warp, i: Instruction) -> np.ndarray:
    size = width(i.type)
    function = {
        "popc": int.bit_count,
        "clz": lambda x: size - x.bit_length(),
        "brev": lambda x: int(f"{x:0{size}b}"[::-1], 2),
        "bfind": lambda x: (size - x.bit_length() if "shiftamt" in i and x else x.bit_length() - 1) % 2**32,
    }[i.name]
    return np.array([function(x) for x in w.sources(i)[0].tolist()], np.uint64)


@instruction("fns")
def find_set_bit(w: Warp, i: Instruction) -> np.ndarray:
    """The position of the nth set bit from a base, upwards or, if n is negative, downwards."""

    def position(mask: int, base: int, n: int) -> int:
        places = range(base, 32) if n > 0 else range(base, -1, -1) if n < 0 else [base]
        found = [place for place in places if mask >> place & 1]
        return found[max(abs(n), 1) - 1] if len(found) >= max(abs(n), 1) else -1

    masks, bases, counts = w.sources(i, "b32", "u32", "s32")
    return np.array(list(map(position, masks.tolist(), (bases & 31).tolist(), counts.tolist())))


@instruction("bfe")
def extract_field(w: Warp, i: Instruction) -> np.ndarray:
    value, start, length = w.sources(i, i.type, "u8", "u8")
    spare = np.maximum(width(i.type) - length.astype(int), 0).astype(value.dtype)
    return value >> start.astype(value.dtype) << spare >> spare


@instruction("bfi")
def insert_field(w: Warp, i: Instruction) -> np.ndarray:
    field, value, start, length = w.sources(i, i.type, i.type, "u8", "u8")
    mask = (np.ones_like(value) << length) - 1 << start
    return value & ~mask | field << start & mask


@instruction("prmt")
def permute_bytes(w: Warp, i: Instruction) -> np.ndarray:
    a, b, selectors = (x.astype(np.int64) for x in w.sources(i))
    place = np.arange(4)[:, None]
    selector = selectors >> 4 * place
    byte = (b << 32 | a) >> 8 * (selector & 7) & 255
    return (np.where(selector & 8, (byte >> 7) * 255, byte) << 8 * place).sum(0)


@instruction("lop3")
def truth_table(w: Warp, i: Instruction) -> np.ndarray:
    a, b, c, table = w.sources(i)
    return sum(
        (table >> n & 1) * ((a if n & 4 else ~a) & (b if n & 2 else ~b) & (c if n & 1 else ~c)) for n in range(8)
    )


@instruction(r"dp4a|dp2a\.(lo|hi)")
def dot_of_parts(w: Warp, i: Instruction) -> np.ndarray:
    a, b, c = w.sources(i, *i.types)
    count = int(i.name[2])
    a, b = a.view(f"{a.dtype.kind}{4 // count}").reshape(32, count), b.view(f"{b.dtype.kind}1").reshape(32, 4)
    return (a.astype(int) * (b[:, 2:] if "hi" in i else b[:, :count])).sum(1) + c


@instruction("(add|sub|mul|fma|mad)" + ROUNDING, FLOAT)
def multiply_add(w: Warp, i: Instruction) -> np.ndarray:
    a, b, *c = w.sources(i)
    if not c and i.rounding == "rn":
        return getattr(operator, i.name)(a, b)
    terms = (a, b, *c) if c else (a, b, -0.0) if i.name == "mul" else (a, 1.0, b if i.name == "add" else -b)
    return fused(*terms, i.type, i.rounding)


@instruction(f"({'|'.join(FUNCTIONS)})" + r"(\.approx|\.full)?" + ROUNDING, FLOAT)
def function(w: Warp, i: Instruction) -> np.ndarray:
    if i.type == "f64" and i.rounding != "rn":
        raise Unsupported("directed rounding of a float64 function")
    return FUNCTIONS[i.name](*w.sources(i))


@instruction(r"(min|max)(\.ftz)?(\.NaN)?", FLOAT)
def extremum(w: Warp, i: Instruction) -> np.ndarray:
    a, b = w.sources(i)
    a_is_less = (a < b) | (a == b) & np.signbit(a)
    ordered = np.where(a_is_less == (i.name == "min"), a, b)
    return np.where(np.isnan(a) | np.isnan(b), np.nan if "NaN" in i else np.fmax(a, b), ordered)


@instruction(r"setp?\.((eq|ne|lt|le|gt|ge)u?|lo|ls|hi|hs|num|nan)(\.and|\.or|\.xor)?(\.ftz)?")
def compare(w: Warp, i: Instruction) -> None:
    a, b, *other = w.sources(i, i.type, i.type, "pred")
    test, unordered = i.modifiers[0], (a != a) | (b != b)
    if test in ("nan", "num"):
        holds = unordered == (test == "nan")
    else:
        holds = np.where(unordered, test.endswith("u"), COMPARISONS[test[:2]](a, b))
    if holds.ndim == 1 and isinstance(i.operands[0], tuple):
        holds = np.stack([holds, ~holds])
    holds = EXACT[i.modifiers[1]](holds, *other) if other else holds
    if i.name == "setp":
        w.result(i, holds, "pred")
    elif i.types[0] not in INTEGERS:
        w.result(i, holds * 1.0, i.types[0])
    else:
        w.result(i, holds[0] * 0xFFFF + holds[1] * 0xFFFF0000 if holds.ndim == 2 else holds * -1, i.types[0])


@instruction(r"cvt(\.r[nzmp]i?|\.rna)?(\.ftz)?(\.sat|\.relu)?")
def convert(w: Warp, i: Instruction) -> None:
    target, values = i.types[0], w.sources(i)
    x = np.stack(values[::-1]) if target.endswith("x2") else values[0]
    if i.rounding + "i" in i:
        x = TO_INTEGRAL[i.rounding](x)
    if target in INTEGERS and (i.type in FLOATS or "sat" in i):
        limits = np.iinfo(INTEGERS[target])
        nan = 1 << limits.bits - 1 if i.type == "f64" or limits.bits == 64 else 0
        x = np.array(
            [(nan if v != v else int(min(max(v, limits.min), limits.max))) % 2**64 for v in x.tolist()], np.uint64
        )
    elif target not in INTEGERS and i.type in INTEGERS:
        x = x.astype(np.longdouble if width(i.type) == 64 else np.float64)
    w.result(i, x, target)
