"""A correct kernel with so many checks that LLVM no longer sees that its function always returns the same status."""

import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[2])
def layers(rows=100):
    @T.prim_func
    def main(
        X: T.Tensor((rows, 32), "float16"), W: T.Tensor((6, 32, 32), "float16"), Y: T.Tensor((rows, 32), "float16")
    ):
        with T.Kernel(T.ceildiv(rows, 64), threads=128) as b:
            x = T.alloc_shared((64, 32), "float16")
            w = T.alloc_shared((32, 32), "float16")
            y = T.alloc_fragment((64, 32), "float32")
            top = T.alloc_fragment((64,), "float32")
            T.copy(X[b * 64, 0], x)
            for layer in [0, 1, 2, 3, 4, 5]:
                T.copy(W[layer, :, :], w)
                T.gemm(x, w, y, clear_accum=True)
                T.reduce_max(y, top, dim=1)
                for i, j in T.Parallel(64, 32):
                    y[i, j] = T.exp2(y[i, j] - top[i])
                T.copy(y, x)
            T.copy(x, Y[b * 64, 0])

    return main
