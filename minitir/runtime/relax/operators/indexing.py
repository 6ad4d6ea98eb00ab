"""Operators that select elements, or overwrite a selection."""

from __future__ import annotations

import numpy as np

from minitir.codegen.numpy_types import Array
from minitir.intrinsics.relax import Mismatch
from minitir.runtime.relax.numerics import Numbers, is_float
from minitir.runtime.relax.operators.table import Arrays, Ints, implements

_COMBINERS: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


def checked(indices: Array, length: int, from_the_end: bool = False) -> Array:
    """`indices`, once they are known to lie on an axis of `length`. Only some operators count `from_the_end`."""
    if is_float(indices):
        raise Mismatch(f"takes integer indices, not {indices.dtype}", "convert them first", rule="dtype-mismatch")
    indices, lowest = indices.astype(np.int64), -length if from_the_end else 0
    if (outside := (indices < lowest) | (indices >= length)).any():
        place = f", at {np.argwhere(outside)[0].tolist()} of its indices," if indices.ndim else ""
        message = f"is given the index {indices[outside][0]}{place} for an axis of {length} elements"
        raise Mismatch(message, f"keep the indices between {lowest} and {length - 1}", rule="out-of-bounds")
    return indices


def _on_axes(indices: Arrays, shape: Ints, from_the_end: bool = False) -> Arrays:
    if len(indices) > len(shape):
        raise Mismatch(f"is given indices for {len(indices)} axes of shape {shape}", "give at most one for each axis")
    return tuple(checked(each, length, from_the_end) for each, length in zip(indices, shape, strict=False))


@implements("take", mode=("fast", "clip", "wrap", "nan"))
def take(x: Array, indices: Array, axis: int | None, mode: str) -> Numbers:
    along, indices = (axis or 0) % x.ndim, indices.astype(np.int64)
    length = x.shape[along]
    if mode == "fast":
        return x.take(checked(indices, length), along)
    taken = x.take(indices % length if mode == "wrap" else indices, along, mode="clip")
    if mode != "nan":
        return taken
    inside = (indices >= 0) & (indices < length)
    return np.where(inside.reshape(indices.shape + (1,) * (x.ndim - along - 1)), taken, x.dtype.type(np.nan))


@implements("strided_slice")
def strided_slice(x: Array, axes: Ints, begin: Ints, end: Ints, strides: Ints | None, assume_inbound: bool) -> Array:
    slices = [slice(None)] * x.ndim
    for axis, first, last, step in zip(axes, begin, end, strides or (1,) * len(axes), strict=True):
        if assume_inbound and step > 0 and max(first, last - step + 1) > x.shape[axis]:
            message = f"takes {first}:{last} of axis {axis}, which has {x.shape[axis]} elements"
            raise Mismatch(message, "leave out `assume_inbound`, and the slice is cut short", rule="out-of-bounds")
        slices[axis] = slice(first, last, step)
    return x[tuple(slices)]


@implements("dynamic_strided_slice")
def dynamic_strided_slice(x: Array, begin: Array, end: Array, strides: Array) -> Array:
    return x[tuple(slice(*bounds) for bounds in zip(begin, end, strides, strict=True))]


def _elements(data: Array, indices: Array, axis: int, from_the_end: bool) -> Arrays:
    """The places in `data` that differ from those in `indices` only on `axis`."""
    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[axis] = indices
    return _on_axes(tuple(places), data.shape, from_the_end)


@implements("gather_elements")
def gather_elements(data: Array, indices: Array, axis: int) -> Numbers:
    return data[_elements(data, indices, axis, from_the_end=False)]


@implements("gather_nd")
def gather_nd(data: Array, indices: Array, batch_dims: int) -> Numbers:
    batches = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return data[_on_axes((*batches, *np.moveaxis(indices, -1, 0)), data.shape)]


@implements("index_tensor")
def index_tensor(data: Array, indices: Arrays) -> Numbers:
    return data[_on_axes(indices, data.shape, from_the_end=True)]


def _scattered(data: Array, places: Arrays, updates: Array, reduction: str) -> Array:
    result = data.copy()
    if reduction == "update":
        result[places] = updates
    else:
        _COMBINERS[reduction].at(result, places, updates)
    return result


@implements("index_put", widens=True)
def index_put(data: Array, indices: Arrays, values: Array, accumulate: bool) -> Array:
    return _scattered(data, _on_axes(indices, data.shape, from_the_end=True), values, "add" if accumulate else "update")


@implements("scatter_elements", widens=True, reduction=("update", *_COMBINERS))
def scatter_elements(data: Array, indices: Array, updates: Array, axis: int, reduction: str) -> Array:
    return _scattered(data, _elements(data, indices, axis, from_the_end=True), updates, reduction)


@implements("scatter_nd", widens=True, reduction=("update", *_COMBINERS))
def scatter_nd(data: Array, indices: Array, updates: Array, reduction: str) -> Array:
    return _scattered(data, _on_axes(tuple(np.moveaxis(indices, -1, 0)), data.shape), updates, reduction)


@implements("slice_scatter")
def slice_scatter(input_tensor: Array, src: Array, start: int, end: int, step: int, axis: int) -> Array:
    result = input_tensor.copy()
    np.moveaxis(result, axis, 0)[start:end:step] = np.moveaxis(src, axis, 0)
    return result


@implements("one_hot")
def one_hot(indices: Array, on_value: Array, off_value: Array, depth: int, axis: int) -> Array:
    return np.moveaxis(np.where(indices[..., None] == np.arange(depth), on_value, off_value), -1, axis)


@implements("grad.take_backward", widens=True)
def take_backward(output_grad: Array, x: Array, indices: Array, axis: int | None) -> Array:
    result = np.zeros_like(x)
    along = (axis or 0) % x.ndim
    np.add.at(result, (*[slice(None)] * along, checked(indices, x.shape[along])), output_grad)  # type: ignore[arg-type]
    return result
