"""An index overruns under a test of data that changes with the loop. A run with ordinary inputs stops at both."""

import tilelang.language as T
from tvm.script import tir


@tir.prim_func
def positive(A: tir.Buffer((8,), "float32"), B: tir.Buffer((4,), "float32")):
    for i in range(8):
        if A[i] > 0:
            B[i] = A[i]  # expect: out-of-bounds (warning)


@T.prim_func
def masked(Mask: T.Tensor((128,), "bool"), B: T.Tensor((64,), "float32")):
    with T.Kernel(1, threads=128):
        S = T.alloc_shared((64,), "float32")
        T.clear(S)
        for i in T.serial(128):
            if Mask[i]:
                S[i] = 1.0  # expect: out-of-bounds (warning)
        T.copy(S, B)
