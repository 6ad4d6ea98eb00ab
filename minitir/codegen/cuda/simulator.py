"""Numba's simulator as a machine. It runs one block at a time, with a Python thread for each of its threads."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from minitir.architectures import WARP, Architecture
from minitir.codegen.cuda import toolkit, twins
from minitir.codegen.cuda.machine import Entry, Launcher
from minitir.codegen.cuda.modules import TWINS, functions_of
from minitir.codegen.cuda.pointers import DirectPointer, Pointer, host_bytes
from minitir.codegen.memory import require_memory

if TYPE_CHECKING:
    from minitir.codegen.arrays import Array

_GARBAGE = 0xFF  # As a float it is a NaN, so a read of what was never stored shows.
_ONE_LAUNCH_AT_A_TIME = threading.Lock()
_SECONDS_BETWEEN_THREADS = 1e-4


class _Aborted(Exception):
    """Has the simulator end the other threads. It would reword the real exception."""


class Simulator:
    def __init__(self, architecture: Architecture) -> None:
        toolkit.require_extra()
        self.architecture = architecture

    def allocate(self, size: int) -> Pointer:
        require_memory(size, "cuda-sim")
        memory = np.full(size, _GARBAGE, np.uint8)
        return DirectPointer(self, memory.ctypes.data, size, memory)

    def upload(self, address: int, content: Array) -> None:
        host_bytes(address, content.size)[:] = content

    def download(self, address: int, content: Array) -> None:
        content[:] = host_bytes(address, content.size)

    def clear(self, address: int, size: int) -> None:
        host_bytes(address, size)[:] = 0

    def synchronize(self) -> None:
        """A launch has ended when it returns."""

    def load(self, entry: Entry) -> Launcher:
        from numba.cuda.simulator.kernel import FakeCUDAKernel

        function = functions_of(entry.source, TWINS)[entry.symbol]
        in_thread = FakeCUDAKernel(function, device=True)  # Its calls see the simulator's `cuda`.

        def launch(blocks: int, threads: int, args: Sequence[Pointer | int]) -> None:
            surroundings = _Launch(self, entry.shared_bytes)
            with _ONE_LAUNCH_AT_A_TIME, _quick_switches(), suppress(_Aborted):
                FakeCUDAKernel(lambda: surroundings.run(in_thread, args), device=False)[blocks, threads]()
            if surroundings.errors:
                raise surroundings.errors[0]

        return launch


class _Launch:
    """The surroundings of its threads."""

    def __init__(self, simulator: Simulator, shared_bytes: int) -> None:
        self.errors: list[Exception] = []
        self._simulator = simulator
        self._shared_bytes = shared_bytes
        self._shared: dict[int, Pointer] = {}
        self._offers: dict[int, Any] = {}
        self._lock = threading.Lock()

    def run(self, kernel: Callable[..., None], args: Sequence[Pointer | int]) -> None:
        twins.running.surroundings = self
        try:
            with np.errstate(all="ignore"), suppress(twins.Stopped):
                kernel(*args)
        except Exception as error:
            self.errors.append(error)
            raise _Aborted from None

    def position(self) -> tuple[int, int]:
        thread: Any = threading.current_thread()
        return int(thread.blockIdx.x), int(thread.threadIdx.x)

    def shared_memory(self) -> Pointer:
        block, _ = self.position()
        with self._lock:
            if block not in self._shared:
                self._shared = {block: self._simulator.allocate(self._shared_bytes)}
            return self._shared[block]

    def local_memory(self, size: int) -> Pointer:
        return self._simulator.allocate(size)

    def exchange(self, value: Any, lane: int) -> Any:
        """The simulator has no shuffles. In lockstep all threads of the block come here, so its barrier will do."""
        thread: Any = threading.current_thread()
        _, number = self.position()
        self._offers[number] = value
        thread.syncthreads()
        taken = self._offers.get(number - number % WARP + lane, value)
        thread.syncthreads()
        return taken


@contextmanager
def _quick_switches() -> Iterator[None]:
    """The simulator's own thread spins while it waits, and by default would keep the others out for 5 ms at a time."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(_SECONDS_BETWEEN_THREADS)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
