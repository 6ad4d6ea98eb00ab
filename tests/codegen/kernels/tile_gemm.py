"""`C = A @ B` in tiles. The sizes need not be multiples of the tile's."""

import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[-1])
def gemm(M=100, N=72, K=80, tile=32, depth=16, dtype="float16"):
    @T.prim_func
    def main(A: T.Tensor((M, K), dtype), B: T.Tensor((K, N), dtype), C: T.Tensor((M, N), dtype)):
        with T.Kernel(T.ceildiv(N, tile), T.ceildiv(M, tile), threads=64) as (across, down):
            left = T.alloc_shared((tile, depth), dtype)
            right = T.alloc_shared((depth, tile), dtype)
            total = T.alloc_fragment((tile, tile), "float32")
            T.use_swizzle(panel_size=4)
            T.clear(total)
            for step in T.Pipelined(T.ceildiv(K, depth), num_stages=2):
                T.copy(A[down * tile, step * depth], left)
                T.copy(B[step * depth, across * tile], right)
                T.gemm(left, right, total)
            T.copy(total, C[down * tile, across * tile])

    return main
