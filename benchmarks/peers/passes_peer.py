"""Runs under TileLang 0.1.16, for passes.py: which stores its own wrapping pass leaves in `T.Parallel(1)`.

    scripts/peer tilelang benchmarks/peers/passes_peer.py SCRIPT...

Beside each script it writes `SCRIPT.wrapped`: for each store in order, its text and whether it is wrapped, once as
the script has it and once after the pass.
"""

import runpy
import sys

import tilelang
import tvm
from forks import answer_each
from tvm import tirx


def kernel_of(path):
    values = runpy.run_path(path)
    made = [value() for name, value in values.items() if name.startswith("make_") and hasattr(value, "__code__")]
    return next(value for value in (*made, *values.values()) if isinstance(value, tirx.PrimFunc))


def stores_of(module):
    stores, wrapped = [], []

    def visit(node):
        if isinstance(node, tirx.BufferStore):
            stores.append(node)
        elif isinstance(node, tirx.For) and node.kind == tirx.ForKind.PARALLEL and str(node.extent) == "1":
            wrapped.append(node.body)

    tirx.stmt_functor.post_order_visit(module["main"].body, visit)
    return [(store.buffer.name, any(store.same_as(body) for body in wrapped)) for store in stores]


def compare(path):
    module = tvm.IRModule({"main": kernel_of(path)})
    module = tilelang.transform.MaterializeKernelLaunch(lower_thread_binding=True, default_threads=128)(module)
    try:
        after = stores_of(tilelang.transform.AddWrapperForSingleBufStore()(module))
    except Exception as error:  # It rejects a lone store with a constant index other than 0 in a fragment.
        after = str(error)
    return {"before": stores_of(module), "after": after}


if __name__ == "__main__":
    tilelang.jit = lambda **options: lambda factory: factory  # Build the kernel, but do not compile it.
    answer_each(sys.argv[1:], ".wrapped", compare)
