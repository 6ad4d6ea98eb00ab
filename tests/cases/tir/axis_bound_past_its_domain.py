"""The axis claims to stay below 4, and runs to 7.

TVM 0.17: right as it stands; after `Simplify`, which trusts the domain, the test is gone and the tail is not 2.
"""

from tvm.script import tir as T


@T.prim_func
def keep_head(src: T.Buffer((8,), "float32"), dst: T.Buffer((8,), "float32")):
    for i in range(8):
        with T.block("keep"):
            vi = T.axis.spatial(4, i)  # expect: block-axis (warning)
            dst[vi] = T.if_then_else(vi < 4, src[vi], T.float32(2))
