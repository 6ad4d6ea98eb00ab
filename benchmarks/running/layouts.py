"""Compare the layouts that minitir infers with TileLang's own for sm_80, over the corpus and generated kernels.

A layout is right if it gives each element the same threads and the same register. A kernel for which TileLang finds no
layout counts once, and is right if minitir finds a conflict.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile

import minitir
from benchmarks.generator import fragments
from benchmarks.ptx_oracle.nvcc import CACHE
from benchmarks.support.corpus_files import short
from benchmarks.support.oracle_corpus import corpus_files, questions_in
from benchmarks.support.oracle_questions import Question
from benchmarks.support.places import ROOT
from minitir import api, ir
from minitir.api import run_file
from minitir.project.settings import Settings
from minitir.testing.preparing import advice
from tests.layouts.recorded import RIGHT, UNKNOWN, WRONG, verdicts

STORED = ROOT / "tests" / "layouts" / "tilelang_layouts.jsonl"
REJECTIONS = ("no available layout", "Layout infer conflict", "Layout may conflict", "No valid warp partition")


def generated(seeds: range) -> Iterator[Question]:
    folder = CACHE / "generated" / "fragments"
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        (path := folder / f"kernel_{seed}.py").write_text(fragments.generate(seed))
        yield Question(str(path), ["main"], 0, {}, {}, [])


def answered(questions: Sequence[Question]) -> Iterator[tuple[Question, dict[str, object]]]:
    """Without the kernels that TileLang rejects for another reason."""
    if missing := [each for each in questions if not each.cached.with_suffix(".layouts").exists()]:
        with NamedTemporaryFile("w") as file:
            json.dump(missing, file)
            file.flush()
            command = [ROOT / "scripts" / "peer", "tilelang", "-m", "benchmarks.peers.layouts_peer", file.name]
            subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    for question in questions:
        recorded = json.loads(question.cached.with_suffix(".layouts").read_text())
        if "error" not in recorded or any(text in recorded["error"] for text in REJECTIONS):
            yield question, recorded


def largest_size(function: ir.Function) -> int:
    shapes = [node.shape or () for node in ir.walk(function) if isinstance(node, ir.Buffer)]
    return max((ir.build.integer_value(size) or 0 for shape in shapes for size in shape), default=0)


def compare(title: str, questions: Sequence[Question]) -> int:
    """Returns how many are wrong."""
    counts, reasons, kernels = Counter[str](), Counter[str](), 0
    for question, recorded in answered(questions):
        try:
            chosen = run_file.choose(question.path, question.kernel, Settings(question.values), {}, advice)
        except minitir.MinitirError:
            continue
        if recorded.get("largest_size", 0) > largest_size(chosen.function):  # TileLang has built another instance.
            continue
        kernels += 1
        for name, verdict, answer in verdicts(chosen.function, recorded):
            counts[verdict] += 1
            reasons.update([answer.reason] if verdict == UNKNOWN else [])
            if verdict == WRONG:
                print(f"  wrong: {short(question.path)} {question.kernel}: {name} is {type(answer).__name__}")
    for reason, count in reasons.most_common(12):
        print(f"  {count} unknown: {reason}")
    total, known = counts.total(), counts[RIGHT] + counts[WRONG]
    if known:
        print(f"{title}: {known} of {total} layouts in {kernels} kernels are known ({known / total:.1%}),", end=" ")
        print(f"and {counts[RIGHT]} of those are right ({counts[RIGHT] / known:.1%})")
    return counts[WRONG]


def main() -> int:
    def span(text: str) -> slice:
        return slice(*(int(end) if end else None for end in text.split(":")))

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=span, default="0:150", metavar="FIRST:END", help="of the corpus (0:150)")
    parser.add_argument("--seeds", type=span, default="0:500", metavar="FIRST:END", help="of the generator (0:500)")
    parser.add_argument("--store", action="store_true", help="keep the generated kernels and their layouts as a test")
    options = parser.parse_args()
    drawn = list(generated(range(options.seeds.start or 0, options.seeds.stop)))
    if options.store:
        entries = ({"source": Path(question.path).read_text(), **recorded} for question, recorded in answered(drawn))
        STORED.write_text("".join(f"{json.dumps(entry)}\n" for entry in entries))
    with api.deep_recursion():
        corpus = [question for path in corpus_files()[options.files] for question in questions_in(path)]
        return int(compare("Corpus", corpus) + compare("Generated", drawn) > 0)


if __name__ == "__main__":
    sys.exit(main())
