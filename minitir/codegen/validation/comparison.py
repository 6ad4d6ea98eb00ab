"""One output beside what the reference says it should be."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from minitir.codegen.arrays import Array, is_float
from minitir.codegen.validation.tolerances import Precision, Tolerance

_CHUNK = 1 << 18
_MOST_SHOWN = 5


class Difference(NamedTuple):
    error: float  # Infinite where only one side is a number.
    place: tuple[int, ...]
    actual: str
    expected: str


class Comparison(NamedTuple):
    name: str
    size: int
    tolerance: Tolerance
    differing: int = 0
    worst: tuple[Difference, ...] = ()
    largest_error: float = 0.0
    not_numbers: int = 0  # The elements that are NaN on both sides, and so test little.
    shapes: tuple[tuple[int, ...], tuple[int, ...]] | None = None  # The actual and the expected, if they differ.

    @property
    def matches(self) -> bool:
        return not self.differing and self.shapes is None

    def __str__(self) -> str:
        if self.shapes:
            return f"`{self.name}` has shape {self.shapes[0]}, but the reference gives {self.shapes[1]}"
        rtol, atol = self.tolerance
        limits = f"rtol={rtol:.2g}, atol={atol:.2g}"
        elements = f"{self.size:,} element{'s' * (self.size != 1)}"
        if self.matches:
            how = f"the largest error is {self.largest_error:.2g} ({limits})" if self.largest_error else "exactly"
            nans = f"; {self.not_numbers:,} NaN on both sides" if self.not_numbers else ""
            return f"`{self.name}` matches the reference: {elements}, {how}{nans}"
        share = f"{self.differing / self.size:.1%}".replace("0.0%", "under 0.1%", self.differing * 2000 < self.size)
        lines = [
            f"`{self.name}` differs from the reference in {self.differing:,} of {elements} "
            f"({share}{f'; {limits}' * bool(rtol or atol)}). The worst:"
        ]
        for each in self.worst:
            subscript = f"[{', '.join(map(str, each.place))}]" if each.place else ""
            lines.append(f"  {self.name}{subscript} is {each.actual}, expected {each.expected}")
        return "\n".join(lines)


def compare(name: str, actual: Array, expected: Array, precision: Precision) -> Comparison:
    """Axes of length 1 do not count, so that a scalar can stand for a buffer of one element."""
    if actual.squeeze().shape != expected.squeeze().shape:
        return Comparison(name, actual.size, Tolerance(0, 0), shapes=(actual.shape, expected.shape))
    tolerance = precision.tolerance(actual.dtype, expected)
    ours, theirs = actual.reshape(-1), expected.reshape(-1)
    differing, not_numbers, largest = 0, 0, 0.0
    worst: list[Difference] = []
    for start in range(0, ours.size, _CHUNK):
        got, wanted = ours[start : start + _CHUNK], theirs[start : start + _CHUNK]
        with np.errstate(all="ignore"):
            errors, is_wrong, nans = _errors(got, wanted, tolerance)
        wrong = np.flatnonzero(is_wrong)
        differing, not_numbers, largest = differing + wrong.size, not_numbers + nans, max(largest, float(errors.max()))
        for index in wrong[np.argsort(-errors[wrong], kind="stable")[:_MOST_SHOWN]]:
            place = tuple(map(int, np.unravel_index(start + index, actual.shape)))
            worst.append(Difference(float(errors[index]), place, str(got[index]), str(wanted[index])))
    worst.sort(key=lambda each: -each.error)
    return Comparison(name, actual.size, tolerance, differing, tuple(worst[:_MOST_SHOWN]), largest, not_numbers)


def _errors(got: Array, wanted: Array, tolerance: Tolerance) -> tuple[Array, Array, int]:
    """Each element's error, whether that is too large, and how many are NaN on both sides."""
    ours, theirs = got.astype(np.float64), wanted.astype(np.float64)
    errors = np.abs(ours - theirs)
    nans = np.isnan(ours) & np.isnan(theirs)
    if is_float(got.dtype):
        # What is too large for the output's type is rightly infinite there, or NaN in a type without infinity.
        rounded = theirs.astype(got.dtype).astype(np.float64)
        is_same = (ours == theirs) | (~np.isfinite(ours) & ((ours == rounded) | np.isnan(ours) & np.isnan(rounded)))
    elif is_float(wanted.dtype):
        is_same = ours == theirs
    else:  # A float64 cannot tell large integers apart.
        is_same = (ours == theirs) & (got.astype(np.int64) == wanted.astype(np.int64))
        errors = np.maximum(errors, 1)
    errors = np.where(is_same, 0, np.where(np.isnan(errors), np.inf, errors))
    is_close = np.isfinite(errors) & (errors <= tolerance.atol + tolerance.rtol * np.abs(theirs))
    return errors, ~(is_same | is_close), int(nans.sum())
