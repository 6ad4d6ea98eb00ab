"""Layers of a network, in which several kinds of operation meet."""

import tilelang.language as T


@T.prim_func
def softmax(X: T.Tensor((4, 64), "float32"), Out: T.Tensor((4, 64), "float32")):
    with T.Kernel(1, threads=64):
        x = T.alloc_fragment((4, 64), "float32")
        top = T.alloc_fragment((4,), "float32")
        total = T.alloc_fragment((4,), "float32")
        T.copy(X, x)
        T.reduce_max(x, top, dim=1)
        for i, j in T.Parallel(4, 64):
            x[i, j] = T.exp(x[i, j] - top[i])
        T.reduce_sum(x, total, dim=1)
        for i, j in T.Parallel(4, 64):
            Out[i, j] = x[i, j] / total[i]


@T.prim_func
def rms_norm(X: T.Tensor((3, 64), "bfloat16"), Weight: T.Tensor((64,), "bfloat16"), Out: T.Tensor((3, 64), "bfloat16")):
    with T.Kernel(2, threads=32) as bx:
        x = T.alloc_fragment((2, 64), "float32")
        squares = T.alloc_fragment((2, 64), "float32")
        total = T.alloc_fragment((2,), "float32")
        T.copy(X[bx * 2, 0], x)
        for i, j in T.Parallel(2, 64):
            squares[i, j] = x[i, j] * x[i, j]
        T.reduce_sum(squares, total, dim=1)
        for i, j in T.Parallel(2, 64):
            Out[bx * 2 + i, j] = x[i, j] * T.rsqrt(total[i] / 64 + 1e-6) * Weight[j]


@T.prim_func
def quantize_rows(
    X: T.Tensor((4, 64), "bfloat16"), Out: T.Tensor((4, 64), "float8_e4m3fn"), Scale: T.Tensor((4,), "float32")
):
    with T.Kernel(1, threads=32):
        x = T.alloc_fragment((4, 64), "float32")
        scale = T.alloc_fragment((4,), "float32")
        T.copy(X, x)
        T.reduce_absmax(x, scale, dim=1)
        for i in T.Parallel(4):
            scale[i] = T.max(scale[i], 1e-4) / 448
        for i, j in T.Parallel(4, 64):
            Out[i, j] = T.clamp(x[i, j] / scale[i], -448, 448)
        T.copy(scale, Scale)


@T.prim_func
def causal_attention(QKV: T.Tensor((3, 16, 16), "float16"), Out: T.Tensor((16, 16), "float16")):
    with T.Kernel(1, threads=32):
        q = T.alloc_shared((16, 16), "float16")
        k = T.alloc_shared((16, 16), "float16")
        v = T.alloc_shared((16, 16), "float16")
        scores = T.alloc_fragment((16, 16), "float32")
        weights = T.alloc_fragment((16, 16), "float16")
        out = T.alloc_fragment((16, 16), "float32")
        top = T.alloc_fragment((16,), "float32")
        total = T.alloc_fragment((16,), "float32")
        T.copy(QKV[0, :, :], q)
        T.copy(QKV[1, :, :], k)
        T.copy(QKV[2, :, :], v)
        for i, j in T.Parallel(16, 16):
            scores[i, j] = T.if_then_else(i >= j, 0, -T.infinity("float32"))
        T.gemm(q, k, scores, transpose_B=True)
        T.reduce_max(scores, top, dim=1)
        for i, j in T.Parallel(16, 16):
            scores[i, j] = T.exp2(scores[i, j] * 0.36 - top[i] * 0.36)
        T.reduce_sum(scores, total, dim=1)
        T.copy(scores, weights)
        T.gemm(weights, v, out, clear_accum=True)
        for i, j in T.Parallel(16, 16):
            Out[i, j] = out[i, j] / total[i]
