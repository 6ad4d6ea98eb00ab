"""A kernel under the file's own decorator overruns its tile."""

import tilelang
import tilelang.language as T


def kernel(f):
    return tilelang.compile(T.prim_func(f))
@kernel
def main(A: T.Tensor((128,), "float32"), B: T.Tensor((128,), "float32")):
    with T.Kernel(1, threads=128) as bx:
        s = T.alloc_shared((64,), "float32")
        for i in T.Parallel(128):
            s[i] = A[i]  # expect: out-of-bounds
        T.copy(s, B[0:64])
