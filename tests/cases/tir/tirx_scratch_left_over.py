"""`staged` is allocated and never used.

TVM 0.27: builds without a word.
"""

from tvm.script import tirx as T


@T.prim_func(s_tir=True)
def main(x: T.Buffer((12,), "float32")):
    staged = T.alloc_buffer((12,), "float32")  # expect: unused-buffer (warning)
    for i in range(12):
        x[i] = x[i] * x[i]
