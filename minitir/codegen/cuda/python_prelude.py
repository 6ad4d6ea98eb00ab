"""The prelude in plain Python, for the host's function and for the simulator. It needs no Numba.

Integers are Python's, kept within 64 bits, and floats are NumPy's scalars. Each operation wraps and rounds exactly as
its native form does, except that a function of libm may differ in the last place.
"""

from __future__ import annotations

import math
import operator
import re
import threading
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, partial
from typing import Any, NoReturn, Protocol, TypeVar

import numpy as np

from minitir.codegen.cuda import record
from minitir.codegen.cuda.pointers import Pointer
from minitir.codegen.flat.floats import FORMATS, Format
from minitir.codegen.flat.nodes import HIGHEST, LOWEST
from minitir.codegen.numpy_types import Array, bits_of, dtype_named

F = TypeVar("F", bound=Callable[..., Any])

_ALL_BITS = (1 << 64) - 1
ANY_UNIT = r"float32|float64|u?int(?:8|16|32|64)"
_NARROW = "|".join(FORMATS)
PRINTS = r"print_0x([0-9a-f]+)x"
UPDATES = rf"(atomic|plain)_(add|u?max|u?min|and|or|xor)_({ANY_UNIT}|{_NARROW})"


class Stopped(Exception):
    """A fault has been recorded, so this thread ends."""


class Surroundings(Protocol):
    """What the simulator knows of the thread that is running."""

    def position(self) -> tuple[int, int]:
        """Its block in the launch, and its number in the block."""

    def shared_memory(self) -> Pointer: ...

    def local_memory(self, size: int) -> Pointer: ...

    def exchange(self, value: Any, lane: int) -> Any: ...


running = threading.local()  # In a simulated thread, it has `surroundings`.
_ATOMICS = threading.RLock()
_TWINS: list[tuple[re.Pattern[str], Callable[..., Any]]] = []


def twin(pattern: str) -> Callable[[F], F]:
    """Enter a function of what the pattern's groups matched, and then of the operands."""

    def enter(function: F) -> F:
        _TWINS.append((re.compile(pattern), function))
        return function

    return enter


def has(name: str) -> bool:
    return name in _BY_NAME or any(pattern.fullmatch(name) for pattern, _ in _TWINS)


@cache
def __getattr__(name: str) -> Any:
    if name in _BY_NAME:
        return _BY_NAME[name]
    for pattern, function in _TWINS:
        if found := pattern.fullmatch(name):
            return partial(function, *found.groups()) if found.groups() else function
    raise AttributeError(f"the prelude has no `{name}`")


def _signed(value: int, bits: int = 64) -> int:
    half = 1 << bits - 1
    return (value + half & 2 * half - 1) - half


def _float_type(bits: str) -> Any:
    return np.float32 if bits == "32" else np.float64


# Those that have one name, and need no function of their own

