"""The reduction has no T.init, so it adds to whatever the caller's array held.

TVM 0.17: builds without a warning.
"""

from tvm.script import tir as T


@T.prim_func
def row_sums(table: T.Buffer((4, 3), "float32"), sums: T.Buffer((4,), "float32")):
    for r, c in T.grid(4, 3):
        with T.block("sum"):
            vr, vc = T.axis.remap("SR", [r, c])
            sums[vr] = sums[vr] + table[vr, vc]  # expect: uninitialized-read (warning)
