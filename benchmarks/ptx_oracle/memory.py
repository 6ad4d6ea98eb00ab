"""One address space, made of regions that lie far apart. Shared memory is region 0, so `cvta` changes nothing."""

import numpy as np

from .errors import Fault

POISON = 0xFF  # NaN in every float type, and -1 as an integer.
REGION_BITS = 40


class Memory:
    def __init__(self, shared_bytes: int) -> None:
        self.bytes = np.empty(0, np.uint8)
        self.starts = self.sizes = np.empty(0, np.int64)
        self.allocate(shared_bytes)

    def allocate(self, size: int, contents: bytes = b"", count: int = 1) -> np.ndarray:
        """Adds `count` regions, and returns their addresses."""
        region = np.frombuffer(contents.ljust(size, bytes([POISON])), np.uint8)
        self.starts = np.append(self.starts, len(self.bytes) + size * np.arange(count))
        self.sizes = np.append(self.sizes, [size] * count)
        self.bytes = np.append(self.bytes, np.tile(region, count))
        return np.arange(len(self.sizes) - count, len(self.sizes)) << REGION_BITS

    def region(self, address: int) -> np.ndarray:
        """The bytes of the region that starts at an address."""
        index = address >> REGION_BITS
        return self.bytes[self.starts[index] :][: self.sizes[index]]

    def locate(self, addresses: np.ndarray, size: int, alignment: int | None = None) -> np.ndarray:
        """For each address, a row with the indices in `bytes` of an access."""
        regions, offsets = addresses >> REGION_BITS, addresses & (1 << REGION_BITS) - 1
        outside = (
            (regions < 0) | (regions >= len(self.sizes)) | (offsets + size > self.sizes.take(regions, mode="clip"))
        )
        if outside.any():
            raise Fault(f"illegal address {addresses[outside][0]:#x}")
        if (offsets % (alignment or size)).any():
            raise Fault("misaligned address")
        return (self.starts[regions] + offsets)[:, None] + np.arange(size)

    def load(self, addresses: np.ndarray, bits: int, count: int = 1) -> np.ndarray:
        """`count` words from each address, as an array of the shape (count, addresses)."""
        return self.bytes[self.locate(addresses, count * bits // 8)].view(f"u{bits // 8}").T.astype(np.int64)

    def store(self, addresses: np.ndarray, bits: int, words: np.ndarray) -> None:
        """The reverse of `load`. Where addresses are equal, the last one wins."""
        data = np.ascontiguousarray(words.T, f"u{bits // 8}").view(np.uint8)
        self.bytes[self.locate(addresses, data.shape[1])] = data
