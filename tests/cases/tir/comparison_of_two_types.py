"""The parser promotes the operands of arithmetic, but not those of a comparison.

TVM 0.17: a parse error at each marked line.
"""

from tvm.script import tir as T


@T.prim_func
def main(counts: T.Buffer((9,), "uint8"), limits: T.Buffer((9,), "int32"), flags: T.Buffer((9, 3), "bool")):
    for i in range(9):
        flags[i, 0] = counts[i] < limits[i]  # expect: dtype-mismatch
        flags[i, 1] = limits[i] < 0.5  # expect: dtype-mismatch
        flags[i, 2] = counts[i] == 300  # expect: dtype-mismatch
