"""A tiled half-precision product for `run_speed.py`."""

import tilelang.language as T


@T.prim_func
def gemm(
    A: T.Tensor((1024, 1024), "float16"), B: T.Tensor((1024, 1024), "float16"), C: T.Tensor((1024, 1024), "float16")
):
    with T.Kernel(8, 8, threads=128) as (across, down):
        left = T.alloc_shared((128, 32), "float16")
        right = T.alloc_shared((32, 128), "float16")
        total = T.alloc_fragment((128, 128), "float32")
        T.clear(total)
        for step in T.Pipelined(32, num_stages=3):
            T.copy(A[down * 128, step * 32], left)
            T.copy(B[step * 32, across * 128], right)
            T.gemm(left, right, total)
        T.copy(total, C[down * 128, across * 128])
