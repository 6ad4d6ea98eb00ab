"""Arrays in a GPU's memory, and the way there and back for those that are not."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, TypeVar

import numpy as np

from minitir.codegen.cuda.machine import Machine
from minitir.codegen.cuda.pointers import Pointer, host_bytes
from minitir.codegen.numpy_types import Array
from minitir.diagnostics.errors import MinitirError
from minitir.runtime import dlpack
from minitir.runtime.parameters import ArrayLayout

K = TypeVar("K")

_ALIGNMENT = 16


class _Flags(NamedTuple):
    c_contiguous: bool
    aligned: bool
    writeable: bool


@dataclass(frozen=True)
class DeviceArray:
    """It describes itself as a NumPy array does, so that a signature can check it."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    owner: object  # It keeps the memory alive.
    is_writable: bool = True
    device: int | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def flags(self) -> _Flags:
        axes = zip(self.shape, self.strides, _compact(self.shape, self.dtype), strict=True)
        is_compact = not self.size or all(size == 1 or step == compact for size, step, compact in axes)
        return _Flags(is_compact, self.address % self.itemsize == 0, self.is_writable)

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        """A type that NumPy lacks goes as the integer of its width."""
        name = self.dtype.str if self.dtype.type.__module__ == "numpy" else np.dtype(f"i{self.itemsize}").str
        data = (self.address if self.size else 0, not self.is_writable)
        return {"version": 3, "shape": self.shape, "strides": self.strides, "typestr": name, "data": data}


def _compact(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, ...]:
    return tuple(prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape)))


def on_device(value: Any, name: str) -> DeviceArray | None:
    """`value`, without a copy, if it is in a GPU's memory. DLPack comes first, since it knows the narrow types."""
    if hasattr(value, "__dlpack_device__"):
        kind, device = dlpack.device_of(value, name)
        if kind not in dlpack.CUDA_DEVICES:
            return None
        tensor = dlpack.exported(value, name)
        strides = tensor.strides or _compact(tensor.shape, tensor.dtype)
        return DeviceArray(
            tensor.address, tensor.shape, strides, tensor.dtype, tensor.owner, tensor.is_writable, device
        )
    if (interface := getattr(value, "__cuda_array_interface__", None)) is None:
        return None
    if interface.get("mask") is not None:
        raise MinitirError(f"`{name}` has a mask, which no kernel takes")
    shape, dtype, (address, is_read_only) = tuple(interface["shape"]), np.dtype(interface["typestr"]), interface["data"]
    strides = tuple(interface.get("strides") or _compact(shape, dtype))
    return DeviceArray(address, shape, strides, dtype, value, not is_read_only)


def zeros(machine: Machine, layout: ArrayLayout) -> DeviceArray:
    memory = machine.allocate(layout.nbytes)
    machine.clear(memory.address, memory.size)
    strides = layout.strides or _compact(layout.shape, layout.dtype)
    return DeviceArray(memory.address, layout.shape, strides, layout.dtype, memory)


def in_library_of(given: Iterable[object], array: DeviceArray) -> Any:
    """A tensor of PyTorch or an array of CuPy if one of `given` is, and otherwise one of numba-cuda."""
    torch, cupy, kinds = sys.modules.get("torch"), sys.modules.get("cupy"), {type(each) for each in given}
    if torch and any(issubclass(kind, torch.Tensor) for kind in kinds):
        tensor = torch.as_tensor(array, device="cuda")
        return tensor.view(getattr(torch, array.dtype.name, tensor.dtype))
    if cupy and any(issubclass(kind, cupy.ndarray) for kind in kinds):
        return cupy.asarray(array)
    from numba import cuda

    return cuda.as_cuda_array(array)


def extent(array: Array | DeviceArray) -> range:
    """Its addresses, from the first element to the last. No stride is negative."""
    start = array.address if isinstance(array, DeviceArray) else array.ctypes.data
    return range(start, start + ArrayLayout(array.shape, array.strides, array.dtype).nbytes)


def overlap(one: range, other: range) -> bool:
    return max(one.start, other.start) < min(one.stop, other.stop)


def placed(machine: Machine, arrays: Mapping[K, Array | DeviceArray]) -> dict[K, Pointer]:
    """Where each array is on the machine. Those of the host are copied there, and overlap there as they do here."""
    extents = {key: extent(array) for key, array in arrays.items()}
    pointers = {
        key: Pointer(machine, array.address, len(extents[key]), array)
        for key, array in arrays.items()
        if isinstance(array, DeviceArray)
    }
    groups: list[tuple[range, list[K]]] = []
    for key in sorted((key for key in arrays if key not in pointers), key=lambda key: extents[key].start):
        own = extents[key]
        if groups and own.start < groups[-1][0].stop:
            whole, keys = groups[-1]
            groups[-1] = range(whole.start, max(whole.stop, own.stop)), [*keys, key]
        else:
            groups.append((own, [key]))
    for whole, keys in groups:
        skew = whole.start % _ALIGNMENT if len(keys) > 1 else 0
        memory = machine.allocate(skew + len(whole)).advanced(skew)
        if whole:
            machine.upload(memory.address, host_bytes(whole.start, len(whole)))
        pointers.update((key, memory.advanced(extents[key].start - whole.start, len(extents[key]))) for key in keys)
    return pointers


def fetch(machine: Machine, arrays: Collection[tuple[Array | DeviceArray, Pointer]]) -> None:
    for array, pointer in arrays:
        if not isinstance(array, DeviceArray) and pointer.size:
            machine.download(pointer.address, host_bytes(array.ctypes.data, pointer.size))
