"""GEMMs on the tensor cores."""

import tilelang.language as T


@T.prim_func
def float16_into_float32(
    A: T.Tensor((16, 32), "float16"), B: T.Tensor((32, 16), "float16"), Out: T.Tensor((16, 16), "float32")
):
    with T.Kernel(1, threads=32):
        a = T.alloc_shared((16, 32), "float16")
        b = T.alloc_shared((32, 16), "float16")
        c = T.alloc_fragment((16, 16), "float32")
        T.copy(A, a)
        T.copy(B, b)
        T.gemm(a, b, c, clear_accum=True)
        T.copy(c, Out)


@T.prim_func
def float16_into_float16(
    A: T.Tensor((16, 64), "float16"), B: T.Tensor((64, 16), "float16"), Out: T.Tensor((16, 16), "float16")
):
    with T.Kernel(1, threads=32):
        a = T.alloc_shared((16, 64), "float16")
        b = T.alloc_shared((64, 16), "float16")
        c = T.alloc_fragment((16, 16), "float16")
        T.copy(A, a)
        T.copy(B, b)
        T.gemm(a, b, c, clear_accum=True)
        T.copy(c, Out)


@T.prim_func
def bfloat16_transposed_a(
    A: T.Tensor((32, 16), "bfloat16"), B: T.Tensor((32, 16), "bfloat16"), Out: T.Tensor((16, 16), "float32")
):
    with T.Kernel(1, threads=32):
        a = T.alloc_shared((32, 16), "bfloat16")
        b = T.alloc_shared((32, 16), "bfloat16")
        c = T.alloc_fragment((16, 16), "float32")
        T.copy(A, a)
        T.copy(B, b)
        T.gemm(a, b, c, transpose_A=True, clear_accum=True)
        T.copy(c, Out)


@T.prim_func
def float32_as_tfloat32(
    A: T.Tensor((16, 16), "float32"), B: T.Tensor((16, 16), "float32"), Out: T.Tensor((16, 16), "float32")
):
    with T.Kernel(1, threads=32):
        a = T.alloc_shared((16, 16), "float32")
        b = T.alloc_shared((16, 16), "float32")
        c = T.alloc_fragment((16, 16), "float32")
        T.copy(A, a)
        T.copy(B, b)
        T.gemm(a, b, c, transpose_B=True, clear_accum=True)
        T.copy(c, Out)


@T.prim_func
def int8_into_int32(A: T.Tensor((16, 64), "int8"), B: T.Tensor((16, 64), "int8"), Out: T.Tensor((16, 16), "int32")):
    with T.Kernel(1, threads=32):
        a = T.alloc_shared((16, 64), "int8")
        b = T.alloc_shared((16, 64), "int8")
        c = T.alloc_fragment((16, 16), "int32")
        T.copy(A, a)
        T.copy(B, b)
        T.gemm(a, b, c, transpose_B=True, clear_accum=True)
        T.copy(c, Out)


@T.prim_func
def float64_both_transposed(
    A: T.Tensor((16, 16), "float64"), B: T.Tensor((16, 16), "float64"), Out: T.Tensor((16, 16), "float64")
):
    with T.Kernel(1, threads=32):
        a = T.alloc_shared((16, 16), "float64")
        b = T.alloc_shared((16, 16), "float64")
        c = T.alloc_fragment((16, 16), "float64")
        T.copy(A, a)
        T.copy(B, b)
        T.gemm(a, b, c, transpose_A=True, transpose_B=True, clear_accum=True)
        T.copy(c, Out)


@T.prim_func
def ragged_and_pipelined(
    A: T.Tensor((20, 40), "float16"), B: T.Tensor((40, 24), "float16"), Out: T.Tensor((20, 24), "float16")
):
    with T.Kernel(2, threads=64) as bx:
        a = T.alloc_shared((16, 16), "float16")
        b = T.alloc_shared((16, 32), "float16")
        c = T.alloc_fragment((16, 32), "float32")
        T.clear(c)
        for step in T.Pipelined(3, num_stages=2):
            T.copy(A[bx * 16, step * 16], a)
            T.copy(B[step * 16, 0], b)
            T.gemm(a, b, c)
        T.copy(c, Out[bx * 16, 0])


@T.prim_func
def added_to_a_tile(
    A: T.Tensor((16, 32), "bfloat16"), B: T.Tensor((32, 16), "bfloat16"), Out: T.Tensor((16, 16), "float32")
):
    with T.Kernel(1, threads=32):
        a = T.alloc_fragment((16, 32), "bfloat16")
        b = T.alloc_shared((32, 16), "bfloat16")
        c = T.alloc_fragment((16, 16), "float32")
        T.copy(A, a)
        T.copy(B, b)
        T.copy(Out, c)
        T.gemm(a, b, c)
        T.copy(c, Out)
