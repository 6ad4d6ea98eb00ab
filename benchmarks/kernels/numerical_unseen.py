"""More kernels like those of `numerical_kernels.py`. These had no part in the design of the comparison."""

import tilelang.language as T


def batch_norm(dtype, M=12544, C=128):
    @T.prim_func
    def main(X: T.Tensor((M, C), dtype), Y: T.Tensor((M, C), dtype)):
        with T.Kernel(1, threads=C):
            c = T.get_thread_binding()
            total = T.alloc_var("float32")
            spread = T.alloc_var("float32")
            for m in T.serial(M):
                total += X[m, c]
            for n in T.serial(M):
                spread += (X[n, c] - total / M) * (X[n, c] - total / M)
            for row in T.serial(M):
                Y[row, c] = (X[row, c] - total / M) * T.rsqrt(spread / M + 1e-5)

    return main


def norm_then_project(dtype, M=64, N=256, K=4096):
    @T.prim_func
    def main(X: T.Tensor((M, K), dtype), W: T.Tensor((K, N), dtype), Y: T.Tensor((M, N), dtype)):
        with T.Kernel(N // 128, threads=128) as bx:
            x = T.alloc_shared((M, 64), dtype)
            w = T.alloc_shared((64, 128), dtype)
            squares = T.alloc_fragment((M, 64), "float32")
            total = T.alloc_fragment((M,), "float32")
            out = T.alloc_fragment((M, 128), "float32")
            T.clear(total)
            T.clear(out)
            for k in T.serial(K // 64):
                T.copy(X[0, k * 64], x)
                T.copy(W[k * 64, bx * 128], w)
                for i, j in T.Parallel(M, 64):
                    squares[i, j] = T.cast(x[i, j], "float32") * x[i, j]
                T.reduce_sum(squares, total, dim=1, clear=False)
                T.gemm(x, w, out)
            for i, j in T.Parallel(M, 128):
                Y[i, bx * 128 + j] = out[i, j] * T.rsqrt(total[i] / K)

    return main


def cosine_similarity(dtype, M=256, N=3072):
    @T.prim_func
    def main(A: T.Tensor((M, N), dtype), B: T.Tensor((M, N), dtype), Y: T.Tensor((M,), dtype)):
        with T.Kernel(M // 128, threads=128) as bx:
            m = bx * 128 + T.get_thread_binding()
            sums = T.alloc_local((3,), "float32")
            T.clear(sums)
            for k in T.serial(N):
                sums[0] += T.cast(A[m, k], "float32") * B[m, k]
                sums[1] += T.cast(A[m, k], "float32") * A[m, k]
                sums[2] += T.cast(B[m, k], "float32") * B[m, k]
            Y[m] = sums[0] * T.rsqrt(sums[1] * sums[2])

    return main


def softmax_backward(dtype, M=32, N=8192):
    @T.prim_func
    def main(P: T.Tensor((M, N), dtype), dP: T.Tensor((M, N), dtype), dX: T.Tensor((M, N), dtype)):
        with T.Kernel(M, threads=128) as m:
            terms = T.alloc_fragment((N,), "float32")
            total = T.alloc_fragment((1,), "float32")
            for j in T.Parallel(N):
                terms[j] = P[m, j] * dP[m, j]
            T.reduce_sum(terms, total, dim=0)
            for j in T.Parallel(N):
                dX[m, j] = P[m, j] * (dP[m, j] - total[0])

    return main


def short_convolution(dtype, S=2048, D=256, width=4):
    @T.prim_func
    def main(X: T.Tensor((S, D), dtype), W: T.Tensor((width, D), dtype), Y: T.Tensor((S, D), dtype)):
        with T.Kernel(S, threads=D) as t:
            d = T.get_thread_binding()
            total = T.alloc_var("float32")
            for back in T.serial(width):
                if t - back >= 0:
                    total += X[t - back, d] * W[back, d]
            Y[t, d] = total * T.sigmoid(total)

    return main


def masked_mean(dtype, B=4, S=8192, D=128):
    @T.prim_func
    def main(X: T.Tensor((B, S, D), dtype), keep: T.Tensor((B, S), "bool"), Y: T.Tensor((B, D), dtype)):
        with T.Kernel(B, threads=D) as b:
            d = T.get_thread_binding()
            total = T.alloc_var("float32")
            count = T.alloc_var("int32")
            for s in T.serial(S):
                if keep[b, s]:
                    total += X[b, s, d]
                    count += 1
            Y[b, d] = total / count

    return main
