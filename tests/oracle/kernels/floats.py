"""Floating-point arithmetic: where it rounds, and which products are fused with a sum."""

import tilelang.language as T


@T.prim_func
def fused_float32(A: T.Tensor((64,), "float32"), B: T.Tensor((64,), "float32"), Out: T.Tensor((64,), "float32")):
    with T.Kernel(1, threads=64):
        for i in T.Parallel(64):
            Out[i] = A[i] * B[i] + Out[i]


@T.prim_func
def difference_of_products(A: T.Tensor((4, 128), "float32"), Out: T.Tensor((128,), "float32")):
    with T.Kernel(1, threads=128):
        for i in T.Parallel(128):
            Out[i] = A[0, i] * A[1, i] - A[2, i] * A[3, i]


@T.prim_func
def scalar_float16(A: T.Tensor((128,), "float16"), B: T.Tensor((128,), "float16"), Out: T.Tensor((128,), "float16")):
    with T.Kernel(1, threads=128):
        for i in T.Parallel(128):
            Out[i] = A[i] * B[i] + Out[i]


@T.prim_func
def packed_float16(A: T.Tensor((256,), "float16"), B: T.Tensor((256,), "float16"), Out: T.Tensor((256,), "float16")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(256):
            Out[i] = A[i] * B[i] + Out[i]


@T.prim_func
def blend_bfloat16(A: T.Tensor((128,), "bfloat16"), B: T.Tensor((128,), "bfloat16"), Out: T.Tensor((128,), "bfloat16")):
    with T.Kernel(1, threads=128):
        for i in T.Parallel(128):
            Out[i] = (A[i] + B[i]) * T.bfloat16(0.3) - B[i]


@T.prim_func
def scaled_by_argument(A: T.Tensor((64,), "float16"), scale: T.float32, Out: T.Tensor((64,), "float16")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(64):
            Out[i] = A[i] * scale + 0.1


@T.prim_func
def quotient_float64(A: T.Tensor((32,), "float64"), B: T.Tensor((32,), "float64"), Out: T.Tensor((32,), "float64")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            Out[i] = (A[i] - B[i]) / (T.abs(B[i]) + 0.25)


@T.prim_func
def extremes_of_nan(A: T.Tensor((32,), "float32"), Out: T.Tensor((3, 32), "float32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            root = T.sqrt(A[i])
            Out[0, i] = T.max(root, 0.5)
            Out[1, i] = T.min(1.0, root)
            Out[2, i] = T.if_then_else(T.isnan(root), -T.infinity("float32"), root)


@T.prim_func
def pair_of_lanes(A: T.Tensor((32, 2), "bfloat16"), Out: T.Tensor((2, 32), "bfloat16")):
    with T.Kernel(1, threads=32):
        t = T.get_thread_binding()
        pair = T.bfloat16x2(A[t, 0], A[t, 1])
        squares = T.mul2(pair, pair)
        Out[0, t] = T.extract_lane(squares, 0)
        Out[1, t] = T.extract_lane(squares, 1)


@T.prim_func
def nan_minus_itself(A: T.Tensor((32,), "float32"), Out: T.Tensor((32,), "float32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            Out[i] = T.sqrt(A[i]) - T.sqrt(A[i])
