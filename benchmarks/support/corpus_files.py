"""The real kernel files that `scripts/corpus` fetches."""

import re
import subprocess
import sys
from pathlib import Path

from benchmarks.support.places import ROOT

COLLECTIONS = ("tvm-classic", "tvm", "tilelang-old", "tilelang", "tile-kernels")
OUT_OF_SCOPE = re.compile(rb"(?i:ascend)(?!ing)|\bTx\.\w")


def fetched(*names: str) -> dict[str, Path]:
    """The folder of each collection or release; by default, of all the collections."""
    names = names or COLLECTIONS
    folders = subprocess.check_output([sys.executable, ROOT / "scripts" / "corpus", *names], text=True).splitlines()
    return dict(zip(names, map(Path, folders), strict=True))


def default_groups() -> dict[str, Path]:
    """The collections, and two more groups that get a row of their own."""
    groups = fetched()
    (release,) = fetched("apache-tvm==0.27.0.post1").values()
    groups["tilelang/examples"] = groups["tilelang"] / "examples"
    groups["tvm 0.27 relax"] = min(release.glob("**/tvm/relax"), key=lambda folder: len(folder.parts))
    return groups


def files_of(folder: Path) -> list[str]:
    return [str(folder)] if folder.is_file() else sorted(map(str, folder.rglob("*.py")))


def short(path: str) -> str:
    return path.rpartition("minitir-corpus/")[2]
