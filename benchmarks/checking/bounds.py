"""Print the share of accesses in real kernels that are proved in bounds, or that the compiler is known to guard.

    python -m benchmarks.checking.bounds [FOLDER...] [--every N] [--list open.txt]

It counts the first evaluation of each kernel whose buffers and launches all have constant sizes. An access with an
index loaded from memory is left out of the share; one through a pointer, whose extent is not known, counts as open.
Without a folder it takes the collections of `scripts/corpus`.
"""

from __future__ import annotations

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.support.corpus_files import OUT_OF_SCOPE, fetched, files_of
from minitir import api
from minitir.analysis import Facts
from minitir.analysis.bounds import BoundsStatus, countable, status
from minitir.diagnostics.errors import MinitirError
from minitir.ir import Buffer, PrimFunc, Var, walk
from minitir.ir.quoting import written
from minitir.project.settings import Settings
from minitir.system.recursion import deep_recursion


def is_concrete(facts: Facts) -> bool:
    shapes = tuple(site.node.shape for site in facts.sites(Buffer))
    has_symbols = any(site.node.host for site in facts.sites(Var)) or any(isinstance(x, Var) for x in walk(shapes))
    return isinstance(facts.function, PrimFunc) and None not in shapes and not has_symbols


def judge(path: str) -> tuple[Counter[BoundsStatus | str], list[str]]:
    counts: Counter[BoundsStatus | str] = Counter()
    left_open = []
    if OUT_OF_SCOPE.search(Path(path).read_bytes()):
        return counts, left_open
    with deep_recursion():
        try:
            kernels = api.read(path, Settings()).kernels
        except MinitirError:
            return counts, left_open
        for kernel in kernels:
            evaluations = (Facts(each.function) for instance in kernel.instances for each in instance.evaluations)
            if facts := next(filter(is_concrete, evaluations), None):
                counts["kernels"] += 1
                for access in countable(facts):
                    counts[found := status(access, facts)] += 1
                    if found is BoundsStatus.OPEN:
                        span = access.site.node.span
                        left_open.append(f"{path}:{span.line}: {access.reach.value}: {written(access.site.node)}")
    return counts, left_open


def print_row(name: str, counts: Counter[BoundsStatus | str]) -> None:
    judged = sum(counts[kind] for kind in BoundsStatus) - counts[BoundsStatus.LOADED]
    share = (counts[BoundsStatus.PROVED] + counts[BoundsStatus.GUARDED]) / (judged or 1)
    print(
        f"{name:>14}", *(f"{counts[column]:>8}" for column in ("kernels", *BoundsStatus)), f"{share:>8.1%}", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only each Nth file")
    parser.add_argument("--list", type=Path, metavar="FILE", help="write the accesses that were left open")
    options = parser.parse_args()
    groups = {folder.name: folder for folder in options.folders} or fetched()

    print(" " * 14, *(f"{column:>8}" for column in ("kernels", *(kind.name.lower() for kind in BoundsStatus), "share")))
    total: Counter[BoundsStatus | str] = Counter()
    left_open = []
    with ProcessPoolExecutor() as pool:
        for name, folder in groups.items():
            results = list(pool.map(judge, files_of(folder)[:: options.every], chunksize=8))
            counts = sum((counts for counts, _ in results), Counter())
            left_open += [line for _, lines in results for line in lines]
            total += counts
            print_row(name, counts)
    print_row("all", total)
    if options.list:
        options.list.write_text("".join(f"{line}\n" for line in left_open))


if __name__ == "__main__":
    main()
