"""The last of thirteen host arms chooses too large a tile."""

import tilelang
import tilelang.language as T


@tilelang.jit
def make(mode):
    if mode == 'm0':
        tile = 8
    elif mode == 'm1':
        tile = 16
    elif mode == 'm2':
        tile = 24
    elif mode == 'm3':
        tile = 32
    elif mode == 'm4':
        tile = 40
    elif mode == 'm5':
        tile = 48
    elif mode == 'm6':
        tile = 56
    elif mode == 'm7':
        tile = 64
    elif mode == 'm8':
        tile = 72
    elif mode == 'm9':
        tile = 80
    elif mode == 'm10':
        tile = 88
    elif mode == 'm11':
        tile = 96
    else:
        tile = 256
    @T.prim_func
    def main(A: T.Tensor((1024,), "float32"), B: T.Tensor((1024,), "float32")):
        with T.Kernel(1, threads=64) as bx:
            s = T.alloc_shared((128,), "float32")
            for i in T.Parallel(tile):
                s[i] = A[i]  # expect: out-of-bounds (warning)
            for i in T.Parallel(tile):
                B[i] = s[i]
    return main
