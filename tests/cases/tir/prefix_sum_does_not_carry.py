"""Each turn adds to the first `running`, not to the last turn's.

TVM 0.17: builds without a word.
"""

from tvm.script import tir as T


@T.prim_func
def main(x: T.Buffer((20,), "float32"), sums: T.Buffer((20,), "float32")):
    running = T.float32(0)
    for i in range(20):
        running = running + x[i]  # expect: lost-update (warning)
        sums[i] = running
