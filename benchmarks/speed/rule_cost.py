"""How much the rules about values, memory and threads add to the time of `check`.

    python -m benchmarks.speed.rule_cost [--every N]

The files of each collection that hold a kernel are checked without those rules, and then with them, in one process.
"""

from __future__ import annotations

import argparse
import gc
import time
from pathlib import Path

import minitir
from benchmarks.support.corpus_files import default_groups, files_of
from benchmarks.support.places import ROOT

PROVING_RULES = (
    "out-of-bounds division-by-zero index-overflow uninitialized-read race divergent-barrier block-axis block-region "
    "unbound-thread launch-limit shared-memory-overflow copy-shape-mismatch gemm-shape-mismatch "
    "reduce-shape-mismatch gemm-warp-partition fragment-access memory-scope"
)


def seconds(paths: list[str], ignore: str) -> float:
    start = time.process_time()
    minitir.check(*paths, ignore=ignore)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth file")
    options = parser.parse_args()
    gc.set_threshold(100_000)
    minitir.check(ROOT / "examples")  # So that neither side pays for the imports.

    totals = [0.0, 0.0]
    for name, folder in default_groups().items():
        paths = [path for path in files_of(folder) if any(x in Path(path).read_bytes() for x in (b"_func", b"jit"))]
        paths = paths[:: options.every]
        without, with_all = seconds(paths, PROVING_RULES), seconds(paths, "")
        print(f"{name:20} {len(paths):5} files  {with_all / without:.2f} times", flush=True)
        if name != "tilelang/examples":  # They are part of `tilelang` too.
            totals = [totals[0] + without, totals[1] + with_all]
    print(f"{'all':32} {totals[1] / totals[0]:.2f} times")


if __name__ == "__main__":
    main()
