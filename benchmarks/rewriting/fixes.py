"""Measure the fixes: on the real compilers, and on copies of real files.

    python -m benchmarks.rewriting.fixes [compilers] [cases] [corpus] [mutants] [--count N] [--every N] [--show]

compilers  Fixes four kernels with `minitir check --fix --unsafe-fixes`, and compiles each before and after.
cases      Fixes a copy of each file in tests/cases, with every rule selected.
corpus     The same for the collections of `scripts/corpus`, with the default rules.
mutants    Plants faults that have fixes in corpus files, and also counts how often the fix restores the file's code.

The last three count, by rule, the findings that are offered a fix, and the fixes that are applied. Apart from the
fixer's own verification, they check each result: CPython parses it, it has as many fewer findings as were fixed, no
rule has more, and a second run leaves it alone.
"""

from __future__ import annotations

import argparse
import ast
import random
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import minitir
from benchmarks.support import mutations
from benchmarks.support.corpus_files import OUT_OF_SCOPE, fetched, files_of
from benchmarks.support.fuzz_mutator import is_python
from benchmarks.support.places import ROOT, in_peer
from minitir.api.fixing import fix
from minitir.fixes.diffs import diff

ON_COMPILERS = {
    "tests/cases/core/ragged_scratch.py": "tvm-classic",
    "tests/cases/core/dropped_accumulation.py": "tvm-classic",
    "tests/fixes/inputs/ragged_attention.py": "tvm-classic",
    "tests/cases/core/mutable_slice_start.py": "tilelang-old",
}
LARGEST_MUTATED = 20_000  # Bytes.
ZERO_TYPES = ("float16", "float32", "float64", "int32", "int64")
COLUMNS = ("found", "offered", "applied", "removed", "none added", "idempotent")


def on_compilers(scratch: Path) -> None:
    for name, peer in ON_COMPILERS.items():
        copy = Path(shutil.copy(ROOT / name, scratch))
        ask = in_peer(peer, "fixes_peer.py", copy)
        before = subprocess.run(ask, capture_output=True, text=True, check=True).stdout.splitlines()[-1]
        command = [sys.executable, "-m", "minitir", "check", "--fix", "--unsafe-fixes", copy]
        status = subprocess.run(command, capture_output=True).returncode
        after = subprocess.run(ask, capture_output=True, text=True, check=True).stdout.splitlines()[-1]
        print(f"{copy.name} on {peer}\n  before: {before}\n  `check --fix` exits with {status}\n  after: {after}")


class Tally:
    """Counts by rule. The last three columns count the applied fixes whose file passed that test."""

    def __init__(self, scratch: Path, select: str, show: bool) -> None:
        self.rows: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._copy, self._select, self.shows = scratch / "copy.py", select, show

    def add(self, content: bytes, name: str, known: Counter[str] | None = None) -> bytes:
        """Fix a copy, and give the result. The `known` findings were there before a fault was planted."""
        self._copy.write_bytes(content)
        before = minitir.check(self._copy, select=self._select)
        found = Counter(each.rule for each in before.diagnostics)
        offered = Counter(each.rule for each in before.diagnostics if each.fix)
        for rule, count in (found - (known or Counter())).items():
            self.rows[rule].update({"found": count, "offered": offered[rule]})
        for failure in before.failures if self.shows else ():
            print(f"{name}: {failure}")
        if not offered:
            return content
        outcome = fix(self._copy, unsafe=True, select=self._select)
        result = self._copy.read_bytes()
        ast.parse(result)
        left = Counter(each.rule for each in minitir.check(self._copy, select=self._select).diagnostics)
        fix(self._copy, unsafe=True, select=self._select)
        is_idempotent = self._copy.read_bytes() == result
        for rule, count in Counter(each.rule for file in outcome.files for each in file.fixed if each.fix).items():
            passed = True, left[rule] <= max(found[rule] - count, 0), not left - found, is_idempotent
            self.rows[rule].update({column: count * ok for column, ok in zip(COLUMNS[2:], passed, strict=True)})
        if self.shows:
            print(name, *(file.diff for file in outcome.files), *(reason for _, reason in outcome.withheld), sep="\n")
        return result

    def print(self, title: str) -> None:
        rows = {rule: row for rule, row in sorted(self.rows.items()) if row["offered"]}
        print(f"\n{title:24}", *(f"{column:>10}" for column in COLUMNS))
        for rule, row in (*rows.items(), ("all", sum(rows.values(), Counter()))):
            print(f"{rule:24}", *(f"{row[column]:10}" for column in COLUMNS))


def builtin_extremes(kernel: mutations.Kernel) -> Iterator[mutations.Edit]:
    for call in kernel.calls("T.max", "T.min"):
        yield mutations.Edit(call.func, call.func.attr, call)


def misspelt_intrinsics(kernel: mutations.Kernel) -> Iterator[mutations.Edit]:
    """The second and third letters change places."""
    for node in kernel.nodes:
        if isinstance(node, ast.Attribute) and mutations.callee(node) == f"T.{node.attr}" and len(node.attr) > 3:
            name = node.attr
            if name[1] != name[2]:
                yield mutations.Edit(node, f"T.{name[0]}{name[2]}{name[1]}{name[3:]}", node)


