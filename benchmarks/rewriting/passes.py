"""Apply each pass to every corpus function that it fits, and see that the result is well-formed and computes the same.

    python -m benchmarks.rewriting.passes [PATH...] [--sample N] [--pass NAME] [--load N] [--run N] [--compare N]

It takes the first instance of each kernel. `reorder` reverses the first perfect nest around a block. Only
what a pass changes is checked again, loaded and run. `wrap-stores:fragments` is also compared with TileLang's own pass.
"""

from __future__ import annotations

import argparse
import gc
import json
import re
import signal
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from itertools import takewhile
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import minitir
from benchmarks.support.corpus_files import OUT_OF_SCOPE, fetched
from benchmarks.support.loading import Sample, load
from benchmarks.support.places import in_peer
from minitir import api
from minitir.analysis import Facts
from minitir.api.transforming import Transformed, apply_passes
from minitir.api.verifying import verify
from minitir.diagnostics.errors import describe_crash
from minitir.ir import Block, Function
from minitir.project.inputs import files_in
from minitir.project.settings import Settings
from minitir.runtime.validation.trials import Given
from minitir.transform.loop_order import loops_around
from minitir.transform.outcomes import IntroducesError, Refusal, Unfit

PASSES = (
    "hoist-allocs", "inline-lets", "wrap-stores", "wrap-stores:fragments", "lift-params", "reorder", "normalize-gemv"
)  # fmt: skip
FRAGMENTS = "wrap-stores:fragments"
COLUMNS = ("fits", "refused", "changed", "crashes", "new findings")


class Trial(NamedTuple):
    name: str  # Of the pass.
    before: Sample
    after: Sample
    result: Transformed


class Tally:
    def __init__(self) -> None:
        self.counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.examples: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)

    def add(self, name: str, column: str, origin: str = "", reason: str = "") -> None:
        self.counts[name][column] += 1
        if reason:
            kind = re.sub(r"`[^`]*`|\d+", "_", reason)[:70]
            self.examples[name, column, kind].append(f"{' '.join(reason.split())[:300]}\n        {origin}")

    def show(self, most: int) -> None:
        print(f"{'':22}{''.join(f'{column:>13}' for column in (*COLUMNS, 'loads', 'same results', 'not run'))}")
        for name, counts in self.counts.items():
            loads = f"{counts['loads']} of {counts['loads'] + counts['does not load']}"
            same = f"{counts['same']} of {counts['same'] + counts['differs']}"
            cells = (*(counts[column] for column in COLUMNS), loads, same, counts["not run"])
            print(f"{name:22}{''.join(f'{cell:>13}' for cell in cells)}")
        if (counts := self.counts.get(FRAGMENTS)) and counts["as TileLang"] + counts["unlike TileLang"]:
            alike, unlike = counts["as TileLang"], counts["unlike TileLang"]
            print(
                f"\nThe same stores as TileLang 0.1.16's pass: {alike} of {alike + unlike} kernels, of which it changes"
                f" {counts['TileLang wraps']}. It rejects {counts['TileLang rejects']} more."
            )
        shown: Counter[tuple[str, str]] = Counter()
        for (name, column, _), group in sorted(self.examples.items(), key=lambda item: (item[0][:2], -len(item[1]))):
            shown[name, column] += 1
            if shown[name, column] <= most:
                print(f"\n{name}, {column}: {len(group)} like {group[0]}", end="")
        print()

    @property
    def is_clean(self) -> bool:
        faults = ("crashes", "new findings", "does not load", "differs")
        return not any(counts[fault] for counts in self.counts.values() for fault in faults)


def kernels_in(path: str) -> Iterator[tuple[str, Function]]:
    try:
        kernels = () if OUT_OF_SCOPE.search(Path(path).read_bytes()) else api.read(path, Settings()).kernels
    except minitir.MinitirError:  # benchmarks/checking/corpus.py counts these.
        return
    for kernel in kernels:
        for first in [each for instance in kernel.instances for each in instance.evaluations][:1]:
            yield f"{path}:{kernel.span.line}", replace(first.function, module=first.module)


