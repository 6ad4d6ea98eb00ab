"""For compiler_score.py: `PACKAGE ANSWERS CASE...` builds each case, and writes how that went to the file `ANSWERS`."""

import json
import os
import runpy
import signal
import sys
from pathlib import Path
from types import SimpleNamespace


def build_with_tvm(path: str) -> int:
    import tvm

    values = runpy.run_path(path, run_name="__main__").values()
    built = [value for value in values if isinstance(value, tvm.IRModule | tvm.ir.BaseFunc)]
    for value in built:
        script = value.script()
        target = tvm.target.Target({"kind": "cuda", "arch": "sm_80"} if "threadIdx" in script else "llvm")
        if "R.function" in script:
            from tvm import relax

            relax.build(value if isinstance(value, tvm.IRModule) else tvm.IRModule({"main": value}), target=target)
        else:
            getattr(tvm, "compile", tvm.build)(value, target=target)
    return len(built)


def build_with_tilelang(path: str) -> int:
    import tilelang

    target, built = tilelang.tvm.target.Target({"kind": "cuda", "arch": "sm_80"}), []

    def lower(function: object, *args: object, **options: object) -> SimpleNamespace:
        with target:
            built.append(tilelang.lower(function, target=target))
        return SimpleNamespace(get_kernel_source=str)

    tilelang.compile = sys.modules["tilelang.jit"].compile = lower
    for value in runpy.run_path(path, run_name="__main__").values():
        if isinstance(value, tilelang.tvm.ir.BaseFunc):
            lower(value)
    return len(built)


def serve(package: str, answers: str, *paths: str) -> None:
    """Each file gets a fork, since some crash it."""
    __import__(package)
    build = build_with_tilelang if package == "tilelang" else build_with_tvm
    outcomes = {}
    for path in paths:
        if not (child := os.fork()):
            signal.alarm(300)
            try:
                os._exit(0 if build(path) else 2)
            finally:
                os._exit(1)
        outcomes[path] = {0: "built", 2: "has nothing to build"}.get(
            os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), "refused"
        )
    Path(answers).write_text(json.dumps(outcomes))


if __name__ == "__main__":
    serve(*sys.argv[1:])
