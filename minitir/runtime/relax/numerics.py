"""TVM's arithmetic on arrays and scalars, where NumPy's differs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from minitir.intrinsics.relax import Mismatch
from minitir.runtime.relax.values import dtype_of
from minitir.targets.compilers import Semantics

Numbers: TypeAlias = Any  # An array or a scalar. NumPy turns the one into the other where there are no axes.


def is_float(x: Numbers) -> bool:
    return dtype_of(x).is_float


def widened(x: Numbers) -> Numbers:
    """`x` in a type that NumPy computes well in. A result is then rounded only once, when it is narrowed again."""
    dtype = dtype_of(x)
    if dtype.is_float and dtype.bits < 32:
        return x.astype(np.float32)
    return x.astype(f"{dtype.kind}8") if dtype.is_integer and dtype.bits < 8 else x


def converted(x: Numbers, dtype: np.dtype[Any]) -> Numbers:
    """ml_dtypes does not convert between all pairs of its own types."""
    return x if x.dtype == dtype else widened(x).astype(dtype)


def limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    """The least and the greatest finite value."""
    if (element := dtype_of(dtype.type(0))).is_float:
        import ml_dtypes

        info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
        return float(info.min), float(info.max)
    count = 1 << element.bits
    return (-count // 2, count // 2 - 1) if element.kind == "int" else (0, count - 1)


def _divisor(x: Numbers) -> Numbers:
    if not is_float(x) and not np.all(x):
        place = f" at {np.argwhere(x == 0)[0].tolist()}" if x.ndim else ""
        help = "keep 0 out of the divisor, as with `R.where` or `R.maximum`"
        raise Mismatch(f"divides by an integer that is 0{place}", help, rule="division-by-zero")
    return x


def remainder(a: Numbers, b: Numbers) -> Numbers:
    """It has the sign of `a`, as in C."""
    return np.fmod(a, _divisor(b))


def divide(a: Numbers, b: Numbers) -> Numbers:
    """A quotient of integers is rounded towards 0."""
    return a / b if is_float(a) or is_float(b) else (a - remainder(a, b)) // b


def floor_divide(a: Numbers, b: Numbers) -> Numbers:
    return np.floor(a / b) if is_float(a) else a // _divisor(b)


def floor_mod(a: Numbers, b: Numbers) -> Numbers:
    return a - floor_divide(a, b) * b


def average(total: Numbers, count: Numbers) -> Numbers:
    """`total / count`, in the type of `total`."""
    return divide(total, np.asarray(count, total.dtype if is_float(total) else np.int64)).astype(total.dtype)


def maximum(a: Numbers, b: Numbers) -> Numbers:
    """`b` if either is NaN."""
    return np.where(a > b, a, b)


def minimum(a: Numbers, b: Numbers) -> Numbers:
    return np.where(a < b, a, b)


def rounded(x: Numbers, semantics: Semantics) -> Numbers:
    if semantics.rounds_ties_to_even:
        return np.rint(x)
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) == 0.5, whole + np.sign(x), np.rint(x))


def sigmoid(x: Numbers) -> Numbers:
    return 1 / (1 + np.exp(-x))


def erf(x: Numbers) -> Numbers:
    return np.fromiter(map(math.erf, x.flat), x.dtype, x.size).reshape(x.shape)


# By the names that `R.*` and `T.*` share.
FUNCTIONS: dict[str, Callable[[Numbers], Numbers]] = {
    **{name: getattr(np, name) for name in ("abs", "cos", "cosh", "exp", "log", "sin", "sinh", "sqrt", "tan", "tanh")},
    **{name: getattr(np, name) for name in ("ceil", "floor", "trunc", "isfinite", "isinf", "isnan")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": sigmoid,
    "erf": erf,
}
