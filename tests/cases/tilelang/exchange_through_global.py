"""Threads exchange values through a global tensor. The compiler inserts barriers for shared memory only.

TileLang 0.1.16: emits no barrier between the loops (read from its CUDA; not run on a GPU).
"""

import tilelang
import tilelang.language as T


@tilelang.jit
def build():
    @T.prim_func
    def main(Src: T.Tensor((128,), "float32"), Work: T.Tensor((128,), "float32"), Dst: T.Tensor((128,), "float32")):
        with T.Kernel(1, threads=128):
            for i in T.Parallel(128):
                Work[i] = Src[i] * 2  # expect: race
            for i in T.Parallel(128):
                Dst[i] = Work[127 - i]

    return main
