"""The real TVM's half of agreement.py: builds a PrimFunc for the CPU, and runs it."""

import numpy as np
import tvm
import tvm.script
from peer_protocol import decode, first_accepted, repeatable, serve

WARM_UP = """
from tvm.script import {0} as T
@T.prim_func
def fill(A: T.Buffer((4,), "float32")):
    A[0] = T.exp(A[1])
"""
tir = getattr(tvm, "tirx", None) or tvm.tir


def build(found, name, target="llvm"):
    """The function `name`, as `entry`, with the other loop-level functions of its module."""
    functions = dict(found.functions.items()) if isinstance(found, tvm.IRModule) else {tvm.ir.GlobalVar(name): found}
    kept = {
        var: function.with_attr("global_symbol", "entry") if var.name_hint == name else function
        for var, function in functions.items()
        if isinstance(function, tir.PrimFunc)
    }
    return getattr(tir, "build", tvm.build)(tvm.IRModule(kept), target=tvm.target.Target(target))


def answer(request):
    found, number = first_accepted(request["scripts"], request["root"])
    built = build(found, request["name"], request.get("target", "llvm"))
    tensor = getattr(tvm.runtime, "tensor", None) or tvm.nd.array

    def run():
        """What it returns, and then each array that it changes."""
        given = decode(request["args"])
        passed = [tensor(each) if isinstance(each, np.ndarray) else each for each in given]
        returned = built["entry"](*passed)
        after = [each.numpy() if hasattr(each, "numpy") else None for each in passed]
        pairs = zip(given, after)  # noqa: B905
        return [returned, *(None if new is None or new.tobytes() == old.tobytes() else new for old, new in pairs)]

    return {**repeatable(run), "is_original": number == 0}


if __name__ == "__main__":
    build(first_accepted([WARM_UP.format(tir.__name__.rpartition(".")[2])], "fill")[0], "fill")  # Or each fork would.
    serve(answer)
