"""Operators that make a value out of Python data, a shape or memory, or only mark one for the compiler."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minitir.codegen.numpy_types import Array
from minitir.intrinsics.relax import Mismatch
from minitir.intrinsics.relax.table import read_dtype
from minitir.runtime.relax.numerics import Numbers, converted
from minitir.runtime.relax.operators.table import Dtype, Ints, implements
from minitir.runtime.relax.values import RawMemory, Shape, dtype_of
from minitir.system.resources import require_memory


@implements("const", hints="dtype")
def const(value: Any) -> Numbers:
    return np.array(value)


@implements("shape")
def shape_value(value: Ints) -> Shape:
    return Shape(value)


@implements("ShapeExpr", hints="span")
def shape_expr(values: Ints) -> Shape:
    return Shape(values)


@implements("prim_value str dtype", aliases=True)
@implements("dist.annotate_sharding", hints="device_mesh placement", aliases=True)
def literal(value: Any) -> Any:
    return value


@implements("null_value", aliases=True)
def null_value() -> None:
    return None


@implements("grad.start_checkpoint grad.end_checkpoint grad.no_grad", aliases=True)
def gradient_mark(input: Any) -> Any:
    return input


@implements("stop_lift_params builtin.stop_lift_params", aliases=True)
def stop_lift_params(x: Any) -> Any:
    return x


@implements("to_vdevice hint_on_device memory.ensure_zero_offset", hints="dst_vdevice memory_scope", aliases=True)
def placed(data: Array) -> Array:
    return data


def _register_filled(name: str, value: int) -> None:
    @implements(name)
    def filled(shape: Ints, dtype: Dtype) -> Array:
        return np.full(shape, value, dtype)

    @implements(f"{name}_like")
    def filled_like(x: Array, dtype: Dtype | None) -> Array:
        return np.full_like(x, value, dtype)


_register_filled("zeros", 0)
_register_filled("ones", 1)


@implements("full", hints="dtype")
def full(shape: Ints, fill_value: Array) -> Array:
    return np.broadcast_to(fill_value, shape)


@implements("full_like", hints="dtype")
def full_like(x: Array, fill_value: Array) -> Array:
    return np.broadcast_to(fill_value, x.shape)


@implements("eye", hints="dtype")
def eye(n: int, m: int | None, k: int) -> Array:
    return np.eye(n, m, k, bool)


@implements("eye_like", hints="dtype")
def eye_like(x: Array, k: int) -> Array:
    return eye(x.shape[0], x.shape[1], k)


@implements("arange")
def arange(start: Array, end: Array | None, step: Array | None, dtype: Dtype | None) -> Numbers:
    first, last = (0, start.item()) if end is None else (start.item(), end.item())
    stride = 1 if step is None else step.item()
    if not stride:
        raise Mismatch("is given a step of 0", "give a step that leads to the end", rule="division-by-zero")
    require_memory(math.ceil((last - first) / stride) * 8, "R.arange")
    values = np.arange(first, last, stride)
    return converted(values, dtype or np.dtype(np.float32 if values.dtype.kind == "f" else np.int64))


@implements("hamming_window", hints="dtype")
def hamming_window(window_size: int, periodic: bool, alpha: float, beta: float) -> Numbers:
    if window_size == 1:
        return np.ones(1)
    return alpha - beta * np.cos(2 * np.pi * np.arange(window_size) / (window_size - (not periodic)))


@implements("shape_of")
def shape_of(expr: Array) -> Shape:
    return Shape(expr.shape)


@implements("size")
def element_count(expr: Array) -> int:
    return expr.size


@implements("tensor_to_shape")
def tensor_to_shape(expr: Array) -> Shape:
    return Shape(map(int, expr))


@implements("shape_to_tensor")
def shape_to_tensor(expr: Ints) -> Array:
    return np.array(expr, np.int64)


@implements("builtin.alloc_tensor", hints="runtime_device_index storage_scope")
def alloc_tensor(shape: Ints, dtype: Dtype) -> Array:
    return np.zeros(shape, dtype)


@implements("vm.alloc_storage", hints="runtime_device_index storage_scope", aliases=True)
def vm_alloc_storage(shape: Ints, dtype: Dtype) -> RawMemory:
    require_memory(size := math.prod(shape) * dtype.itemsize, "R.alloc_storage")
    return RawMemory(np.zeros(size, np.uint8))


@implements("memory.alloc_storage", hints="virtual_device_index storage_scope dtype", aliases=True)
def alloc_storage(size: Ints) -> RawMemory:
    """The size is in bytes, whatever the dtype."""
    return vm_alloc_storage(size, np.dtype(np.uint8))


@implements("memory.alloc_tensor vm.alloc_tensor", hints="runtime_device_ind", aliases=True)
def place_tensor(storage: Any, offset: int, shape: Ints, dtype: Dtype) -> Array:
    if not isinstance(storage, RawMemory):
        raise Mismatch("is given no storage", "pass the result of `R.memory.alloc_storage`", rule="bad-arguments")
    return _laid_over(storage.data, offset, shape, dtype)


@implements("memory.view", aliases=True)
def view(data: Array, shape: Any, dtype: Dtype | None, relative_byte_offset: Ints | None) -> Array:
    """An argument that is the empty tuple is one that is left out."""
    sizes = data.shape if shape is None or (shape == () and not isinstance(shape, Shape)) else tuple(map(int, shape))
    return _laid_over(data, sum(relative_byte_offset or ()), sizes, dtype or data.dtype)


def _laid_over(memory: Array, offset: int, shape: Ints, dtype: Dtype) -> Array:
    for element in map(read_dtype, (memory.dtype.name, dtype.name)):
        if element.bits < 8 and element.kind != "bool":
            message = f"cannot lay out {element} in shared bytes, as minitir gives each element a byte"
            raise Mismatch(message, "use an 8-bit type, and shift the elements out", rule="unsupported-construct")
    data, end = memory.reshape(-1).view(np.uint8), offset + math.prod(shape) * dtype.itemsize
    if offset < 0 or end > data.size:
        message = f"needs bytes {offset} to {end} of memory that has {data.size}"
        raise Mismatch(message, "make the tensor fit inside the memory", rule="out-of-bounds")
    return data[offset:end].view(dtype).reshape(shape)


@implements("memory.kill_storage memory.kill_tensor vm.kill_object", hints="storage tensor obj")
def kill() -> tuple[()]:
    return ()


_FIELDS: dict[str, Callable[..., int]] = {
    "ndim": lambda x, _: x.ndim,
    "shape": lambda x, axis: x.shape[axis],
    "strides": lambda x, axis: math.prod(x.shape[axis:]) // x.shape[axis],
    "dtype.bits": lambda x, _: dtype_of(x).bits,
    "dtype.lanes": lambda x, _: 1,
}


def _register_field(name: str) -> None:
    @implements(f"inspect.{name}")
    def field(tensor: Array, axis: int | None) -> int:
        if axis is not None and not 0 <= axis < tensor.ndim:
            message = f"is given axis {axis} of a tensor of shape {tensor.shape}"
            raise Mismatch(message, "count the axes from 0", rule="out-of-bounds")
        return _FIELDS[name](tensor, axis)


for _name in _FIELDS:
    _register_field(_name)
