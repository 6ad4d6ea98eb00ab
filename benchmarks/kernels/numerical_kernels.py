"""Correct 16-bit kernels at the sizes of a language model, for `numerical_faults.py`. All of them sum in float32."""

import tilelang.language as T

LOG2E = 1.44269504


def gemm(dtype, M=256, N=512, K=4096):
    @T.prim_func
    def main(A: T.Tensor((M, K), dtype), B: T.Tensor((K, N), dtype), C: T.Tensor((M, N), dtype)):
        with T.Kernel(N // 128, M // 128, threads=128) as (bx, by):
            a = T.alloc_shared((128, 32), dtype)
            b = T.alloc_shared((32, 128), dtype)
            c = T.alloc_fragment((128, 128), "float32")
            T.clear(c)
            for k in T.Pipelined(K // 32, num_stages=3):
                T.copy(A[by * 128, k * 32], a)
                T.copy(B[k * 32, bx * 128], b)
                T.gemm(a, b, c)
            T.copy(c, C[by * 128, bx * 128])

    return main


def down_projection(dtype, M=64, N=256, K=28673):
    @T.prim_func
    def main(A: T.Tensor((M, K), dtype), W: T.Tensor((N, K), dtype), C: T.Tensor((M, N), dtype)):
        with T.Kernel(N // 64, threads=128) as bx:
            a = T.alloc_shared((M, 64), dtype)
            w = T.alloc_shared((64, 64), dtype)
            c = T.alloc_fragment((M, 64), "float32")
            T.clear(c)
            for k in T.Pipelined(T.ceildiv(K, 64), num_stages=2):
                T.copy(A[0, k * 64], a)
                T.copy(W[bx * 64, k * 64], w)
                T.gemm(a, w, c, transpose_B=True)
            for i, j in T.Parallel(M, 64):
                C[i, bx * 64 + j] = c[i, j] * 0.125

    return main


def split_k(dtype, M=64, N=256, K=8192, splits=8):
    @T.prim_func
    def main(A: T.Tensor((M, K), dtype), B: T.Tensor((K, N), dtype), C: T.Tensor((M, N), "float32")):
        with T.Kernel(N // 64, splits, threads=128) as (bx, split):
            a = T.alloc_shared((M, 32), dtype)
            b = T.alloc_shared((32, 64), dtype)
            c = T.alloc_fragment((M, 64), "float32")
            T.clear(c)
            for k in T.Pipelined(K // splits // 32, num_stages=2):
                T.copy(A[0, split * (K // splits) + k * 32], a)
                T.copy(B[split * (K // splits) + k * 32, bx * 64], b)
                T.gemm(a, b, c)
            for i, j in T.Parallel(M, 64):
                T.atomic_add(C[i, bx * 64 + j], c[i, j])

    return main


def gemv(dtype, N=1024, K=11008):
    @T.prim_func
    def main(
        W: T.Tensor((N, K), dtype), x: T.Tensor((K,), dtype), bias: T.Tensor((N,), dtype), y: T.Tensor((N,), dtype)
    ):
        with T.Kernel(N // 128, threads=128) as bx:
            row = bx * 128 + T.get_thread_binding()
            total = T.alloc_local((1,), "float32")
            total[0] = 0
            for k in T.serial(K):
                total[0] += T.cast(W[row, k], "float32") * T.cast(x[k], "float32")
            y[row] = total[0] + bias[row]

    return main


def int4_gemv(dtype, N=512, K=4096):
    @T.prim_func
    def main(
        W: T.Tensor((N, K // 8), "int32"),
        scales: T.Tensor((N, K // 128), dtype),
        x: T.Tensor((K,), dtype),
        y: T.Tensor((N,), dtype),
    ):
        with T.Kernel(N // 128, threads=128) as bx:
            row = bx * 128 + T.get_thread_binding()
            total = T.alloc_local((1,), "float32")
            total[0] = 0
            for k in T.serial(K):
                weight = T.cast(((W[row, k // 8] >> (k % 8 * 4)) & 15) - 8, dtype) * scales[row, k // 128]
                total[0] += T.cast(weight, "float32") * T.cast(x[k], "float32")
            y[row] = total[0]

    return main


def rms_norm(dtype, M=64, N=8192):
    @T.prim_func
    def main(X: T.Tensor((M, N), dtype), gain: T.Tensor((N,), dtype), Y: T.Tensor((M, N), dtype)):
        with T.Kernel(M, threads=128) as m:
            squares = T.alloc_fragment((N,), "float32")
            total = T.alloc_fragment((1,), "float32")
            for j in T.Parallel(N):
                squares[j] = T.cast(X[m, j], "float32") * T.cast(X[m, j], "float32")
            T.reduce_sum(squares, total, dim=0)
            for j in T.Parallel(N):
                Y[m, j] = T.cast(X[m, j] * T.rsqrt(total[0] / N + 1e-6), dtype) * gain[j]

    return main


def layer_norm(dtype, M=64, N=4096):
    @T.prim_func
    def main(
        X: T.Tensor((M, N), dtype), gain: T.Tensor((N,), dtype), bias: T.Tensor((N,), dtype), Y: T.Tensor((M, N), dtype)
    ):
        with T.Kernel(M, threads=128) as m:
            x = T.alloc_fragment((N,), "float32")
            squares = T.alloc_fragment((N,), "float32")
            total = T.alloc_fragment((1,), "float32")
            spread = T.alloc_fragment((1,), "float32")
            T.copy(X[m, :], x)
            T.reduce_sum(x, total, dim=0)
            for j in T.Parallel(N):
                x[j] -= total[0] / N
                squares[j] = x[j] * x[j]
            T.reduce_sum(squares, spread, dim=0)
            for j in T.Parallel(N):
                Y[m, j] = x[j] * T.rsqrt(spread[0] / N + 1e-5) * gain[j] + bias[j]

    return main


def softmax(dtype, M=16, N=32000):
    @T.prim_func
    def main(X: T.Tensor((M, N), dtype), Y: T.Tensor((M, N), dtype)):
        with T.Kernel(M, threads=128) as m:
            x = T.alloc_fragment((1024,), "float32")
            total = T.alloc_fragment((1,), "float32")
            T.clear(total)
            for step in T.serial(T.ceildiv(N, 1024)):
                for j in T.Parallel(1024):
                    x[j] = T.if_then_else(step * 1024 + j < N, T.exp(T.cast(X[m, step * 1024 + j], "float32")), 0)
                T.reduce_sum(x, total, dim=0, clear=False)
            for j in T.Parallel(N):
                Y[m, j] = T.exp(T.cast(X[m, j], "float32")) / total[0]

    return main


def causal_attention(dtype, heads=1, S=2048, D=128):
    scale = D**-0.5 * LOG2E
    shape = (heads, S, D)

    @T.prim_func
    def main(
        Q: T.Tensor(shape, dtype), K: T.Tensor(shape, dtype), V: T.Tensor(shape, dtype), Out: T.Tensor(shape, dtype)
    ):
        with T.Kernel(S // 64, heads, threads=128) as (bx, h):
            q = T.alloc_shared((64, D), dtype)
            k = T.alloc_shared((64, D), dtype)
            v = T.alloc_shared((64, D), dtype)
            scores = T.alloc_fragment((64, 64), "float32")
            weights = T.alloc_fragment((64, 64), dtype)
            out = T.alloc_fragment((64, D), "float32")
            peak = T.alloc_fragment((64,), "float32")
            decay = T.alloc_fragment((64,), "float32")
            total = T.alloc_fragment((64,), "float32")
            T.copy(Q[h, bx * 64 : bx * 64 + 64, :], q)
            T.clear(out)
            T.clear(total)
            T.fill(peak, -1e30)
            for step in T.Pipelined(bx + 1, num_stages=2):
                T.copy(K[h, step * 64 : step * 64 + 64, :], k)
                T.copy(V[h, step * 64 : step * 64 + 64, :], v)
                for i, j in T.Parallel(64, 64):
                    scores[i, j] = T.if_then_else(step * 64 + j <= bx * 64 + i, 0, -T.infinity("float32"))
                T.gemm(q, k, scores, transpose_B=True)
                T.copy(peak, decay)
                T.reduce_max(scores, peak, dim=1, clear=False)
                for i in T.Parallel(64):
                    decay[i] = T.exp2((decay[i] - peak[i]) * scale)
                    total[i] *= decay[i]
                for i, j in T.Parallel(64, 64):
                    scores[i, j] = T.exp2((scores[i, j] - peak[i]) * scale)
                T.reduce_sum(scores, total, dim=1, clear=False)
                T.copy(scores, weights)
                for i, d in T.Parallel(64, D):
                    out[i, d] *= decay[i]
                T.gemm(weights, v, out)
            for i, d in T.Parallel(64, D):
                Out[h, bx * 64 + i, d] = out[i, d] / total[i]

    return main


def decoding(dtype, heads=16, S=16001, D=128):
    @T.prim_func
    def main(
        Q: T.Tensor((heads, D), dtype),
        K: T.Tensor((S, D), dtype),
        V: T.Tensor((S, D), dtype),
        Out: T.Tensor((heads, D), dtype),
    ):
        with T.Kernel(1, threads=128):
            q = T.alloc_shared((heads, D), dtype)
            k = T.alloc_shared((64, D), dtype)
            v = T.alloc_shared((64, D), dtype)
            scores = T.alloc_fragment((heads, 64), "float32")
            weights = T.alloc_shared((heads, 64), dtype)
            out = T.alloc_fragment((heads, D), "float32")
            total = T.alloc_fragment((heads,), "float32")
            T.copy(Q, q)
            T.clear(out)
            T.clear(total)
            for step in T.serial(T.ceildiv(S, 64)):
                T.copy(K[step * 64, 0], k)
                T.copy(V[step * 64, 0], v)
                T.gemm(q, k, scores, transpose_B=True, clear_accum=True)
                for i, j in T.Parallel(heads, 64):
                    scores[i, j] = T.if_then_else(step * 64 + j < S, T.exp(scores[i, j] * D**-0.5), 0)
                T.reduce_sum(scores, total, dim=1, clear=False)
                T.copy(scores, weights)
                T.gemm(weights, v, out)
            for i, d in T.Parallel(heads, D):
                Out[i, d] = out[i, d] / total[i]

    return main


def window_scores(dtype, S=1024, D=128, window=128):
    @T.prim_func
    def main(Q: T.Tensor((S, D), dtype), K: T.Tensor((S, D), dtype), Scores: T.Tensor((S, S), dtype)):
        with T.Kernel(S // 64, S // 64, threads=128) as (bx, by):
            q = T.alloc_shared((64, 32), dtype)
            k = T.alloc_shared((64, 32), dtype)
            scores = T.alloc_fragment((64, 64), "float32")
            T.clear(scores)
            for step in T.serial(D // 32):
                T.copy(Q[by * 64, step * 32], q)
                T.copy(K[bx * 64, step * 32], k)
                T.gemm(q, k, scores, transpose_B=True)
            for i, j in T.Parallel(64, 64):
                behind = by * 64 + i - bx * 64 - j
                is_seen = behind >= 0 and behind < window
                Scores[by * 64 + i, bx * 64 + j] = T.if_then_else(is_seen, scores[i, j] * D**-0.5, -30000.0)

    return main


def swiglu(dtype, M=64, N=11008):
    @T.prim_func
    def main(gate: T.Tensor((M, N), dtype), up: T.Tensor((M, N), dtype), Y: T.Tensor((M, N), dtype)):
        with T.Kernel(M, threads=128) as m:
            for j in T.Parallel(N):
                Y[m, j] = gate[m, j] / (1 + T.exp(-gate[m, j])) * up[m, j]

    return main


def bias_gradient(dtype, M=16384, N=256):
    @T.prim_func
    def main(dY: T.Tensor((M, N), dtype), dB: T.Tensor((N,), dtype)):
        with T.Kernel(N // 128, threads=128) as bx:
            total = T.alloc_fragment((128,), "float32")
            T.clear(total)
            for m in T.serial(M):
                for j in T.Parallel(128):
                    total[j] += dY[m, bx * 128 + j]
            T.copy(total, dB[bx * 128])

    return main


def squared_error(dtype, M=32, N=4096):
    @T.prim_func
    def main(X: T.Tensor((M, N), dtype), target: T.Tensor((M, N), dtype), loss: T.Tensor((M,), dtype)):
        with T.Kernel(M, threads=128) as m:
            squares = T.alloc_fragment((N,), "float32")
            total = T.alloc_fragment((1,), "float32")
            for j in T.Parallel(N):
                error = T.cast(X[m, j], "float32") - T.cast(target[m, j], "float32")
                squares[j] = error * error
            T.reduce_sum(squares, total, dim=0)
            loss[m] = total[0] / N

    return main


def running_total(dtype, M=32, N=8192):
    @T.prim_func
    def main(X: T.Tensor((M, N), dtype), Y: T.Tensor((M, N), dtype)):
        with T.Kernel(1, threads=M):
            m = T.get_thread_binding()
            total = T.alloc_local((1,), "float32")
            total[0] = 0
            for j in T.serial(N):
                total[0] += X[m, j]
                Y[m, j] = total[0]

    return main


def convolution(dtype, H=14, C=256, F=64):
    @T.prim_func
    def main(X: T.Tensor((H, H, C), dtype), W: T.Tensor((3, 3, C, F), dtype), Y: T.Tensor((H, H, F), dtype)):
        with T.Kernel(H, H, threads=64) as (x, y):
            total = T.alloc_fragment((F,), "float32")
            T.clear(total)
            for r, s, c in T.grid(3, 3, C):
                if y + r >= 1 and y + r <= H and x + s >= 1 and x + s <= H:
                    for f in T.Parallel(F):
                        total[f] += T.cast(X[y + r - 1, x + s - 1, c], "float32") * W[r, s, c, f]
            T.copy(total, Y[y, x, :])

    return main


def cross_entropy(dtype, M=8, V=128256):
    @T.prim_func
    def main(logits: T.Tensor((M, V), dtype), labels: T.Tensor((M,), "int32"), loss: T.Tensor((M,), "float32")):
        with T.Kernel(M, threads=128) as m:
            x = T.alloc_fragment((2048,), "float32")
            part = T.alloc_fragment((1,), "float32")
            total = T.alloc_fragment((1,), "float32")
            T.clear(total)
            for step in T.serial(T.ceildiv(V, 2048)):
                for j in T.Parallel(2048):
                    x[j] = T.if_then_else(step * 2048 + j < V, T.exp(T.cast(logits[m, step * 2048 + j], "float32")), 0)
                T.reduce_sum(x, part, dim=0)
                for j in T.Parallel(1):
                    total[j] += part[j]
            loss[m] = T.log(total[0]) - logits[m, labels[m]]

    return main


def gated_projection(dtype, M=64, N=256, K=5120):
    @T.prim_func
    def main(
        X: T.Tensor((M, K), dtype), G: T.Tensor((N, K), dtype), U: T.Tensor((N, K), dtype), Y: T.Tensor((M, N), dtype)
    ):
        with T.Kernel(N // 64, threads=128) as bx:
            x = T.alloc_shared((M, 64), dtype)
            w = T.alloc_shared((64, 64), dtype)
            gate = T.alloc_fragment((M, 64), "float32")
            up = T.alloc_fragment((M, 64), "float32")
            T.clear(gate)
            T.clear(up)
            for k in T.serial(K // 64):
                T.copy(X[0, k * 64], x)
                T.copy(G[bx * 64, k * 64], w)
                T.gemm(x, w, gate, transpose_B=True)
                T.copy(U[bx * 64, k * 64], w)
                T.gemm(x, w, up, transpose_B=True)
            for i, j in T.Parallel(M, 64):
                Y[i, bx * 64 + j] = gate[i, j] * T.sigmoid(gate[i, j]) * up[i, j]

    return main


def norm_backward(dtype, M=32, N=7168):
    @T.prim_func
    def main(X: T.Tensor((M, N), dtype), dY: T.Tensor((M, N), dtype), dX: T.Tensor((M, N), dtype)):
        with T.Kernel(M, threads=256) as m:
            terms = T.alloc_fragment((2, N), "float32")
            sums = T.alloc_fragment((2,), "float32")
            for j in T.Parallel(N):
                terms[0, j] = T.cast(X[m, j], "float32") * X[m, j]
                terms[1, j] = T.cast(X[m, j], "float32") * dY[m, j]
            T.reduce_sum(terms, sums, dim=1)
            for j in T.Parallel(N):
                dX[m, j] = (dY[m, j] - X[m, j] * sums[1] / sums[0]) * T.rsqrt(sums[0] / N)

    return main


def linear_attention(dtype, S=4096, D=64):
    @T.prim_func
    def main(
        Q: T.Tensor((S, D), dtype), K: T.Tensor((S, D), dtype), V: T.Tensor((S, D), dtype), Out: T.Tensor((S, D), dtype)
    ):
        with T.Kernel(1, threads=128):
            q = T.alloc_shared((64, D), dtype)
            k = T.alloc_shared((64, D), dtype)
            v = T.alloc_shared((64, D), dtype)
            scores = T.alloc_fragment((64, 64), "float32")
            weights = T.alloc_shared((64, 64), dtype)
            state = T.alloc_fragment((D, D), "float32")
            narrow_state = T.alloc_shared((D, D), dtype)
            out = T.alloc_fragment((64, D), "float32")
            T.clear(state)
            for chunk in T.serial(S // 64):
                T.copy(Q[chunk * 64, 0], q)
                T.copy(K[chunk * 64, 0], k)
                T.copy(V[chunk * 64, 0], v)
                T.gemm(q, k, scores, transpose_B=True, clear_accum=True)
                for i, j in T.Parallel(64, 64):
                    weights[i, j] = T.if_then_else(j <= i, scores[i, j], 0)
                T.gemm(weights, v, out, clear_accum=True)
                T.copy(state, narrow_state)
                T.gemm(q, narrow_state, out)
                T.gemm(k, v, state, transpose_A=True)
                for i, d in T.Parallel(64, D):
                    Out[chunk * 64 + i, d] = out[i, d] * D**-0.5

    return main


def selective_scan(dtype, S=4096, D=128):
    @T.prim_func
    def main(gate: T.Tensor((S, D), dtype), X: T.Tensor((S, D), dtype), Y: T.Tensor((S, D), dtype)):
        with T.Kernel(1, threads=D):
            d = T.get_thread_binding()
            state = T.alloc_var("float32")
            for t in T.serial(S):
                state = state * T.sigmoid(T.cast(gate[t, d], "float32") + 5) + X[t, d]
                Y[t, d] = state

    return main


def shuffled_dot(dtype, M=128, N=14336):
    @T.prim_func
    def main(A: T.Tensor((M, N), dtype), B: T.Tensor((M, N), dtype), Y: T.Tensor((M,), dtype)):
        with T.Kernel(M, threads=32) as m:
            lane = T.get_thread_binding()
            total = T.alloc_local((1,), "float32")
            total[0] = 0
            for k in T.serial(N // 32):
                total[0] += A[m, k * 32 + lane] * B[m, k * 32 + lane]
            for level in T.unroll(5):
                total[0] += T.shfl_xor(total[0], 1 << level)
            if lane == 0:
                Y[m] = total[0]

    return main


def expert_sum(dtype, M=64, experts=8, N=7168):
    @T.prim_func
    def main(
        X: T.Tensor((M, experts, N), dtype), routing: T.Tensor((M, experts), "float32"), Y: T.Tensor((M, N), dtype)
    ):
        with T.Kernel(M, threads=256) as m:
            total = T.alloc_fragment((N,), "float32")
            T.clear(total)
            for e in T.serial(experts):
                if routing[m, e] > 0:
                    for j in T.Parallel(N):
                        total[j] += X[m, e, j] * routing[m, e]
            for j in T.Parallel(N):
                Y[m, j] = total[j] * 2.5

    return main


def gradient_norm(dtype, N=4096 * 1024):
    @T.prim_func
    def main(G: T.Tensor((N,), dtype), total: T.Tensor((1,), "float32")):
        with T.Kernel(N // 16384, threads=256) as bx:
            squares = T.alloc_fragment((16384,), "float32")
            part = T.alloc_fragment((1,), "float32")
            for j in T.Parallel(16384):
                squares[j] = T.cast(G[bx * 16384 + j], "float32") * G[bx * 16384 + j]
            T.reduce_sum(squares, part, dim=0)
            if T.get_thread_binding() == 0:
                T.atomic_add(total[0], part[0])

    return main
