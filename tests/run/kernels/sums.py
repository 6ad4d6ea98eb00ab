"""TileLang kernels with long sums. Each is right unless its last parameter says otherwise."""

import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[-1])
def matmul(K, dtype="float16", total="float32", dropped_steps=0):
    @T.prim_func
    def main(A: T.Tensor((64, K), dtype), B: T.Tensor((K, 64), dtype), C: T.Tensor((64, 64), dtype)):
        with T.Kernel(1, threads=128):
            a = T.alloc_shared((64, 32), dtype)
            b = T.alloc_shared((32, 64), dtype)
            c = T.alloc_fragment((64, 64), total)
            T.clear(c)
            for k in T.Pipelined(K // 32 - dropped_steps, num_stages=2):
                T.copy(A[0, k * 32], a)
                T.copy(B[k * 32, 0], b)
                T.gemm(a, b, c)
            T.copy(c, C)

    return main


@tilelang.jit(out_idx=[-1])
def rms_norm(N=8192, has_root=True):
    @T.prim_func
    def main(X: T.Tensor((4, N), "bfloat16"), Y: T.Tensor((4, N), "bfloat16")):
        with T.Kernel(4, threads=128) as m:
            x = T.alloc_fragment((1, N), "bfloat16")
            squares = T.alloc_fragment((1, N), "float32")
            total = T.alloc_fragment((1,), "float32")
            T.copy(X[m : m + 1, :], x)
            for i, j in T.Parallel(1, N):
                squares[i, j] = x[i, j] * x[i, j]
            T.reduce_sum(squares, total, dim=1)
            for i, j in T.Parallel(1, N):
                x[i, j] *= T.rsqrt(total[i] / N) if has_root else 1.0 / (total[i] / N)
            T.copy(x, Y[m : m + 1, :])

    return main


@tilelang.jit(out_idx=[-1])
def log_sum_exp(N=50257):
    @T.prim_func
    def main(X: T.Tensor((4, N), "float16"), Y: T.Tensor((4,), "float32")):
        with T.Kernel(1, threads=4):
            row = T.get_thread_binding()
            total = T.alloc_var("float32")
            for k in T.serial(N):
                total += T.exp(T.cast(X[row, k], "float32"))
            Y[row] = T.log(total)

    return main


@T.prim_func
def block_sums(X: T.Tensor((8, 100), "float32"), by_one: T.Tensor((1,), "float32"), by_all: T.Tensor((1,), "float32")):
    with T.Kernel(8, threads=100) as block:
        T.atomic_add(by_all[0], X[block, T.get_thread_binding()])
        if T.get_thread_binding() == 0:
            T.atomic_add(by_one[0], X[block, 0])


@tilelang.jit(out_idx=[-1])
def running_sum(N, dtype="float32", total="float32"):
    @T.prim_func
    def main(X: T.Tensor((N,), dtype), Y: T.Tensor((1,), dtype)):
        with T.Kernel(1, threads=1):
            so_far = T.alloc_local((1,), total)
            so_far[0] = 0
            for k in T.serial(N):
                so_far[0] += X[k]
            Y[0] = so_far[0]

    return main
