"""Operators that select elements, or overwrite a selection."""

from __future__ import annotations

from minitir.diagnostics.phrases import counted
from minitir.intrinsics.relax.sizes import (
    Ints,
    Mismatch,
    Size,
    Tensor,
    apply,
    broadcast,
    ceildiv,
    common_dtype,
    dims,
    same,
    size,
)
from minitir.intrinsics.relax.table import Operand, Tensors, operator
from minitir.intrinsics.relax.types import type_of
from minitir.ir import Argument, Expr
from minitir.ir.build import integer_value
from minitir.ir.dtypes import UNKNOWN
from minitir.ir.relax import Dims, PrimType, Type, tensor


@operator("take")
def take(x: Tensor, indices: Operand, axis: int | None = None, mode: object = "fast") -> Type:
    indices.require_integer()
    if axis is None and x.ndim not in (1, None):
        raise Mismatch(f"needs an `axis`, since {x} is not a vector", "say which axis to take from, as in `axis=0`", x)
    along = x.axis(axis or 0)
    if x.shape is None or indices.shape is None:
        return tensor(None, x.dtype, None if x.ndim is None or indices.ndim is None else x.ndim + indices.ndim - 1)
    return tensor((*x.shape[:along], *indices.shape, *x.shape[along + 1 :]), x.dtype)


@operator("strided_slice")
def strided_slice(
    x: Tensor, axes: Ints, begin: Dims, end: Dims, strides: Dims | None = None, assume_inbound: bool = False
) -> Type:
    strides = (size(1),) * len(axes) if strides is None else strides
    for name, given in (("begin", begin), ("end", end), ("strides", strides)):
        if len(given) != len(axes):
            raise Mismatch(
                f"is given {counted(len(given), 'value')} in `{name}` and {len(axes)} in `axes`",
                "give one value for each sliced axis",
            )
    bounds = zip(x.axes(axes), begin, end, strides, strict=True)
    return x.resized({axis: _slice_length(x.size(axis), a, b, step, assume_inbound) for axis, a, b, step in bounds})


def _slice_length(length: Expr | None, begin: Expr, end: Expr, stride: Expr, assume_inbound: bool) -> Size | None:
    known, first, last, step = map(integer_value, (length, begin, end, stride))
    if length is None or not step:
        return None
    if assume_inbound:
        is_plain = step > 0 and (first or 0) >= 0 and (last or 0) >= 0
        return ceildiv(apply("-", end, begin), step) if is_plain else None
    if known is not None and first is not None and last is not None and known >= 0:
        # A slice that runs backwards has no agreed length.
        return len(range(*slice(first, last, step).indices(known))) or None
    return ceildiv(length, step) if step > 0 and first == 0 and same(end, length) else None


@operator("dynamic_strided_slice")
def dynamic_strided_slice(x: Tensor, begin: Tensor, end: Tensor, strides: Tensor) -> Type:
    for bounds in (begin, end, strides):
        bounds.require_rank(1)
        bounds.require_integer()
    return tensor(None, x.dtype, x.ndim)


@operator("gather_elements")
def gather_elements(data: Tensor, indices: Tensor, axis: int = 0) -> Type:
    indices.require_integer()
    if data.ndim is not None:
        data.axis(axis)
        indices.require_rank(data.ndim)
    return indices.as_type(data.dtype)


@operator("gather_nd")
def gather_nd(data: Tensor, indices: Tensor, batch_dims: int = 0) -> Type:
    indices.require_integer()
    depth = integer_value(indices.shape[-1]) if indices.shape else None
    if data.shape is None or indices.shape is None or depth is None:
        return tensor(None, data.dtype)
    return tensor((*indices.shape[:-1], *data.shape[batch_dims + depth :]), data.dtype)


@operator("index_tensor")
def index_tensor(data: Tensor, indices: Tensors) -> Type:
    if not indices:
        return tensor(None, data.dtype)
    spread = indices[0]
    for index in indices:
        index.require_integer()
        both = broadcast(spread, index, UNKNOWN)
        spread = spread._replace(shape=both.shape, ndim=both.ndim)
    if data.shape is None or spread.shape is None:
        return tensor(None, data.dtype)
    return tensor((*spread.shape, *data.shape[len(indices) :]), data.dtype)


@operator("index_put")
def index_put(data: Tensor, indices: object, values: Tensor, accumulate: object = False) -> Type:
    return data.type


@operator("scatter_elements")
def scatter_elements(
    data: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, reduction: object = "update"
) -> Type:
    gather_elements(data, indices, axis)
    common_dtype(data, updates)
    return data.type


@operator("scatter_nd")
def scatter_nd(data: Tensor, indices: Tensor, updates: Tensor, reduction: object = "update") -> Type:
    indices.require_integer()
    common_dtype(data, updates)
    return data.type


@operator("slice_scatter")
def slice_scatter(input_tensor: Tensor, src: Tensor, start: object, end: object, step: object, axis: int = 0) -> Type:
    input_tensor.axis(axis)
    common_dtype(input_tensor, src)
    return input_tensor.type


@operator("one_hot")
def one_hot(indices: Tensor, on_value: Argument, off_value: object, depth: Size, axis: int = -1) -> Type:
    indices.require_integer()
    along = indices.axis(axis, extra=1)
    shape = None if indices.shape is None else dims((*indices.shape[:along], depth, *indices.shape[along:]))
    found = type_of(on_value)
    return tensor(shape, found.dtype if isinstance(found, PrimType) else UNKNOWN, (indices.ndim or 0) + 1)
