"""PTX's number formats. A register holds int64 bits, and floats are computed as float64 and rounded once."""

import math
from fractions import Fraction

import numpy as np

from .errors import Unsupported

INTEGERS = {f"{k}{n}": np.dtype(f"{'int' if k == 's' else 'uint'}{n}") for k in "bsu" for n in (8, 16, 32, 64)}
INTEGERS["pred"] = np.dtype(bool)
# Bits of precision, the `frexp` exponent of the least normal number, and that of the greatest.
FLOATS = {
    "f16": (11, -13, 16),
    "bf16": (8, -125, 128),
    "tf32": (11, -125, 128),
    "f32": (24, -125, 128),
    "f64": (53, -1021, 1024),
}
TO_INTEGRAL = {
    "rn": np.rint,
    "rz": np.trunc,
    "rm": np.floor,
    "rp": np.ceil,
    "rna": lambda x: np.trunc(x + np.copysign(0.5, x)),
}


def width(type: str) -> int:
    """The size of a type in bits."""
    return 32 if type.endswith("x2") else int(type.lstrip("bstuf"))


def decode(bits: np.ndarray, type: str) -> np.ndarray:
    """The values of registers. An `x2` type gets a first axis for its halves."""
    if type in INTEGERS:
        return bits.astype(INTEGERS[type])
    match type:
        case "f64":
            return bits.view(np.float64)
        case "f32":
            return bits.astype(np.uint32).view(np.float32).astype(np.float64)
        case "f16":
            return bits.astype(np.uint16).view(np.float16).astype(np.float64)
        case "bf16":
            return decode(bits << 16, "f32")
        case "tf32":
            return decode(bits & ~0x1FFF, "f32")
        case "f16x2" | "bf16x2":
            return decode(np.stack([bits, bits >> 16]), type[:-2])
    raise Unsupported(f"the type {type}")


def encode(values: np.ndarray, type: str, mode: str = "rn") -> np.ndarray:
    """The bits of values, wrapped or rounded to a type."""
    if type in INTEGERS:
        return values.astype(INTEGERS[type], copy=False).astype(np.int64)
    if type.endswith("x2"):
        low, high = encode(values, type[:-2], mode)
        return low | high << 16
    if mode != "rn" or type in ("bf16", "tf32"):
        values = _round(values, type, mode)
    if type == "f64":
        return values.astype(np.float64).view(np.int64)
    if type == "f16":
        return np.where(values != values, 0x7FFF, values.astype(np.float16).view(np.uint16)).astype(np.int64)
    bits = np.where(values != values, 0x7FFFFFFF, values.astype(np.float32).view(np.uint32)).astype(np.int64)
    return bits >> 16 if type == "bf16" else bits


def _round(x: np.ndarray, type: str, mode: str) -> np.ndarray:
    precision, least, greatest = FLOATS[type]
    step = np.maximum(np.frexp(x)[1], least) - precision
    rounded = np.ldexp(TO_INTEGRAL[mode](np.ldexp(x, -step)), step)
    largest = math.ldexp(1 - 2.0**-precision, greatest)
    inwards = np.isfinite(x) & {"rz": True, "rm": x > 0, "rp": x < 0}.get(mode, False)
    return np.where(inwards, np.clip(rounded, -largest, largest), rounded)


def flush(x: np.ndarray, type: str) -> np.ndarray:
    """Subnormal numbers become zeros."""
    return np.where(abs(x) < 2.0 ** (FLOATS[type.removesuffix("x2")][1] - 1), np.copysign(0.0, x), x)


def fused(a: np.ndarray, b: np.ndarray, c: np.ndarray, type: str, mode: str) -> np.ndarray:
    """`a * b + c`, in a form that `encode` rounds as it would the exact value."""
    if type == "f64":
        return np.array([_fused_double(*lane, mode) for lane in np.broadcast(a, b, c)])
    product = a * b  # Exact. The sum is then rounded to odd, so that a second rounding does no harm.
    total = product + c
    part = total - product
    error = (product - (total - part)) + (c - part)
    inexact = (abs(error) > 0) & (total.view(np.int64) & 1 == 0)
    return np.where(inexact, np.nextafter(total, np.copysign(np.inf, error)), total)


def _fused_double(a: float, b: float, c: float, mode: str) -> float:
    if not math.isfinite(a * b + c) or a == 0 or b == 0:
        return a * b + c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    near = float(exact)
    wrong_side = {"rn": False, "rm": near > exact, "rp": near < exact, "rz": abs(near) > abs(exact)}[mode]
    return math.nextafter(near, -math.inf if near > exact else math.inf) if wrong_side else near
