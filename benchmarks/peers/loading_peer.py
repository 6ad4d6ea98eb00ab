"""For support/loading.py: `PACKAGE SCRIPT...` writes each `SCRIPT.verdict`, which is empty if the compiler loads it."""

import contextlib
import gc
import importlib
import runpy
import sys
from pathlib import Path

from forks import answer_each


def verdict(path):
    try:
        for name, value in runpy.run_path(path).items():
            if name.startswith("make_") and callable(value) and hasattr(value, "__code__"):
                value()
    except BaseException as error:
        return f"{type(error).__name__}: {error}"
    return ""


def import_for(paths):
    """Once, and not in each fork."""
    for line in {line for path in paths for line in Path(path).read_text(encoding="utf-8").splitlines()}:
        if line.startswith("from tvm.script import"):
            with contextlib.suppress(ImportError):
                exec(line)
    gc.freeze()


if __name__ == "__main__":
    package = importlib.import_module(sys.argv[1])
    package.jit = lambda **options: lambda factory: factory  # Build the kernel, but do not compile it.
    import_for(sys.argv[2:])
    answer_each(sys.argv[2:], ".verdict", verdict)
