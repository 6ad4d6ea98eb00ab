"""Runs a kernel in minitir on the oracle's inputs, and compares the results."""

from __future__ import annotations

import ml_dtypes
import numpy as np

import minitir
from benchmarks.support.oracle_answers import Answer
from minitir.ir import Function

STEPS = {1: 0, 2: 1, 4: 8, 8: 8}  # How many representable values apart two floats may be, by their size in bytes.


def differences(function: Function, answer: Answer) -> list[str]:
    """A line for each array that minitir, with its sanitizer on, leaves otherwise than the oracle does."""
    arguments = {name: np.copy(each) if isinstance(each, np.ndarray) else each for name, each in answer.inputs.items()}
    minitir.compile(function, jobs=1)(*arguments.values())
    found = []
    for name, ours in arguments.items():
        if isinstance(ours, np.ndarray) and (text := difference(ours, answer.outputs.get(name, answer.inputs[name]))):
            found.append(f"{name}: {text}")
    return found


def difference(ours: np.ndarray, theirs: np.ndarray) -> str:
    """Empty if every element agrees."""
    is_float = "float" in theirs.dtype.name
    steps = steps_between(ours, theirs) if is_float else (ours != theirs).astype(float)
    wrong = steps > (STEPS[theirs.itemsize] if is_float else 0)
    if not wrong.any():
        return ""
    worst = np.unravel_index(steps.argmax(), steps.shape)
    extent = f" by up to {steps.max():.0f} steps" * bool(is_float and np.isfinite(steps.max()))
    example = f"{list(map(int, worst))} is {ours[worst].item():.9g}, not {theirs[worst].item():.9g}"
    return f"{wrong.sum()} of {wrong.size} {theirs.dtype} differ{extent}; {example}"


def steps_between(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The distance in representable values. The zeros are one value, and so are the NaNs, which are far from all."""
    sign = 1 << 8 * a.itemsize - 1
    has_sign = ml_dtypes.finfo(a.dtype).min < 0

    def position(x: np.ndarray) -> np.ndarray:
        bits = x.view(f"u{x.itemsize}")
        magnitude = (bits & sign - 1 if has_sign else bits).astype(np.longdouble)
        return np.where(has_sign & (bits >= sign), -magnitude, magnitude)

    return np.where(
        np.isnan(a) | np.isnan(b), np.where(np.isnan(a) & np.isnan(b), 0, np.inf), abs(position(a) - position(b))
    )