def spelt_out(name: str, kernel: Function) -> str | None:
    if name != "reorder":
        return name
    blocks = Facts(kernel).sites(Block)
    for block in blocks:
        nest = takewhile(lambda loop: len(loop.node.body) == 1, reversed(loops_around(block)))
        loops = [loop.node.var.name for loop in nest]
        is_named_once = sum(other.node.name == block.node.name for other in blocks) == 1
        if is_named_once and "," not in block.node.name and len(set(loops)) == len(loops) > 1:
            return f"reorder:{block.node.name},{','.join(loops)}"
    return None


def rules_broken_by(script: str) -> dict[str, str]:
    report = minitir.check_source(script)
    found = (*report.diagnostics, *report.failures)
    return {getattr(each, "rule", "crash"): each.message for each in found}


def try_passes(origin: str, kernel: Function, names: list[str], stem: Path, tally: Tally) -> Iterator[Trial]:
    """The trials that changed something, and those to compare with TileLang."""
    before = Sample(origin, kernel.module or kernel, stem.with_suffix(".py"))
    for name in names:
        try:
            if (text := spelt_out(name, kernel)) is None:
                continue
            result = apply_passes(kernel, text)
        except Unfit:
            continue
        except Exception as error:
            column = (
                "new findings"
                if isinstance(error, IntroducesError)
                else "refused"
                if isinstance(error, Refusal)
                else ""
            )
            tally.add(name, "fits")
            tally.add(name, column or "crashes", origin, str(error) if column else describe_crash(error))
            continue
        tally.add(name, "fits")
        is_changed = result.kernel != kernel
        if not is_changed and (name != FRAGMENTS or before.compiler != "tilelang==0.1.16"):
            continue
        old = str(before.root)
        before.script.write_text(old, encoding="utf-8")
        if not is_changed:
            yield Trial(name, before, before, result)
            continue
        after = Sample(origin, result.kernel.module or result.kernel, Path(f"{stem}_{PASSES.index(name)}.py"))
        after.script.write_text(str(result), encoding="utf-8")
        tally.add(name, "changed")
        found = rules_broken_by(str(result))
        for rule in sorted(found.keys() - rules_broken_by(old).keys() if found else ())[:1]:
            tally.add(name, "new findings", f"{after.script.name} from {origin}", f"{rule}: {found[rule]}")
        yield Trial(name, before, after, result)


