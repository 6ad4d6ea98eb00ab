"""Compare the peak of shared memory that minitir computes with what TileLang 0.1.16 asks for at launch.

    python -m benchmarks.checking.shared_memory PATH... [--arch sm_90a] [--every N] [--verbose]

Run it on `tilelang/examples` of the corpus (see scripts/corpus); it needs no GPU. For each kernel it takes the first
instance whose tiles and threads are concrete, gives 1024 to the problem sizes that are still open, prints it as a
script, and has TileLang lower that. A file's `pass_configs` are thus left out. Kernels that TileLang does not lower for
the architecture are counted, and not compared. Its answers are kept in the user's cache folder.

It fails unless nine estimates in ten are within 10%, and no lower bound is above what TileLang asks for.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.support.places import in_peer
from minitir import api
from minitir.analysis import Facts
from minitir.analysis.shared_memory import Amount, claims, peak
from minitir.ir import Var, substitute, walk
from minitir.ir.build import const
from minitir.model.launches import launches
from minitir.project.inputs import files_in
from minitir.project.settings import Settings
from minitir.targets.architectures import Architecture, architecture

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "minitir-shared-memory"
OPEN_SIZE = 1024
TOLERANCE = 0.1


class Sample(NamedTuple):
    origin: str
    ours: Amount
    script: Path

    @property
    def answer(self) -> Path:
        return Path(f"{self.script}.answer")


def concrete_peak(facts: Facts) -> Amount | None:
    found = launches(facts)
    peaks = [peak(claims(launch, facts)) for launch in found]
    threads = [dimension.extent.value for launch in found for dimension in launch.along("threadIdx")]
    if not peaks or None in threads or any(each.likely is None for each in peaks):
        return None
    return Amount(max(each.likely or 0 for each in peaks), max(each.least for each in peaks))


def samples_in(path: str, gpu: Architecture, folder: Path) -> Iterator[Sample]:
    for kernel in api.read(path, Settings()).kernels:
        for function in (each.function for instance in kernel.instances for each in instance.evaluations[:1]):
            ours = None if function.gaps or kernel.dialect != "tilelang" else concrete_peak(Facts(function, None, gpu))
            if ours and ours.likely:
                hosts = {node for node in walk(function) if isinstance(node, Var) and node.host}
                text = str(substitute(function, {var: const(OPEN_SIZE) for var in hosts if var.dtype.is_integer}))
                script = folder / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.py"
                script.write_text(text, encoding="utf-8")
                yield Sample(f"{path}:{kernel.span.line}", ours, script)
                break


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", metavar="PATH")
    parser.add_argument("--arch", default="sm_90a", help="what TileLang lowers for (default: sm_90a)")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth file")
    parser.add_argument("--verbose", action="store_true", help="say why a kernel was not lowered")
    options = parser.parse_args()

    folder = CACHE / options.arch
    folder.mkdir(parents=True, exist_ok=True)
    with api.deep_recursion():
        paths = list(files_in(options.paths))[:: options.every]
        samples = [sample for path in paths for sample in samples_in(path, architecture(options.arch), folder)]
    if scripts := sorted({sample.script for sample in samples if not sample.answer.exists()}):
        command = in_peer("tilelang", "shared_memory_peer.py", options.arch, *scripts)
        subprocess.run(command, capture_output=True, check=True)

    compared = close = too_high = 0
    for sample in samples:
        theirs = json.loads(sample.answer.read_text())
        if isinstance(theirs, str):
            if options.verbose:
                print(f"not lowered  {sample.origin}: {' '.join(theirs.split())[:160]}")
            continue
        is_close = abs((sample.ours.likely or 0) - theirs) <= TOLERANCE * theirs
        compared, close, too_high = compared + 1, close + is_close, too_high + (sample.ours.least > theirs)
        if not is_close or sample.ours.least > theirs:
            ours = f"{sample.ours.likely} (at least {sample.ours.least})"
            print(f"{ours:26} against {theirs:<7} {sample.origin}  {sample.script.name}")
    print(f"{len(samples)} kernels with concrete shared memory; TileLang lowered {compared} for {options.arch}")
    print(f"within 10%: {close} ({close / max(compared, 1):.1%}); lower bound too high: {too_high}")
    return close < 0.9 * compared or too_high > 0 or not compared


if __name__ == "__main__":
    sys.exit(main())
