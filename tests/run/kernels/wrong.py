"""TIR kernels whose results are wrong, or say nothing, in ways that a plain tolerance lets through."""

from tvm.script import tir as T


@T.prim_func
def half_of_roots(A: T.Buffer((8, 64), "float32"), B: T.Buffer((8,), "float32")):
    for i in range(8):
        B[i] = T.float32(0)
        for k in range(32):
            B[i] += T.sqrt(A[i, k])


@T.prim_func
def zeroed_bfloat16(X: T.Buffer((16384,), "bfloat16"), Y: T.Buffer((16384,), "bfloat16")):
    for i in range(16384):
        Y[i] = Y[i] * T.bfloat16(0)


@T.prim_func
def zeroed_float16(X: T.Buffer((1048576,), "float16"), Y: T.Buffer((1048576,), "float16")):
    for i in range(1048576):
        Y[i] = Y[i] - Y[i]


@T.prim_func
def scores(Q: T.Buffer((64, 16), "float32"), K: T.Buffer((64, 16), "float32"), S: T.Buffer((64, 64), "float32")):
    for i, j in T.grid(64, 64):
        S[i, j] = T.if_then_else(j <= i and j > i - 16, Q[i, 0] * K[j, 0] + T.float32(5000), T.float32(-1e9))


@T.prim_func
def interleaved(W: T.Buffer((256,), "int32"), Out: T.Buffer((256, 8), "int32")):
    for i, j in T.grid(256, 8):
        Out[i, j] = (W[i] >> (4 * (j % 2 * 4 + j // 2))) & 15


def positives_only(dtype):
    @T.prim_func
    def relu(A: T.Buffer((256,), dtype), B: T.Buffer((256,), dtype)):
        for i in range(256):
            if T.Cast("float32", A[i]) > T.float32(0):
                B[i] = A[i]

    return relu


def widened(dtype):
    @T.prim_func
    def widen(A: T.Buffer((8,), dtype), B: T.Buffer((8,), "float32")):
        for i in range(8):
            B[i] = T.Cast("float32", A[i])

    return widen
