"""Small TileLang kernels, whose sizes come from a factory or from the call."""

import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[-1])
def doubled(count, tile=8):
    assert count % 4 == 0

    @T.prim_func
    def main(X: T.Tensor((count,), "float32"), Y: T.Tensor((count,), "float32")):
        with T.Kernel(T.ceildiv(count, tile), threads=32) as block:
            for i in T.Parallel(tile):
                Y[block * tile + i] = X[block * tile + i] * 2

    return main


@tilelang.jit
def extremes(X):
    N = T.const("N")
    X: T.Tensor((N,), T.float32)
    above = T.empty((N,), T.float32)
    below = T.empty((N,), T.float32)
    with T.Kernel(1, threads=32):
        for i in T.Parallel(N):
            above[i] = T.max(X[i], 0)
            below[i] = T.min(X[i], 0)
    return above, below


def signed(negate):
    @T.prim_func
    def flip(X: T.Tensor((4,), "float32"), Y: T.Tensor((4,), "float32")):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(4):
                if negate:
                    Y[i] = -X[i]
                else:
                    Y[i] = X[i]

    return flip


def cleared(tile, unused):
    @T.prim_func
    def clear(Y: T.Tensor((8,), "float32")):
        with T.Kernel(8 // tile, threads=32) as block:
            for i in T.Parallel(tile):
                Y[block * tile + i] = 0

    return clear


@T.prim_func
def column_sums(X: T.Tensor((3, 4), "float32"), sums: T.Tensor((4,), "float32")):
    with T.Kernel(3, threads=32) as row:
        for j in T.Parallel(4):
            T.atomic_add(sums[j], X[row, j])


if __name__ == "__main__":
    doubled(16)
