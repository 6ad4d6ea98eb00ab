"""2048 iterations add into 32 bins with a plain read and write.

TileLang 0.1.16: compiles without a word.
"""

import tilelang.language as T


@T.prim_func
def weigh(Label: T.Tensor((2048,), "int32"), Mass: T.Tensor((2048,), "float32"), Bins: T.Tensor((32,), "float32")):
    with T.Kernel(8, threads=128) as b:
        for i in T.Parallel(256):
            Bins[Label[b * 256 + i]] += Mass[b * 256 + i]  # expect: race (warning)
