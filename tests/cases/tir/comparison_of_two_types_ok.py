"""A literal takes the other operand's type, and Python's own operator, in a helper, promotes.

TVM 0.17: loads.
"""

from tvm.script import tir as T


def is_below(value, limit):
    return value < limit


@T.prim_func
def main(counts: T.Buffer((9,), "uint8"), limits: T.Buffer((9,), "int32"), flags: T.Buffer((9, 3), "bool")):
    for i in range(9):
        flags[i, 0] = T.Cast("int32", counts[i]) < limits[i]
        flags[i, 1] = is_below(limits[i], 0.5)
        flags[i, 2] = counts[i] == 255
