"""Plant numerical faults in 16-bit kernels at real sizes, and count the verdicts of `assert_matches` by default.

    python -m benchmarks.running.numerical_faults [--only REGEX] [--dtype float16|bfloat16]

A fault is one edit of a kernel's text: a dropped term, a dropped step, a wrong scale or a wrong mask. Each kernel is
compared with its reference twice: in float32 or wider, and rounded to the output's type. No faulty kernel may
match. Every unchanged one has to, unless the rounded reference could not show a dropped term.

Random inputs may not reach a fault, as when a random mask keeps the very elements that it exposes. Then the faulty
kernel, built for float32, gives the same bits as the unchanged one. If such a kernel matches, its line says "not
reached", and it is tried with the next seed.
"""

from __future__ import annotations

import argparse
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import minitir
from benchmarks.support.numerical_cases import CASES, Case, Fault
from benchmarks.support.places import KERNELS
from minitir.api.run_file import Given, Runner, trial
from minitir.codegen.numpy_types import dtype_named
from minitir.testing import assert_matches

DTYPES = ("float16", "bfloat16")
REFERENCES = ("wide", "rounded")
VERDICTS = ("matches", "inconclusive", "differs")
SEEDS = range(3)


def planted(case: Case, fault: Fault | None) -> str:
    before, factory, after = re.split(
        rf"(?s)(\ndef {case.kernel}\(.*?\n    return main\n)", (KERNELS / case.file).read_text()
    )
    if fault and factory.count(fault.old) != 1:
        raise ValueError(f"`{fault.old}` is not in `{case.kernel}` exactly once")
    return before + (factory.replace(fault.old, fault.new) if fault else factory) + after


def compiled(case: Case, fault: Fault | None, dtype: str, folder: Path) -> Runner:
    (path := folder / case.file).write_text(planted(case, fault))
    return minitir.compile(minitir.load(path, case.kernel, dtype=dtype))


def is_reached(case: Case, fault: Fault, seed: int, folder: Path) -> bool:
    outputs = []
    for each in None, fault:
        attempt = trial(compiled(case, each, "float32", folder), Given({}, {}, seed))
        attempt.run()
        outputs.append([attempt.arrays[name].tobytes() for name in attempt.written])
    return outputs[0] != outputs[1]


def verdicts(case: Case, fault: Fault | None, dtype: str, seed: int, folder: Path) -> Iterator[str]:
    """One for each of `REFERENCES`."""
    run = compiled(case, fault, dtype, folder)

    def precise(*inputs: np.ndarray) -> np.ndarray:
        return case.reference(*(x.astype("float32") if x.dtype.name in DTYPES else x for x in inputs))

    def rounded(*inputs: np.ndarray) -> np.ndarray:
        return precise(*inputs).astype(dtype_named(run.function.params[-1].dtype.element))

    for reference in precise, rounded:
        try:
            assert_matches(run, reference, seed=seed)
            yield "matches"
        except AssertionError as error:
            # A stop by the sanitizer would say nothing about the comparison, so it is no verdict.
            yield next((word for word in VERDICTS if word in str(error).split("\n")[0]), f"stopped: {error}")


def judged(case: Case, fault: Fault | None, dtype: str, folder: Path) -> list[str]:
    what = f"{fault.kind}: {' '.join((fault.new or f'no {fault.old}').split())}" if fault else "unchanged"
    for seed in SEEDS:
        found = list(verdicts(case, fault, dtype, seed, folder))
        is_idle = fault is not None and "matches" in found and not is_reached(case, fault, seed, folder)
        note = f" (not reached with seed {seed})" * is_idle
        print(f"{case.kernel:20}{dtype:10}{found[0]:14}{found[1]:14}{what}{note}", flush=True)
        if not is_idle:
            break
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", metavar="REGEX", help="of `FILE:KERNEL`")
    parser.add_argument("--dtype", choices=DTYPES, help="by default, both")
    options = parser.parse_args()
    cases = [case for case in CASES if re.search(options.only, f"{case.file}:{case.kernel}")]
    counts: Counter[tuple[bool, str, str]] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            for dtype in [options.dtype] if options.dtype else DTYPES:
                for fault in None, *case.faults:
                    found = judged(case, fault, dtype, Path(folder))
                    counts.update((bool(fault), *pair) for pair in zip(REFERENCES, found, strict=True))
    print(f"\n{f'{len(cases)} kernels':12}{'reference':10}{''.join(f'{word:>14}' for word in VERDICTS)}")
    for is_faulty, title in enumerate(("unchanged", "faulty")):
        for reference in REFERENCES:
            print(f"{title:12}{reference:10}{''.join(f'{counts[is_faulty, reference, v]:14}' for v in VERDICTS)}")
    allowed = {(False, "wide", "matches"), (False, "rounded", "matches"), (False, "rounded", "inconclusive")}
    allowed |= {(True, reference, verdict) for reference in REFERENCES for verdict in VERDICTS[1:]}
    return 0 if cases and set(+counts) <= allowed else 1


if __name__ == "__main__":
    sys.exit(main())
