"""Parse every .py file under the folders with minitir and with `ast`; compare the trees and the CPU time."""

from __future__ import annotations

import argparse
import sys
import time
from pathlib import Path

from minitir.parser.syntax import UnreadableSource, decode, parse
from tests.syntax.oracle import difference, reference


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth file")
    options = parser.parse_args()
    paths = sorted(path for folder in options.folders for path in folder.rglob("*.py") if path.is_file())
    if not paths:
        parser.error("the folders hold no .py file")

    compared = different = refused = refused_by_both = lines = 0
    our_time = their_time = 0.0
    for path in paths[:: options.every]:
        try:
            source = decode(path.read_bytes(), str(path))
        except UnreadableSource as error:
            print(error)
            continue
        started = time.process_time()
        module, faults = parse(source)
        between = time.process_time()
        expected = reference(source.text)
        finished = time.process_time()
        if expected is None:
            refused += 1
            refused_by_both += bool(faults)
            continue
        compared += 1
        lines += source.text.count("\n")
        our_time += between - started
        their_time += finished - between
        problems = [f"line {finding.span.line}: {finding.message}" for _, finding in faults]
        if problem := problems[0] if problems else difference(source.text, expected, module):
            different += 1
            print(f"{path}: {problem}")
        del module, expected  # Freed here, so that neither parser is charged for it.

    print(f"{compared - different} of {compared} files ({lines:,} lines) have the same tree and positions as `ast`")
    print(f"`ast` refused {refused} more; minitir found a syntax error in {refused_by_both} of those")
    if their_time:
        print(f"CPU time: minitir {our_time:.1f} s, ast.parse {their_time:.1f} s, ratio {our_time / their_time:.2f}")
    return int(different > 0)


if __name__ == "__main__":
    sys.exit(main())
