"""Resizing images, one axis after another. Coordinates and pixels are float32, as in TVM."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from minitir.codegen.numpy_types import Array
from minitir.runtime.relax.numerics import Numbers, rounded
from minitir.runtime.relax.operators.elementwise import along_axis
from minitir.runtime.relax.operators.images import each_axis
from minitir.runtime.relax.operators.layouts import AxisOrders
from minitir.runtime.relax.operators.table import Floats, Ints, implements
from minitir.targets.compilers import Semantics

_CROP = "tf_crop_and_resize"
_MODES = ("half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn", "asymmetric", "align_corners", _CROP)
_ROUNDINGS: dict[str, Callable[[Numbers], Numbers]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": lambda x: np.floor(x + 1e-5),
    "ceil": lambda x: np.ceil(x - 1e-5),
}


def _sources(mode: str, old: int, new: int, start: float, end: float) -> Numbers:
    """Where on the old axis each new pixel lies."""
    at, scale = np.arange(new, dtype=np.float32), np.float32(old) / np.float32(new)
    if mode == _CROP:
        middle = at + 0.5 * (start + end) * (old - 1)
        return start * (old - 1) + at * (end - start) * (old - 1) / (new - 1) if new > 1 else middle
    if new == 1 and mode in ("align_corners", "pytorch_half_pixel"):
        return at
    if mode == "align_corners":
        return np.float32(old - 1) / np.float32(new - 1) * at
    if mode == "asymmetric":
        return scale * at
    return (at + 0.5) * scale - (0 if mode == "tf_half_pixel_for_nn" else 0.5)


def _cubic_taps(sources: Array, length: int, alpha: float, exclude_outside: bool) -> list[tuple[Numbers, Numbers]]:
    """The four pixels around each source, and their weights in Keys's cubic convolution."""
    places = np.floor(sources) + np.arange(-1, 3, dtype=np.float32)[:, None]
    d = np.abs(places - sources)
    weights = np.where(d <= 1, ((alpha + 2) * d - (alpha + 3)) * d * d + 1, alpha * (((d - 5) * d + 8) * d - 4))
    if exclude_outside:
        weights *= (places >= 0) & (places < length)
        weights /= weights.sum(0)
    return list(zip(places, weights, strict=True))


def _register_resize(space: str) -> None:
    rank, images = len(space), AxisOrders(f"NC{space}")

    @implements(
        f"image.resize{rank}d",
        hints="out_dtype",
        layout=images,
        method=("nearest_neighbor", "linear", "cubic"),
        coordinate_transformation_mode=_MODES,
        rounding_method=("", "round", *_ROUNDINGS),
    )
    def resize(
        data: Array,
        size: Ints,
        roi: Floats | None,
        layout: str,
        method: str,
        coordinate_transformation_mode: str,
        rounding_method: str,
        cubic_alpha: float,
        cubic_exclude: bool,
        extrapolation_value: float,
        semantics: Semantics,
    ) -> Array:
        image, mode = images.read(data, layout).astype(np.float32), coordinate_transformation_mode
        box = np.broadcast_to(roi or 0.0, 2 * rank).tolist()
        rounding = rounding_method or ("round" if mode == "align_corners" else "floor")
        nearest = _ROUNDINGS.get(rounding, partial(rounded, semantics=semantics))
        outside = np.zeros((), bool)
        for axis, new in enumerate(each_axis(size, rank), 2):
            old = image.shape[axis]
            sources = _sources(mode, old, new, box[axis - 2], box[axis - 2 + rank])
            if method == "cubic":
                taps = _cubic_taps(sources, old, cubic_alpha, cubic_exclude)
            elif method == "linear":
                left = np.floor(sources)
                taps = [(left, 1 - (sources - left)), (left + 1, sources - left)]
            else:
                repeats = semantics.resizes_by_repeating and rank == 2 and mode == "asymmetric" and new % old == 0
                taps = [(np.arange(new) // (new // old) if repeats else nearest(sources), np.ones(1, np.float32))]
            parts = [image.take(at.astype(int), axis, mode="clip") * along_axis(w, axis, image) for at, w in taps]
            image = sum(parts[1:], parts[0])
            outside = outside | along_axis((sources < 0) | (sources > old - 1), axis, image)
        return images.write(np.where(outside, extrapolation_value, image) if mode == _CROP else image, layout)


_register_resize("HW")
_register_resize("DHW")
