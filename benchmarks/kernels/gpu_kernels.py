"""The kernels that `gpu.py` times."""

import tilelang
import tilelang.language as T


@tilelang.jit
def gemm(size, tile=128, depth=32):
    @T.prim_func
    def main(
        A: T.Tensor((size, size), "float32"), B: T.Tensor((size, size), "float32"), C: T.Tensor((size, size), "float32")
    ):
        with T.Kernel(T.ceildiv(size, tile), T.ceildiv(size, tile), threads=256) as (across, down):
            left = T.alloc_shared((tile, depth), "float32")
            right = T.alloc_shared((depth, tile), "float32")
            total = T.alloc_fragment((tile, tile), "float32")
            T.clear(total)
            for step in T.Pipelined(T.ceildiv(size, depth), num_stages=2):
                T.copy(A[down * tile, step * depth], left)
                T.copy(B[step * depth, across * tile], right)
                T.gemm(left, right, total)
            T.copy(total, C[down * tile, across * tile])

    return main


@tilelang.jit
def softmax(rows, columns):
    @T.prim_func
    def main(A: T.Tensor((rows, columns), "float32"), Out: T.Tensor((rows, columns), "float32")):
        with T.Kernel(rows, threads=256) as row:
            scores = T.alloc_fragment((1, columns), "float32")
            peak = T.alloc_fragment((1,), "float32")
            total = T.alloc_fragment((1,), "float32")
            T.copy(A[row, 0], scores)
            T.reduce_max(scores, peak, dim=1)
            for i, j in T.Parallel(1, columns):
                scores[i, j] = T.exp(scores[i, j] - peak[i])
            T.reduce_sum(scores, total, dim=1)
            for i, j in T.Parallel(1, columns):
                Out[row + i, j] = scores[i, j] / total[i]

    return main


@tilelang.jit
def add(length, chunk=1024):
    @T.prim_func
    def main(A: T.Tensor((length,), "float32"), B: T.Tensor((length,), "float32"), C: T.Tensor((length,), "float32")):
        with T.Kernel(T.ceildiv(length, chunk), threads=256) as block:
            for i in T.Parallel(chunk):
                C[block * chunk + i] = A[block * chunk + i] + B[block * chunk + i]

    return main
