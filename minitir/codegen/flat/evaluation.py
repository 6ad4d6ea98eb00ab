"""Evaluates flat integer values on the host: sizes before a run, and the coordinates of a fault after it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence

from minitir.codegen.flat.nodes import HIGHEST, LOWEST, Apply, Name, Number, Value
from minitir.codegen.flat.operations import Op
from minitir.ir.build import COMPARISONS, INTEGER_OPERATORS, wrap
from minitir.ir.dtypes import INT32

_MEANINGS: dict[Op, Callable[..., int]] = {
    **{Op(op): INTEGER_OPERATORS[op] for op in (*COMPARISONS, "+", "-", "*", "<<", ">>", "&", "|")},
    Op.WRAPPING_ADD: operator.add, Op.WRAPPING_SUB: operator.sub, Op.WRAPPING_MUL: operator.mul,
    Op.UDIV: operator.floordiv, Op.UREM: operator.mod, Op.MIN: min, Op.MAX: max,
    Op.FLOOR_DIV: lambda a, b: b and a // b, Op.FLOOR_MOD: lambda a, b: b and a % b,
    Op.SELECT: lambda condition, then, otherwise: then if condition else otherwise,
    Op.WRAP: lambda value: wrap(value, INT32),
}  # fmt: skip


def evaluate(value: Value, known: Mapping[Name, int]) -> int | None:
    """A size, from the values of a kernel's arguments; None if it needs more.

    If any step overflows 64 bits, so does the result. The kernel's own would wrap, and might then be the larger.
    """
    match value:
        case Number(value=int() as number):
            return number
        case Name():
            return known.get(value)
        case Apply(op=op, check=None, parameter=None | 32) if op in _MEANINGS:
            args = [evaluate(arg, known) for arg in value.args]
            if None in args:
                return None
            result = _MEANINGS[op](*args)
            fits_64_bits = all(LOWEST <= (each or 0) <= HIGHEST for each in (*args, result))
            return result if fits_64_bits else max(abs(result), HIGHEST + 1)
    return None


def size_from(value: Value, known: Mapping[Name, int]) -> int:
    """As `evaluate`, for a size of memory that compiled code will use, which must never be a guess."""
    if (size := evaluate(value, known)) is None:
        raise AssertionError("a size does not follow from the kernel's arguments")
    return size


def follows_from(value: Value, names: Iterable[Name]) -> bool:
    """Whether `evaluate` needs no more than the values of `names`."""
    return evaluate(value, dict.fromkeys(names, 1)) is not None


def unravelled(number: int, sizes: Sequence[int]) -> list[int]:
    """As `values.unravel`, for numbers."""
    indices = []
    for size in reversed(sizes[1:]):
        number, index = divmod(number, size)
        indices.append(index)
    return [number, *reversed(indices)] if sizes else []
