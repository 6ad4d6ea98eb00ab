"""The second block reads two neighbours, and declares one.

TVM 0.17: right as it stands; after `compute_at` every result is garbage.
"""

from tvm.script import tir as T


@T.prim_func
def odd_numbers(out: T.Buffer((8,), "float32")):
    ramp = T.alloc_buffer((9,), "float32")
    for i in range(9):
        with T.block("count"):
            vi = T.axis.spatial(9, i)
            ramp[vi] = T.Cast("float32", vi)
    for i in range(8):
        with T.block("add"):
            vi = T.axis.spatial(8, i)
            T.reads(ramp[vi])
            T.writes(out[vi])
            out[vi] = ramp[vi] + ramp[vi + 1]  # expect: block-region (warning)