_BY_NAME: dict[str, Any] = {
    "inf": math.inf,
    "nan": math.nan,
    "int64": int,
    **{f"{unit}{bits}_array": Pointer for unit in ("int", "uint", "float") for bits in (8, 16, 32, 64)},
    "i64": int,
    "is_true": bool,
    "wrapping_add": lambda left, right: _signed(left + right),
    "wrapping_sub": lambda left, right: _signed(left - right),
    "wrapping_mul": lambda left, right: _signed(left * right),
    "wrapping_shl": lambda value, count: _signed(value << count),
    "logical_shift": lambda value, count: _signed((value & _ALL_BITS) >> count),
    "udiv": lambda left, right: _signed((left & _ALL_BITS) // (right & _ALL_BITS)),
    "urem": lambda left, right: _signed((left & _ALL_BITS) % (right & _ALL_BITS)),
    "floor_divide": lambda left, right: right and _signed(left // right),
    "floor_remainder": lambda left, right: right and left % right,
    "truncdiv": lambda left, right: (
        right and _signed(abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1))
    ),
    "truncmod": lambda left, right: right and abs(left) % abs(right) * (-1 if left < 0 else 1),
    "at_least_one": lambda value: value or 1,
    "absolute": lambda value: _signed(abs(value)),
    "popcount": lambda value: (value & _ALL_BITS).bit_count(),
    "leading_zeros": lambda value: 64 - (value & _ALL_BITS).bit_length(),
    "select": lambda condition, then, otherwise: then if condition else otherwise,
    "minimum": lambda left, right: left if left < right else right,
    "maximum": lambda left, right: left if left > right else right,
    "advanced": lambda pointer, count: pointer.advanced(count),
    "load_fenced": operator.getitem,
    "assume_last_arrays_unchanged": lambda count: None,
    "shared_memory": lambda: running.surroundings.shared_memory(),
    "shuffle": lambda value, lane: running.surroundings.exchange(value, lane),
}


# Integers


@twin(r"wrap_int(\d+)")
def _wrap(bits: str, value: int) -> int:
    return _signed(value, int(bits))


@twin(r"field_(\d)")
def _field(bits: str, byte: int, position: int) -> int:
    return byte >> (position * int(bits) & 7) & (1 << int(bits)) - 1


@twin(r"truncated(_unsigned)?")
def _truncate(is_unsigned: str | None, value: Any) -> int:
    if not math.isfinite(value):
        return 0 if math.isnan(value) else HIGHEST if value > 0 else LOWEST
    whole = int(value)
    return _signed(whole) if is_unsigned and 0 <= whole <= _ALL_BITS else min(max(whole, LOWEST), HIGHEST)


# Floats


@twin(r"(unsigned_to_)?f(32|64)")
def _to_float(is_unsigned: str | None, bits: str, value: Any) -> Any:
    if isinstance(value, int) and not 0 <= value < 1 << 53:  # By way of Python's `float`, it would be rounded twice.
        return (
            np.array(value & _ALL_BITS, np.uint64)
            .view(np.uint64 if is_unsigned else np.int64)
            .astype(_float_type(bits))[()]
        )
    return _float_type(bits)(value)


@twin("f32_to_odd")
def _to_odd(value: Any) -> Any:
    nearest = np.float32(value)
    if not (nearest > value or nearest < value):
        return nearest
    return np.uint32(int(nearest.view(np.uint32)) - int(abs(nearest) > abs(value)) | 1).view(np.float32)


@twin("saturate")
def _saturate(value: Any, largest: Any) -> Any:
    return type(value)(largest if value > largest else -largest if value < -largest else value)


@cache
def _types(name: str) -> tuple[Any, Any, int]:
    """That of the float and that of its bits, and a mask of those."""
    dtype = dtype_named(name)
    assert dtype is not None
    return dtype.type, np.dtype(f"u{dtype.itemsize}").type, (1 << bits_of(dtype)) - 1


def _scale(value: Any, form: Format) -> int:
    """The code of the next power of two."""
    if not math.isfinite(value):
        return form.largest_code + math.isnan(value)
    fraction, exponent = math.frexp(abs(value))
    return min(max(exponent - (fraction == 0.5) + form.bias, 0), form.largest_code) if value else 0


@twin(f"encode_(float32|float64|{_NARROW})")
def _encode(name: str, value: Any) -> int:
    if name in FORMATS and not FORMATS[name].mantissa:
        return _scale(value, FORMATS[name])
    kind, bits, _ = _types(name)
    return _signed(int(kind(value).view(bits)))


@twin(f"decode_(float32|float64|{_NARROW})")
def _decode(name: str, code: int) -> Any:
    if name in FORMATS:
        return _values(name)[code & _types(name)[2]]
    kind, bits, mask = _types(name)
    return bits(code & mask).view(kind)


@cache
def _values(name: str) -> Array:
    kind, bits, mask = _types(name)
    return np.asarray(np.arange(mask + 1).astype(bits).view(kind), np.float32)


@twin(f"round_({_NARROW})")
def _round(name: str, value: Any) -> Any:
    return np.float32(_types(name)[0](value)) if FORMATS[name].mantissa else _decode(name, _encode(name, value))


def _half_away_from_zero(value: Any) -> Any:
    whole = np.trunc(value)
    return whole + np.copysign(1.0, value) if abs(value - whole) >= 0.5 else whole


_SPELT_ALIKE = (
    "exp exp2 log log2 log10 log1p sqrt sin cos tan sinh cosh tanh copysign hypot fmod floor ceil trunc fabs fmin fmax"
)
_INVERTED = "sin cos tan sinh cosh tanh tan2"
_IN_DOUBLE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SPELT_ALIKE.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _INVERTED.split()},
    "pow": np.power,
    "nearbyint": np.rint,
    "exp10": partial(np.power, 10.0),
    "erf": math.erf,
    "round": _half_away_from_zero,
}
_BY_NAME["nextafter"] = np.nextafter


