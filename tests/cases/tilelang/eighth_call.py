"""Seven calls differ only in `n`; the eighth overruns the tile."""

import tilelang
import tilelang.language as T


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
make(1024, 64)
make(2048, 64)
make(3072, 64)
make(4096, 64)
make(5120, 64)
make(6144, 64)
make(7168, 64)
make(1024, 256)
