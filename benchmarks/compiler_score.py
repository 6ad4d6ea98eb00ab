"""How many of the faulty cases the real compilers reject, beside how many minitir reports.

Each case goes to the compiler that its docstring names, which imports it and builds its kernels: TVM for `llvm`, or for
`cuda` if they bind threads, and TileLang as far as CUDA source. A case counts only if its `_ok` twin builds in the same
way, so that a refusal is due to the fault. Nothing is run.
"""

from __future__ import annotations

import json
import os
import re
import runpy
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).resolve().parents[1]
PEERS = {"TVM 0.17": "tvm-classic", "TVM 0.27": "tvm", "TileLang 0.1.16": "tilelang", "TileLang 0.1.6": "tilelang-old"}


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
    """In the compiler's process. Each file gets a fork, since some crash it."""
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


def outcomes_of(compiler: str, paths: list[Path]) -> dict[Path, str]:
    with tempfile.NamedTemporaryFile("r") as answers:
        package = compiler.split()[0].lower()
        command = [ROOT / "scripts" / "peer", PEERS[compiler], __file__, package, answers.name, *paths]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        return {Path(path): outcome for path, outcome in json.load(answers).items()}


def main() -> None:
    import minitir

    groups: dict[str, dict[Path, Path]] = {}
    for twin in sorted((ROOT / "tests" / "cases").rglob("*_ok.py")):
        faulty = twin.with_stem(twin.stem.removesuffix("_ok"))
        named = re.search("|".join(map(re.escape, PEERS)), faulty.read_text(encoding="utf-8"))
        if named and not minitir.check(faulty).warnings:  # A compiler need not reject what is only a warning.
            groups.setdefault(named[0], {})[faulty] = twin
    total: Counter[str] = Counter()
    for compiler, twins in groups.items():
        outcomes = outcomes_of(compiler, [*twins, *twins.values()])
        fair = [faulty for faulty, twin in twins.items() if outcomes[twin] == "built"]
        tally = Counter(
            {
                "faulty cases": len(fair),
                "rejected by the compiler": sum(outcomes[faulty] == "refused" for faulty in fair),
                "reported by minitir": sum(not minitir.check(faulty).ok for faulty in fair),
                "left out": len(twins) - len(fair),
            }
        )
        print(f"{compiler}: {', '.join(f'{count} {name}' for name, count in tally.items())}", flush=True)
        total.update(tally)
    print(f"all: {', '.join(f'{count} {name}' for name, count in total.items())}")


if __name__ == "__main__":
    serve(*sys.argv[1:]) if sys.argv[1:] else main()
