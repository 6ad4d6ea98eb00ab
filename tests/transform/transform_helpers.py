"""Small kernels from their bodies."""

from dataclasses import replace
from pathlib import Path
from textwrap import dedent, indent

import minitir
from minitir import api
from minitir.api.transforming import apply_passes
from minitir.project.settings import Settings

CORE = Path(__file__).parents[1] / "cases" / "core"

_TIR = """\
from tvm.script import tir as T

@T.prim_func
def main(a: T.handle, B: T.Buffer((8, 8), "int32"), C: T.Buffer((8, 8), "int32"), lengths: T.Buffer((8,), "int32")):
    n = T.int32()
    A = T.match_buffer(a, (n, 8), "int32")
"""
_TIRX = """\
from tvm.script import tirx as T

@T.prim_func(s_tir=True)
def main(U: T.Buffer((8,), "uint32"), F: T.Buffer((8,), "float32")):
"""
_TILELANG = """\
import tilelang.language as T

@T.prim_func
def main(A: T.Tensor((64,), T.int32), B: T.Tensor((64,), T.int32), C: T.Tensor((64,), T.int32)):
    with T.Kernel(1, threads=32) as bx:
        tx = T.get_thread_binding()
"""
_RELAX = """\
from tvm.script import ir as I, relax as R, tir as T

@I.ir_module
class Model:
    @T.prim_func(private=True)
    def bump(X: T.Buffer((4, 4), "float32")):
        for i, j in T.grid(4, 4):
            X[i, j] = X[i, j] + 1.0

    @R.function
    def main({signature}):
        R.func_attr({{"num_input": 1}})
"""
SQUARES = ", ".join(f'{name}: R.Tensor((4, 4), "float32")' for name in "xvw")


def kernel_of(text, name="main"):
    (kernel,) = api.find_kernels(api.read(api.Pasted(text, "kernel.py"), Settings()), name, "kernel.py")
    first = kernel.instances[0].evaluations[0]
    return replace(first.function, module=first.module)


def _with_body(header, body, depth):
    return kernel_of(header + indent(dedent(body).strip("\n"), "    " * depth) + "\n")


def tir(body):
    return _with_body(_TIR, body, 1)


def tirx(body):
    return _with_body(_TIRX, body, 1)


def tilelang(body):
    return _with_body(_TILELANG, body, 2)


def relax(body, signature=SQUARES):
    return _with_body(_RELAX.format(signature=signature), body, 2)


def transformed(kernel, *passes):
    """Also sees that the script has no finding, and reads back as the kernel that it stands for."""
    result = apply_passes(kernel, *passes)
    assert [str(found) for found in minitir.check_source(str(result)).errors] == []
    assert kernel_of(str(result), kernel.name) == result.kernel
    return result