def spread(trials: list[Trial], most: int) -> list[Trial]:
    """At most so many for each pass, evenly spread."""
    groups = [[trial for trial in trials if trial.name == name] for name in PASSES]
    return [trial for group in groups if group and most for trial in group[:: -(-len(group) // most)]]


def load_all(trials: list[Trial], tally: Tally) -> None:
    """An output counts if the compiler loads it, or loads the kernel as it was."""
    verdicts = {sample.script: verdict for sample, verdict in load([trial.after for trial in trials], sys.maxsize)}
    doubted = {trial.before.script: trial.before for trial in trials if verdicts.get(trial.after.script)}
    verdicts |= {sample.script: verdict for sample, verdict in load(list(doubted.values()), sys.maxsize)}
    for name, before, after, _ in trials:
        if (verdict := verdicts.get(after.script)) == "":
            tally.add(name, "loads")
        elif verdict and verdicts.get(before.script) == "":
            tally.add(name, "does not load", f"{after.script.name} from {after.origin}", verdict)


def runs_as_it_was(result: Transformed) -> bool:
    try:
        verify(Transformed(result.original, result.original, ()), Given({}, {}))
    except Exception:
        return False
    return True


def run_both(result: Transformed, pipe: Connection) -> None:
    """Sends a column and a reason."""
    try:
        verdict = verify(result, Given({}, {}))
    except Exception as error:
        reason = (
            getattr(error, "reason", str(error)) if isinstance(error, minitir.MinitirError) else describe_crash(error)
        )
        pipe.send(("differs" if runs_as_it_was(result) else "not run", reason))
    else:
        if verdict.fault_before:
            pipe.send(("not run", f"it faults on random inputs as it is: {verdict.fault_before.rule}"))
        elif not (verdict.fault_after or verdict.differs or verdict.is_same):
            pipe.send(("not run", "the comparison is inconclusive"))
        else:
            wrong = verdict.fault_after or next((each for each in verdict.comparisons if not each.matches), "")
            pipe.send(("differs" if wrong else "same", str(wrong)))


def run_all(trials: list[Trial], patience: float, tally: Tally) -> None:
    """Each in a process of its own, which can be stopped."""
    import numba  # noqa: F401 - once, and not in each fork

    context = get_context("fork")
    for name, _, after, result in trials:
        receiver, sender = context.Pipe(duplex=False)
        process = context.Process(target=run_both, args=(result, sender))
        process.start()
        sender.close()
        try:
            column, reason = receiver.recv() if receiver.poll(patience) else ("not run", f"it takes over {patience} s")
        except EOFError:
            column, reason = "differs", "the process died"
        process.kill()
        process.join()
        tally.add(name, column, f"{after.script.name} from {after.origin}", reason)


def compare_with_tilelang(trials: list[Trial], tally: Tally) -> None:
    scripts = list(dict.fromkeys(sample.script for trial in trials for sample in (trial.before, trial.after)))
    command = in_peer("tilelang", "passes_peer.py", *scripts)
    subprocess.run(command, capture_output=True, check=True)
    for name, before, after, result in trials:
        paths = [Path(f"{sample.script}.wrapped") for sample in (before, after)]
        if not all(path.exists() for path in paths):
            continue
        theirs, ours = (json.loads(path.read_text()) for path in paths)
        if isinstance(theirs["after"], str):
            tally.add(name, "TileLang rejects")
            continue
        if theirs["after"] != theirs["before"]:
            tally.add(name, "TileLang wraps")
        unlike = [(a, b) for a, b in zip(theirs["after"], ours["before"], strict=False) if a != b]
        if not unlike:
            tally.add(name, "as TileLang")
        else:
            (buffer, is_wrapped), _ = unlike[0]
            reason = f"only {'TileLang' if is_wrapped else 'minitir'} wraps a store to `{buffer}`"
            cause = result.notes[0].rpartition(", ")[2] if result.notes else ""
            tally.add(name, "unlike TileLang", f"{before.script.name} from {before.origin}", f"{reason} {cause}")


def measure(paths: list[str], folder: Path, options: argparse.Namespace, tally: Tally) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for stale in (*folder.glob("kernel_*.py.verdict"), *folder.glob("kernel_*.py.wrapped")):
        stale.unlink()
    trials: list[Trial] = []
    for number, (origin, kernel) in enumerate(kernel for path in paths for kernel in kernels_in(path)):
        trials += try_passes(origin, kernel, options.passes or PASSES, folder / f"kernel_{number}", tally)
    changed = [trial for trial in trials if trial.after is not trial.before]
    print(f"{len(changed)} changes in {len(paths)} files are checked. So far:", file=sys.stderr)
    with redirect_stdout(sys.stderr):  # To load and run them takes far longer.
        tally.show(options.top)
    compared = [trial for trial in trials if trial.name == FRAGMENTS and trial.before.compiler == "tilelang==0.1.16"]
    if compared := spread(compared, options.compare):
        compare_with_tilelang(compared, tally)
    load_all(spread(changed, options.load), tally)
    run_all(spread(changed, options.run), options.patience, tally)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", help="default: the collections of scripts/corpus")
    parser.add_argument("--sample", type=int, default=1, metavar="N", help="take only every Nth file")
    parser.add_argument("--pass", dest="passes", action="append", choices=PASSES, help="default: all")
    parser.add_argument("--load", type=int, default=10**6, metavar="N", help="load at most N outputs of each pass")
    parser.add_argument("--run", type=int, default=10**6, metavar="N", help="run at most N outputs of each pass")
    parser.add_argument("--compare", type=int, default=10**6, metavar="N", help="give TileLang at most N kernels")
    parser.add_argument("--patience", type=float, default=30, metavar="SECONDS", help="for each pair of runs")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the scripts here")
    parser.add_argument("--top", type=int, default=5, metavar="N", help="how many kinds of each failure to list")
    options = parser.parse_args()
    paths = options.paths or list(map(str, fetched().values()))

    tally = Tally()
    gc.set_threshold(200_000, 20, 100)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch, api.deep_recursion():
        try:
            measure(list(files_in(paths))[:: options.sample], options.keep or Path(scratch), options, tally)
        finally:  # The whole corpus takes long, and what was counted before an interruption is worth seeing.
            tally.show(options.top)
    return not tally.is_clean


if __name__ == "__main__":
    sys.exit(main())
