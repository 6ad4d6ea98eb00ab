"""The loop was shortened, and the comment from before still stands."""

from tvm.script import tir as T


@T.prim_func
def steps(A: T.Buffer((8,), "int32"), B: T.Buffer((7,), "int32")):
    for i in range(7):
        B[i] = A[i + 1] - A[i]  # minitir: ignore[out-of-bounds]  # expect: unused-ignore (warning)
