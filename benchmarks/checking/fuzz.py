"""Fuzz the lexer, the parser, the evaluator and the rules, starting from the cases in tests/cases and the examples.

    pip install atheris
    python -m benchmarks.checking.fuzz FOLDER [--minutes N] [--seed N]
    python -m benchmarks.checking.fuzz FOLDER --replay

A crash is an exception, an internal failure in the report, a finding that lies outside its text, or a hang. The run
goes on after one, and keeps the shortest input of each kind in FOLDER/crashes. FOLDER/inputs has those that reached new
code, from which the next run goes on. `--minutes` counts CPU time. `--replay` tries the crashes without atheris.
"""

from __future__ import annotations

import argparse
import os
import pkgutil
import re
import sys
import time
from importlib import import_module
from pathlib import Path

from benchmarks.support.fuzz_mutator import Mutator
from benchmarks.support.patience import Hang, cpu_limit
from benchmarks.support.places import ROOT

HANG_SECONDS = 60  # Of CPU time. Instrumented code is several times slower than plain code.
LONGEST_INPUT = 6_000


def seed_texts() -> list[str]:
    """Without their docstrings and comments, on which a change would be wasted."""
    paths = sorted([*(ROOT / "tests" / "cases").rglob("*.*"), *(ROOT / "examples").rglob("*.py")])
    texts = (path.read_text(encoding="utf-8") for path in paths if path.suffix in (".py", ".txt"))
    bare = (re.sub(r'(?s)""".*?"""|  # [^\n]*', "", text).lstrip() for text in texts)
    return [text for text in bare if len(text) < LONGEST_INPUT]


def crash_of(data: bytes) -> str | None:
    """What goes wrong in a check of `data`, as a `.py` file or, for one length in four, as a paste."""
    from minitir import api
    from minitir.api.checking import check_file
    from minitir.cli.formats import FORMATS
    from minitir.cli.terminal import Style
    from minitir.diagnostics.errors import describe_crash
    from minitir.system.disk import Disk

    path = os.path.abspath("fuzzed.py" if len(data) % 4 else "fuzzed.txt")
    try:
        with cpu_limit(HANG_SECONDS):
            report = check_file(path, api.make_settings(None, ["all"], (), None), Disk({path: data}))[0].report
            for output_format in "full", "json":
                FORMATS[output_format](report, Style.of(sys.stdout))
    except Hang as hang:
        return f"hang in {hang}"
    except Exception as error:
        return describe_crash(error)
    for found in report.diagnostics:
        if not 0 <= found.span.start <= found.span.end <= len(found.span.source.text) or found.span.source.path != path:
            return f"misplaced {found.rule}"
    internal = (failure.message for failure in report.failures if failure.kind == "internal")
    return next((message.partition(": ")[2] for message in internal), None)


def replay(crashes: Path) -> int:
    outcomes = {path: crash_of(path.read_bytes()) for path in sorted(crashes.iterdir())}
    for path, crash in outcomes.items():
        print(f"{path}: {crash or 'mended'}")
    return int(any(outcomes.values()))


def fuzz(folder: Path, minutes: float, seed: int) -> None:
    import atheris

    with atheris.instrument_imports(include=["minitir"]):
        for package in "parser", "intrinsics", "analysis", "fixes":
            for module in pkgutil.walk_packages(import_module(f"minitir.{package}").__path__, f"minitir.{package}."):
                import_module(module.name)

    seeds, inputs, crashes = seed_texts(), folder / "inputs", folder / "crashes"
    for each in inputs, crashes:
        each.mkdir(parents=True, exist_ok=True)
    for number, text in enumerate(seeds):
        (inputs / f"seed-{number}").write_text(text, encoding="utf-8")
    mutator, start, runs, kinds = Mutator(seeds), time.process_time(), 0, set()

    def mutate(data: bytes, longest: int, seed: int) -> bytes:
        if seed % 10 == 0:  # Bytes, for the decoder and the lexer.
            return atheris.Mutate(data, longest)
        return mutator(data.decode(errors="ignore"), seed).encode()[:longest]

    def try_input(data: bytes) -> None:
        nonlocal runs
        runs += 1
        if crash := crash_of(data):
            kept = crashes / re.sub(r"\W+", "-", crash.partition(": ")[0])
            if kept not in kinds:
                kinds.add(kept)
                print(f"{kept}: {crash}", flush=True)
            if not kept.exists() or len(data) < kept.stat().st_size:
                kept.write_bytes(data)
        if time.process_time() - start > minutes * 60:
            print(f"{runs} inputs in {minutes:g} minutes of CPU time; kinds of crash: {len(kinds)}", flush=True)
            os._exit(int(bool(kinds)))  # libFuzzer has no other way to stop on CPU time.

    flags = [
        f"-seed={seed}",
        f"-max_len={LONGEST_INPUT}",
        "-rss_limit_mb=1500",
        "-report_slow_units=1200",
        f"-artifact_prefix={crashes}/",
    ]
    atheris.Setup([sys.argv[0], str(inputs), *flags, "-verbosity=0"], try_input, custom_mutator=mutate)
    atheris.Fuzz()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--replay", action="store_true")
    options = parser.parse_args()
    if options.replay:
        sys.exit(replay(options.folder / "crashes"))
    fuzz(options.folder, options.minutes, options.seed)


if __name__ == "__main__":
    main()
