"""There is no `T.sigmiod`.

TVM 0.27: parse error "module 'tvm.tirx.script' has no attribute 'sigmiod'".
"""

from tvm.script import tirx as T


@T.prim_func(s_tir=True)
def main(x: T.Buffer((9,), "float32")):
    for i in range(9):
        x[i] = T.sigmiod(x[i])  # expect: unknown-intrinsic (warning)
