"""A real GPU as a device. This is all of the code that needs one.

numba-cuda provides the context, memory and copies. Its own launch cannot ask for more than 48 KiB of shared memory, so
kernels are loaded and launched through the driver's bindings, which it is built on.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from minitir.codegen.cuda import toolkit
from minitir.codegen.cuda.device import KernelSource, Launcher
from minitir.codegen.cuda.pointers import Pointer
from minitir.diagnostics.errors import MinitirError
from minitir.targets.architectures import Architecture

if TYPE_CHECKING:
    from minitir.codegen.numpy_types import Array

_INSTEAD = "use `--target cpu`, or `--target cuda-sim` for the same code at small sizes"
_DEFAULT_STREAM = 0


class Gpu:
    """The one that numba-cuda has selected."""

    def __init__(self) -> None:
        toolkit.require_extra()
        from numba import cuda

        if not cuda.config.ENABLE_CUDASIM and not cuda.is_available() and cuda.cuda_error():
            cause = toolkit.one_line(cuda.cuda_error())
            missing = "NVIDIA's driver is not installed" if "cannot be found" in cause else f"none is usable ({cause})"
            raise MinitirError(f"the `cuda` target needs an NVIDIA GPU, and {missing}; {_INSTEAD}")
        toolkit.require_compiler()
        from cuda.bindings import driver

        self._cuda, self._driver = cuda, driver
        toolkit.require_support(_result(driver.cuDriverGetVersion()) // 1000)
        try:
            device = cuda.current_context().device
            major, minor = device.compute_capability
            self.number: int = device.id
            shared = device.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
        except Exception as error:  # Such as of a GPU that is taken. cuda.core does not export the class of its errors.
            cause = toolkit.one_line(error)
            raise MinitirError(f"the GPU cannot be used ({cause}); {_INSTEAD}") from None
        self.architecture = Architecture(f"sm_{major}{minor}", 10 * major + minor, shared)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (self._cuda.CudaSupportError, self._cuda.cudadrv.error.CudaDriverError) as error:
            raise MinitirError(f"the GPU reports an error: {toolkit.one_line(error)}") from None

    def holder_of(self, address: int) -> int | None:
        """The number of the GPU whose memory this is. None if it is no GPU's."""
        ordinal = self._driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        returned = self._driver.cuPointerGetAttribute(ordinal, address)
        return None if returned[0] == self._driver.CUresult.CUDA_ERROR_INVALID_VALUE else int(_result(returned))

    def allocate(self, size: int) -> Pointer:
        with self._reporting():
            memory = self._cuda.device_array(size, np.uint8)
        return Pointer(self, memory.__cuda_array_interface__["data"][0], size, memory)

    def _bytes_at(self, address: int, size: int) -> Any:
        interface = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (address, False)}
        return self._cuda.from_cuda_array_interface(interface)

    def upload(self, address: int, content: Array) -> None:
        with self._reporting():
            self._bytes_at(address, content.size).copy_to_device(content)

    def download(self, address: int, content: Array) -> None:
        with self._reporting():
            self._bytes_at(address, content.size).copy_to_host(content)

    def clear(self, address: int, size: int) -> None:
        if size:
            _result(self._driver.cuMemsetD8(address, 0, size))

    def synchronize(self) -> None:
        with self._reporting():
            if (current := self._cuda.current_context().device.id) != self.number:
                raise MinitirError(f"the current GPU is {current}, and this kernel was compiled for GPU {self.number}")
            self._cuda.synchronize()

    def load(self, entry: KernelSource) -> Launcher:
        ptx, driver = toolkit.ptx_of(entry, self.architecture), self._driver
        module = _result(driver.cuModuleLoadData(toolkit.cubin_of(ptx, self.architecture)))
        function = _result(driver.cuModuleGetFunction(module, toolkit.entry_name(ptx).encode()))
        most_shared = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        _result(driver.cuFuncSetAttribute(function, most_shared, entry.shared_bytes))

        def launch(blocks: int, threads: int, args: Sequence[Pointer | int]) -> None:
            words = np.array([arg.address if isinstance(arg, Pointer) else arg for arg in args], np.int64)
            addresses = words.ctypes.data + words.itemsize * np.arange(words.size, dtype=np.int64)
            sizes = (blocks, 1, 1, threads, 1, 1, entry.shared_bytes)
            _result(driver.cuLaunchKernel(function, *sizes, _DEFAULT_STREAM, addresses.ctypes.data, 0))

        weakref.finalize(launch, driver.cuModuleUnload, module).atexit = False
        return launch


def _result(returned: tuple[Any, ...]) -> Any:
    status, *results = returned
    if status != 0:
        raise MinitirError(f"the GPU reports an error: {status.name}")
    return results[0] if results else None
