"""TVMScript kernels like those of `numerical_kernels.py`."""

from tvm.script import tir as T


def batched_product(dtype, B=2, M=32, K=4096):
    @T.prim_func
    def main(X: T.Buffer((B, M, K), dtype), W: T.Buffer((B, M, K), dtype), Y: T.Buffer((B, M, M), dtype)):
        total = T.alloc_buffer((B, M, M), "float32")
        for b, i, j, k in T.grid(B, M, M, K):
            with T.block("product"):
                vb, vi, vj, vk = T.axis.remap("SSSR", [b, i, j, k])
                with T.init():
                    total[vb, vi, vj] = T.float32(0)
                total[vb, vi, vj] += T.Cast("float32", X[vb, vi, vk]) * T.Cast("float32", W[vb, vj, vk])
        for b, i, j in T.grid(B, M, M):
            Y[b, i, j] = T.Cast(dtype, total[b, i, j] * T.float32(1 / 64))

    return main


def group_norm(dtype, groups=8, C=10, pixels=4096):
    @T.prim_func
    def main(X: T.Buffer((groups, C, pixels), dtype), Y: T.Buffer((groups, C, pixels), dtype)):
        sums = T.alloc_buffer((groups, 2), "float32")
        for g in range(groups):
            sums[g, 0] = T.float32(0)
            sums[g, 1] = T.float32(0)
            for c, p in T.grid(C, pixels):
                sums[g, 0] += T.Cast("float32", X[g, c, p])
                sums[g, 1] += T.Cast("float32", X[g, c, p]) * T.Cast("float32", X[g, c, p])
        for g, c, p in T.grid(groups, C, pixels):
            mean = sums[g, 0] / T.float32(C * pixels)
            variance = sums[g, 1] / T.float32(C * pixels) - mean * mean
            Y[g, c, p] = T.Cast(dtype, (T.Cast("float32", X[g, c, p]) - mean) * T.rsqrt(variance + T.float32(1e-5)))

    return main
