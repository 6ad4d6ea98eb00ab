"""CUDA's maths library, in each type."""

import tilelang
import tilelang.language as T


@T.prim_func
def exponentials(A: T.Tensor((32,), "float32"), Out: T.Tensor((4, 32), "float32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            Out[0, i] = T.exp(A[i] * 9)
            Out[1, i] = T.exp2(A[i] * 9)
            Out[2, i] = T.tanh(A[i])
            Out[3, i] = T.sigmoid(A[i] * 5)


@T.prim_func
def logarithms_and_roots(A: T.Tensor((32,), "float32"), Out: T.Tensor((5, 32), "float32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            Out[0, i] = T.log(A[i])
            Out[1, i] = T.log2(A[i])
            Out[2, i] = T.log1p(A[i])
            Out[3, i] = T.rsqrt(A[i])
            Out[4, i] = T.pow(T.abs(A[i]), 1.5)


@T.prim_func
def angles(A: T.Tensor((32,), "float32"), Out: T.Tensor((4, 32), "float32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            Out[0, i] = T.sin(A[i] * 100)
            Out[1, i] = T.cos(A[i] * 100)
            Out[2, i] = T.atan(A[i])
            Out[3, i] = T.erf(A[i])


@T.prim_func
def ties(A: T.Tensor((64,), "float32"), Out: T.Tensor((3, 64), "float32")):
    with T.Kernel(1, threads=64):
        for i in T.Parallel(64):
            halves = T.floor(A[i] * 4) / 2
            Out[0, i] = T.round(halves)
            Out[1, i] = T.trunc(halves)
            Out[2, i] = T.ceil(halves)


@T.prim_func
def sigmoid_float16(A: T.Tensor((128,), "float16"), Out: T.Tensor((128,), "float16")):
    with T.Kernel(1, threads=128):
        for i in T.Parallel(128):
            Out[i] = T.sigmoid(A[i]) - T.float16(0.5)


@T.prim_func
def functions_bfloat16(A: T.Tensor((64,), "bfloat16"), Out: T.Tensor((3, 64), "bfloat16")):
    with T.Kernel(1, threads=64):
        for i in T.Parallel(64):
            Out[0, i] = T.exp(A[i])
            Out[1, i] = T.log(T.abs(A[i]))
            Out[2, i] = T.sqrt(T.abs(A[i]))


@T.prim_func
def swish(A: T.Tensor((128,), "bfloat16"), Gate: T.Tensor((128,), "bfloat16"), Out: T.Tensor((128,), "bfloat16")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(128):
            gate = T.cast(Gate[i], "float32")
            Out[i] = gate / (1 + T.exp(-gate)) * A[i]


@tilelang.jit(pass_configs={"tl.enable_fast_math": True})
def fast_maths():
    @T.prim_func
    def main(A: T.Tensor((32,), "float32"), Out: T.Tensor((2, 32), "float32")):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(32):
                Out[0, i] = T.exp(A[i] * 20)
                Out[1, i] = T.exp2(A[i] * 10 - 126)

    return main
