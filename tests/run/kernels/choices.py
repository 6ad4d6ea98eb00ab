"""Kernels whose results uniform inputs saturate. Each is right with its default values."""

import tilelang.language as T


def row_max(dtype="bfloat16", N=8192, start=0, dropped=0, stride=1, from_zero=False, prints=False):
    @T.prim_func
    def main(X: T.Tensor((4, N), dtype), Y: T.Tensor((4,), dtype)):
        with T.Kernel(4, threads=1) as m:
            peak = T.alloc_local((1,), "float32")
            peak[0] = 0 if from_zero else -T.infinity("float32")
            for j in T.serial(start, (N - dropped) // stride):
                peak[0] = T.max(peak[0], T.cast(X[m, j * stride], "float32"))
            Y[m] = peak[0]
            if prints:
                T.print(m)

    return main


def column_min(M=2048, dropped=0):
    @T.prim_func
    def main(X: T.Tensor((M, 2), "float16"), Y: T.Tensor((2,), "float16")):
        with T.Kernel(2, threads=1) as n:
            Y[n] = X[0, n]
            for i in T.serial(M - dropped):
                Y[n] = T.min(Y[n], X[i, n])

    return main


def quantize(N=4096, dropped=0):
    @T.prim_func
    def main(X: T.Tensor((4, N), "bfloat16"), Y: T.Tensor((4, N), "int8")):
        with T.Kernel(4, threads=1) as m:
            peak = T.alloc_var("float32")
            for j in T.serial(N - dropped):
                peak = T.max(peak, T.abs(T.cast(X[m, j], "float32")))
            for j in T.serial(N):
                Y[m, j] = T.clamp(T.nearbyint(T.cast(X[m, j], "float32") / peak * 127), -127, 127)

    return main


def argmax(N=4096, dropped=0, takes_last=False):
    @T.prim_func
    def main(X: T.Tensor((4, N), "bfloat16"), Y: T.Tensor((4,), "int32")):
        with T.Kernel(4, threads=1) as m:
            best = T.alloc_var("int32")
            for j in T.serial(N - dropped):
                if (X[m, j] >= X[m, best]) if takes_last else (X[m, j] > X[m, best]):
                    best = j
            Y[m] = best

    return main


def flags(is_all, dropped=0):
    @T.prim_func
    def main(X: T.Tensor((4, 512), "bool"), Y: T.Tensor((4,), "bool")):
        with T.Kernel(4, threads=1) as m:
            Y[m] = is_all
            for j in T.serial(512 - dropped):
                Y[m] = (Y[m] and X[m, j]) if is_all else (Y[m] or X[m, j])

    return main


def clipped(dropped=0):
    @T.prim_func
    def main(X: T.Tensor((16, 1024), "float16"), Y: T.Tensor((16,), "float16")):
        with T.Kernel(16, threads=1) as m:
            total = T.alloc_var("float32")
            for j in T.serial(1024 - dropped):
                total += T.cast(X[m, j], "float32") * X[m, j]
            Y[m] = T.min(total, 8)

    return main


def positives(N=256, room=192):
    @T.prim_func
    def main(X: T.Tensor((N,), "float32"), Y: T.Tensor((1,), "int32")):
        with T.Kernel(1, threads=1):
            kept = T.alloc_local((room,), "float32")
            Y[0] = 0
            for j in T.serial(N):
                if X[j] > 0:
                    kept[Y[0]] = X[j]
                    Y[0] += 1

    return main