def dropped_regions(kernel: mutations.Kernel) -> Iterator[mutations.Edit]:
    for call in kernel.calls("T.reads"):
        if len(call.args) > 1:
            yield mutations.Edit(call, f"T.reads({', '.join(map(ast.unparse, call.args[:-1]))})", call)


def dropped_variables(kernel: mutations.Kernel) -> Iterator[mutations.Edit]:
    """A `T.alloc_var` whose first value is assigned later in the same body."""
    for call in kernel.calls("T.alloc_var"):
        statement = kernel.parents[call]
        if isinstance(statement, ast.Assign) and len(call.args) + len(call.keywords) == 1:
            beside = getattr(kernel.parents[statement], "body", ())
            targets = [ast.unparse(other.targets[0]) for other in beside if isinstance(other, ast.Assign)]
            if targets.count(ast.unparse(statement.targets[0])) > 1:
                yield mutations.Edit(statement, "T.evaluate(0)", statement)


MUTATIONS: dict[str, Callable[[mutations.Kernel], Iterator[mutations.Edit]]] = {
    "dropped T.alloc_var": dropped_variables,
    "dropped region": dropped_regions,
    "builtin min or max": builtin_extremes,
    "dropped T.init or T.clear": mutations.dropped_initializations,
    "misspelt name": mutations.misspelt_names,
    "misspelt intrinsic": misspelt_intrinsics,
}


def code_of(content: str | bytes, edit: mutations.Edit) -> list[tuple[int, str]]:
    """The depth and text of each line. A dropped start may come back anywhere in its loop, and with another 0."""
    lines = [(len(line) - len(line.lstrip()), line.strip()) for line in ast.unparse(ast.parse(content)).splitlines()]
    if edit.text != "T.evaluate(0)":
        return lines
    zeros = (" = 0.0", " = 0", *(f" = T.{name}({zero})" for name in ZERO_TYPES for zero in ("0", "0.0")))
    lines = [(depth, line.rpartition(" = ")[0] if line.endswith(zeros) else line) for depth, line in lines]
    return sorted(line for line in lines if line[1] != edit.text)


def on_mutants(paths: list[Path], tally: Tally, count: int) -> None:
    print(f"\n{'mutants':28}{'planted':>10}{'reported':>10}{'changed':>10}{'restored':>10}")
    texts = [path.read_text("utf-8") for path in paths if path.stat().st_size < LARGEST_MUTATED]
    texts = [text for text in texts if ("prim_func" in text or "T.Kernel" in text) and is_python(text)]
    for kind, mutate in MUTATIONS.items():
        chance, row = random.Random(kind), Counter[str]()
        for text in chance.sample(texts, len(texts)):
            if row["planted"] == count:
                break
            if not (edits := [edit for kernel in mutations.kernels_in(text) for edit in mutate(kernel)]):
                continue
            known = minitir.check_source(text).diagnostics
            if any(found.fix for found in known):
                continue
            edit = chance.choice(edits)
            mutant = mutations.apply(text, edit)
            result = tally.add(mutant.encode(), f"{kind}, line {edit.node.lineno}", Counter(x.rule for x in known))
            is_changed = result != mutant.encode()
            row["planted"] += 1
            row["reported"] += len(minitir.check_source(mutant).diagnostics) > len(known)
            row["changed"] += is_changed
            row["restored"] += (is_restored := is_changed and code_of(result, edit) == code_of(text, edit))
            if tally.shows and is_changed and not is_restored:
                print("It differs from the original:", diff("original", text, result.decode()), sep="\n")
        print(f"{kind:28}", *(f"{row[x]:9}" for x in ("planted", "reported", "changed", "restored")), flush=True)


def on_files(paths: Iterable[Path], tally: Tally) -> None:
    for path in paths:
        tally.add(path.read_bytes(), str(path))


def corpus_files(every: int) -> list[Path]:
    paths = [Path(path) for folder in fetched().values() for path in files_of(folder)]
    return [path for path in paths if not OUT_OF_SCOPE.search(path.read_bytes())][::every]


def main() -> None:
    parts = ["compilers", "cases", "corpus", "mutants"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--count", type=int, default=30, help="mutants of each kind")
    parser.add_argument("--every", type=int, default=1, help="take every Nth file of the corpus")
    parser.add_argument("--show", action="store_true", help="print each diff, and why a fix was withheld")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    warnings.simplefilter("ignore", SyntaxWarning)
    with tempfile.TemporaryDirectory() as folder:
        for part in options.parts:
            if part == "compilers":
                on_compilers(Path(folder))
                continue
            tally = Tally(Path(folder), "all" if part == "cases" else "default", options.show)
            if part == "cases":
                on_files(sorted((ROOT / "tests" / "cases").rglob("*.py")), tally)
            elif part == "corpus":
                on_files(corpus_files(options.every), tally)
            else:
                on_mutants(corpus_files(options.every), tally, options.count)
            tally.print(part)


if __name__ == "__main__":
    main()
