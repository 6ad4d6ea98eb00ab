"""The kernels of TileLang's tests and examples, and of TileKernels, as questions for the oracle."""

from __future__ import annotations

import contextlib
import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from benchmarks.ptx_oracle.nvcc import CACHE
from benchmarks.running.examples import Job, small_values
from benchmarks.support import example_sizes
from benchmarks.support.corpus_files import fetched, short
from benchmarks.support.oracle_questions import Question
from benchmarks.support.patience import Hang, cpu_limit
from minitir.api.checking import only_kernel, read
from minitir.diagnostics.errors import MinitirError
from minitir.parser.program import Kernel
from minitir.project.settings import Settings
from minitir.runtime.validation.roles import index_buffers

OTHER_HARDWARE = re.compile(
    r"ascend|_asc\b|amd|cdna|rocm|hip|metal|webgpu|cpu|llvm|sm_?(70|75|90|1\d\d)|wgmma|tcgen|tma"
)
KERNELS_PER_FILE = 3
SECONDS = 5  # Of CPU time, to read a file.


def rank(text: str) -> int:
    """A place in a fixed shuffled order."""
    return int(hashlib.sha256(text.encode()).hexdigest(), 16)


def corpus_files() -> list[Path]:
    """Those for an sm_80 GPU, in a fixed shuffled order."""
    groups = fetched("tilelang", "tile-kernels")
    folders = groups["tilelang"] / "testing", groups["tilelang"] / "examples", groups["tile-kernels"] / "tile_kernels"
    paths = [path for folder in folders for path in folder.rglob("*.py") if not OTHER_HARDWARE.search(short(str(path)))]
    return sorted((path for path in paths if "T.Kernel" in path.read_text()), key=lambda path: rank(short(str(path))))


def questions_in(path: Path) -> list[Question]:
    """A few of the file's kernels, at small sizes. The choice is cached, so the oracle's answers stay valid."""
    key = hashlib.sha256(path.read_bytes() + Path(example_sizes.__file__).read_bytes()).hexdigest()
    entry = CACHE / "questions" / f"{key}.json"
    if not entry.exists():
        found: list[Question] = []
        with contextlib.suppress(Hang), cpu_limit(SECONDS):
            for question in _small_instances(path):
                found.append(question)  # Those found before the time is up are kept.
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.write_text(json.dumps([question[1:] for question in found]))
    return [Question(str(path), *fields) for fields in json.loads(entry.read_text())]


def _small_instances(path: Path) -> Iterator[Question]:
    folder = next((folder for folder in path.parents if folder.name == "examples"), path.parent)
    kernels = [each for each in read(str(path), Settings()).kernels if each.dialect == "tilelang" and each.instances]
    for kernel in sorted(kernels, key=lambda each: rank(f"{path.name}:{each.span.line}"))[:KERNELS_PER_FILE]:
        name = f"{kernel.name}:{kernel.span.line}"
        with contextlib.suppress(MinitirError):
            values = small_values(Job(folder, path.relative_to(folder).as_posix(), name))
            program = read(str(path), Settings(values, keeps_variables=True))
            yield question_for(path, only_kernel(program, name, str(path)), values)


def question_for(path: Path, kernel: Kernel, values: dict[str, object]) -> Question:
    """For the first instance of a kernel that was read with `values`."""
    instance = kernel.instances[0]
    steering = sorted(buffer.name for buffer in index_buffers(instance.evaluations[0].function))
    names = [*kernel.owners, kernel.name]
    return Question(str(path), names, kernel.span.line, values, dict(instance.arguments), steering)
