"""The PTX oracle's answer for a kernel, as a file keeps it, and how a run is compared with it.

The benchmark that makes the answers imports this too, also where there is no minitir.
"""

from __future__ import annotations

import copy
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

Argument = np.ndarray | float
STEPS = {1: 0, 2: 1, 4: 8, 8: 8}  # How many representable values apart two floats may be, by their size in bytes.


class Answer(NamedTuple):
    """The arguments before and after the run, by name; or why there was none."""

    inputs: dict[str, Argument]
    outputs: dict[str, np.ndarray]  # The arrays that changed.
    failure: tuple[str, str] | None = None  # Its kind and its cause.

    def save(self, path: Path) -> None:
        """An .npz file cannot name the narrow floats, so it holds bytes, and each key has the type and the shape."""
        parts = {"in": self.inputs, "out": self.outputs}
        entries = {
            f"{part} {name} {array.dtype.name} {json.dumps(array.shape)}": array.reshape(-1).view(np.uint8)
            for part, values in parts.items()
            for name, array in zip(values, map(np.asarray, values.values()), strict=True)
        }
        scalars = [name for name, value in self.inputs.items() if not isinstance(value, np.ndarray)]
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".part").open("wb") as file:
            np.savez_compressed(file, notes=json.dumps([scalars, self.failure]), **entries)
        path.with_suffix(".part").replace(path)

    @classmethod
    def load(cls, path: Path) -> Answer:
        parts: dict[str, dict[str, Any]] = {"in": {}, "out": {}}
        with np.load(path) as entries:
            scalars, failure = json.loads(entries["notes"].item())
            for key in entries.files[1:]:
                part, name, dtype, shape = key.split(" ", 3)
                array = entries[key].view(getattr(ml_dtypes, dtype, dtype)).reshape(json.loads(shape))
                parts[part][name] = array.item() if name in scalars else array
        return cls(parts["in"], parts["out"], failure and tuple(failure))

    def differences(self, kernel: Callable[..., object]) -> list[str]:
        """Runs a compiled kernel on the inputs. There is a line for each array that it leaves otherwise."""
        arguments = copy.deepcopy(self.inputs)
        kernel(*arguments.values())
        expected = self.inputs | self.outputs
        found = {name: difference(x, expected[name]) for name, x in arguments.items() if isinstance(x, np.ndarray)}
        return [f"{name}: {text}" for name, text in found.items() if text]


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
