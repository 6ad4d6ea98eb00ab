"""Whether the real compilers load the scripts that minitir prints."""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.support.places import in_peer
from minitir.ir import Function, Module

# For each compiler: its name in scripts/peer, and the package that has to be imported first.
COMPILERS = {
    "tvm==0.17": ("tvm-classic", "tvm"),
    "tvm==0.22": ("tilelang-0.1.7", "tilelang"),
    "tvm==0.25": ("tilelang", "tilelang"),
    "tvm==0.27": ("tvm", "tvm"),
    "tilelang==0.1.6": ("tilelang-old", "tilelang"),
    "tilelang==0.1.7": ("tilelang-0.1.7", "tilelang"),
    "tilelang==0.1.16": ("tilelang", "tilelang"),
}


class Sample(NamedTuple):
    origin: str
    root: Function | Module
    script: Path

    @property
    def compiler(self) -> str:
        return str((self.root.functions[0] if isinstance(self.root, Module) else self.root).compiler)


def load(samples: list[Sample], most: int) -> Iterator[tuple[Sample, str]]:
    """What the real compilers say of the scripts that need no arguments; each gets `most`, evenly spread."""
    closed = [s for s in samples if not re.search(r"^def make_\w+\((?!\))", s.script.read_text(), re.MULTILINE)]
    for peer, package in dict.fromkeys(COMPILERS.values()):
        if batch := [sample for sample in closed if COMPILERS[sample.compiler] == (peer, package)]:
            batch = batch[:: -(-len(batch) // most)]
            command = in_peer(peer, "loading_peer.py", package, *(sample.script for sample in batch))
            subprocess.run(command, capture_output=True, check=True)
        for sample in batch:
            verdict = Path(f"{sample.script}.verdict")
            yield sample, json.loads(verdict.read_text()) if verdict.exists() else "the compiler's process died"
