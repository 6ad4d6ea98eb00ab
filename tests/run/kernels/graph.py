"""A Relax function whose kernel calls its sizes by the opposite names."""

from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tir as T


@I.ir_module
class Module:
    @T.prim_func
    def flip(a: T.handle, b: T.handle):
        m = T.int64()
        n = T.int64()
        A = T.match_buffer(a, (m, n), "float32")
        B = T.match_buffer(b, (n, m), "float32")
        for i, j in T.grid(m, n):
            B[j, i] = A[i, j]

    @R.function
    def main(x: R.Tensor(("n", "m"), "float32"), y: R.Tensor(("m", "n"), "float32")):
        n = T.int64()
        m = T.int64()
        flipped = R.call_tir(Module.flip, (x,), out_sinfo=R.Tensor((m, n), "float32"))
        return R.add(flipped, y)
