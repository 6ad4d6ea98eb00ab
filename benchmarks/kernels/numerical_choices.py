"""Kernels whose results uniform inputs saturate: the largest of many values is about 1, whichever are left out."""

import tilelang.language as T


def row_maximum(dtype, M=4, N=8192):
    @T.prim_func
    def main(X: T.Tensor((M, N), dtype), Y: T.Tensor((M,), dtype)):
        with T.Kernel(1, threads=M):
            m = T.get_thread_binding()
            peak = T.alloc_var("float32")
            peak = -T.infinity("float32")
            for j in T.serial(N):
                peak = T.max(peak, X[m, j])
            Y[m] = peak

    return main


def column_minimum(dtype, M=4096, N=32):
    @T.prim_func
    def main(X: T.Tensor((M, N), dtype), Y: T.Tensor((N,), dtype)):
        with T.Kernel(1, threads=128):
            x = T.alloc_fragment((128, N), dtype)
            least = T.alloc_fragment((N,), dtype)
            T.fill(least, T.infinity(dtype))
            for k in T.serial(M // 128):
                T.copy(X[k * 128, 0], x)
                T.reduce_min(x, least, dim=0, clear=False)
            T.copy(least, Y)

    return main


def tensor_absmax(dtype, M=64, N=1024):
    @T.prim_func
    def main(X: T.Tensor((M, N), dtype), Y: T.Tensor((1,), "float32")):
        with T.Kernel(M, threads=128) as m:
            x = T.alloc_fragment((N,), "float32")
            peak = T.alloc_fragment((1,), "float32")
            T.copy(X[m, :], x)
            T.reduce_absmax(x, peak, dim=0)
            T.atomic_max(Y[0], peak[0])

    return main


def absmax_scaling(dtype, M=8, N=7168):
    @T.prim_func
    def main(X: T.Tensor((M, N), dtype), Y: T.Tensor((M, N), dtype)):
        with T.Kernel(1, threads=M):
            m = T.get_thread_binding()
            peak = T.alloc_var("float32")
            for j in T.serial(N):
                peak = T.max(peak, T.abs(X[m, j]))
            for n in T.serial(N):
                Y[m, n] = X[m, n] / peak * 448

    return main


def greedy_token(dtype, M=4, V=32000):
    @T.prim_func
    def main(logits: T.Tensor((M, V), dtype), Y: T.Tensor((M,), "int32")):
        with T.Kernel(1, threads=M):
            m = T.get_thread_binding()
            best = T.alloc_var("int32")
            for j in T.serial(V):
                if logits[m, j] > logits[m, best]:
                    best = j
            Y[m] = best

    return main


def any_above(dtype, M=16, N=4096):
    @T.prim_func
    def main(X: T.Tensor((M, N), dtype), Y: T.Tensor((M,), "bool")):
        with T.Kernel(1, threads=M):
            m = T.get_thread_binding()
            Y[m] = False
            for j in T.serial(N):
                Y[m] = Y[m] or X[m, j] > 0.5

    return main


def all_positive(dtype, M=16, N=4096):
    @T.prim_func
    def main(X: T.Tensor((M, N), dtype), Y: T.Tensor((M,), "int32")):
        with T.Kernel(1, threads=M):
            m = T.get_thread_binding()
            Y[m] = 1
            for j in T.serial(N):
                if X[m, j] <= 0:
                    Y[m] = 0

    return main


def clipped_energy(dtype, M=16, N=4096):
    @T.prim_func
    def main(X: T.Tensor((M, N), dtype), Y: T.Tensor((M,), dtype)):
        with T.Kernel(1, threads=M):
            m = T.get_thread_binding()
            total = T.alloc_var("float32")
            for j in T.serial(N):
                total += T.cast(X[m, j], "float32") * X[m, j]
            Y[m] = T.min(total, 6)

    return main
