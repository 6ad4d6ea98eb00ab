"""Layouts such as `NHWC` and `NCHW4c`. Operators work in one plain order of the axes, and convert at both ends."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

import numpy as np

from minitir.codegen.numpy_types import Array
from minitir.intrinsics.relax import Mismatch


def _axes(layout: str) -> list[str]:
    return re.findall(r"[A-Z]|[1-9]\d*[a-z]", layout)


@dataclass(frozen=True)
class AxisOrders:
    """All layouts of the axes `letters`, whose order is the plain one."""

    letters: str

    def __contains__(self, layout: object) -> bool:
        if not isinstance(layout, str):
            return layout is None
        names = [axis[-1] for axis in _axes(layout)]
        is_whole = "".join(_axes(layout)) == layout and len(set(names)) == len(names)
        return is_whole and set(self.letters) <= set(names) <= set(self.letters + self.letters.lower())

    def _order(self, axes: list[str]) -> list[int]:
        """Each axis, and then the tile that is split off it."""
        return sorted(range(len(axes)), key=lambda at: (self.letters.index(axes[at][-1].upper()), len(axes[at])))

    def read(self, data: Array, layout: str) -> Array:
        axes = _axes(layout)
        pairs = list(zip(axes, data.shape, strict=True))
        shape = [math.prod(size for axis, size in pairs if axis[-1].upper() == letter) for letter in self.letters]
        return data.transpose(self._order(axes)).reshape(shape)

    def write(self, data: Array, layout: str) -> Array:
        axes = _axes(layout)
        tiles = {axis[-1].upper(): int(axis[:-1]) for axis in axes if len(axis) > 1}
        shape: list[int] = []
        for letter, size in zip(self.letters, data.shape, strict=True):
            if size % tiles.get(letter, 1):
                message = f"cannot split the {size} elements of axis {letter} as `{layout}` asks"
                raise Mismatch(message, f"choose a tile that divides {size}")
            shape += (size // tiles[letter], tiles[letter]) if letter in tiles else (size,)
        return data.reshape(shape).transpose(np.argsort(self._order(axes)))
