"""From CUDA to PTX, which is kept under the hash of the source, the flags and nvcc's version."""

import functools
import hashlib
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from .errors import NotBuilt
from .program import ARCHITECTURE, Program

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "minitir-oracle"
PREAMBLE = re.compile(r"(?:#.*\n|\n)*")
ENTRY = ".visible .entry "


def compile_cuda(program: Program) -> str:
    if not _entry(program).exists():
        _store(program, _nvcc(program.cuda, program.flags))
    return _entry(program).read_text()


def precompile(programs: Iterable[Program]) -> None:
    """Fills the cache. nvcc spends most of its time on the headers, so programs that have the same go in one file."""
    batches: dict[tuple[str, ...], dict[Path, Program]] = {}
    for program in programs:
        if not _entry(program).exists():
            batches.setdefault((PREAMBLE.match(program.cuda)[0], *program.flags), {})[_entry(program)] = program
    for (preamble, *flags), batch in batches.items():
        _compile_together(preamble, flags, {f"batched{number}_": each for number, each in enumerate(batch.values())})


def _compile_together(preamble: str, flags: list[str], programs: dict[str, Program]) -> None:
    """Each key goes before the names of its program's entries. A program that an error names is left out."""
    if len(programs) < 2:
        return
    source = preamble
    for prefix, program in programs.items():
        names = "|".join(launch.entry for launch in program.launches)
        body = re.sub(rf"\b({names})\(", rf"{prefix}\1(", program.cuda.removeprefix(preamble))
        source += f'#line 1 "{prefix}.cu"\nnamespace {prefix} {{\n{body}\n}}\n'
    try:
        header, *entries = _nvcc(source, flags).split(ENTRY)
    except NotBuilt as error:
        rest = {prefix: program for prefix, program in programs.items() if f"{prefix}.cu" not in str(error)}
        if len(rest) < len(programs):
            _compile_together(preamble, flags, rest)
        return
    for prefix, program in programs.items():
        own = [entry.removeprefix(prefix) for entry in entries if entry.startswith(prefix)]
        _store(program, ENTRY.join([header, *own]))


def _nvcc(source: str, flags: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cu").write_text(source)
        command = ["nvcc", "-ptx", "-O3", "-w", f"-arch={ARCHITECTURE}", *flags, "kernel.cu"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise NotBuilt(done.stderr)
        return Path(folder, "kernel.ptx").read_text()


@functools.cache
def _version() -> bytes:
    return subprocess.check_output(["nvcc", "--version"])


def _entry(program: Program) -> Path:
    key = repr((program.cuda, program.flags, ARCHITECTURE, _version()))
    return CACHE / "ptx" / f"{hashlib.sha256(key.encode()).hexdigest()}.ptx"


def _store(program: Program, ptx: str) -> None:
    entry = _entry(program)
    entry.parent.mkdir(parents=True, exist_ok=True)
    entry.with_suffix(f".{os.getpid()}").write_text(ptx)
    entry.with_suffix(f".{os.getpid()}").replace(entry)
