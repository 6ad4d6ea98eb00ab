"""Print kernels as scripts, read them back, and compare; with --load, have the real compilers load them too.

    python -m benchmarks.rewriting.round_trip [PATH...] [--every N] [--load] [--keep FOLDER]

It takes the first evaluation of each instance of every kernel that is fully analysed and has no error. A kernel in a
module is printed with its module. The default is the cases and the examples.
"""

from __future__ import annotations

import argparse
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.support.loading import Sample, load
from benchmarks.support.places import ROOT
from minitir import api
from minitir.ir import Function, Module
from minitir.ir.equality import alike
from minitir.project.inputs import files_in
from minitir.project.settings import Settings


def sound_kernels(path: str) -> Iterator[tuple[str, Function | Module]]:
    try:
        kernels = api.read(path, Settings()).kernels
    except Exception as error:  # benchmarks/checking/corpus.py counts these.
        print(f"{path} is left out: {error}", file=sys.stderr)
        return
    errors = [found.line for found in api.check(path).errors] if kernels else []
    faulty = {max((k.span.line for k in kernels if k.span.line <= line), default=0) for line in errors}
    unsound = [k for k in kernels if k.span.line in faulty or api.checked_kernel(k).analysis != "full"]
    spoilt = {id(e.module) for k in unsound for i in k.instances for e in i.evaluations}
    for kernel in kernels:
        for instance in kernel.instances if kernel not in unsound else ():
            for function, _, module in instance.evaluations[:1]:
                if any(each.gaps for each in (module.functions if module else [function])):
                    continue  # Only another instance has the values that this one lacks.
                if module is None:
                    yield f"{path}:{kernel.span.line}", function
                elif function is module.functions[0] and id(module) not in spoilt:
                    yield f"{path}:{kernel.span.line}", module


def read_back(sample: Sample) -> str:
    """What is wrong with the script as minitir reads it; empty if nothing is."""
    program = api.read(str(sample.script), Settings())
    problems = [finding.message for _, finding in program.faults]
    problems += [reason for kernel in program.kernels for reason in api.checked_kernel(kernel).reasons]
    if problems or not program.kernels:
        return problems[0] if problems else "no kernel"
    function, _, module = program.kernels[0].instances[0].evaluations[0]
    if not alike(sample.root, module or function):
        lines = zip(str(sample.root).split("\n"), str(module or function).split("\n"), strict=False)
        return next((f"{old.strip()} is read as {new.strip()}" for old, new in lines if old != new), "another IR")
    return "" if str(function.compiler) == sample.compiler else f"{sample.compiler} is read as {function.compiler}"


def report(title: str, results: list[tuple[Sample, str]], most: int) -> bool:
    totals = Counter(sample.compiler for sample, _ in results)
    passed = Counter(sample.compiler for sample, problem in results if not problem)
    print(f"{title}: {passed.total()} of {totals.total()}")
    for compiler in sorted(totals):
        print(f"  {compiler:18} {passed[compiler]} of {totals[compiler]}")
    kinds: dict[str, list[tuple[Sample, str]]] = {}
    for sample, problem in results:
        if problem:
            kinds.setdefault(re.sub(r"\d+|^at \S*\.(?=\w+(\[\d+\])*:)", "", problem)[:50], []).append((sample, problem))
    for group in sorted(kinds.values(), key=len, reverse=True)[:most]:
        sample, problem = group[0]
        print(f"{len(group):5}  {' '.join(problem.split())[:260]}\n       {sample.script.name} from {sample.origin}")
    return not kinds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", default=[str(ROOT / "tests" / "cases"), str(ROOT / "examples")])
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth file")
    parser.add_argument("--load", action="store_true", help="load the scripts in the real compilers")
    parser.add_argument("--most", type=int, default=200, metavar="N", help="the most scripts that one compiler loads")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the scripts here")
    parser.add_argument("--top", type=int, default=20, metavar="N", help="how many kinds of failure to list")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch, api.deep_recursion():
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        samples = []
        for path in list(files_in(options.paths))[:: options.every]:
            for origin, root in sound_kernels(path):
                samples.append(Sample(origin, root, folder / f"script_{len(samples)}.py"))
                samples[-1].script.write_text(str(root), encoding="utf-8")
                Path(f"{samples[-1].script}.verdict").unlink(missing_ok=True)
        is_good = report("Read back to an equal IR", [(sample, read_back(sample)) for sample in samples], options.top)
        if options.load:
            is_good &= report("Loaded by the real compiler", list(load(samples, options.most)), options.top)
    return not is_good


if __name__ == "__main__":
    sys.exit(main())
