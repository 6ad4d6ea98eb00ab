"""Pointers for code that runs as plain Python: the host's function, and the simulator's threads."""

from __future__ import annotations

import ctypes
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from minitir.diagnostics.errors import MinitirError

if TYPE_CHECKING:
    from minitir.codegen.numpy_types import Array


class DeviceMemory(Protocol):
    def upload(self, address: int, content: Array) -> None:
        """`content` is a row of bytes. Like `download`, it comes after all earlier launches."""

    def download(self, address: int, content: Array) -> None: ...


class StrayAccess(MinitirError):
    def __init__(self) -> None:
        super().__init__("the kernel reached outside its memory; run it with the sanitizer to see where")


def host_bytes(address: int, size: int) -> Array:
    memory: Any = (ctypes.c_uint8 * size).from_address(address)
    return np.frombuffer(memory, np.uint8) if size else np.zeros(0, np.uint8)


class Pointer:
    """`size` bytes of a device's memory, as elements of `unit`. Integers are Python's, and are stored wrapped."""

    def __init__(self, device: DeviceMemory, address: int, size: int, owner: object, unit: str = "uint8") -> None:
        self.address, self.size, self.unit = address, size, np.dtype(unit)
        self._length = max(size, 0) // self.unit.itemsize
        self._device = device
        self._owner = owner  # It keeps the memory alive.

    def viewed(self, unit: str) -> Pointer:
        return type(self)(self._device, self.address, self.size, self._owner, unit)

    def advanced(self, count: int, size: int | None = None) -> Pointer:
        step = count * self.unit.itemsize
        size = self.size - step if size is None else size
        return type(self)(self._device, self.address + step, size, self._owner, self.unit.char)

    def __getitem__(self, index: int) -> Any:
        item = np.empty(1, self.unit)
        self._device.download(self.address + self._inside(index) * item.itemsize, item.view(np.uint8))
        return item[0] if self.unit.kind == "f" else item.item()

    def __setitem__(self, index: int, value: Any) -> None:
        item = np.array([value], self.unit) if self.unit.kind == "f" else np.array([int(value)]).astype(self.unit)
        self._device.upload(self.address + self._inside(index) * item.itemsize, item.view(np.uint8))

    def _inside(self, index: int) -> int:
        if not 0 <= index < self._length:
            raise StrayAccess
        return index


class DirectPointer(Pointer):
    """To memory of this process, which needs no copies. The simulator spends most of its time here."""

    def __init__(self, device: DeviceMemory, address: int, size: int, owner: object, unit: str = "uint8") -> None:
        super().__init__(device, address, size, owner, unit)
        self._is_float = self.unit.kind == "f"
        items: Any = (_c_type(self.unit) * self._length).from_address(address)
        self._items: Any = np.frombuffer(items, self.unit) if self._is_float and self._length else items

    def __getitem__(self, index: int) -> Any:
        if 0 <= index < self._length:
            return self._items[index]
        raise StrayAccess

    def __setitem__(self, index: int, value: Any) -> None:
        if not 0 <= index < self._length:
            raise StrayAccess
        self._items[index] = value if self._is_float else int(value)


_c_type = cache(np.ctypeslib.as_ctypes_type)
