"""Numba's simulator as a device. It runs one block at a time, with a Python thread for each of its threads."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from minitir.codegen.cuda import python_prelude, toolkit
from minitir.codegen.cuda.device import KernelSource, Launcher
from minitir.codegen.cuda.modules import PYTHON_PRELUDE, functions_of
from minitir.codegen.cuda.pointers import DirectPointer, Pointer, host_bytes
from minitir.system.resources import require_memory
from minitir.targets.architectures import WARP, Architecture

if TYPE_CHECKING:
    from minitir.codegen.numpy_types import Array

_GARBAGE = 0xFF  # As a float it is a NaN, so a read of what was never stored shows.
_ONE_LAUNCH_AT_A_TIME = threading.Lock()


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

    def load(self, entry: KernelSource) -> Launcher:
        from numba.cuda.simulator.kernel import FakeCUDAKernel

        function = functions_of(entry.source, PYTHON_PRELUDE)[entry.symbol]
        in_thread = FakeCUDAKernel(function, device=True)  # Its calls see the simulator's `cuda`.

        def launch(blocks: int, threads: int, args: Sequence[Pointer | int]) -> None:
            running = _Launch(self, threads, entry.shared_bytes)
            try:
                with _ONE_LAUNCH_AT_A_TIME:
                    FakeCUDAKernel(lambda: running.run(in_thread, args), device=False)[blocks, threads]()
            finally:
                running.is_over = True
            if running.error:
                raise running.error

        return launch


class _Block:
    """Its threads run round-robin: each as far as the next barrier, where it wakes the next one that has not left."""

    def __init__(self, threads: int, shared: Pointer) -> None:
        self.shared = shared
        self.offers: dict[int, Any] = {}
        self._waiting = deque(range(threads))
        self._wakeups = [threading.Lock() for _ in range(threads)]
        for wakeup in self._wakeups[1:]:
            wakeup.acquire()

    def wait(self, thread: int) -> None:
        self._wakeups[thread].acquire()

    def yield_to_next(self, comes_back: bool) -> None:
        own = self._waiting.popleft()
        self._waiting.extend([own] * comes_back)
        if self._waiting:
            self._wakeups[self._waiting[0]].release()


class _Launch:
    """The surroundings of its threads.

    The simulator lets them all run at once, and spins while it waits for them, which takes a hundred times as long as
    the work. So each thread is given a round-robin barrier, and the spinning waits for it to end instead.
    """

    def __init__(self, simulator: Simulator, threads: int, shared_bytes: int) -> None:
        self.error: Exception | None = None
        self.is_over = False
        self._simulator = simulator
        self._threads, self._shared_bytes = threads, shared_bytes
        self._blocks: dict[int, _Block] = {}
        self._lock = threading.Lock()

    def run(self, kernel: Callable[..., None], args: Sequence[Pointer | int]) -> None:
        thread: Any = threading.current_thread()
        thread.syncthreads, thread.is_alive = self._barrier, thread.join
        python_prelude.running.surroundings = self
        block = self._block()
        try:
            block.wait(self.position()[1])
            with np.errstate(all="ignore"), suppress(python_prelude.Stopped):
                if not self.is_over:
                    kernel(*args)
        except Exception as error:
            self.error, self.is_over = error, True
        finally:
            block.yield_to_next(comes_back=False)

    def _block(self) -> _Block:
        number, _ = self.position()
        with self._lock:
            if number not in self._blocks:
                self._blocks = {number: _Block(self._threads, self._simulator.allocate(self._shared_bytes))}
            return self._blocks[number]

    def _barrier(self) -> None:
        block = self._block()
        block.yield_to_next(comes_back=True)
        block.wait(self.position()[1])
        if self.is_over:
            raise python_prelude.Stopped

    def position(self) -> tuple[int, int]:
        thread: Any = threading.current_thread()
        return int(thread.blockIdx.x), int(thread.threadIdx.x)

    def shared_memory(self) -> Pointer:
        return self._block().shared

    def local_memory(self, size: int) -> Pointer:
        return self._simulator.allocate(size)

    def exchange(self, value: Any, lane: int) -> Any:
        """The simulator has no shuffles. In lockstep all threads of the block come here, so a barrier will do."""
        offers, (_, thread) = self._block().offers, self.position()
        offers[thread] = value
        self._barrier()
        taken = offers.get(thread - thread % WARP + lane, value)
        self._barrier()
        return taken
