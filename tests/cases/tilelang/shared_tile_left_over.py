"""`staged` is allocated and never used.

TileLang 0.1.16: compiles without a word.
"""

import tilelang.language as T


@T.prim_func
def main(Data: T.Tensor((128,), T.float32)):
    with T.Kernel(1, threads=128):
        staged = T.alloc_shared((128,), T.float32)  # expect: unused-buffer (warning)
        for i in T.Parallel(128):
            Data[i] = Data[i] * Data[i]
