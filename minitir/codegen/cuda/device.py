"""The interface that a GPU and the simulator share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from minitir.codegen.cuda.pointers import Pointer
    from minitir.codegen.numpy_types import Array
    from minitir.targets.architectures import Architecture


class KernelSource(NamedTuple):
    """One kernel of a generated module."""

    source: str
    symbol: str
    most_threads: int
    shared_bytes: int


Launcher = Callable[[int, int, Sequence["Pointer | int"]], None]  # Takes the blocks, the threads and the arguments.


class Device(Protocol):
    @property
    def architecture(self) -> Architecture: ...

    def allocate(self, size: int) -> Pointer:
        """What it holds is not defined."""

    def upload(self, address: int, content: Array) -> None:
        """`content` is a row of bytes. Like `download`, it comes after all earlier launches."""

    def download(self, address: int, content: Array) -> None: ...

    def clear(self, address: int, size: int) -> None: ...

    def load(self, entry: KernelSource) -> Launcher: ...

    def synchronize(self) -> None:
        """Wait for all work on the device, that of other libraries too."""
