"""How many of the faulty cases the real compilers reject, beside how many minitir reports.

Each case goes to the compiler that its docstring names, which imports it and builds its kernels: TVM for `llvm`, or for
`cuda` if they bind threads, and TileLang as far as CUDA source. A case counts only if its `_ok` twin builds in the same
way, so that a refusal is due to the fault. Nothing is run.
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import minitir
from benchmarks.support.places import ROOT, in_peer

PEERS = {"TVM 0.17": "tvm-classic", "TVM 0.27": "tvm", "TileLang 0.1.16": "tilelang", "TileLang 0.1.6": "tilelang-old"}


def outcomes_of(compiler: str, paths: list[Path]) -> dict[Path, str]:
    with tempfile.NamedTemporaryFile("r") as answers:
        package = compiler.split()[0].lower()
        command = in_peer(PEERS[compiler], "compiler_score_peer.py", package, answers.name, *paths)
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        return {Path(path): outcome for path, outcome in json.load(answers).items()}


def main() -> None:
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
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
    main()
