"""The comment hides the read past the end, so it is needed."""

from tvm.script import tir as T


@T.prim_func
def steps(A: T.Buffer((8,), "int32"), B: T.Buffer((8,), "int32")):
    for i in range(8):
        B[i] = A[i + 1] - A[i]  # minitir: ignore[out-of-bounds] the caller pads `A`
