"""Relax functions that round at each step, and one whose kernel leaves a part of its output unwritten."""

from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tir as T


@I.ir_module
class Module:
    @T.prim_func
    def first_half(A: T.Buffer((8,), "float16"), B: T.Buffer((8,), "float16")):
        for i in range(4):
            B[i] = A[i]

    @T.prim_func
    def nibble(W: T.Buffer((8,), "int32"), B: T.Buffer((8,), "int32")):
        for i in range(8):
            B[i] = W[i] >> 20 & 15

    @R.function
    def perceptron(x: R.Tensor((8, 2048), "bfloat16"), w: R.Tensor((2048, 64), "bfloat16")):
        hidden = R.matmul(x, w, out_dtype="bfloat16")
        return R.matmul(R.multiply(hidden, R.const(0.5, "bfloat16")), R.permute_dims(w))

    @R.function
    def whole(x: R.Tensor((8,), "float16")):
        return R.nn.relu(R.call_tir(Module.first_half, (x,), out_sinfo=R.Tensor((8,), "float16")))

    @R.function
    def part(x: R.Tensor((8,), "float16")):
        return R.strided_slice(R.call_tir(Module.first_half, (x,), out_sinfo=R.Tensor((8,), "float16")), [0], [0], [4])

    @R.function
    def unpacked(w: R.Tensor((8,), "int32")):
        return R.call_tir(Module.nibble, (w,), out_sinfo=R.Tensor((8,), "int32"))
