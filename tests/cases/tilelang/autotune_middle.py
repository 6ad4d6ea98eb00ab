"""The middle one of three autotune configurations overruns the tile."""

import tilelang
import tilelang.language as T


@tilelang.autotune(configs=[{"tile": 32}, {"tile": 256}, {"tile": 64}])
@tilelang.jit
def make(n, tile=64):
    @T.prim_func
    def main(A: T.Tensor((n,), "float32"), B: T.Tensor((n,), "float32")):
        with T.Kernel(T.ceildiv(n, tile), threads=64) as bx:
            s = T.alloc_shared((128,), "float32")
            for i in T.Parallel(tile):
                s[i] = A[bx * tile + i]  # expect: out-of-bounds
            for i in T.Parallel(tile):
                B[bx * tile + i] = s[i]
    return main
make(1024)
