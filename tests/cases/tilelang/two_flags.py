"""The fragment is read but not filled when `p` is false and `q` is true."""

import tilelang
import tilelang.language as T


@tilelang.jit
def make(p, q):
    @T.prim_func
    def main(A: T.Tensor((128,), "float32"), B: T.Tensor((128,), "float32")):
        with T.Kernel(1, threads=64) as bx:
            s = T.alloc_fragment((128,), "float32")
            if p:
                T.copy(A, s)
            if q:
                T.copy(s, B)  # expect: uninitialized-read (warning)
    return main
