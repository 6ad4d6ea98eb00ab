"""Short ways to put a snippet through the front end."""

from textwrap import dedent, indent

import minitir
from minitir import ir
from minitir.api.reading import Reader
from minitir.parser.syntax import from_text
from minitir.project.settings import Settings
from minitir.system.disk import Disk

HEADERS = {
    "tir": "from tvm.script import tir as T\n",
    "tirx": "from tvm.script import tirx as T\n",
    "tilelang": "import tilelang\nimport tilelang.language as T\n",
}


def read(text, dialect="tilelang", **values):
    return Reader().read(from_text(HEADERS[dialect] + dedent(text), "<test>"), Settings(values), Disk())


def only_kernel(text, dialect="tilelang", **values):
    (kernel,) = read(text, dialect, **values).kernels
    assert kernel.crash is None
    return kernel


def shapes(kernel):
    """The first parameter's shape in each evaluation."""
    functions = [evaluation.function for instance in kernel.instances for evaluation in instance.evaluations]
    found = [function.params[0].shape for function in functions]
    return [shape and ", ".join(map(str, shape)) for shape in found]


def in_kernel(body, before=""):
    signature = 'def main(A: T.Buffer((8,), "int32"), B: T.Buffer((8, 8), "float32")):\n'
    return f"{dedent(before)}\n@T.prim_func\n{signature}{indent(dedent(body), '    ')}\n"


def stores(body, dialect="tilelang", before=""):
    kernel = only_kernel(in_kernel(body, before), dialect)
    assert kernel.gaps == ()
    function = kernel.instances[0].evaluations[0].function
    assert function.faults == ()
    return [str(node) for node in ir.walk(function) if isinstance(node, ir.Store | ir.Let)]


def findings(text, dialect="tilelang", **options):
    report = minitir.check_source(HEADERS[dialect] + dedent(text), **options)
    assert report.failures == ()
    return report.diagnostics


def rules(body, dialect="tilelang", before="", **options):
    return [found.rule for found in findings(in_kernel(body, before), dialect, **options)]
