"""The limits of NVIDIA's GPUs.

Sources:
- `cuda/__device/arch_traits.h` of NVIDIA's CCCL 3.5: `max_threads_per_block`, `max_block_dim_*`, `max_grid_dim_*`,
  `max_shared_memory_per_block` and `max_shared_memory_per_block_optin`. The last is a multiprocessor's shared memory,
  less the 1 KiB that the driver reserves for each block from sm_80 on.
- `cuda_occupancy.h` of CUDA 13.0, `cudaOccAlignUpShmemSizeVoltaPlus`: the same sizes, and those of sm_72 and sm_101.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from minitir.diagnostics.errors import MinitirError

KIB = 1024
WARP = 32
WARPS_IN_GROUP = 4
WARP_ROWS, WARP_COLUMNS = 16, 8  # A warp's part of a GEMM's accumulator has a multiple of each.
MAX_THREADS = 1024
DEFAULT_ARCHITECTURE = "sm_80"  # What code is made for where there is no GPU to ask.
MAX_EXTENTS = {
    "threadIdx.x": 1024,
    "threadIdx.y": 1024,
    "threadIdx.z": 64,
    "blockIdx.x": 2**31 - 1,
    "blockIdx.y": 65535,
    "blockIdx.z": 65535,
}

_SHARED_KIB = {
    70: 96, 72: 96, 75: 64, 80: 163, 86: 99, 87: 163, 88: 99, 89: 99, 90: 227,
    100: 227, 101: 227, 103: 227, 107: 227, 110: 227, 120: 99, 121: 99,
}  # fmt: skip


class Architecture(NamedTuple):
    name: str
    capability: int
    shared_memory: int  # The most bytes that a block can ask for.

    @property
    def static_shared_memory(self) -> int:
        """The most bytes that can be declared with a fixed size. `ptxas` lifts the limit for targets such as sm_90a."""
        return 48 * KIB if self.capability < 90 else self.shared_memory


ANY_NVIDIA = Architecture("an NVIDIA GPU", max(_SHARED_KIB), max(_SHARED_KIB.values()) * KIB)


def architecture(name: str) -> Architecture:
    """A suffix, as in `sm_90a`, changes no limit."""
    found = re.fullmatch(r"sm_?(\d{2,3})[af]?", name) if isinstance(name, str) else None
    if not found or (capability := int(found[1])) not in _SHARED_KIB:
        known = ", ".join(f"sm_{capability}" for capability in _SHARED_KIB)
        raise MinitirError(f"there is no architecture `{name}`; there are {known}")
    return Architecture(name, capability, _SHARED_KIB[capability] * KIB)


def size_text(size: int) -> str:
    return f"{size} bytes" if size < KIB else f"{size / KIB:.1f}".removesuffix(".0") + " KiB"


def exact_size_text(size: int) -> str:
    return f"{size} bytes" if size < KIB else f"{size} bytes ({size_text(size)})"
