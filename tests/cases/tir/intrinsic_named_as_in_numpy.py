"""TVMScript has `T.max`, and no `T.maximum`.

TVM 0.17: parse error "module 'tvm.script.tir' has no attribute 'maximum'".
"""

from tvm.script import tir as T


@T.prim_func
def main(x: T.Buffer((9,), "float32")):
    for i in range(9):
        x[i] = T.maximum(x[i], T.float32(0))  # expect: unknown-intrinsic (warning)