@twin(f"({'|'.join(_IN_DOUBLE)})")
def _library(name: str, *args: Any) -> Any:
    return type(args[0])(_IN_DOUBLE[name](*map(np.float64, args)))


@twin("fma")
def _fused(left: Any, right: Any, addend: Any) -> Any:
    if not (np.isfinite(left) and np.isfinite(right)):
        return left * right + addend
    if not np.isfinite(addend):
        return addend
    exact = Fraction(float(left)) * Fraction(float(right)) + Fraction(float(addend))
    try:
        double = np.float64(float(exact))
    except OverflowError:
        return np.float64(math.inf if exact > 0 else -math.inf)
    if isinstance(left, np.float32) and Fraction(double) != exact and not int(double.view(np.int64)) & 1:
        # An odd last bit stands for all that was dropped, so that the second rounding is right.
        double = np.nextafter(double, math.inf if exact > Fraction(double) else -math.inf)
    return type(left)(double) if exact else left * right + addend


# Memory


@twin(f"as_({ANY_UNIT})")
def _view(unit: str, pointer: Pointer) -> Pointer:
    return pointer.viewed(unit)


@twin(f"stack_({ANY_UNIT})")
def _stack(unit: str, count: int) -> Pointer:
    surroundings: Surroundings = running.surroundings
    return surroundings.local_memory(count * np.dtype(unit).itemsize).viewed(unit)


@twin(r"(?:atomic|plain)_store_field_(\d)")
def _store_field(width: str, pointer: Pointer, position: int, value: int) -> None:
    index, shift = divmod(position * int(width), 8)
    mask = (1 << int(width)) - 1 << shift
    with _ATOMICS:
        pointer[index] = pointer[index] & ~mask | value << shift & mask


_ACTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add, "and": operator.and_, "or": operator.or_, "xor": operator.xor,
    "max": lambda old, value: value if old < value else old,
    "min": lambda old, value: value if value < old else old,
    "umax": partial(max, key=lambda value: value & _ALL_BITS),
    "umin": partial(min, key=lambda value: value & _ALL_BITS),
}  # fmt: skip


@twin(UPDATES)
def _update(manner: str, action: str, dtype: str, pointer: Pointer, offset: int, value: Any) -> Any:
    with _ATOMICS:
        old = _decode(dtype, pointer[offset]) if dtype in FORMATS else pointer[offset]
        new = _ACTIONS[action](old, value)
        pointer[offset] = _encode(dtype, new) if dtype in FORMATS else _signed(new) if "int" in dtype else new
    return old


@twin(PRINTS)
def _print(template: str, *args: Any) -> None:
    given = iter(args)

    def filled(field: re.Match[str]) -> str:
        value = next(given)
        return str(value & _ALL_BITS) if field[0] == "%llu" else field[0].replace("ll", "") % value

    text = bytes.fromhex(template).decode()
    print(re.sub(r"%%|%[^dgu]*[dgu]", lambda field: "%" if field[0] == "%%" else filled(field), text), end="")


# Faults


@twin("fail")
def _fail(fault: Pointer, check: int, facts: Sequence[int]) -> NoReturn:
    surroundings: Surroundings | None = getattr(running, "surroundings", None)
    with _ATOMICS:
        if not fault[record.CHECK]:
            words = (check, *(surroundings.position() if surroundings else (0, 0)), *facts[: record.MAX_FACTS])
            for position, word in enumerate(words):
                fault[position] = word
    raise Stopped


@twin("leave_if_failed")
def _leave_if_failed(fault: Pointer) -> None:
    with _ATOMICS:
        if fault[record.CHECK]:
            raise Stopped


@twin("inside")
def _inside(fault: Pointer, check: int, offset: int, indices: Sequence[int], shape: Sequence[int]) -> int:
    for index, size in zip(indices, shape, strict=True):
        if not 0 <= index < size:
            _fail(fault, check, (*indices, *shape))
    return offset


@twin("nonzero")
def _nonzero(fault: Pointer, check: int, value: int) -> int:
    return value or _fail(fault, check, ())


@twin("fits_int32")
def _fits(fault: Pointer, check: int, value: int) -> int:
    return value if value == _signed(value, 32) else _fail(fault, check, (value,))
