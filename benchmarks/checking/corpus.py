"""Check real kernel files, and print how much was understood and what was found.

    python -m benchmarks.checking.corpus [FOLDER...] [--dump findings.json] [--every N]

Without a folder it takes the collections of `scripts/corpus`, which downloads them on first use.
"""

from __future__ import annotations

import argparse
import gc
import json
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import minitir
from benchmarks.support.corpus_files import COLLECTIONS, OUT_OF_SCOPE, default_groups, files_of, short
from benchmarks.support.patience import Hang, cpu_limit

PATIENCE_SECONDS = 60


class Outcome(NamedTuple):
    path: str
    seconds: float
    in_scope: bool
    kernels: list[dict]
    findings: list[dict]
    failures: list[str]


def check_file(path: str) -> Outcome:
    started = time.process_time()
    try:
        with cpu_limit(PATIENCE_SECONDS):
            report = minitir.check(path)
    except Hang:
        return Outcome(path, PATIENCE_SECONDS, True, [], [], [f"{path}: still running after {PATIENCE_SECONDS} s"])
    findings = [
        {name: getattr(found, name) for name in ("path", "line", "column", "rule", "message")}
        | {"severity": str(found.severity), "text": found.span.source.lines[found.line - 1].strip()}
        for found in report.diagnostics
    ]
    seconds, in_scope = time.process_time() - started, not OUT_OF_SCOPE.search(Path(path).read_bytes())
    kernels = [kernel._asdict() for kernel in report.kernels]
    return Outcome(path, seconds, in_scope, kernels, findings, list(map(str, report.failures)))


def print_coverage(groups: dict[str, list[Outcome]]) -> None:
    columns = ("files", "kernels", "full", "partial", "none", "left out", "errors", "warnings", "CPU s")
    margin = max(map(len, groups))
    print(" " * margin, *(f"{column:>9}" for column in columns))
    for name, outcomes in groups.items():
        analyses = Counter(k["analysis"] for outcome in outcomes if outcome.in_scope for k in outcome.kernels)
        severities = Counter(found["severity"] for outcome in outcomes for found in outcome.findings)
        total, left_out = analyses.total(), sum(len(outcome.kernels) for outcome in outcomes if not outcome.in_scope)
        share = f"{analyses['full'] / total:.1%}" if total else "-"
        cells = (len(outcomes), total, share, analyses["partial"], analyses["none"], left_out)
        seconds = f"{sum(outcome.seconds for outcome in outcomes):.1f}"
        print(name.ljust(margin), *(f"{c:>9}" for c in (*cells, severities["error"], severities["warning"], seconds)))


def print_commonest(title: str, items: list[tuple[str, str]], most: int | None) -> None:
    """Count the first of each pair, and show one place for each."""
    if items:
        print(f"\n{title}")
    places = dict(reversed(items))
    for what, count in Counter(what for what, _ in items).most_common(most):
        print(f"{count:7}  {what[:150]}  [{places[what]}]")


def reasons_in(outcomes: list[Outcome]) -> list[tuple[str, str]]:
    """Each reason once for each kernel that has it."""
    return [
        (reason, f"{short(outcome.path)}:{kernel['line']}")
        for outcome in outcomes
        if outcome.in_scope
        for kernel in outcome.kernels
        for reason in dict.fromkeys(text.partition(": ")[2] for text in kernel["reasons"])
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER", help=f"default: {', '.join(COLLECTIONS)}")
    parser.add_argument("--dump", type=Path, metavar="FILE", help="write every finding, kernel and crash as JSON")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth file")
    parser.add_argument("--top", type=int, default=10, metavar="N", help="how long each list is")
    parser.add_argument("--jobs", type=int, default=2, metavar="N")
    options = parser.parse_args()
    for folder in options.folders:
        if not folder.exists():
            parser.error(f"{folder} does not exist")

    folders = {short(str(folder)): folder for folder in options.folders} or default_groups()
    files = {name: files_of(folder)[:: options.every] for name, folder in folders.items()}
    paths = list(dict.fromkeys(path for group in files.values() for path in group))
    with ProcessPoolExecutor(options.jobs, initializer=gc.set_threshold, initargs=(200_000, 20, 100)) as pool:
        by_path = dict(zip(paths, pool.map(check_file, paths, chunksize=8), strict=True))
    outcomes = list(by_path.values())
    groups = {name: [by_path[path] for path in group] for name, group in files.items()}

    print_coverage(groups)
    for name, group in groups.items():
        print_commonest(f"Why kernels of {name} are not fully analysed", reasons_in(group), options.top)
    findings = [found for outcome in outcomes for found in outcome.findings]
    rules = [(f"{f['severity']:7} {f['rule']}", f"{short(f['path'])}:{f['line']}") for f in findings]
    print_commonest("Findings by rule", rules, None)
    failures = [failure for outcome in outcomes for failure in outcome.failures]
    causes = [(failure.split(": ", 2)[-1], short(failure.rsplit("): ", 1)[0])[:160]) for failure in failures]
    print_commonest("Crashes, hangs and unreadable files", causes, 2 * options.top)
    print(f"\n{len(failures)} crashes, hangs and unreadable files\n\nSlowest files, in CPU seconds")
    for outcome in sorted(outcomes, key=lambda outcome: -outcome.seconds)[: options.top]:
        print(f"{outcome.seconds:7.2f}  {short(outcome.path)} ({len(outcome.kernels)} kernels)")

    if options.dump:
        kernels = [kernel | {"in_scope": outcome.in_scope} for outcome in outcomes for kernel in outcome.kernels]
        options.dump.write_text(json.dumps({"findings": findings, "kernels": kernels, "failures": failures}, indent=1))
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
