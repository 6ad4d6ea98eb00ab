"""For shared_memory.py: `ARCH SCRIPT...` writes each `SCRIPT.answer`, the bytes that TileLang asks for or its error."""

import json
import math
import runpy
import signal
import sys
from functools import partial
from pathlib import Path

import tilelang
from forks import answer_each
from tilelang import tvm

PATIENCE_SECONDS = 60


def asked(function):
    sizes = [int(function.attrs.get("dyn_shared_memory_buf", 0))]

    def visit(node):
        if isinstance(node, tvm.tirx.AllocBuffer) and node.buffer.scope() == "shared":
            sizes.append(math.prod(map(int, node.buffer.shape)) * node.buffer.dtype.itemsize)

    tvm.tirx.stmt_functor.post_order_visit(function.body, visit)
    return sum(sizes)


def answer(target, path):
    signal.alarm(PATIENCE_SECONDS)
    try:
        names = runpy.run_path(path)
        kernel = [x for name, x in names.items() if name.startswith("make_") or hasattr(x, "params")][-1]
        with target:
            lowered = tilelang.lower(kernel if hasattr(kernel, "params") else kernel(), target=target)
        return max(map(asked, lowered.device_mod.functions.values()))
    except BaseException as error:
        return f"{type(error).__name__}: {error}"


if __name__ == "__main__":
    arch, *paths = sys.argv[1:]
    tilelang.jit = lambda **options: lambda factory: factory  # Build the kernel, but do not compile it.
    answer_each(paths, ".answer", partial(answer, tvm.target.Target({"kind": "cuda", "arch": arch})))
    for missing in (Path(f"{path}.answer") for path in paths):
        if not missing.exists():
            missing.write_text(json.dumps("it crashed or took too long"))
