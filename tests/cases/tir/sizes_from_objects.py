"""Both extents are 256: one comes through `__dict__`, the other through `replace` and `__post_init__`."""

from dataclasses import dataclass, replace

from tvm.script import tir as T


class Options:
    def __init__(self, **given):
        self.tile = 64
        self.__dict__.update(given)


@dataclass
class Tiling:
    warps: int = 2
    threads: int = 0

    def __post_init__(self):
        self.threads = self.warps * 32


TILE = Options(tile=256).tile
THREADS = replace(Tiling(), warps=8).threads


@T.prim_func
def fill(A: T.Buffer((128,), "int32"), B: T.Buffer((128,), "int32")):
    for i in range(TILE):
        A[i] = 0  # expect: out-of-bounds
    for i in range(THREADS):
        B[i] = 0  # expect: out-of-bounds
